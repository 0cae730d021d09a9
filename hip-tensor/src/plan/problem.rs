//! A problem is one kernel's work: an output, and inputs that have a dim for each of its dims.
//!
//! Dims count from the outermost, as a layout's do. Axes are the same dims counted from the innermost.

use std::ops::Range;

use kernels_hip::*;

use super::runs::{Extents, SECTOR};
use super::{OperandInfo, Signature, Tuning};
use crate::layout::Dim;

/// The stride that the cost model assumes between the rows that two indices name: too far to share any cache line.
const FAR: isize = 1 << 40;

/// One operand of a problem. Strides and the offset count bytes.
#[derive(Clone, Debug)]
pub(super) struct Operand {
    /// Which of the operation's operands it is.
    pub slot: usize,
    /// The bytes in an element.
    pub width: usize,
    /// What is added to the address of the operation's operand.
    pub offset: isize,
    /// A power of two that divides the operand's address, before `offset`.
    pub alignment: u32,
    /// Outermost first.
    pub dims: Vec<Dim>,
    /// For an input of a concat: the output's index at which each dim begins. Otherwise empty.
    pub begins: Vec<usize>,
}

impl Operand {
    /// `dims` count the operand's elements.
    pub fn new(infos: &[OperandInfo], slot: usize, dims: impl IntoIterator<Item = Dim>) -> Self {
        let OperandInfo { width, alignment, .. } = infos[slot];
        // The stride of a dim of length 1 is arbitrary, and may overflow.
        let in_bytes =
            |dim: Dim| Dim { stride: if dim.len > 1 { dim.stride * width as isize } else { 0 }, ..dim };
        let dims = dims.into_iter().map(in_bytes).collect();
        Self { slot, width: width as usize, offset: 0, alignment, dims, begins: Vec::new() }
    }

    /// The output's indices along dim `d` that it supplies: all of them, except in a concat.
    pub fn window(&self, d: usize) -> Range<usize> {
        let begin = self.begins.get(d).copied().unwrap_or(0);
        begin..begin + self.dims[d].len
    }

    /// The largest power of two known to divide its address and each of `distances`.
    pub fn alignment_with(&self, distances: impl IntoIterator<Item = isize>) -> usize {
        let bits =
            distances.into_iter().fold(self.alignment as isize | self.offset, |bits, more| bits | more);
        1 << bits.trailing_zeros()
    }

    /// Its bytes, from the lowest to the highest, relative to its address.
    pub fn span(&self) -> Range<isize> {
        let reaches = self.dims.iter().map(|dim| dim.reach());
        reaches.fold(0..self.width as isize, |span, reach| span.start + reach.min(0)..span.end + reach.max(0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Relation {
    /// Each element of the output comes from the same element of each input.
    Elementwise,
    /// The last operand holds indices. The kernel adds each, times the stride of `dim`, to the address of `operand`.
    ///
    /// That operand's own stride is 0 in the indexed dim. Strides therefore cannot sort the dims, which come already
    /// in the output's order. Its own alignment holds for any index; `alignment` is that of index 0.
    Indexed { operand: usize, dim: Dim, alignment: u32 },
    /// Each input has a part of the output's indices, and the fill value has the rest.
    Concat,
}

#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub signature: Signature,
    pub relation: Relation,
    /// The output, then the inputs.
    pub operands: Vec<Operand>,
}

impl Problem {
    pub fn new(signature: Signature, operands: Vec<Operand>) -> Self {
        Self { signature, relation: Relation::Elementwise, operands }
    }

    pub fn is_indexed(&self) -> bool {
        matches!(self.relation, Relation::Indexed { .. })
    }

    pub fn is_concat(&self) -> bool {
        self.relation == Relation::Concat
    }

    pub fn rank(&self) -> usize {
        self.operands[0].dims.len()
    }

    /// An operand's axis, as the kernel is given it.
    pub fn stored_axis(&self, operand: usize, axis: usize) -> Dim {
        self.operands[operand].dims[self.rank() - 1 - axis]
    }

    /// The same, as memory sees it. Where indices lead is unknown, so they are taken to lead far apart.
    pub fn axis(&self, operand: usize, axis: usize) -> Dim {
        let dim = self.stored_axis(operand, axis);
        if self.jumps_along(operand, axis) { Dim { stride: FAR, ..dim } } else { dim }
    }

    pub fn begin(&self, operand: usize, axis: usize) -> usize {
        self.operands[operand].window(self.rank() - 1 - axis).start
    }

    /// `extents`, cut down to the operand's lengths. Only an input of a concat is shorter than the output.
    pub fn clamped(&self, operand: usize, extents: &Extents) -> Extents {
        let mut extents = *extents;
        let lens = self.operands[operand].dims.iter().rev().map(|dim| dim.len);
        extents.iter_mut().zip(lens).for_each(|(extent, len)| *extent = len.min(*extent));
        extents
    }

    pub fn len(&self, axis: usize) -> usize {
        self.axis(0, axis).len
    }

    pub fn inputs(&self) -> Range<usize> {
        1..self.operands.len()
    }

    /// The inputs that the tile kernel stages: all but the indices.
    pub fn staged(&self) -> Range<usize> {
        1..self.operands.len() - usize::from(self.is_indexed())
    }

    pub fn elements(&self) -> usize {
        self.elements_of(0)
    }

    pub fn elements_of(&self, operand: usize) -> usize {
        self.operands[operand].dims.iter().map(|dim| dim.len).product()
    }

    /// Whether a concat leaves some elements to the fill value.
    pub fn has_borders(&self) -> bool {
        self.inputs().map(|operand| self.elements_of(operand)).sum::<usize>() < self.elements()
    }

    pub fn width(&self, operand: usize) -> usize {
        self.operands[operand].width
    }

    pub fn output_bytes(&self) -> usize {
        self.elements() * self.width(0)
    }

    /// The bytes of an operand's elements, each counted once.
    pub fn distinct_bytes(&self, operand: usize) -> usize {
        let dims = (0..self.rank()).map(|axis| self.axis(operand, axis));
        dims.filter(|dim| dim.stride != 0).map(|dim| dim.len).product::<usize>() * self.width(operand)
    }

    /// The least traffic: the distinct bytes of all operands.
    pub fn bytes(&self) -> usize {
        (0..self.operands.len()).map(|operand| self.distinct_bytes(operand)).sum()
    }

    /// Whether a problem of the same operation differs only in where its operands lie.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_like = |(a, b): (&Operand, &Operand)| {
            let is_aligned_alike = a.alignment == b.alignment && (a.offset - b.offset) % SECTOR as isize == 0;
            is_aligned_alike && a.dims == b.dims && a.begins == b.begins
        };
        self.operands.len() == other.operands.len() && self.operands.iter().zip(&other.operands).all(is_like)
    }

    pub fn bindings(&self) -> Vec<(usize, isize)> {
        self.operands.iter().map(|operand| (operand.slot, operand.offset)).collect()
    }

    /// Whether an operand is broadcast along `axis`, and so large that it has left the cache each time that the
    /// output's order comes back to it. As much is written in between, so only about a third of the cache is its own.
    pub fn is_read_again(&self, operand: usize, axis: usize, tuning: &Tuning) -> bool {
        let distinct = (0..axis).map(|inner| self.axis(operand, inner)).filter(|dim| dim.stride != 0);
        self.axis(operand, axis).stride == 0
            && distinct.map(|dim| dim.len).product::<usize>() * self.width(operand) > tuning.cache_bytes / 3
    }

    /// Whether the output is stored past the caches.
    pub fn is_non_temporal(&self, tuning: &Tuning) -> bool {
        tuning.habits.non_temporal == Some(true) && self.bytes() * tuning.fellows > tuning.cache_bytes
    }

    /// The bytes that may be read of an operand.
    pub fn packed_span(&self, operand: usize) -> HtSpan {
        let mut span = self.operands[operand].span();
        if let Relation::Indexed { operand: 1, dim, .. } = self.relation {
            span = span.start + dim.reach().min(0)..span.end + dim.reach().max(0);
        }
        HtSpan { begin: span.start as i64, end: span.end as i64 }
    }

    /// The axis along which the index changes, if there is just one.
    pub fn indexed_axis(&self) -> Option<usize> {
        let mut axes = (0..self.rank()).filter(|&axis| self.is_indexed_along(axis));
        axes.next().filter(|_| axes.next().is_none())
    }

    pub fn is_indexed_along(&self, axis: usize) -> bool {
        self.is_indexed() && self.stored_axis(self.staged().end, axis).stride != 0
    }

    /// Whether the indices move `operand` along `axis`.
    pub fn jumps_along(&self, operand: usize, axis: usize) -> bool {
        matches!(self.relation, Relation::Indexed { operand: indexed, .. } if indexed == operand)
            && self.is_indexed_along(axis)
    }
}
