//! The cost model. A cost is the bytes of memcpy traffic that would take as long.
//!
//! A kernel is held back by one of four limits: device memory, the issue of instructions, the units that load and
//! store, or the latency of its blocks. Each kernel's planner counts its [`Work`], and this file weighs the four.

use super::Tuning;
use super::problem::Problem;
use super::runs::{Extents, GRANULE, LINE, Runs, SECTOR};

/// What a plan asks of the device.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    pub blocks: f32,
    pub threads: u32,
    pub shared_bytes: usize,
    /// The registers that each thread takes.
    pub registers: usize,
    /// The cost, were device memory the only limit.
    pub traffic: f32,
    /// The instructions of all threads together.
    pub instructions: f32,
    /// The cost, were the units that load and store the only limit.
    pub accesses: f32,
    /// The part of one block's life that it spends waiting.
    pub waiting: f32,
}

/// A sector that a block writes in part must first be read. A block with this many runs has so many such reads
/// waiting at once that each costs double.
const SPLIT_BURST: f32 = 256.0;
/// The bytes in flight on one unit that the cost `crowding` is given for.
const CROWD_BYTES: f32 = (256 << 10) as f32;

impl Work {
    /// Counts the traffic of one operand, which has `runs` in each tile of `steps`. A halo makes the output's runs
    /// start on sectors.
    pub fn add_runs(&mut self, problem: &Problem, tuning: &Tuning, runs: &Runs, steps: &Extents, halo: bool) {
        let (costs, operand) = (&tuning.costs, runs.operand);
        let alignment = runs.alignment(problem, steps).max(if halo { SECTOR } else { 1 });
        // The share of runs that do not start on a multiple of `unit`.
        let misaligned = |unit: usize| 1.0 - alignment.min(unit) as f32 / unit as f32;
        // The mean bytes that a run gains when both its ends are rounded out to multiples of `unit`.
        let excess = |unit: usize| {
            (runs.bytes.next_multiple_of(alignment.min(unit)) - runs.bytes) as f32
                + unit as f32 * misaligned(unit)
        };
        let elements_in_tile: usize = problem.clamped(operand, steps).iter().product();
        let count = runs.count as f32 * problem.elements_of(operand) as f32 / elements_in_tile as f32;
        // Gaps within a run are moved along with it.
        let used = runs.elements * problem.width(operand);
        let distinct = problem.distinct_bytes(operand) as f32 * (runs.bytes as f32 / used as f32).max(1.0);
        let starts = count * (1.0 + misaligned(LINE));

        self.traffic += distinct + count * excess(GRANULE) * costs.granule_byte;
        if operand > 0 {
            let fetched = count * (runs.bytes as f32 + excess(SECTOR));
            self.traffic += (fetched - distinct).max(0.0) * costs.repeated_byte + starts * costs.input_run;
        } else if problem.signature.reads_output || runs.bytes > used {
            // The output is read as well as written: by the formula, or by the cache, to fill the gaps.
            self.traffic += distinct + starts * (costs.input_run + costs.output_run);
        } else {
            let splitting = misaligned(SECTOR) * costs.split_sector * (1.0 + runs.count as f32 / SPLIT_BURST);
            self.traffic += starts * costs.output_run + count * splitting;
        }
    }

    pub fn cost(&self, problem: &Problem, tuning: &Tuning) -> f32 {
        let (costs, units) = (&tuning.costs, &tuning.units);
        // On an H100, up to 40 MB stay in the cache from one call to the next.
        let stays_cached = problem.bytes() * tuning.fellows < tuning.cache_bytes * 5 / 6;
        let traffic = self.traffic * if stays_cached { costs.cached_byte } else { 1.0 };

        let threads = self.blocks * self.threads as f32;
        // A card with more units has more bandwidth too, so the same wait is worth more bytes on it.
        let scale = units.count as f32 / tuning.costed_units as f32;
        let life = scale * (self.waiting + costs.instruction_latency * self.instructions / threads);
        // The blocks that one unit runs at once.
        let resident = (units.shared_bytes / (self.shared_bytes + units.reserved_bytes).max(1))
            .min(units.threads.min(units.registers / self.registers) / self.threads as usize);
        let in_flight = traffic / self.blocks * resident as f32;
        let memory = traffic * (1.0 + costs.crowding * in_flight / CROWD_BYTES);
        let waiting = life * self.blocks / (resident * units.count) as f32;

        // The limits overlap, but not perfectly. Their 8-norm is the greatest if that stands out, and 9% more if two
        // are equal. Nothing hides the life of the last block.
        let limits = [memory, self.instructions * costs.instruction, self.accesses, waiting];
        limits.iter().map(|&limit| f64::from(limit).powi(8)).sum::<f64>().powf(0.125) as f32
            + life / tuning.fellows as f32
    }
}
