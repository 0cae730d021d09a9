//! Plans for the kernels that use no shared memory.

use bytemuck::Zeroable;
use kernels_hip::*;

use super::cost::Work;
use super::problem::Problem;
use super::runs::{Extents, LINE, Runs, SECTOR};
use super::{Method, Piece, Shape, Tuning, divisor};
use crate::MAX_RANK;

/// A problem as the direct kernel sees it: rows cut into chunks, one chunk a thread.
pub(super) struct Rows<'a> {
    problem: &'a Problem,
    tuning: &'a Tuning,
    lanes: usize,
    /// The axis along which the elements of a chunk lie.
    row_axis: usize,
    /// Whether they lie far apart. Where they cannot be stored as one, that keeps neighbouring threads on
    /// neighbouring elements.
    is_spread: bool,
}

impl<'a> Rows<'a> {
    pub fn new(problem: &'a Problem, tuning: &'a Tuning) -> Self {
        let lanes = problem.compute.direct_lanes() as usize;
        let mut rows = Self { problem, tuning, lanes, row_axis: 0, is_spread: false };
        if rows.access(0) != HT_VECTOR || problem.is_indexed_along(0) {
            rows.is_spread = true;
            // Of the axes that fill their chunks to three quarters, or else best, the innermost.
            let fill = |axis| (4 * problem.len(axis) / problem.len(axis).next_multiple_of(lanes)).min(3);
            // The elements of a chunk share one index.
            let axes = (0..problem.rank()).filter(|&axis| !problem.is_indexed_along(axis));
            rows.row_axis = axes.rev().max_by_key(|&axis| fill(axis)).unwrap_or(0);
        }
        rows
    }

    fn access(&self, side: usize) -> HtAccess {
        let problem = self.problem;
        let (row, width) = (problem.axis(side, self.row_axis), problem.width(side));
        if row.stride == 0 && side > 0 {
            return HT_SPLAT;
        }
        let outer_strides = (1..problem.rank()).map(|axis| problem.axis(side, axis).stride);
        let is_aligned = problem.sides[side].alignment_with(outer_strides)
            >= (self.lanes * width).min(HT_CHUNK_BYTES as usize);
        let wraps_between_chunks = row.shift == 0 || (row.shift | row.len) % self.lanes == 0;
        let is_packed =
            row.len >= self.lanes && (row.stride == width as isize || self.lanes == 1 && side > 0);
        if self.is_spread {
            HT_EACH
        } else if is_packed && is_aligned && wraps_between_chunks {
            HT_VECTOR
        } else if side > 0 && row.stride.unsigned_abs() == width && problem.can_shift(side, self.lanes) {
            HT_SHIFTED
        } else {
            HT_EACH
        }
    }

    /// Whether the output's stretches are short, and end within sectors.
    fn has_gaps(&self) -> bool {
        let problem = self.problem;
        let mut stretch = problem.width(0);
        let mut dims = (0..problem.rank()).map(|axis| problem.axis(0, axis)).peekable();
        while let Some(dim) = dims.next_if(|dim| dim.stride as usize == stretch) {
            stretch *= dim.len;
        }
        let alignment = problem.sides[0].alignment_with(dims.map(|dim| dim.stride).chain([stretch as isize]));
        !problem.is_indexed
            && problem.output_bytes() > self.tuning.small_bytes
            && stretch < 16 * SECTOR
            && alignment < SECTOR
    }

    fn chunks_per_row(&self) -> usize {
        self.problem.len(self.row_axis).div_ceil(self.lanes)
    }

    fn chunks(&self) -> usize {
        self.problem.elements() / self.problem.len(self.row_axis) * self.chunks_per_row()
    }

    /// The box that `threads` neighbouring threads touch at once.
    fn reach(&self, threads: usize) -> Extents {
        let mut extents = [1; MAX_RANK];
        let mut left = threads * if self.is_spread { 1 } else { self.lanes };
        for (axis, extent) in extents.iter_mut().enumerate().take(self.problem.rank()) {
            *extent = self.problem.len(axis).min(left);
            left = left.div_ceil(*extent);
        }
        extents
    }

    /// Whether it is a blend that streams long rows in whole vectors. No tiling beats that, though the model,
    /// which does not know whether the output is read too, may think so.
    pub fn is_ideal(&self) -> bool {
        let problem = self.problem;
        let is_read_once =
            |side| !(0..problem.rank()).any(|axis| problem.is_read_again(side, axis, self.tuning));
        let streams = |side| matches!(self.access(side), HT_VECTOR | HT_SPLAT) && is_read_once(side);
        matches!(problem.compute, Compute::Blend(_))
            && problem.len(0) * problem.width(0) >= 8 * LINE
            && !self.has_gaps()
            && (0..problem.sides.len()).all(streams)
    }

    pub fn cost(&self) -> f32 {
        const WAVE: usize = 32;
        let (problem, tuning, threads) = (self.problem, self.tuning, self.tuning.direct_threads);
        let (block, wave) = (self.reach(threads as usize), self.reach(WAVE));
        let mut work =
            Work { blocks: self.chunks().div_ceil(threads as usize) as f32, threads, ..Work::default() };
        let mut instructions = 24 + 22 * problem.rank();
        for side in 0..problem.sides.len() {
            work.add_runs(problem, tuning, side, &block, &Runs::of(problem, side, &block), false);
            // Unlike boxes, rows always go in the output's order, so a large broadcast input is read again.
            let forgotten = (0..problem.rank()).filter(|&axis| problem.is_read_again(side, axis, tuning));
            work.traffic += ((forgotten.map(|axis| problem.len(axis)).product::<usize>() - 1)
                * problem.distinct_bytes(side)) as f32;
            match self.access(side) {
                HT_SHIFTED => instructions += 31,
                HT_EACH => {
                    let runs = Runs::of(problem, side, &wave);
                    let lines = (runs.count * runs.bytes.div_ceil(LINE)).min(WAVE);
                    work.accesses += (problem.elements() * lines / WAVE) as f32 * tuning.costs.scattered_line;
                    instructions += 7 * self.lanes;
                }
                _ => {}
            }
        }
        if self.is_spread && self.row_axis == 0 && problem.axis(0, 0).stride == problem.width(0) as isize {
            // Each store of a wave covers a stretch of a row, and splits the sectors at its ends.
            work.traffic += (problem.elements() / self.chunks_per_row().min(WAVE)) as f32
                * tuning.costs.split_sector
                / 2.0;
        }
        work.instructions = (self.chunks() * instructions) as f32;
        work.cost(problem, tuning)
    }

    pub fn piece(&self) -> Piece {
        let problem = self.problem;
        let mut plan = HtDirectPlan {
            rank: problem.rank() as u32,
            inputs: problem.inputs().len() as u32,
            chunks: self.chunks() as u32,
            row_length: problem.len(self.row_axis) as u32,
            spread: if self.is_spread { self.chunks_per_row() as u32 } else { 1 },
            before_row: divisor((0..self.row_axis).map(|axis| problem.len(axis)).product()),
            has_splat_factors: problem.has_splat_factors(|side| self.access(side)),
            has_gaps: self.has_gaps().into(),
            ..Zeroable::zeroed()
        };
        let order =
            [self.row_axis].into_iter().chain((0..problem.rank()).filter(|&axis| axis != self.row_axis));
        for (packed, axis) in plan.axis.iter_mut().zip(order) {
            packed.count =
                divisor(if axis == self.row_axis { self.chunks_per_row() } else { problem.len(axis) });
            (packed.stride, packed.shift) = problem.packed_axis(axis);
        }
        for side in 0..problem.sides.len() {
            plan.access[side] = self.access(side);
        }
        for (span, side) in plan.span.iter_mut().zip(problem.inputs()) {
            *span = problem.packed_span(side);
        }
        let threads = self.tuning.direct_threads;
        Piece {
            compute: problem.compute,
            method: Method::Direct(plan),
            blocks: plan.chunks.div_ceil(threads),
            threads,
            shared_bytes: 0,
            operands: problem.operands(),
        }
    }
}

/// The general kernel, for a copy from operand 1 to operand 0.
pub(super) fn general(compute: Compute, operands: &[Shape], tuning: &Tuning) -> Piece {
    // Enough to fill any card; each thread loops over the rest.
    const MAX_BLOCKS: usize = 1 << 16;
    let threads = tuning.direct_threads;
    let blocks = operands[0].layout.len().div_ceil(threads as usize).min(MAX_BLOCKS) as u32;
    let [output, input] = [0, 1].map(|slot| operands[slot].layout.descriptor(0, 0));
    let element_bytes = operands[0].element_bytes.into();
    let method = Method::General(HtGeneral { output, input, element_bytes, blocks, threads });
    Piece { compute, method, blocks, threads, shared_bytes: 0, operands: vec![(0, 0), (1, 0)] }
}
