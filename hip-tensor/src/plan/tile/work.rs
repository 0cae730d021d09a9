//! What a tiling asks of the device.

use kernels_hip::*;

use super::Tiling;
use super::sheaves::SHEAF;
use super::staging::{Fetch, Staging};
use crate::plan::cost::{Boxes, Work};
use crate::plan::runs::{Runs, SECTOR, WAVE};

/// The threads that `count` visits keep busy.
fn in_waves(count: usize) -> f32 {
    count.next_multiple_of(WAVE) as f32
}

impl Tiling<'_> {
    /// Its work, but for what depends on the size of a block, and for bank conflicts.
    pub(super) fn work(&self) -> Work {
        let (problem, costs) = (self.problem, &self.tuning.costs);
        let kernel = if problem.is_join() { Kernel::Join } else { Kernel::Tile(problem.compute) };
        let mut work = Work {
            blocks: self.boxes() as f32,
            shared_bytes: self.shared_bytes(),
            registers: kernel.registers(),
            waiting: costs.latency + costs.tile_latency + problem.rank() as f32 * costs.axis_latency,
            ..Work::default()
        };
        self.inputs.iter().for_each(|input| self.add_staging(&mut work, input));
        self.add_writing(&mut work);
        work.add_arithmetic(problem, self.stores() as f32 * self.boxes() as f32, &costs.instructions);
        self.add_traffic(&mut work);
        work
    }

    /// `work`, done by blocks of each size, and by as few at once as may pay.
    pub(super) fn occupancies(&self, work: Work) -> impl Iterator<Item = Work> {
        let roomy = self.tuning.roomy_bytes;
        let sizes = [Some(work.shared_bytes), (roomy > work.shared_bytes).then_some(roomy)];
        self.tuning.tile_threads.iter().flat_map(move |&threads| {
            let work = self.shared_among(threads, work);
            sizes.into_iter().flatten().map(move |shared_bytes| Work { shared_bytes, ..work })
        })
    }

    fn shared_among(&self, threads: u32, mut work: Work) -> Work {
        let (problem, costs) = (self.problem, &self.tuning.costs);
        let turns = |count: usize| count.div_ceil(threads as usize) as f32;
        work.instructions += work.blocks * threads as f32 * costs.instructions.tile_thread;
        if problem.reads_output {
            work.waiting += turns(self.stores()) * costs.output_latency;
            work.traffic += turns(self.stores()) * problem.output_bytes() as f32 * costs.held_byte;
        }
        for input in
            self.inputs.iter().filter(|input| problem.width(input.side) < self.tuning.asynchronous_bytes)
        {
            if let Fetch::Sheaves(sheaves) = &input.method {
                work.waiting += turns(sheaves.count()) * costs.sheaf_latency;
            }
        }
        Work { threads, ..work }
    }

    fn stores(&self) -> usize {
        self.runs() * self.chunks_per_run()
    }

    fn add_staging(&self, work: &mut Work, input: &Staging) {
        let (costs, rank) = (&self.tuning.costs, self.problem.rank() as f32);
        let counts = &costs.instructions;
        let (instructions, accesses) = match &input.method {
            Fetch::Chunks(per_run) => {
                let chunks = (input.entries() * per_run) as f32;
                let listing = in_waves(input.entries()) * (counts.entry + counts.digit * rank);
                (listing + chunks * counts.staged_chunk, chunks * costs.chunk)
            }
            Fetch::Sheaves(sheaves) => {
                let entries = in_waves(sheaves.rows) + in_waves(sheaves.columns);
                let listing = entries * (counts.entry + counts.digit * rank / 2.0);
                (listing + sheaves.instructions(counts), sheaves.loading(costs))
            }
        };
        work.instructions += work.blocks * instructions;
        work.accesses += work.blocks * accesses;
    }

    fn add_writing(&self, work: &mut Work) {
        let (problem, costs) = (self.problem, &self.tuning.costs);
        let (counts, stores, lanes) = (&costs.instructions, self.stores() as f32, self.lanes as f32);
        let locating = (WAVE * problem.rank()) as f32 * counts.digit;
        let listing = in_waves(self.runs()) * (counts.entry + counts.digit * self.row_axes().len() as f32);
        let mut instructions = locating + listing + stores * counts.stored_chunk;
        for input in self.tiles() {
            instructions += stores * counts.read;
            if input.access == HT_EACH {
                let listing = (self.gather_words() * (1 + self.top)) as f32 * counts.digit;
                instructions += listing + stores * lanes * counts.gathered;
            }
        }

        // Threads that store less than a chunk at a time hold up their whole wave.
        let is_ragged = self.halo == 0 && self.cut_alignment() < self.lanes * problem.width(0);
        let (held_up, sectors) = if self.is_spread() {
            let neighbours = self.chunks_per_run().min(WAVE) as f32;
            (stores, stores * (problem.axis(0, 0).stride as f32 / SECTOR as f32 + 1.0 / neighbours).min(1.0))
        } else if is_ragged {
            (stores.min((WAVE * self.runs()) as f32), self.runs() as f32)
        } else {
            (0.0, 0.0)
        };
        work.instructions += work.blocks * (instructions + held_up * lanes * counts.scattered);
        work.accesses += work.blocks * (stores * costs.chunk + sectors * lanes * costs.scattered_sector);
    }

    fn add_traffic(&self, work: &mut Work) {
        let (problem, tuning, grid_axes) = (self.problem, self.tuning, self.grid_axes());
        let boxes = |runs: &Runs, is_mended| Boxes {
            steps: &self.steps,
            distance: runs.grows_along.map_or(0.0, |axis| self.distance(&grid_axes, axis)),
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
                (self.stores() * self.lanes) as f32 * passes(input)
            }
            Fetch::Chunks(_) => 0.0,
        };
        self.inputs.iter().map(each).sum::<f32>() * self.boxes() as f32 / WAVE as f32
            * self.tuning.costs.bank_pass
    }
}
