//! What a tiling asks of the device. The instruction counts were fitted with the H100's costs.

use kernels_hip::HT_EACH;

use super::Tiling;
use crate::plan::cost::Work;
use crate::plan::runs::{Runs, SECTOR};

impl Tiling<'_> {
    /// Its work with blocks of `threads`, but for bank conflicts, which take longer to count.
    pub(super) fn work(&self, threads: u32) -> Work {
        let (problem, tuning) = (self.problem, self.tuning);
        let mut work = Work {
            blocks: self.boxes() as f32,
            threads,
            shared_bytes: self.shared_bytes(),
            ..Work::default()
        };
        let output = Runs::of(problem, 0, &self.steps);
        work.add_runs(problem, tuning, 0, &self.steps, &output, self.halo > 0);
        if self.cut_alignment() < SECTOR && !self.is_spread() {
            // Runs that continue each other within a box still split the sector between them.
            let joins = self.runs().saturating_sub(output.count) as f32;
            work.traffic += work.blocks * joins * tuning.costs.split_sector;
        }

        let stores = self.runs() * self.chunks_per_run();
        let locating = self.most_runs().next_multiple_of(32).min(threads as usize);
        let mut instructions =
            60 * threads as usize + locating * (87 + 69 * problem.rank()) + 118 * self.runs() + 16 * stores;
        let mut chunks = stores;
        for (side, staging) in problem.inputs().zip(&self.inputs) {
            work.add_runs(problem, tuning, side, &self.steps, &staging.runs, false);
            chunks += staging.runs.count * staging.chunks_per_run;
            instructions += staging.runs.count * (118 + 17 * staging.chunks_per_run) + 23 * stores;
            if staging.access == HT_EACH {
                instructions += 35 * self.gather_words() + 3 * stores * self.lanes;
            }
        }
        // Threads that store an element at a time hold up their whole wave.
        let is_ragged = self.halo == 0 && self.cut_alignment() < self.lanes * problem.width(0);
        let held_up =
            if self.is_spread() { stores } else { stores.min(32 * self.runs()) * usize::from(is_ragged) };
        work.instructions = work.blocks * (instructions + 5 * held_up * self.lanes) as f32;
        work.accesses = work.blocks * chunks as f32 * tuning.costs.chunk;
        work
    }

    /// What gathering adds to the accesses, given the passes that a read of each input takes.
    pub(super) fn gathering(&self, passes: impl Fn(usize) -> f32) -> f32 {
        let gathered = (0..self.inputs.len()).filter(|&input| self.inputs[input].access == HT_EACH);
        gathered.map(passes).sum::<f32>() * self.problem.elements() as f32 / 32.0
            * self.tuning.costs.bank_pass
    }
}
