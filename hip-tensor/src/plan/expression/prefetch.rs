//! What each block prefetches into the L2 cache, on NVIDIA from `sm_90`.
//!
//! Where a block loads its items and then computes for long, a unit has too few blocks to keep the memory busy
//! meanwhile. So each block asks for the data of a later one. Where the memory is the limit already, that loses up to a
//! quarter. There only the first blocks prefetch, and their own data, which then arrives while they wait for the
//! kernel before them to end.

use kernels_hip::HT_REACH_PAIRS;

use super::arguments::Choice;
use super::tiling::values;
use crate::plan::runs::{LINE, VECTOR};

/// The memory's latency times its rate, with some to spare, for all the inputs together. Further ahead is slower.
const AHEAD: usize = 5 << 19;
/// A smaller operand is likely to be in the cache already.
const LEAST_SPAN: usize = 2 << 20;
/// The gaps of a window are prefetched too, so at most one byte in so many may be a gap.
const GAPS: usize = 8;
/// The most bytes that the blocks may go through out of order, all of which the cache must hold.
const MOST_DISORDER: usize = 4 << 20;

/// What the first blocks prefetch together. The cache must hold that beside what the kernel before is using.
const MOST_AT_START: usize = 8 << 20;
/// A program of more takes long whatever it writes.
const MANY_STEPS: usize = 32;

impl Choice<'_> {
    /// As in `HtExpressionHeader`.
    pub fn prefetching_blocks(&self) -> u32 {
        let operands = (0..self.space.operands.len()).filter_map(|operand| self.prefetching(operand));
        match operands.map(|[pieces, _]| usize::from(pieces) * VECTOR).sum() {
            0 => 0,
            _ if self.leaves_memory_idle() => u32::MAX,
            bytes => (MOST_AT_START / bytes) as u32,
        }
    }

    fn leaves_memory_idle(&self) -> bool {
        // A thread that reaches its items by pairs has only half as many loads under way.
        let is_paired = |k| self.tiling.reach(self.space, k) == HT_REACH_PAIRS;
        self.computes_for_long() || self.space.of_items().any(is_paired)
    }

    fn computes_for_long(&self) -> bool {
        let Self { program, space, sharing, .. } = self;
        let bytes = |is_output: bool| -> usize {
            let streamed =
                space.stored().filter(|&k| !space.is_repeated(k) && space.operands[k].is_output == is_output);
            streamed.map(|k| space.operands[k].width).sum()
        };
        sharing.is_resident()
            && !program.reads_outputs
            && (program.passes > 1
                || 2 * bytes(true) >= bytes(false)
                || bytes(true) > 0 && program.listing.steps.len() > MANY_STEPS)
    }

    /// An input's `prefetched_pieces` and `lines_ahead`. `None` unless the blocks read nearly all that it spans, roughly
    /// from its start to its end.
    pub fn prefetching(&self, operand: usize) -> Option<[u16; 2]> {
        let Self { space, tiling, sharing, .. } = self;
        let (own, span) = (&space.operands[operand], space.span(operand).len());
        if own.is_output
            || span < LEAST_SPAN
            || space.distinct_bytes(operand).abs_diff(span) > span / GAPS
            || sharing.needs_workspace()
        {
            return None;
        }
        // Each digit of a block's number that counts along the outermost axis left puts the rest in order.
        let [kept, _] = tiling.numbers(space)?;
        let mut disorder = span;
        for digit in kept.iter().rev().filter(|digit| digit.count > 1) {
            let axis = &space.axes[digit.axis];
            if axis.stride(operand).saturating_mul(axis.len as isize) < disorder as isize
                || axis.is_rolled(operand)
            {
                break;
            }
            disorder = axis.stride(operand) as usize * digit.scale;
        }
        let blocks = values(&kept).div_ceil(sharing.kept_per_block) * sharing.chunks;
        let pieces = u16::try_from(span.div_ceil(blocks * VECTOR)).ok()?;
        let is_streamed = |&k: &usize| !space.operands[k].is_output && !space.is_repeated(k);
        let streams = space.of_items().filter(is_streamed).count().max(1);
        // Nobody prefetches what lies before the first block's part, which in a small operand would be much.
        let looks_ahead = self.leaves_memory_idle() && span > MOST_AT_START;
        let ahead = if looks_ahead { AHEAD / streams + disorder } else { 0 };
        (disorder <= MOST_DISORDER).then_some([pieces, ahead.div_ceil(LINE) as u16])
    }
}
