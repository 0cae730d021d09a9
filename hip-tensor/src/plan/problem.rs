//! Operands of equal lengths, and the rewrites that leave each element's destination unchanged.

use std::cmp::Reverse;
use std::ops::Range;

use kernels_hip::*;

use super::runs::{Extents, LINE};
use super::tuning::Instructions;
use super::{Request, Shape, Tuning};
use crate::MAX_RANK;
use crate::layout::{Dim, flatten_dims};

/// The kernels count in 31 bits. This leaves room for rounding up to a box or a block.
pub(super) const MAX_ELEMENTS: usize = 1 << 30;
/// Stands for the distance between the rows that two indices name.
const FAR: isize = 1 << 40;

/// One operand of a problem. Strides and the offset count bytes.
#[derive(Clone, Debug)]
pub(super) struct Side {
    /// Which of the operation's operands it is.
    pub slot: usize,
    pub offset: isize,
    /// A power of two that divides the operand's address, before `offset`.
    pub alignment: u32,
    /// Outermost first.
    pub dims: Vec<Dim>,
    /// For an input of a join: the output's index at which each dim begins. Otherwise empty.
    pub begins: Vec<usize>,
}

impl Side {
    /// `dims` count the operand's elements.
    pub fn new(operands: &[Shape], slot: usize, dims: impl IntoIterator<Item = Dim>) -> Self {
        let Shape { element_bytes, alignment, .. } = operands[slot];
        // The stride of a dim of length 1 is arbitrary, and may overflow.
        let in_bytes = |dim: Dim| Dim {
            stride: if dim.len > 1 { dim.stride * element_bytes as isize } else { 0 },
            ..dim
        };
        Self {
            slot,
            offset: 0,
            alignment,
            dims: dims.into_iter().map(in_bytes).collect(),
            begins: Vec::new(),
        }
    }

    /// The output's indices along dim `d` that it has.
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
    pub fn span(&self, element_bytes: usize) -> Range<isize> {
        let reaches = self.dims.iter().map(|dim| dim.reach());
        reaches
            .fold(0..element_bytes as isize, |span, reach| span.start + reach.min(0)..span.end + reach.max(0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Relation {
    /// Each element of the output comes from the same element of each input.
    Elementwise,
    /// The last side holds indices, which the kernel adds to the address of `side`, moving it by up to
    /// `reach`. That side has stride 0 in the indexed dim, so the dims come already in the output's order.
    Indexed { side: usize, reach: isize },
    /// Each input has a part of the output's indices, and the fill value has the rest.
    Join,
}

#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub compute: Compute,
    pub reads_output: bool,
    pub relation: Relation,
    /// The output, then the inputs.
    pub sides: Vec<Side>,
}

impl Problem {
    pub fn new(request: &Request, sides: Vec<Side>) -> Self {
        let Request { compute, reads_output, .. } = *request;
        Self { compute, reads_output, relation: Relation::Elementwise, sides }
    }

    pub fn is_indexed(&self) -> bool {
        matches!(self.relation, Relation::Indexed { .. })
    }

    pub fn is_join(&self) -> bool {
        self.relation == Relation::Join
    }

    pub fn rank(&self) -> usize {
        self.sides[0].dims.len()
    }

    /// Axes count from the innermost dim, as the kernels' do.
    pub fn stored_axis(&self, side: usize, axis: usize) -> Dim {
        self.sides[side].dims[self.rank() - 1 - axis]
    }

    /// The same as memory sees it: where indices lead is unknown, but far apart.
    pub fn axis(&self, side: usize, axis: usize) -> Dim {
        let dim = self.stored_axis(side, axis);
        if self.jumps_along(side, axis) { Dim { stride: FAR, ..dim } } else { dim }
    }

    pub fn begin(&self, side: usize, axis: usize) -> usize {
        self.sides[side].window(self.rank() - 1 - axis).start
    }

    /// The most of a box that a side can have.
    pub fn clamped(&self, side: usize, extents: &Extents) -> Extents {
        let mut extents = *extents;
        let lens = self.sides[side].dims.iter().rev().map(|dim| dim.len);
        extents.iter_mut().zip(lens).for_each(|(extent, len)| *extent = len.min(*extent));
        extents
    }

    pub fn len(&self, axis: usize) -> usize {
        self.axis(0, axis).len
    }

    pub fn inputs(&self) -> Range<usize> {
        1..self.sides.len()
    }

    /// The inputs but for the indices.
    pub fn staged(&self) -> Range<usize> {
        1..self.sides.len() - usize::from(self.is_indexed())
    }

    pub fn elements(&self) -> usize {
        self.elements_of(0)
    }

    pub fn elements_of(&self, side: usize) -> usize {
        self.sides[side].dims.iter().map(|dim| dim.len).product()
    }

    /// Whether a join leaves some elements to the fill value.
    pub fn has_borders(&self) -> bool {
        self.inputs().map(|side| self.elements_of(side)).sum::<usize>() < self.elements()
    }

    /// The instructions that computing `chunks` chunks takes, beyond moving them.
    pub fn arithmetic(&self, chunks: f32, counts: &Instructions) -> f32 {
        match self.compute {
            Compute::Move(_) => 0.0,
            _ => chunks * (counts.computed_chunk + self.compute.lanes() as f32 * counts.computed),
        }
    }

    pub fn width(&self, side: usize) -> usize {
        self.compute.element_bytes(side) as usize
    }

    pub fn output_bytes(&self) -> usize {
        self.elements() * self.width(0)
    }

    /// The bytes of a side's elements, each counted once.
    pub fn distinct_bytes(&self, side: usize) -> usize {
        let dims = (0..self.rank()).map(|axis| self.axis(side, axis));
        dims.filter(|dim| dim.stride != 0).map(|dim| dim.len).product::<usize>() * self.width(side)
    }

    /// Of all sides.
    pub fn bytes(&self) -> usize {
        (0..self.sides.len()).map(|side| self.distinct_bytes(side)).sum()
    }

    pub fn operands(&self) -> Vec<(usize, isize)> {
        self.sides.iter().map(|side| (side.slot, side.offset)).collect()
    }

    /// Whether a side is broadcast along `axis`, and in the output's order leaves the cache between two
    /// readings.
    pub fn is_read_again(&self, side: usize, axis: usize, tuning: &Tuning) -> bool {
        let distinct = (0..axis).map(|inner| self.axis(side, inner)).filter(|dim| dim.stride != 0);
        self.axis(side, axis).stride == 0
            && distinct.map(|dim| dim.len).product::<usize>() * self.width(side) > tuning.cache_bytes
    }

    /// The bytes that may be read of a side.
    pub fn packed_span(&self, side: usize) -> HtSpan {
        let mut span = self.sides[side].span(self.width(side));
        if let Relation::Indexed { side: 1, reach } = self.relation {
            span = span.start + reach.min(0)..span.end + reach.max(0);
        }
        HtSpan { begin: span.start as i64, end: span.end as i64 }
    }

    /// The same work with the fewest dims, in the output's order; nothing if it is empty.
    pub fn normalised(mut self) -> Option<Self> {
        if self.sides[0].dims.iter().any(|dim| dim.len == 0) {
            return None;
        }
        for d in 0..self.rank() {
            let Dim { len, stride, .. } = self.sides[0].dims[d];
            for side in self.sides.iter_mut().filter(|_| stride < 0) {
                side.offset += side.dims[d].reach();
                side.dims[d] = side.dims[d].flipped();
                if !side.begins.is_empty() {
                    side.begins[d] = len - side.window(d).end;
                }
            }
        }
        let mut order: Vec<usize> = (0..self.rank()).filter(|&d| self.sides[0].dims[d].len > 1).collect();
        if !self.is_indexed() {
            order.sort_by_key(|&d| Reverse(self.sides[0].dims[d].stride));
        }

        // The dims that a join's inputs share out stay as they are; those between them are flattened.
        let mut sides: Vec<Side> =
            self.sides.iter().map(|side| Side { dims: Vec::new(), begins: Vec::new(), ..*side }).collect();
        let groups = order.chunk_by(|&a, &b| !self.is_shared_out(a) && !self.is_shared_out(b));
        for group in groups {
            let mut lists: Vec<Vec<Dim>> =
                self.sides.iter().map(|side| group.iter().map(|&d| side.dims[d]).collect()).collect();
            if !self.is_shared_out(group[0]) {
                flatten_dims(&mut lists);
            }
            for ((side, old), dims) in sides.iter_mut().zip(&self.sides).zip(lists) {
                side.begins
                    .extend(old.begins.get(group[0]).into_iter().flat_map(|&begin| vec![begin; dims.len()]));
                side.dims.extend(dims);
            }
        }
        if order.is_empty() {
            sides.iter_mut().for_each(|side| side.dims.push(Dim::UNIT));
        }
        Some(Self { sides, ..self })
    }

    fn is_shared_out(&self, d: usize) -> bool {
        self.sides.iter().any(|side| side.dims[d].len != self.sides[0].dims[d].len)
    }

    /// The axis along which the index changes, if there is one.
    pub fn indexed_axis(&self) -> Option<usize> {
        (0..self.rank()).find(|&axis| self.is_indexed_along(axis))
    }

    pub fn is_indexed_along(&self, axis: usize) -> bool {
        self.is_indexed() && self.stored_axis(self.staged().end, axis).stride != 0
    }

    /// Whether the indices move `side` along `axis`.
    pub fn jumps_along(&self, side: usize, axis: usize) -> bool {
        matches!(self.relation, Relation::Indexed { side: indexed, .. } if indexed == side)
            && self.is_indexed_along(axis)
    }

    /// How many neighbouring elements of a move can be taken as one.
    pub fn widening(&self) -> usize {
        let Compute::Move(width) = self.compute else { return 1 };
        let width = isize::from(width);
        let widest = |side: &Side| match side.dims.split_last() {
            Some((row, outer)) if row.stride == width && !self.is_indexed_along(0) => {
                let ends =
                    [row.len, row.shift, side.window(outer.len()).start].map(|end| end as isize * width);
                let strides = outer.iter().map(|dim| dim.stride).chain([HT_CHUNK_BYTES as isize]);
                side.alignment_with(strides.chain(ends)) / width as usize
            }
            _ => 1,
        };
        self.sides[..self.staged().end].iter().map(widest).min().unwrap_or(1)
    }

    pub fn widen(&mut self, factor: usize) {
        if factor > 1 {
            self.compute = Compute::Move((self.width(0) * factor) as u8);
            for Side { dims, begins, .. } in &mut self.sides {
                let row = dims.last_mut().expect("a normalised problem has a dim");
                *row = Dim {
                    len: row.len / factor,
                    stride: row.stride * factor as isize,
                    shift: row.shift / factor,
                };
                begins.last_mut().into_iter().for_each(|begin| *begin /= factor);
            }
        }
    }

    /// Normalised problems that together do this one, each small enough for the kernels if it can be cut so.
    pub fn within_limits(self) -> Vec<Self> {
        let Some(mut problem) = self.normalised() else { return Vec::new() };
        if problem.rank() == 1 && problem.is_indexed_along(0) {
            // A chunk needs an axis along which the index stays the same.
            problem.sides.iter_mut().for_each(|side| side.dims.insert(0, Dim::new(1, 0)));
        }
        let lens = problem.sides[0].dims.iter().map(|dim| dim.len).enumerate();
        let lens = lens.filter(|&(d, len)| len > 1 && !problem.is_shared_out(d));
        let to_halve = if problem.rank() > MAX_RANK {
            // Each index becomes a piece. A few more of those are better than cutting a side's runs short.
            let is_in_run = |d: usize| {
                problem.sides.iter().any(|side| (1..2 * LINE).contains(&side.dims[d].stride.unsigned_abs()))
            };
            lens.min_by_key(
                |&(d, len)| if problem.rank() <= MAX_RANK + 2 && is_in_run(d) { 8 * len } else { len },
            )
        } else if problem.elements() > MAX_ELEMENTS {
            lens.rev().max_by_key(|&(_, len)| len)
        } else {
            None
        };
        let Some((d, len)) = to_halve else { return vec![problem] };
        // Cut on a round number, which keeps the second half aligned.
        let cut = len.next_power_of_two() / 2;
        let halves = [0..cut, cut..len].into_iter().flat_map(|half| problem.restricted(d, half));
        halves.flat_map(Self::within_limits).collect()
    }

    /// The part in which dim `d` has the indices `range`, cut wherever a roll of that dim wraps.
    pub fn restricted(&self, d: usize, range: Range<usize>) -> Vec<Self> {
        let seams = self.sides.iter().map(|side| side.dims[d].seam()).filter(|seam| range.contains(seam));
        let mut cuts: Vec<usize> = seams.chain([range.start, range.end]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let part = |cut: &[usize]| {
            let mut part = self.clone();
            for side in &mut part.sides {
                side.offset += side.dims[d].offset_of(cut[0]);
                side.dims[d] = Dim::new(cut[1] - cut[0], side.dims[d].stride);
            }
            part
        };
        cuts.windows(2).map(part).collect()
    }
}
