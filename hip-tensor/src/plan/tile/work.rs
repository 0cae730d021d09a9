//! What a tiling asks of the device.

use kernels_hip::*;

use super::Tiling;
use super::sheaves::SHEAF;
use super::staging::{Fetch, Staging};
use crate::plan::cost::{Boxes, Work};
use crate::plan::runs::{Runs, SECTOR, WAVE};

impl Tiling<'_> {
    /// Its work with blocks of `threads`, but for bank conflicts, which take longer to count.
    pub(super) fn work(&self, threads: u32) -> Work {
        let (problem, costs) = (self.problem, &self.tuning.costs);
        let counts = &costs.instructions;
        let (rank, stores) = (problem.rank() as f32, (self.runs() * self.chunks_per_run()) as f32);
        let in_waves = |count: usize| count.next_multiple_of(WAVE) as f32;

        let mut block = Work {
            waiting: costs.latency + costs.tile_latency + rank * costs.axis_latency,
            ..Work::default()
        };
        let output_reads = if problem.reads_output { (stores / threads as f32).ceil() } else { 0.0 };
        block.waiting += output_reads * costs.output_latency;
        block.instructions = counts.tile_thread * threads as f32
            + WAVE as f32 * rank * counts.digit
            + in_waves(self.runs()) * (counts.entry + counts.digit * self.row_axes().len() as f32)
            + stores * counts.stored_chunk;
        block.accesses = stores * costs.chunk;
        for input in &self.inputs {
            match &input.method {
                Fetch::Chunks(per_run) => {
                    let chunks = (input.runs.count * per_run) as f32;
                    block.instructions += in_waves(input.runs.count) * (counts.entry + counts.digit * rank)
                        + chunks * counts.staged_chunk;
                    block.accesses += chunks * costs.chunk;
                }
                Fetch::Sheaves(sheaves) => {
                    let entries = in_waves(sheaves.rows) + in_waves(sheaves.columns);
                    block.instructions +=
                        entries * (counts.entry + counts.digit * rank / 2.0) + sheaves.instructions(counts);
                    block.accesses += sheaves.loading(costs);
                    if problem.width(input.side) < self.tuning.asynchronous_bytes {
                        block.waiting +=
                            sheaves.count().div_ceil(threads as usize) as f32 * costs.sheaf_latency;
                    }
                }
            }
        }
        for input in self.tiles() {
            block.instructions += stores * counts.read;
            if input.access == HT_EACH {
                block.instructions += self.gather_words() as f32 * counts.digit * (1 + self.top) as f32
                    + stores * self.lanes as f32 * counts.gathered;
            }
        }
        // Threads that store an element at a time hold up their whole wave.
        let is_ragged = self.halo == 0 && self.cut_alignment() < self.lanes * problem.width(0);
        let ragged_runs = if is_ragged { self.runs() as f32 } else { 0.0 };
        let held_up = if self.is_spread() { stores } else { stores.min(WAVE as f32 * ragged_runs) };
        block.instructions += held_up * self.lanes as f32 * counts.scattered;
        let scattered_sectors = if self.is_spread() {
            stores * self.lanes as f32 * self.sectors_per_element()
        } else {
            ragged_runs * self.lanes as f32
        };
        block.accesses += scattered_sectors * costs.scattered_sector;

        let blocks = self.boxes() as f32;
        let mut work = Work {
            blocks,
            threads,
            shared_bytes: self.shared_bytes(),
            registers: if problem.is_join() { Kernel::Join } else { Kernel::Tile(problem.compute) }
                .registers(),
            instructions: blocks * (block.instructions + self.problem.arithmetic(stores, counts)),
            accesses: blocks * block.accesses,
            ..block
        };
        self.add_traffic(&mut work);
        work.traffic += problem.output_bytes() as f32 * output_reads * costs.held_byte;
        work
    }

    /// For an output with gaps: the sectors that a wave's store touches, for each thread.
    fn sectors_per_element(&self) -> f32 {
        let neighbours = self.chunks_per_run().min(WAVE) as f32;
        (self.problem.axis(0, 0).stride as f32 / SECTOR as f32 + 1.0 / neighbours).min(1.0)
    }

    fn add_traffic(&self, work: &mut Work) {
        let (problem, tuning, grid_axes) = (self.problem, self.tuning, self.grid_axes());
        let boxes = |runs: &Runs, is_mended| Boxes {
            steps: &self.steps,
            are_near: runs.grows_along.is_none_or(|axis| self.are_near(&grid_axes, axis)),
            is_mended,
        };
        let output = Runs::of(problem, 0, &self.steps);
        work.add_runs(problem, tuning, 0, &output, boxes(&output, self.halo > 0));
        if self.cut_alignment() < SECTOR && !self.is_spread() {
            // Runs that continue each other within a box still split the sector between them.
            work.traffic +=
                work.blocks * self.runs().saturating_sub(output.count) as f32 * tuning.costs.inner_split;
        }
        if self.halo > 0 {
            // The ends of the top axis have no neighbour to lend them a halo.
            let ends = problem.elements() / (self.inner() * problem.len(self.top));
            let misaligned = 1.0 - self.cut_alignment() as f32 / SECTOR as f32;
            work.traffic += ends as f32 * misaligned * tuning.costs.split_sector;
        }
        for input in &self.inputs {
            for side in input.side..input.side + input.sources {
                work.add_runs(problem, tuning, side, &input.runs, boxes(&input.runs, false));
            }
        }
    }

    /// What single accesses to shared memory add, given the passes that a wave's takes in each input.
    pub(super) fn banking(&self, passes: impl Fn(&Staging) -> f32) -> f32 {
        let each = |input: &Staging| match &input.method {
            Fetch::Sheaves(sheaves) => (sheaves.count() * SHEAF) as f32 * passes(input),
            Fetch::Chunks(_) if input.access == HT_EACH => {
                (self.runs() * self.chunks_per_run() * self.lanes) as f32 * passes(input)
            }
            Fetch::Chunks(_) => 0.0,
        };
        self.inputs.iter().map(each).sum::<f32>() * self.boxes() as f32 / WAVE as f32
            * self.tuning.costs.bank_pass
    }
}
