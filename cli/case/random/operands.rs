//! Random lengths, and random views that end in a given shape.

use std::mem;

use fastrand::Rng;
use hip_tensor::DType;

use super::{chance, pick};
use crate::case::Operand;
use crate::case::operand::Step;

/// A shape of 2^20 to 2^29 elements, mixing tiny, odd and round lengths. The last one drawn takes what is
/// left, which may be huge.
pub fn lengths(rng: &mut Rng, rank: usize) -> Vec<usize> {
    let mut bits_left = 20.0 + 9.0 * rng.f64();
    let mut shape = Vec::new();
    for dims_left in (1..=rank).rev() {
        let is_last = dims_left == 1;
        // From 0.3 to 1.7 times an even share of the bits that are left.
        let share = if is_last { 1.0 } else { (0.3 + 1.4 * rng.f64()) / dims_left as f64 };
        let near = ((bits_left * share).exp2() as usize).max(2);
        let len = match rng.usize(..5) {
            0 if !is_last => rng.usize(2..=7),
            1 => near.next_power_of_two(),
            2 => near.next_multiple_of(8),
            3 => near | 1,
            _ => near,
        };
        bits_left -= (len as f64).log2();
        shape.push(len);
    }
    rng.shuffle(&mut shape);
    shape
}

/// `shape` itself, or as often one that broadcasts to it.
pub fn broadcasting(rng: &mut Rng, shape: &[usize]) -> Vec<usize> {
    let is_whole = rng.bool();
    shape.iter().map(|&len| if is_whole || rng.bool() { len } else { 1 }).collect()
}

pub fn input(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Operand {
    let steps: [(f64, Undo); 7] = [
        (0.5, permute),
        (0.15, transpose),
        (0.2, flip),
        (0.1, broadcast),
        (0.12, roll),
        (0.2, slice),
        (0.1, lay_out),
    ];
    viewed(rng, dtype, shape, &steps)
}

pub fn output(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Operand {
    viewed(rng, dtype, shape, &[(0.1, permute), (0.04, flip), (0.12, slice), (0.04, lay_out)])
}

/// Views are drawn backwards from the shape that is wanted. This draws the step that gives the operand's present
/// shape, and changes that to the shape before the step.
type Undo = fn(&mut Rng, &mut Operand) -> Step;

/// `steps` go from the last to the first, each with its probability.
fn viewed(rng: &mut Rng, dtype: DType, shape: &[usize], steps: &[(f64, Undo)]) -> Operand {
    let mut operand = Operand::packed(dtype, shape);
    for &(probability, undo) in steps {
        if chance(rng, probability) {
            let step = undo(rng, &mut operand);
            operand.view.insert(0, step);
        }
    }
    operand
}

fn transpose(rng: &mut Rng, Operand { shape, .. }: &mut Operand) -> Step {
    let (a, b) = (rng.usize(..shape.len()), shape.len() - 1);
    shape.swap(a, b);
    Step::Transpose(a as isize, b as isize)
}

fn permute(rng: &mut Rng, Operand { shape, .. }: &mut Operand) -> Step {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    rng.shuffle(&mut order);
    for (&dim, len) in order.iter().zip(shape.clone()) {
        shape[dim] = len;
    }
    Step::Permute(order.into_iter().map(|dim| dim as isize).collect())
}

fn flip(rng: &mut Rng, Operand { shape, .. }: &mut Operand) -> Step {
    Step::Flip(some_dims(rng, shape.len()))
}

fn roll(rng: &mut Rng, Operand { shape, .. }: &mut Operand) -> Step {
    let dims = some_dims(rng, shape.len());
    Step::Roll { shifts: dims.iter().map(|&dim| rng.i64(1..=shape[dim as usize] as i64)).collect(), dims }
}

fn broadcast(rng: &mut Rng, Operand { shape, .. }: &mut Operand) -> Step {
    let (step, dim) = (Step::Broadcast(shape.clone()), rng.usize(..shape.len()));
    shape[dim] = 1;
    step
}

fn slice(rng: &mut Rng, Operand { shape, .. }: &mut Operand) -> Step {
    let dim = rng.usize(..shape.len());
    let (start, step) = (rng.usize(..=shape[dim].min(16)), pick(rng, &[1, 1, 1, 2, 3]));
    let end = start + shape[dim] * step;
    shape[dim] = end + rng.usize(..=shape[dim].min(16));
    Step::Slice { dim: dim as isize, start, end, step }
}

/// A flat buffer, reshaped, or seen with a pitch of its own at an offset.
fn lay_out(rng: &mut Rng, Operand { shape, .. }: &mut Operand) -> Step {
    let lens = mem::take(shape);
    if rng.bool() {
        shape.push(lens.iter().product());
        return Step::Reshape(lens);
    }
    let (pitched, offset) = (rng.usize(..lens.len()), rng.usize(..8));
    let (mut strides, mut span) = (vec![0; lens.len()], 1);
    for dim in (0..lens.len()).rev() {
        strides[dim] = span as isize;
        span = span * lens[dim] + if dim == pitched { rng.usize(1..=8) } else { 0 };
    }
    shape.push(offset + span);
    Step::Strided { lens, strides, offset }
}

/// One to three distinct dims.
fn some_dims(rng: &mut Rng, rank: usize) -> Vec<isize> {
    let count = rng.usize(1..=3);
    rng.choose_multiple(0..rank as isize, count)
}
