//! Packs a tiling and a sharing as the arguments of an expression kernel.

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use kernels_hip::*;

use super::interpreted::Interpreted;
use super::sharing::Sharing;
use super::space::{MOST_COUNTED, Space};
use super::tiling::{ITEMS, LANES, Tiling, values};
use crate::layout::Dim;
use crate::plan::divisor;
use crate::plan::runs::{LINE, VECTOR};
use crate::program::Program;

const BLANK_AXIS: HtInnerAxis = HtInnerAxis {
    length: 1,
    low_bits: 0,
    low_scale: 0,
    high_count: HtDivisor { value: 1, magic: 1, shift: 0 },
    high_scale: 1,
};

/// All that the planner has chosen for a program.
#[derive(Clone, Copy)]
pub(super) struct Choice<'a> {
    pub program: &'a Program,
    pub space: &'a Space,
    pub tiling: Tiling,
    pub sharing: Sharing,
    pub interpreted: &'a Interpreted,
    pub word_bytes: usize,
}

impl Choice<'_> {
    /// The header and words of an [`HtExpression`], but for addresses, constants and what differs between
    /// launches. `None` if an axis is too long.
    pub fn arguments(&self) -> Option<(HtExpressionHeader, Vec<u64>)> {
        let Self { program, space, tiling, sharing, .. } = self;
        let outer = tiling.outer_axes(space);
        if outer.clone().any(|a| space.axes[a].len >= MOST_COUNTED) {
            return None;
        }

        let mut words = Vec::new();
        for operand in 0..space.operands.len() {
            append(&mut words, &self.operand(operand)?);
        }
        words.resize(words.len() + program.constants.len(), 0);
        let first_outer_axis = words.len();
        for a in outer.clone() {
            let (axis, count) = (&space.axes[a], divisor(tiling.high_digit(space, a).count));
            append(&mut words, &HtOuterAxis { count, length: axis.len as u32 });
            words.extend(axis.dims.iter().map(|dim| dim.stride as u64));
            let two_shifts =
                |dims: &[Dim]| dims.iter().rev().fold(0, |word, dim| word << 32 | dim.shift as u64);
            words.extend(axis.dims.chunks(2).map(two_shifts));
        }

        let header = HtExpressionHeader {
            thread_rows: tiling.thread_rows(space) as u32,
            layout: self.layout()?,
            frame: self.frame(),
            restores: (!sharing.is_resident()).into(),
            updates_rows: program.updates_rows.into(),
            prefetching_blocks: self.prefetching_blocks(),
            operands: space.operands.len() as u32,
            sections: self.interpreted.sections.len() as u32,
            outer_axes: outer.clone().count() as u32,
            reduced_outer_axes: outer.clone().filter(|&a| space.axes[a].is_reduced).count() as u32,
            outer_axis_words: ((words.len() - first_outer_axis) / outer.count().max(1)) as u32,
            first_section: words.len() as u32,
            first_outer_axis: first_outer_axis as u32,
            ..Zeroable::zeroed()
        };
        Some((header, words))
    }

    fn layout(&self) -> Option<HtThreadLayout> {
        let Self { space, tiling, sharing, .. } = self;
        let (inner, [kept, reduced]) = (tiling.inner_axes(space), tiling.numbers(space)?);
        let inner_axis = |a: usize| {
            let (low, high) = (tiling.low_digit(a), tiling.high_digit(space, a));
            HtInnerAxis {
                length: space.axes[a].len as u64,
                low_bits: low.count.ilog2(),
                low_scale: low.scale as u32,
                high_count: divisor(high.count),
                high_scale: high.scale as u32,
            }
        };
        let vector_step = |a| if a == Some(tiling.unrolled_axis) { tiling.vector_step() as u32 } else { 0 };
        Some(HtThreadLayout {
            axis: inner.map(|a| a.map_or(BLANK_AXIS, inner_axis)),
            vector_step: [inner[0], inner[1]].map(vector_step),
            vector_shift: tiling.vector_step().ilog2(),
            item_shift: tiling.item_step().ilog2(),
            most_vectors: tiling.most_vectors(space) as u32,
            short_vectors: tiling.short_vectors(space),
            kept_count: values(&kept) as u32,
            turns: (values(&reduced) / sharing.lanes) as u32,
            kept_lanes: divisor(sharing.kept_lanes),
            row_threads: divisor(sharing.lanes * sharing.groups),
            kept_per_block: sharing.kept_per_block as u32,
            lane_shift: sharing.lanes.ilog2(),
            groups: sharing.groups as u32,
            team_shift: self.team_groups().ilog2(),
            teams: (sharing.groups / self.team_groups()) as u32,
            iterations: sharing.iterations as u32,
            partial_iterations: sharing.partial_iterations as u32,
            chunks: sharing.chunks as u32,
            inner_blocks: divisor(1),
            is_clustered: sharing.is_clustered.into(),
        })
    }

    fn team_groups(&self) -> usize {
        self.sharing.team_groups(self.tiling.is_along_rows(self.space))
    }

    fn operand(&self, operand: usize) -> Option<HtExpressionOperand> {
        let (Self { space, tiling, .. }, own) = (self, &self.space.operands[operand]);
        let dims =
            tiling.inner_axes(space).map(|a| a.map_or(Dim::new(1, 0), |a| space.axes[a].dims[operand]));
        let [first, second, ..] = dims.map(|dim| u32::try_from(dim.shift).ok());
        let (span, vector_bytes) = (space.span(operand), ITEMS * own.width);
        let access = vector_bytes.min(VECTOR);
        let unrolled = space.axes[tiling.unrolled_axis].stride(operand);
        let vector_stride = unrolled.wrapping_mul(tiling.vector_step() as isize);
        let strides = std::array::from_fn(|a| dims.get(a).map_or(vector_stride, |dim| dim.stride) as u64);
        let [prefetched_pieces, lines_ahead] = self.prefetching(operand).unwrap_or_default();
        Some(HtExpressionOperand {
            prefetched_pieces,
            lines_ahead,
            address: own.offset as u64,
            stride: strides.map(|stride| stride as u32),
            high_stride: strides.map(|stride| (stride >> u32::BITS) as u32),
            first_shiftable: (span.start + access as isize) as i64,
            shiftable_bytes: (span.len() + 1).saturating_sub(vector_bytes + 2 * access) as u64,
            shift: [first?, second?],
            reach: self.reach(operand) as u8,
            is_rolled: space.axes.iter().any(|axis| axis.is_rolled(operand)).into(),
            width: own.width as u8,
            format: self.program.formats.get(operand).map_or(0, |&format| format as u8),
        })
    }

    fn reach(&self, operand: usize) -> HtReach {
        let Self { space, tiling, sharing, .. } = self;
        match tiling.reach(space, operand) {
            HT_REACH_TOGETHER if !sharing.has_whole_runs(tiling, space) => HT_REACH_EACH,
            reach => reach,
        }
    }

    pub fn frame(&self) -> HtFrame {
        let Self { program, space, tiling, sharing, word_bytes, .. } = self;
        let row_bytes = if tiling.is_stacked(space) { 1 } else { tiling.thread_rows(space) } * word_bytes;
        let stack_bytes = sharing.stack_levels() * row_bytes;
        let exchange = program.stacks * stack_bytes;
        let used = exchange + if sharing.groups > self.team_groups() { 2 * row_bytes } else { 0 };
        // With an odd number of 16-byte pieces to a frame, neighbouring threads use different banks.
        let bytes = if used == 0 { 0 } else { (used.div_ceil(VECTOR) | 1) * VECTOR };
        // A cluster's `Inbox` comes between the frames and the outboxes.
        let waves = (HT_CLUSTER_BLOCKS * HT_EXPRESSION_THREADS) as usize / LANES;
        let inbox = 2 * (waves * word_bytes + size_of::<u64>());
        let frames = sharing.threads() * bytes + if sharing.is_clustered { inbox } else { 0 };
        let has_outboxes = space.of_items().any(|operand| self.reach(operand) == HT_REACH_TOGETHER);
        let outbox = HT_OUTBOX_BYTES as usize * tiling.vectors.div_ceil(HT_THREAD_VECTORS as usize);
        let waves = if has_outboxes { sharing.threads() / LANES } else { 0 };
        let outboxes = waves * (LANES * outbox + HT_OUTBOX_SLACK as usize);
        let first_outbox = frames.next_multiple_of(LINE);
        HtFrame {
            stack_bytes: stack_bytes as u32,
            exchange: exchange as u32,
            bytes: bytes as u32,
            between_teams: (sharing.kept_lanes * sharing.lanes * self.team_groups() * bytes) as u32,
            first_outbox: first_outbox as u32,
            first_stage: (first_outbox + outboxes).next_multiple_of(LINE) as u32,
            stage_bytes: self.interpreted.stage_bytes as u32,
            unused: 0,
        }
    }

    pub fn shared_bytes(&self) -> usize {
        let (frame, threads) = (self.frame(), self.sharing.threads());
        frame.first_stage as usize
            + threads.next_multiple_of(self.tiling.interleaved_stages()) * frame.stage_bytes as usize
    }
}

fn append(words: &mut Vec<u64>, record: &impl Pod) {
    words.extend(bytes_of(record).chunks(size_of::<u64>()).map(pod_read_unaligned::<u64>));
}
