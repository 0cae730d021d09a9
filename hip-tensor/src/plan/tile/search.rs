//! The tiles that are worth costing.
//!
//! Memory is fast where runs are long, in the output and in every input. So a tile is grown from one element, always
//! doubling along the operand whose runs are shortest, and each size on the way is a candidate.

use std::collections::BTreeSet;

use kernels_hip::{HT_CONCAT_SOURCES, HtTileInput, HtTilePlan};
use smallvec::SmallVec;

use super::Tiling;
use crate::MAX_RANK;
use crate::plan::cost::Work;
use crate::plan::problem::Problem;
use crate::plan::runs::{Extents, Runs};
use crate::plan::{Launch, Tuning};

/// A tile is grown once for each of these: the ratio that it aims for, of the output's runs to the inputs'.
const BIASES: [f32; 5] = [0.25, 0.5, 1.0, 2.0, 4.0];
/// More lopsided ratios, for when those give no good tile.
const FAR_BIASES: [f32; 2] = [0.1, 12.0];
/// A plan that costs at most this many times a memcpy is hard to improve on.
const NEAR_ENOUGH: f32 = 1.15;
/// The bytes that a candidate reads and writes. With fewer, a block's tables cost more than its data. With more, it
/// would not fit in shared memory.
const TRAFFIC: std::ops::Range<usize> = 4 << 10..160 << 10;
/// A tile with this much traffic may not fit if it is doubled, so half as much again is tried too.
const CROWDED_BYTES: usize = 24 << 10;
/// Growing along a broadcast competes with lengthening runs. An input that is staged anew for every element of the
/// output counts as if it had runs of this many bytes.
const REUSE_BYTES: usize = 64;
/// An input with runs of this many elements, in the output's order, is never better staged by elements.
const LONG_RUN: usize = 128;
/// Tiles are cut at multiples of this many bytes where they can be, as device memory is read in bursts of that size.
const CUT_BYTES: usize = 64;

/// The best tiling, if it costs less than `limit`.
pub(in crate::plan) fn cheaper_than(limit: f32, problem: &Problem, tuning: &Tuning) -> Option<Launch> {
    let first = cheapest(limit, likely(problem, tuning, &BIASES));
    // Most problems are now near enough to the memory's limit that a longer search would not pay.
    let limit = first.as_ref().map_or(limit, |launch| launch.cost);
    if limit < NEAR_ENOUGH * problem.bytes() as f32 + 2.0 * tuning.costs.latency {
        return first;
    }
    cheapest(limit, unlikely(problem, tuning)).or(first)
}

/// Every launch that [`cheaper_than`] may choose from.
pub(in crate::plan) fn candidates(problem: &Problem, tuning: &Tuning) -> Vec<Launch> {
    let mut launches = Vec::new();
    for tiling in likely(problem, tuning, &BIASES).into_iter().chain(unlikely(problem, tuning)) {
        let (works, banking) = (tiling.occupancies(tiling.work()), tiling.banking_with_conflicts());
        launches.extend(works.map(|work| tiling.launch(work, tiling.cost(work, banking))));
    }
    launches
}

/// The tiling of `precedent`, whose arguments are `plan` and `inputs`, for a problem of other lengths.
pub(in crate::plan) fn adapted(
    precedent: &Launch,
    plan: &HtTilePlan,
    inputs: &[HtTileInput],
    problem: &Problem,
    tuning: &Tuning,
    cost: f32,
) -> Option<Launch> {
    if plan.rank as usize != problem.rank() {
        return None;
    }
    let mut steps = [1; MAX_RANK];
    for (axis, known) in plan.axis.iter().enumerate().take(problem.rank()) {
        let len = problem.len(axis);
        steps[axis] = if known.step == known.length { len } else { len.min(known.step as usize) };
    }
    let striped = inputs.iter().filter(|input| input.spread.value > 0);
    // A concat stages all of its inputs in one way.
    let by_elements =
        striped.fold(0, |set, input| if problem.is_concat() { u64::MAX } else { set | 1 << input.operand });
    let top = tops(problem, steps).find(|&top| top == plan.top_axis as usize)?;
    let mut tiling = Tiling::new(problem, tuning, steps, top, plan.halo != 0, by_elements)?;
    tiling.precedent = Some((plan, inputs));
    let roomy = if precedent.reserved_bytes > precedent.shared_bytes { tuning.roomy_bytes } else { 0 };
    Some(tiling.launch(Work { threads: precedent.threads, shared_bytes: roomy, ..Work::default() }, cost))
}

fn tiles(problem: &Problem, biases: &[f32]) -> impl Iterator<Item = Extents> + use<> {
    let biases = if problem.inputs().len() > HT_CONCAT_SOURCES as usize { &[] } else { biases };
    biases.iter().flat_map(|&bias| growth(problem, bias)).collect::<BTreeSet<_>>().into_iter()
}

/// Tilings that stage by vectors. A concat may also stage all of its inputs by elements.
fn likely<'a>(problem: &'a Problem, tuning: &'a Tuning, biases: &[f32]) -> Vec<Tiling<'a>> {
    let sets: &[u64] = if problem.is_concat() { &[0, u64::MAX] } else { &[0] };
    let each = |steps| sets.iter().flat_map(move |&set| tilings(problem, tuning, steps, set));
    tiles(problem, biases).flat_map(each).collect()
}

/// Tilings that are more lopsided, or that stage some inputs by elements.
fn unlikely<'a>(problem: &'a Problem, tuning: &'a Tuning) -> Vec<Tiling<'a>> {
    let each = |steps| stagings(problem, &steps).flat_map(move |set| tilings(problem, tuning, steps, set));
    likely(problem, tuning, &FAR_BIASES).into_iter().chain(tiles(problem, &BIASES).flat_map(each)).collect()
}

fn cheapest(mut limit: f32, tilings: Vec<Tiling>) -> Option<Launch> {
    // Counting bank conflicts is slow, so each tiling is first costed as if it had none.
    let mut hopes: Vec<(f32, Work, &Tiling)> = Vec::new();
    for tiling in &tilings {
        let banking = tiling.banking(|_| 1.0);
        let hoped = tiling.occupancies(tiling.work()).map(|work| (tiling.cost(work, banking), work, tiling));
        hopes.extend(hoped.min_by(|a, b| a.0.total_cmp(&b.0)));
    }
    hopes.sort_by(|a, b| a.0.total_cmp(&b.0));

    let mut best = None;
    for (hope, work, tiling) in hopes {
        if hope >= limit {
            break;
        }
        let cost = tiling.cost(work, tiling.banking_with_conflicts());
        if cost < limit {
            (limit, best) = (cost, Some((tiling, work)));
        }
    }
    best.map(|(tiling, work)| tiling.launch(work, limit))
}

/// The sets of operands that are worth staging by elements, as bit masks.
fn stagings(problem: &Problem, steps: &Extents) -> impl Iterator<Item = u64> + use<> {
    let is_promising = |&operand: &usize| {
        let is_irregular =
            |axis| problem.axis(operand, axis).shift != 0 || problem.jumps_along(operand, axis);
        let runs = Runs::of(problem, operand, steps);
        let is_in_order = runs.run_axes.first() == Some(&0) && problem.axis(operand, 0).stride > 0;
        let repeats = |axis| problem.axis(operand, axis).stride == 0 && steps[axis] > 1;
        runs.bytes < LONG_RUN * problem.width(operand)
            || !is_in_order
            || (1..problem.rank()).any(repeats)
            || (0..problem.rank()).any(is_irregular)
    };
    // Every subset of many inputs would take too long to try, so those from the third on go together.
    let mut promising =
        problem.staged().filter(|_| !problem.is_concat()).filter(is_promising).map(|operand| 1 << operand);
    let groups = [promising.next().unwrap_or(0), promising.next().unwrap_or(0), promising.sum()];
    let mut sets = vec![0];
    for group in groups.into_iter().filter(|&group| group != 0) {
        sets.extend(sets.clone().into_iter().map(|set| set | group));
    }
    sets.into_iter().skip(1)
}

/// The ways to write tiles of `steps`: with each possible top axis, and with a halo or without.
pub(super) fn tilings<'a>(
    problem: &'a Problem,
    tuning: &'a Tuning,
    steps: Extents,
    by_elements: u64,
) -> impl Iterator<Item = Tiling<'a>> {
    let both =
        move |top| [false, true].map(|halo| Tiling::new(problem, tuning, steps, top, halo, by_elements));
    tops(problem, steps).flat_map(both).flatten()
}

/// The axes that may be the top: those before it must be whole, and packed in the output.
fn tops(problem: &Problem, steps: Extents) -> impl Iterator<Item = usize> {
    let is_packed = move |axis: usize| {
        problem.axis(0, axis).stride as usize == problem.width(0) * steps[..axis].iter().product::<usize>()
    };
    let continues = move |&top: &usize| {
        top == 0 || steps[top - 1] == problem.len(top - 1) && is_packed(top - 1) && is_packed(top)
    };
    (0..problem.rank()).take_while(continues)
}

/// The tiles passed on the way up from one element, always doubling along the operand with the shortest runs.
fn growth(problem: &Problem, bias: f32) -> Vec<Extents> {
    let mut steps = [1; MAX_RANK];
    let mut tiles = Vec::new();
    loop {
        let output_bytes = problem.width(0) * steps.iter().product::<usize>();
        let (mut traffic, mut needs) = (0, SmallVec::<[(f32, usize); 8]>::new());
        for operand in 0..problem.staged().end {
            let runs = Runs::of(problem, operand, &steps);
            traffic += runs.count * runs.bytes;
            // A broadcast input matters less, as it has fewer elements in the tile.
            let is_broadcast =
                |&axis: &usize| problem.axis(operand, axis).stride == 0 && !problem.is_concat();
            let repeated = || (0..problem.rank()).filter(is_broadcast);
            let repeats: usize = repeated().map(|axis| steps[axis]).product();
            let length = (runs.bytes * repeats) as f32 * if operand == 0 { 1.0 } else { bias };
            needs.extend(runs.grows_along.map(|axis| (length, axis)));
            // Growing along a broadcast saves staging the same bytes again.
            let reuse = (REUSE_BYTES * output_bytes) as f32 / (runs.count * runs.bytes) as f32 * bias;
            needs.extend(repeated().find(|&axis| steps[axis] < problem.len(axis)).map(|axis| (reuse, axis)));
        }
        let shortest = needs.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        let unfinished = (0..problem.rank()).find(|&axis| steps[axis] < problem.len(axis));
        let next = shortest.map(|(_, axis)| axis).or(unfinished).filter(|_| traffic < TRAFFIC.end);
        if TRAFFIC.contains(&traffic) || unfinished.is_none() {
            tiles.push(balanced(problem, steps));
        }
        let Some(axis) = next else { return tiles };
        // If doubling would leave at most a fifth of the axis, the tile takes all of it.
        let is_nearly_whole = 5 * steps[axis] >= 2 * problem.len(axis);
        if traffic >= CROWDED_BYTES && 4 * steps[axis] <= problem.len(axis) {
            let mut larger = steps;
            larger[axis] += steps[axis].div_ceil(2);
            tiles.push(balanced(problem, larger));
        }
        steps[axis] = if is_nearly_whole { problem.len(axis) } else { 2 * steps[axis] };
    }
}

/// The same number of tiles, as even in size as aligned cuts allow: 300 is cut into 160 and 140, not 256 and 44.
fn balanced(problem: &Problem, mut steps: Extents) -> Extents {
    for (axis, step) in steps.iter_mut().enumerate().take(problem.rank()) {
        let strides = (0..problem.staged().end)
            .fold(CUT_BYTES as isize, |bits, operand| bits | problem.axis(operand, axis).stride);
        let granule = CUT_BYTES >> strides.trailing_zeros();
        let len = problem.len(axis);
        *step = len.div_ceil(len.div_ceil(*step)).next_multiple_of(granule).min(*step);
    }
    steps
}
