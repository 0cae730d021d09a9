//! How one tile of index space lies in an operand's memory.

use kernels_hip::{HT_LINE_BYTES, HT_SECTOR_BYTES, HT_VECTOR_BYTES};
use smallvec::SmallVec;

use super::problem::Problem;
use crate::MAX_RANK;

pub(super) const VECTOR: usize = HT_VECTOR_BYTES as usize;
pub(super) const SECTOR: usize = HT_SECTOR_BYTES as usize;
pub(super) const LINE: usize = HT_LINE_BYTES as usize;
/// Device memory is fastest where each of these is touched by one block alone.
pub(super) const GRANULE: usize = 256;
/// The threads whose accesses to memory are served together, whatever the size of a wave.
pub(super) const ACCESS_GROUP: usize = 32;

/// A tile's size along each axis.
pub(super) type Extents = [usize; MAX_RANK];

pub(super) type Axes = SmallVec<[usize; MAX_RANK]>;

/// The memory that one operand has in a tile, as stretches that are cheapest to read whole.
#[derive(Clone)]
pub(super) struct Runs {
    pub operand: usize,
    /// The axes along which a run lies.
    pub run_axes: Axes,
    /// The axes that number the runs, by rising stride.
    pub row_axes: Axes,
    /// Of one run, its gaps included.
    pub bytes: usize,
    pub elements: usize,
    pub count: usize,
    /// The axis along which a larger tile would have longer runs.
    pub grows_along: Option<usize>,
}

impl Runs {
    pub fn of(problem: &Problem, operand: usize, extents: &Extents) -> Self {
        let stride = |axis: usize| problem.axis(operand, axis).stride.unsigned_abs();
        let (extents, len) = (problem.clamped(operand, extents), |axis| problem.axis(operand, axis).len);
        let mut axes: Axes = (0..problem.rank()).filter(|&axis| stride(axis) != 0 && len(axis) > 1).collect();
        axes.sort_by_key(|&axis| stride(axis));

        let (run_axes, row_axes, bytes) = (Axes::new(), Axes::new(), problem.width(operand));
        let mut runs = Self { operand, run_axes, row_axes, bytes, elements: 1, count: 1, grows_along: None };
        for axis in axes {
            // A gap within a sector is fetched anyway, so it ends a run only where it is costly: between long
            // runs of the output. After an axis that the tile has cut comes no gap but the rest of that axis.
            let ends_run = runs.grows_along.is_some() || operand == 0 && runs.bytes >= LINE;
            let gap = if ends_run { 0 } else { SECTOR - 1 };
            if runs.row_axes.is_empty() && stride(axis) <= runs.bytes + gap {
                runs.bytes += (extents[axis] - 1) * stride(axis);
                runs.elements *= extents[axis];
                runs.run_axes.push(axis);
                if extents[axis] < len(axis) {
                    runs.grows_along.get_or_insert(axis);
                }
            } else if extents[axis] > 1 {
                runs.count *= extents[axis];
                runs.row_axes.push(axis);
            }
        }
        runs
    }

    /// Of the runs' starts in tiles that are `steps` apart, up to a granule, in a buffer that starts on one.
    pub fn alignment(&self, problem: &Problem, steps: &Extents) -> usize {
        let operand = self.operand;
        let between_runs = |axis: usize| match problem.axis(operand, axis) {
            dim if dim.stride.unsigned_abs() >= self.bytes => dim.stride,
            dim if steps[axis] < dim.len => dim.stride * steps[axis] as isize,
            _ => 0,
        };
        let start = problem.operands[operand].offset + problem.operands[operand].span().start;
        let bits =
            (0..problem.rank()).map(between_runs).fold(GRANULE as isize | start, |bits, more| bits | more);
        1 << bits.trailing_zeros()
    }
}

/// The lines or sectors that a wave touches, given the stride and count of each digit of a thread's number.
pub(super) fn units_touched(unit: usize, digits: impl Iterator<Item = (usize, usize)>) -> f32 {
    let (mut left, mut stretches, mut span) = (ACCESS_GROUP as f32, 1.0, 0.0);
    for (stride, count) in digits {
        let count = left.min(count as f32);
        left /= count;
        if (stride as f32) < span + unit as f32 {
            span += (count - 1.0) * stride as f32;
        } else {
            stretches *= count;
        }
    }
    (stretches * (1.0 + span / unit as f32)).min(ACCESS_GROUP as f32)
}
