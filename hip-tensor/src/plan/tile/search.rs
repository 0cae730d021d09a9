//! The boxes that are worth costing.

use super::Tiling;
use crate::MAX_RANK;
use crate::plan::Tuning;
use crate::plan::cost::{Extents, Runs};
use crate::plan::problem::Problem;

/// How much longer than the inputs' runs the output's are allowed to grow.
const BIASES: [f32; 5] = [0.25, 0.5, 1.0, 2.0, 4.0];
/// The bytes that a box reads and writes.
const TRAFFIC: std::ops::Range<usize> = 6 << 10..160 << 10;
/// Boxes are cut at multiples of this many bytes, where they can be.
const CUT_BYTES: usize = 64;

pub(in crate::plan) fn cheapest<'a>(problem: &'a Problem, tuning: &'a Tuning) -> Option<(f32, Tiling<'a>)> {
    candidates(problem, tuning).map(|tiling| (tiling.cost(), tiling)).min_by(|a, b| a.0.total_cmp(&b.0))
}

pub(super) fn candidates<'a>(problem: &'a Problem, tuning: &'a Tuning) -> impl Iterator<Item = Tiling<'a>> {
    let mut boxes: Vec<Extents> = BIASES.iter().flat_map(|&bias| growth(problem, bias)).collect();
    boxes.sort_unstable();
    boxes.dedup();
    boxes.into_iter().flat_map(move |steps| tilings(problem, tuning, steps))
}

/// The ways to write boxes of `steps`: with each possible top axis, and with a halo or without.
pub(super) fn tilings<'a>(
    problem: &'a Problem,
    tuning: &'a Tuning,
    steps: Extents,
) -> impl Iterator<Item = Tiling<'a>> {
    let is_packed = move |axis: usize| {
        problem.axis(0, axis).stride as usize == problem.width(0) * steps[..axis].iter().product::<usize>()
    };
    let continues = move |&top: &usize| {
        top == 0 || steps[top - 1] == problem.len(top - 1) && is_packed(top - 1) && is_packed(top)
    };
    let tops = (0..problem.rank()).take_while(continues);
    tops.flat_map(move |top| [false, true].map(|halo| Tiling::new(problem, tuning, steps, top, halo)))
        .flatten()
}

/// The boxes passed on the way up from one element, always doubling along the operand with the shortest runs.
fn growth(problem: &Problem, bias: f32) -> Vec<Extents> {
    let mut steps = [1; MAX_RANK];
    let mut boxes = Vec::new();
    loop {
        let (mut traffic, mut shortest) = (0, None::<(f32, usize)>);
        for side in 0..problem.sides.len() {
            let runs = Runs::of(problem, side, &steps);
            traffic += runs.count * runs.bytes;
            // A broadcast input matters less, as it has fewer elements in the box.
            let repeats: usize = (0..problem.rank())
                .filter(|&a| problem.axis(side, a).stride == 0)
                .map(|a| steps[a])
                .product();
            let length = (runs.bytes * repeats) as f32 * if side == 0 { 1.0 } else { bias };
            if let Some(axis) = runs.grows_along.filter(|_| shortest.is_none_or(|(least, _)| length < least))
            {
                shortest = Some((length, axis));
            }
        }
        let unfinished = (0..problem.rank()).find(|&axis| steps[axis] < problem.len(axis));
        let next = shortest.map(|(_, axis)| axis).or(unfinished).filter(|_| traffic < TRAFFIC.end);
        if TRAFFIC.contains(&traffic) || unfinished.is_none() {
            boxes.push(balanced(problem, steps));
        }
        let Some(axis) = next else { return boxes };
        // A sliver of an axis is not worth a box of its own.
        let is_nearly_whole = 5 * steps[axis] >= 2 * problem.len(axis);
        steps[axis] = if is_nearly_whole { problem.len(axis) } else { 2 * steps[axis] };
    }
}

/// The same number of boxes, as even in size as aligned cuts allow.
fn balanced(problem: &Problem, mut steps: Extents) -> Extents {
    for (axis, step) in steps.iter_mut().enumerate().take(problem.rank()) {
        let strides = (0..problem.sides.len())
            .fold(CUT_BYTES as isize, |bits, side| bits | problem.axis(side, axis).stride);
        let granule = CUT_BYTES >> strides.trailing_zeros();
        let len = problem.len(axis);
        *step = len.div_ceil(len.div_ceil(*step)).next_multiple_of(granule).min(*step);
    }
    steps
}
