//! The cost model. A cost is the bytes of memcpy traffic that would take as long.

use kernels_hip::Compute;

use super::Tuning;
use super::problem::Problem;
use super::runs::{Extents, LINE, Runs, SECTOR};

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
const LARGE_BLOCK_BYTES: f32 = 32768.0;
/// What the runtime takes of shared memory for each block.
const RESERVED_SHARED_BYTES: usize = 1024;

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
            let splitting = misaligned(SECTOR) * costs.split_sector * (1.0 + runs.count as f32 / SPLIT_BURST);
            count * (bytes + start + splitting)
        } else if axes().any(|(dim, step)| dim.stride == 0 && step < dim.len) {
            problem.distinct_bytes(side) as f32 + count * (bytes + 2.0 * start) * costs.repeated_byte
        } else {
            count * (bytes + start)
        };
    }

    pub fn cost(&self, problem: &Problem, tuning: &Tuning) -> f32 {
        let (costs, units) = (&tuning.costs, &tuning.units);
        let bytes: usize = (0..problem.sides.len()).map(|side| problem.distinct_bytes(side)).sum();
        // Read once and written once, more fits than `cache_bytes` alone.
        let stays_cached = bytes < tuning.cache_bytes * 5 / 2;
        let traffic = self.traffic * if stays_cached { costs.cached_byte } else { 1.0 };
        let memory = traffic * (1.0 + costs.large_block * traffic / self.blocks / LARGE_BLOCK_BYTES);

        let arithmetic = if matches!(problem.compute, Compute::Move(_)) { 0.0 } else { ARITHMETIC };
        let starting = costs.first_instructions * self.blocks * self.threads as f32;
        let instructions = starting + self.instructions + arithmetic * problem.elements() as f32;
        let life =
            costs.latency + costs.instruction_latency * instructions / self.blocks / self.threads as f32;
        let resident = (units.shared_bytes / (self.shared_bytes + RESERVED_SHARED_BYTES))
            .min(units.threads / self.threads as usize);
        let waiting = life * self.blocks / (resident * units.count) as f32;

        // These overlap, but not perfectly; and nothing hides the last block.
        let limits = [memory, instructions * costs.instruction, self.accesses, waiting];
        limits.iter().map(|&limit| f64::from(limit).powi(4)).sum::<f64>().sqrt().sqrt() as f32 + life
    }
}
