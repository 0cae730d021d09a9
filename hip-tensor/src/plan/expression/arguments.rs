//! Packs a tiling and a sharing as the arguments of an expression kernel.

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};
use kernels_hip::*;

use super::sharing::Sharing;
use super::space::{MOST_COUNTED, Space};
use super::tiling::{Digit, Numbering, Tiling};
use crate::plan::divisor;
use crate::program::Program;

/// The header and words of an [`HtExpression`], but for addresses, constants and what differs between launches.
/// `None` if an axis is too long. `has_steps` says whether the kernel needs the program itself.
pub(super) fn pack(
    program: &Program,
    has_steps: bool,
    space: &Space,
    tiling: &Tiling,
    sharing: &Sharing,
) -> Option<(HtExpressionHeader, Vec<u64>)> {
    let numbering = tiling.numbering(space);
    let inner_axes = [Some(tiling.vector_axis), tiling.second_axis(space)];
    let digits = || numbering.kept.iter().chain(&numbering.reduced);
    let packed_digit = |digit: &Digit, scale: usize| HtDigit {
        inner: divisor(digit.inner),
        count: divisor(digit.count),
        is_reduced: space.axes[digit.axis].is_reduced.into(),
        scale: scale as u32,
    };

    let mut layout = HtThreadLayout {
        length: inner_axes.map(|a| a.map_or(1, |a| space.axes[a].len as u64)),
        digit: [[HtDigit { inner: divisor(1), count: divisor(1), is_reduced: 0, scale: 0 }; 2]; 2],
        vector_step: inner_axes
            .map(|a| if a == Some(tiling.unrolled_axis) { tiling.vector_step() as u32 } else { 0 }),
        item_step: divisor(tiling.item_step()),
        kept_count: Numbering::count(&numbering.kept) as u32,
        reduced_count: Numbering::count(&numbering.reduced) as u32,
        kept_lanes: divisor(sharing.kept_lanes),
        row_threads: divisor(sharing.lanes * sharing.groups),
        kept_per_block: sharing.kept_per_block as u32,
        lane_shift: sharing.lanes.ilog2(),
        groups: sharing.groups as u32,
        iterations: sharing.iterations as u32,
        partial_iterations: sharing.partial_iterations as u32,
        chunks: sharing.chunks as u32,
        inner_blocks: divisor(1),
    };
    for (places, a) in layout.digit.iter_mut().zip(inner_axes) {
        let own = digits().filter(|digit| Some(digit.axis) == a);
        places.iter_mut().zip(own).for_each(|(place, digit)| *place = packed_digit(digit, digit.scale));
    }
    let outer: Vec<&Digit> = digits()
        .filter(|digit| !inner_axes.contains(&Some(digit.axis)) && space.axes[digit.axis].len != 1)
        .collect();
    let is_too_long = |len: usize| len >= MOST_COUNTED;
    if outer.iter().any(|digit| is_too_long(space.axes[digit.axis].len)) {
        return None;
    }

    let mut words = Vec::new();
    for operand in 0..space.operands.len() {
        let dims = inner_axes.map(|a| a.map(|a| space.axes[a].dims[operand]));
        let [first, second] = dims.map(|dim| u32::try_from(dim.map_or(0, |dim| dim.shift)).ok());
        let span = space.span(operand);
        let unrolled = space.axes[tiling.unrolled_axis].stride(operand);
        let record = HtExpressionOperand {
            address: space.operands[operand].offset as u64,
            stride: dims.map(|dim| dim.map_or(0, |dim| dim.stride as i64)),
            vector_stride: unrolled.wrapping_mul(tiling.vector_step() as isize) as i64,
            span: HtSpan { begin: span.start as i64, end: span.end as i64 },
            shift: [first?, second?],
            reach: tiling.reach(space, operand),
            is_rolled: outer.iter().any(|digit| space.axes[digit.axis].is_rolled(operand)).into(),
        };
        append(&mut words, &record);
    }
    words.resize(words.len() + program.constants.len(), 0);

    let first_section = words.len() as u32;
    program.sections.iter().filter(|_| has_steps).for_each(|section| append(&mut words, section));
    let first_step = words.len() as u32;
    program.steps.iter().filter(|_| has_steps).for_each(|step| append(&mut words, step));
    let first_outer_axis = words.len();
    for digit in &outer {
        let axis = &space.axes[digit.axis];
        append(&mut words, &packed_digit(digit, axis.len));
        words.extend(axis.dims.iter().map(|dim| dim.stride as u64));
        let two_shifts = |dims: &[crate::layout::Dim]| {
            dims.iter().rev().fold(0, |word, dim| word << 32 | dim.shift as u64)
        };
        words.extend(axis.dims.chunks(2).map(two_shifts));
    }

    let header = HtExpressionHeader {
        layout,
        restores: (!sharing.is_resident()).into(),
        operands: space.operands.len() as u32,
        sections: program.sections.len() as u32,
        outer_axes: outer.len() as u32,
        first_section,
        first_step,
        first_outer_axis: first_outer_axis as u32,
        outer_axis_words: ((words.len() - first_outer_axis) / outer.len().max(1)) as u32,
        ..Zeroable::zeroed()
    };
    Some((header, words))
}

fn append(words: &mut Vec<u64>, record: &impl Pod) {
    words.extend(bytes_of(record).chunks(size_of::<u64>()).map(pod_read_unaligned::<u64>));
}
