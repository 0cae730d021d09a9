//! What a tiling asks of the device.

use kernels_hip::*;

use super::Tiling;
use super::staging::{Fetch, Staging};
use super::stripes::STRIPE_ITEMS;
use crate::plan::cost::Work;
use crate::plan::runs::{ACCESS_GROUP, Runs, SECTOR, VECTOR};

impl Tiling<'_> {
    /// The threads that a loop of `count` steps keeps busy: a wave runs whole, or not at all.
    fn in_waves(&self, count: usize) -> f32 {
        count.next_multiple_of(self.tuning.wave) as f32
    }

    /// Its work, but for what depends on the size of a block, and for bank conflicts.
    pub(super) fn work(&self) -> Work {
        let (problem, costs) = (self.problem, &self.tuning.costs);
        let mut work = Work {
            blocks: self.tiles() as f32,
            shared_bytes: self.shared_bytes(),
            registers: problem.signature.registers.tile,
            waiting: costs.latency + costs.tile_latency + problem.rank() as f32 * costs.axis_latency,
            ..Work::default()
        };
        self.inputs.iter().for_each(|input| self.add_staging(&mut work, input));
        self.add_writing(&mut work);
        work.instructions += self.stores() as f32 * self.tiles() as f32 * problem.signature.instructions;
        self.add_traffic(&mut work);
        work
    }

    /// `work` for each size of block, with the shared memory that it needs and with more, so that fewer run at once.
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
        work.instructions += work.blocks * threads as f32 * self.tuning.instructions.tile_thread;
        if problem.signature.reads_output {
            work.waiting += turns(self.stores()) * costs.output_latency;
            work.traffic += turns(self.stores()) * problem.output_bytes() as f32 * costs.held_byte;
        }
        Work { threads, ..work }
    }

    /// The vectors of the output in one tile.
    pub(super) fn stores(&self) -> usize {
        self.runs() * self.vectors_per_run()
    }

    fn add_staging(&self, work: &mut Work, input: &Staging) {
        let (costs, rank) = (&self.tuning.costs, self.problem.rank() as f32);
        let counts = &self.tuning.instructions;
        let (instructions, accesses) = match &input.method {
            Fetch::Vectors(per_run) => {
                let vectors = (input.entries() * per_run) as f32;
                let listing = self.in_waves(input.entries()) * (counts.entry + counts.digit * rank);
                (listing + vectors * counts.staged_vector, vectors * costs.vector)
            }
            Fetch::Stripes(stripes) => {
                let entries = self.in_waves(stripes.rows) + self.in_waves(stripes.columns);
                // The rows have about half of the axes, and the columns the rest.
                let listing = entries * (counts.entry + counts.digit * rank / 2.0);
                (listing + stripes.instructions(self.tuning), stripes.loading(self.tuning))
            }
        };
        work.instructions += work.blocks * instructions;
        work.accesses += work.blocks * accesses;
    }

    fn add_writing(&self, work: &mut Work) {
        let (problem, costs) = (self.problem, &self.tuning.costs);
        let (counts, stores, items) = (&self.tuning.instructions, self.stores() as f32, self.items() as f32);
        let locating = (self.tuning.wave * problem.rank()) as f32 * counts.digit;
        let listing =
            self.in_waves(self.runs()) * (counts.entry + counts.digit * self.row_axes().len() as f32);
        let mut instructions = locating + listing + stores * counts.stored_vector;
        for input in self.staged_tiles() {
            instructions += stores * counts.read;
            if input.access == HT_EACH {
                instructions += stores * items * counts.gathered;
            }
            if self.has_table(input) {
                instructions +=
                    (self.gather_words() * (1 + self.top)) as f32 * counts.digit + stores * counts.looked_up;
            }
        }

        // Threads that store less than a vector at a time hold up their whole wave.
        let is_ragged = self.halo == 0 && self.cut_alignment() < self.items() * problem.width(0);
        let (held_up, sectors) = if self.is_spread() {
            let neighbours = self.vectors_per_run().min(ACCESS_GROUP) as f32;
            (stores, stores * (problem.axis(0, 0).stride as f32 / SECTOR as f32 + 1.0 / neighbours).min(1.0))
        } else if is_ragged {
            // Half a vector is stored at once.
            let share = if 2 * self.cut_alignment() == VECTOR { (2.0 / items).min(1.0) } else { 1.0 };
            (share * stores.min((self.tuning.wave * self.runs()) as f32), share * self.runs() as f32)
        } else {
            (0.0, 0.0)
        };
        work.instructions += work.blocks * (instructions + held_up * items * counts.scattered);
        work.accesses += work.blocks * (stores * costs.vector + sectors * items * costs.scattered_sector);
    }

    fn add_traffic(&self, work: &mut Work) {
        let (problem, tuning) = (self.problem, self.tuning);
        let output = Runs::of(problem, 0, &self.steps);
        work.add_runs(problem, tuning, &output, &self.steps, self.halo > 0);
        if self.cut_alignment() < SECTOR && !self.is_spread() {
            // Runs that continue each other within a tile still split the sector between them.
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
            for operand in input.operand..input.operand + input.sources {
                work.add_runs(problem, tuning, &Runs { operand, ..input.runs.clone() }, &self.steps, false);
            }
        }
    }

    pub(super) fn cost(&self, work: Work, banking: f32) -> f32 {
        Work { accesses: work.accesses + banking, ..work }.cost(self.problem, self.tuning)
    }

    pub(super) fn banking_with_conflicts(&self) -> f32 {
        let run_step = self.run_step();
        self.banking(|input| self.swizzle(input, 0, run_step).passes())
    }

    /// The cost of accessing shared memory an element at a time. `passes` gives, for an input, how often the banks
    /// must be passed over to serve one access by 32 threads.
    pub(super) fn banking(&self, passes: impl Fn(&Staging) -> f32) -> f32 {
        let each = |input: &Staging| match &input.method {
            Fetch::Stripes(stripes) => (stripes.count() * STRIPE_ITEMS) as f32 * passes(input),
            Fetch::Vectors(_) if input.access == HT_EACH => {
                (self.stores() * self.items()) as f32 * passes(input)
            }
            Fetch::Vectors(_) => 0.0,
        };
        self.inputs.iter().map(each).sum::<f32>() * self.tiles() as f32 / ACCESS_GROUP as f32
            * self.tuning.costs.bank_pass
    }
}
