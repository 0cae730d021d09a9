//! What the direct kernel asks of the device.

use kernels_hip::*;

use super::Rows;
use crate::MAX_RANK;
use crate::plan::cost::Work;
use crate::plan::runs::{ACCESS_GROUP, Extents, LINE, Runs, SECTOR, VECTOR, units_touched};

impl Rows<'_> {
    pub fn cost(&self) -> f32 {
        self.work().cost(self.problem, self.tuning)
    }

    fn work(&self) -> Work {
        let (problem, costs, threads) = (self.problem, &self.tuning.costs, self.tuning.direct_threads);
        let (counts, vectors) = (&self.tuning.instructions, self.vectors() as f32);
        let mut work = Work {
            blocks: (vectors / threads as f32).ceil(),
            threads,
            registers: problem.signature.registers.direct,
            instructions: vectors * (counts.direct_vector + counts.direct_axis * problem.rank() as f32),
            waiting: costs.latency + if problem.is_indexed() { costs.index_latency } else { 0.0 },
            ..Work::default()
        };
        work.instructions += vectors * problem.signature.instructions;
        for operand in 0..problem.operands.len() {
            self.add_traffic(&mut work, operand);
            self.add_accesses(&mut work, operand);
        }
        let is_packed = problem.axis(0, 0).stride == problem.width(0) as isize;
        if is_packed && self.has_gaps() && !problem.signature.reads_output {
            // Every line is prefetched, not only those at the ends of rows.
            work.traffic += problem.output_bytes() as f32;
        }
        if self.is_spread && self.row_axis == 0 && is_packed {
            // Each store of a wave covers a stretch of a row, and splits the sectors at its ends.
            work.traffic +=
                (problem.elements() / self.vectors_per_row().min(ACCESS_GROUP)) as f32 * costs.inner_split;
        }
        work
    }

    /// Rows always go in the output's order, so a large broadcast input is fetched from memory again and again.
    fn add_traffic(&self, work: &mut Work, operand: usize) {
        let (problem, tuning, block) = (self.problem, self.tuning, self.reach());
        work.add_runs(problem, tuning, &Runs::of(problem, operand, &block), &block, false);

        let forgotten = (0..problem.rank()).filter(|&axis| problem.is_read_again(operand, axis, tuning));
        let readings: usize = forgotten.map(|axis| problem.len(axis)).product();
        work.traffic += ((readings - 1) * problem.distinct_bytes(operand)) as f32;
    }

    fn add_accesses(&self, work: &mut Work, operand: usize) {
        let (costs, vectors) = (&self.tuning.costs, self.vectors() as f32);
        let bytes = self.items * self.problem.width(operand);
        // A vector in which a roll wraps is read an element at a time, and holds up its wave.
        let often_wraps =
            self.problem.axis(operand, 0).shift != 0 && self.vectors_per_row() <= self.tuning.wave;
        let access = self.access(operand);
        let (accesses, instructions) = match access {
            HT_SPLAT => (1, 0.0),
            HT_VECTOR => (bytes.div_ceil(VECTOR), 0.0),
            HT_SHIFTED if !often_wraps => (bytes.div_ceil(VECTOR), self.tuning.instructions.shifted),
            _ => (self.items, self.items as f32 * self.tuning.instructions.scattered),
        };
        let price = match (operand, access) {
            (0, HT_EACH) => self.touched(operand, SECTOR) * costs.scattered_sector,
            _ => self.touched(operand, LINE) * costs.scattered_line,
        };
        work.instructions += vectors * instructions;
        work.accesses += vectors / ACCESS_GROUP as f32 * accesses as f32 * price;
    }

    /// A thread's number is read as a digit for each axis. This gives the axes and their counts, fastest first.
    fn digits(&self) -> impl Iterator<Item = (usize, usize)> {
        let count =
            |axis| if axis == self.row_axis { self.vectors_per_row() } else { self.problem.len(axis) };
        (0..self.problem.rank()).map(move |axis| (axis, count(axis)))
    }

    /// The tile that the threads of a block touch at once.
    fn reach(&self) -> Extents {
        let mut extents = [1; MAX_RANK];
        let mut left = self.tuning.direct_threads as usize;
        for (axis, count) in self.digits() {
            let is_whole = left >= count;
            let items = if axis == self.row_axis && (is_whole || !self.is_spread) { self.items } else { 1 };
            extents[axis] = self.problem.len(axis).min(left * items);
            left = left.div_ceil(count);
        }
        extents
    }

    /// The lines or sectors of an operand that one access by a wave touches.
    fn touched(&self, operand: usize, unit: usize) -> f32 {
        let step = |axis| if axis == self.row_axis && !self.is_spread { self.items } else { 1 };
        let stride = |axis| self.problem.axis(operand, axis).stride.unsigned_abs() * step(axis);
        units_touched(unit, self.digits().map(|(axis, count)| (stride(axis), count)))
    }
}
