//! The cost model. A cost is the bytes of memcpy traffic that would take as long.

use kernels_hip::{Compute, HT_SECTOR_BYTES};
use smallvec::SmallVec;

use super::Tuning;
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

/// What a plan asks of the device.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    pub blocks: f32,
    pub threads: u32,
    pub shared_bytes: usize,
    /// Device memory's share of the cost.
    pub traffic: f32,
    /// Of all threads together, but for the arithmetic.
    pub instructions: f32,
    /// The share of the cost of the units that load and store.
    pub accesses: f32,
}

/// The instructions for each element that is not merely moved.
const ARITHMETIC: f32 = 15.0;
/// A block's split sectors are all read at once, and every this many make each about twice as dear.
const SPLIT_BURST: f32 = 230.0;

impl Work {
    /// Counts the traffic of one operand, which has `runs` in each box of `steps`.
    ///
    /// `is_mended` says that the output is written from sector to sector even where a box's edge is not.
    pub fn add_runs(
        &mut self,
        problem: &Problem,
        tuning: &Tuning,
        side: usize,
        steps: &Extents,
        runs: &Runs,
        is_mended: bool,
    ) {
        let axes = || (0..problem.rank()).map(|axis| (problem.axis(side, axis), steps[axis]));
        let between_runs = axes().map(|(dim, step)| match dim.stride {
            stride if stride.unsigned_abs() >= runs.bytes => stride,
            stride if step < dim.len => stride * step as isize,
            _ => 0,
        });
        let bits = between_runs.fold(LINE as isize | problem.sides[side].offset, |bits, more| bits | more);
        let alignment = (1usize << bits.trailing_zeros()).max(if is_mended { SECTOR } else { 1 });
        let misaligned = |unit: usize| 1.0 - alignment.min(unit) as f32 / unit as f32;

        let costs = &tuning.costs;
        let count = runs.count as f32 * problem.elements() as f32 / steps.iter().product::<usize>() as f32;
        let bytes = if runs.bytes < SECTOR {
            SECTOR as f32
        } else {
            runs.bytes as f32 + SECTOR as f32 * misaligned(SECTOR)
        };
        let start = (1.0 + misaligned(LINE)) * if side == 0 { costs.output_run } else { costs.input_run };
        self.traffic += if side == 0 {
            count
                * (bytes
                    + start
                    + misaligned(SECTOR) * costs.split_sector * (1.0 + runs.count as f32 / SPLIT_BURST))
        } else if axes().any(|(dim, step)| dim.stride == 0 && step < dim.len) {
            problem.distinct_bytes(side) as f32 + count * (bytes + 2.0 * start) * costs.repeated_byte
        } else {
            count * (bytes + start)
        };
    }

    pub fn cost(&self, problem: &Problem, tuning: &Tuning) -> f32 {
        let (costs, units) = (&tuning.costs, &tuning.units);
        let bytes: usize = (0..problem.sides.len()).map(|side| problem.distinct_bytes(side)).sum();
        let traffic = self.traffic * if 2 * bytes < 5 * tuning.cache_bytes { costs.cached_byte } else { 1.0 };
        let memory = traffic * (1.0 + costs.large_block * traffic / self.blocks / 32768.0);

        let arithmetic = if matches!(problem.compute, Compute::Move(_)) { 0.0 } else { ARITHMETIC };
        let starting = costs.first_instructions * self.blocks * self.threads as f32;
        let instructions = starting + self.instructions + arithmetic * problem.elements() as f32;
        let life =
            costs.latency + costs.instruction_latency * instructions / self.blocks / self.threads as f32;
        let resident =
            (units.shared_bytes / (self.shared_bytes + 1024)).min(units.threads / self.threads as usize);
        let waiting = life * self.blocks / (resident * units.count) as f32;

        // These overlap, but not perfectly; and nothing hides the last block.
        let limits = [memory, instructions * costs.instruction, self.accesses, waiting];
        limits.iter().map(|&limit| f64::from(limit).powi(4)).sum::<f64>().sqrt().sqrt() as f32 + life
    }
}
