//! How one tile of index space lies in an operand's memory.

use kernels_hip::{HT_LINE_BYTES, HT_SECTOR_BYTES, HT_VECTOR_BYTES};
use smallvec::SmallVec;

use super::problem::Problem;
use crate::MAX_RANK;

pub(super) const VECTOR: usize = HT_VECTOR_BYTES as usize;
pub(super) const SECTOR: usize = HT_SECTOR_BYTES as usize;
pub(super) const LINE: usize = HT_LINE_BYTES as usize;
/// Device memory is fastest where each aligned stretch of this many bytes is touched by one block alone.
pub(super) const GRANULE: usize = 256;
/// The threads whose accesses to memory are served together, whatever the size of a wave.
pub(super) const ACCESS_GROUP: usize = 32;

/// A tile's size along each axis.
pub(super) type Extents = [usize; MAX_RANK];

pub(super) type Axes = SmallVec<[usize; MAX_RANK]>;

/// The memory that one operand has in a tile, as runs: stretches that are contiguous but for small gaps.
///
/// A tile of 64 x 128 in a row-major matrix of `u16` has 64 runs of 256 bytes. If the matrix has only 128 columns,
/// it has one run of 16 KB.
#[derive(Clone)]
pub(super) struct Runs {
    pub operand: usize,
    /// The axes along which a run lies.
    pub run_axes: Axes,
    /// The axes that number the runs, by rising stride.
    pub row_axes: Axes,
    /// The bytes that one run spans, its gaps included, and the elements in it.
    pub bytes: usize,
    pub elements: usize,
    /// The runs in a tile.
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
            // A gap of less than a sector is fetched anyway, so a run goes on across it. It ends where the tile has
            // cut an axis, since what follows is another tile's. A long run of the output also ends at any gap, as
            // writing across that would mean reading the whole run.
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

    /// The alignment of every run's start, in tiles that are `steps` apart. It is only for costs: it takes the
    /// buffer to start on a granule, and says no more than that.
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

/// How many lines or sectors of `unit` bytes one access by 32 neighbouring threads touches.
///
/// A thread's number is read as digits, fastest first. Each has a stride in bytes, and a count of values.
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
