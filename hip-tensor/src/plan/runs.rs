//! How one box of index space lies in an operand's memory.

use kernels_hip::HT_SECTOR_BYTES;
use smallvec::SmallVec;

use super::problem::Problem;
use crate::MAX_RANK;

pub(super) const SECTOR: usize = HT_SECTOR_BYTES as usize;
pub(super) const LINE: usize = 128;

/// A box's size along each axis.
pub(super) type Extents = [usize; MAX_RANK];

pub(super) type Axes = SmallVec<[usize; MAX_RANK]>;

/// The memory that one operand has in a box, as stretches that are cheapest to read whole.
pub(super) struct Runs {
    /// The axes along which a run lies.
    pub run_axes: Axes,
    /// The axes that number the runs, by rising stride.
    pub row_axes: Axes,
    pub bytes: usize,
    pub count: usize,
    /// The axis along which a larger box would have longer runs.
    pub grows_along: Option<usize>,
}

impl Runs {
    pub fn of(problem: &Problem, side: usize, extents: &Extents) -> Self {
        let stride = |axis: usize| problem.axis(side, axis).stride.unsigned_abs();
        let mut axes: Axes = (0..problem.rank()).filter(|&axis| stride(axis) != 0).collect();
        axes.sort_by_key(|&axis| stride(axis));

        let (run_axes, row_axes) = Default::default();
        let mut runs = Self { run_axes, row_axes, bytes: problem.width(side), count: 1, grows_along: None };
        for axis in axes {
            // A gap within a sector is fetched anyway, so it ends a run only where it is costly: between long
            // runs of the output. After an axis that the box has cut comes no gap but the rest of that axis.
            let ends_run = runs.grows_along.is_some() || side == 0 && runs.bytes >= LINE;
            let gap = if ends_run { 0 } else { SECTOR - 1 };
            if runs.row_axes.is_empty() && stride(axis) <= runs.bytes + gap {
                runs.bytes += (extents[axis] - 1) * stride(axis);
                runs.run_axes.push(axis);
                if extents[axis] < problem.len(axis) {
                    runs.grows_along.get_or_insert(axis);
                }
            } else if extents[axis] > 1 {
                runs.count *= extents[axis];
                runs.row_axes.push(axis);
            }
        }
        runs
    }
}
