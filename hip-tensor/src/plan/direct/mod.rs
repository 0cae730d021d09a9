//! Plans for the kernels that use no shared memory.

pub(super) mod periods;
mod work;

use std::cmp::Reverse;

use bytemuck::Zeroable;
use kernels_hip::*;

use super::problem::{Operand, Problem};
use super::runs::{LINE, SECTOR, VECTOR};
use super::{Launch, Method, OperandInfo, Signature, Tuning, divisor};

/// The tile plans of more members than this would not fit in the arguments of one launch.
const LARGE_BATCH: usize = 8;

/// A problem as the direct kernel sees it: rows cut into vectors, one vector a thread.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    problem: &'a Problem,
    tuning: &'a Tuning,
    items: usize,
    /// The axis along which a thread's items lie.
    row_axis: usize,
    /// Whether a thread's items are striped across the row, as in 0, 100, 200 of 300, rather than neighbours.
    /// Where they cannot be stored as one vector, this keeps neighbouring threads on neighbouring elements.
    is_spread: bool,
}

impl<'a> Rows<'a> {
    /// The cheapest way; for a small problem, a good one that is quick to find.
    pub fn new(problem: &'a Problem, tuning: &'a Tuning) -> Self {
        let ways = Self::ways(problem, tuning);
        let best = if ways.clone().nth(1).is_some() && problem.output_bytes() > tuning.small_bytes {
            ways.map(|rows| (rows.cost(), rows)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, rows)| rows)
        } else {
            // Take the innermost axis whose rows keep three quarters of the threads' items in use. If none does, take
            // the one that comes nearest.
            ways.min_by_key(|rows| Reverse((4 * problem.elements() / (rows.vectors() * rows.items)).min(3)))
        };
        best.expect("the index stays the same along some axis")
    }

    /// Each axis that may be the row. If the output can be stored in vectors, that is only the innermost.
    pub fn ways(problem: &'a Problem, tuning: &'a Tuning) -> impl Iterator<Item = Self> + Clone {
        let items = problem.signature.items;
        let packed = Self { problem, tuning, items, row_axis: 0, is_spread: false };
        let is_spread = packed.access(0) != HT_VECTOR || problem.is_indexed_along(0);
        // A thread's items share one index.
        let axes =
            (0..if is_spread { problem.rank() } else { 1 }).filter(|&axis| !problem.is_indexed_along(axis));
        axes.map(move |row_axis| Self { row_axis, is_spread, ..packed })
    }

    fn access(&self, operand: usize) -> HtAccess {
        let problem = self.problem;
        let (row, width) = (problem.axis(operand, self.row_axis), problem.width(operand));
        if row.stride == 0 && operand > 0 {
            return HT_SPLAT;
        }
        let outer_strides = (1..problem.rank()).map(|axis| problem.axis(operand, axis).stride);
        let is_aligned =
            problem.operands[operand].alignment_with(outer_strides) >= (self.items * width).min(VECTOR);
        let wraps_between_vectors = row.shift == 0 || (row.shift | row.len) % self.items == 0;
        let is_packed =
            row.len >= self.items && (row.stride == width as isize || self.items == 1 && operand > 0);
        let can_shift = is_worth_shifting(width as u32, self.items as u32);
        if self.is_spread {
            HT_EACH
        } else if is_packed && is_aligned && wraps_between_vectors {
            HT_VECTOR
        } else if operand > 0 && row.stride.unsigned_abs() == width && can_shift {
            HT_SHIFTED
        } else {
            HT_EACH
        }
    }

    /// Whether many sectors of the output are written only in part, and so are worth prefetching. That is so where
    /// its contiguous stretches end within sectors, and have fewer than 16 of them.
    fn has_gaps(&self) -> bool {
        let problem = self.problem;
        let mut stretch = problem.width(0);
        let mut dims = (0..problem.rank()).map(|axis| problem.axis(0, axis)).peekable();
        while let Some(dim) = dims.next_if(|dim| dim.stride as usize == stretch) {
            stretch *= dim.len;
        }
        let alignment =
            problem.operands[0].alignment_with(dims.map(|dim| dim.stride).chain([stretch as isize]));
        !problem.is_indexed()
            && problem.output_bytes() > self.tuning.small_bytes
            && stretch < 16 * SECTOR
            && alignment < SECTOR
    }

    fn vectors_per_row(&self) -> usize {
        self.problem.len(self.row_axis).div_ceil(self.items)
    }

    fn vectors(&self) -> usize {
        self.problem.elements() / self.problem.len(self.row_axis) * self.vectors_per_row()
    }

    /// Whether it is a blend that streams rows of 1 KB or more in whole vectors, and reads at least as much as it
    /// writes. No tiling beats that, so none is looked for. Nor is one for such a move in a large batch, whose members
    /// can share a direct plan whatever their lengths.
    pub fn is_ideal(&self) -> bool {
        let problem = self.problem;
        let is_read_once =
            |operand| !(0..problem.rank()).any(|axis| problem.is_read_again(operand, axis, self.tuning));
        let streams = |operand| matches!(self.access(operand), HT_VECTOR | HT_SPLAT) && is_read_once(operand);
        let is_one_of_many = problem.signature.is_move() && self.tuning.fellows > LARGE_BATCH;
        (is_one_of_many || matches!(problem.signature.formula, Formula::Blend(_)))
            && problem.len(0) * problem.width(0) >= 8 * LINE
            && (problem.signature.reads_output || problem.bytes() >= 2 * problem.output_bytes())
            && !self.has_gaps()
            && (0..problem.operands.len()).all(streams)
    }

    pub fn launch(&self, cost: f32) -> Launch {
        let problem = self.problem;
        let mut plan = HtDirectPlan {
            rank: problem.rank() as u32,
            inputs: problem.inputs().len() as u32,
            row_length: problem.len(self.row_axis) as u32,
            before_row: divisor((0..self.row_axis).map(|axis| problem.len(axis)).product()),
            has_splat_factors: (problem.staged().len() > 1
                && problem.inputs().skip(1).all(|operand| self.access(operand) == HT_SPLAT))
            .into(),
            factors: problem.staged().len().saturating_sub(1) as u32,
            has_gaps: self.has_gaps().into(),
            is_non_temporal: problem.is_non_temporal(self.tuning).into(),
            ..Zeroable::zeroed()
        };
        let order =
            [self.row_axis].into_iter().chain((0..problem.rank()).filter(|&axis| axis != self.row_axis));
        for (packed, axis) in plan.axis.iter_mut().zip(order) {
            packed.count =
                divisor(if axis == self.row_axis { self.vectors_per_row() } else { problem.len(axis) });
            for operand in 0..problem.operands.len() {
                packed.stride[operand] = problem.stored_axis(operand, axis).stride as i32;
            }
            for operand in problem.inputs() {
                packed.shift[operand - 1] = problem.stored_axis(operand, axis).shift as u32;
            }
        }
        plan.is_rolled = plan.axis[1..].iter().any(|axis| axis.shift != [0; HT_INPUTS as usize]).into();
        for operand in 0..problem.operands.len() {
            let (access, HtSpan { begin, end }) = (self.access(operand), problem.packed_span(operand));
            plan.operand[operand] =
                HtDirectOperand { access, span_begin: begin as u32, span_end: end as u32 };
        }
        let (threads, vectors) = (self.tuning.direct_threads, self.vectors() as u32);
        let grid = [vectors.div_ceil(threads), threads, 0];
        Launch::new(problem, Method::Direct(Box::new(plan), vectors), grid, cost)
    }
}

/// The general kernel, for a copy from operand 1 to operand 0.
pub(super) fn general(signature: Signature, infos: &[OperandInfo], tuning: &Tuning) -> Launch {
    // Enough to fill any card; each thread loops over the rest.
    const MAX_BLOCKS: usize = 1 << 16;
    let threads = tuning.direct_threads;
    let blocks = infos[0].layout.len().div_ceil(threads as usize).min(MAX_BLOCKS) as u32;
    let [output, input] = [0, 1].map(|slot| infos[slot].layout.descriptor(0, 0).0);
    let element_bytes = infos[0].width.into();
    let method = Method::General(Box::new(HtGeneral { output, input, element_bytes, blocks, threads }));
    let problem = Problem::new(signature, [0, 1].map(|slot| Operand::new(infos, slot, [])).into());
    Launch::new(&problem, method, [blocks, threads, 0], f32::INFINITY)
}
