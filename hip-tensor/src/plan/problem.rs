//! Operands of equal lengths, and the rewrites that leave each element's destination unchanged.

use std::array;
use std::cmp::Reverse;
use std::ops::Range;

use kernels_hip::*;

use super::{Shape, Tuning};
use crate::MAX_RANK;
use crate::layout::{Dim, flatten_dims};

/// The kernels count in 31 bits. This leaves room for rounding up to a box or a block.
pub(super) const MAX_ELEMENTS: usize = 1 << 30;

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
}

impl Side {
    /// `dims` count the operand's elements.
    pub fn new(operands: &[Shape], slot: usize, dims: impl IntoIterator<Item = Dim>) -> Self {
        let Shape { element_bytes, alignment, .. } = operands[slot];
        // The stride of a dim of length 1 is arbitrary, and may wrap.
        let in_bytes = |dim: Dim| Dim { stride: dim.stride.wrapping_mul(element_bytes as isize), ..dim };
        Self { slot, offset: 0, alignment, dims: dims.into_iter().map(in_bytes).collect() }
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

#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub compute: Compute,
    /// The output, then the inputs.
    pub sides: Vec<Side>,
    /// Whether the last side holds indices, which the kernel adds to another side's address. That side has
    /// stride 0 in the indexed dim, so the dims come already in the output's order.
    pub is_indexed: bool,
    /// For a pad: the indices of the innermost dim that the input has. The rest get the fill value, and the
    /// input's dim is stretched over them. Only the tile kernel does this.
    pub kept: Option<Range<usize>>,
}

impl Problem {
    pub fn new(compute: Compute, sides: Vec<Side>) -> Self {
        Self { compute, sides, is_indexed: false, kept: None }
    }

    pub fn rank(&self) -> usize {
        self.sides[0].dims.len()
    }

    /// Axes count from the innermost dim, as the kernels' do.
    pub fn axis(&self, side: usize, axis: usize) -> Dim {
        self.sides[side].dims[self.rank() - 1 - axis]
    }

    pub fn len(&self, axis: usize) -> usize {
        self.axis(0, axis).len
    }

    pub fn inputs(&self) -> Range<usize> {
        1..self.sides.len()
    }

    pub fn elements(&self) -> usize {
        self.sides[0].dims.iter().map(|dim| dim.len).product()
    }

    pub fn width(&self, side: usize) -> usize {
        self.compute.element_bytes(side) as usize
    }

    pub fn output_bytes(&self) -> usize {
        self.elements() * self.width(0)
    }

    /// The bytes of a side's elements, each counted once.
    pub fn distinct_bytes(&self, side: usize) -> usize {
        let lens = self.sides[side].dims.iter().filter(|dim| dim.stride != 0).map(|dim| dim.len);
        lens.product::<usize>() * self.width(side)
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
        if let Some(kept) = &self.kept {
            span.start += (kept.start * self.width(side)) as isize;
            span.end -= ((self.len(0) - kept.end) * self.width(side)) as isize;
        }
        HtSpan { begin: span.start as i64, end: span.end as i64 }
    }

    /// Whether the kernels can read `lanes` misaligned elements of a side as one: `SHIFTS` in lanes.h.
    pub fn can_shift(&self, side: usize, lanes: usize) -> bool {
        self.width(side) <= HT_SHIFTED_WIDTH as usize && lanes * self.width(side) >= 4
    }

    /// Whether there are inputs after the first, and each is one element throughout a chunk.
    pub fn has_splat_factors(&self, access: impl Fn(usize) -> HtAccess) -> u32 {
        (self.inputs().len() > 1 && self.inputs().skip(1).all(|side| access(side) == HT_SPLAT)).into()
    }

    /// The strides of all sides and the shifts of the inputs, as the kernels take them.
    pub fn packed_axis(&self, axis: usize) -> ([i64; HT_OPERANDS as usize], [u32; HT_INPUTS as usize]) {
        let dim = |side| if side < self.sides.len() { self.axis(side, axis) } else { Dim::new(1, 0) };
        (array::from_fn(|side| dim(side).stride as i64), array::from_fn(|input| dim(1 + input).shift as u32))
    }

    /// The same work with the fewest dims, in the output's order; nothing if it is empty.
    pub fn normalised(mut self) -> Option<Self> {
        if self.sides[0].dims.iter().any(|dim| dim.len == 0) {
            return None;
        }
        if let Some(kept) = self.kept.take() {
            // The padded rows must stay innermost, and whole.
            let rows: Vec<Dim> = self.sides.iter_mut().filter_map(|side| side.dims.pop()).collect();
            let mut outer = self.normalised()?;
            outer.sides.iter_mut().zip(rows).for_each(|(side, row)| side.dims.push(row));
            return Some(Self { kept: Some(kept), ..outer });
        }
        for d in 0..self.rank() {
            if self.sides[0].dims[d].stride < 0 {
                for side in &mut self.sides {
                    side.offset += side.dims[d].reach();
                    side.dims[d] = side.dims[d].flipped();
                }
            }
        }
        let mut order: Vec<usize> = (0..self.rank()).collect();
        if !self.is_indexed {
            order.sort_by_key(|&d| Reverse(self.sides[0].dims[d].stride));
        }
        let mut lists: Vec<Vec<Dim>> =
            self.sides.iter().map(|side| order.iter().map(|&d| side.dims[d]).collect()).collect();
        flatten_dims(&mut lists);
        for (side, dims) in self.sides.iter_mut().zip(lists) {
            side.dims = dims;
        }
        Some(self)
    }

    /// The sides that a move copies between: all but the indices.
    fn moved_sides(&self) -> usize {
        self.sides.len() - usize::from(self.is_indexed)
    }

    /// Whether the index changes along `axis`.
    pub fn is_indexed_along(&self, axis: usize) -> bool {
        self.is_indexed && self.axis(self.moved_sides(), axis).stride != 0
    }

    /// How many neighbouring elements of a move can be taken as one.
    pub fn widening(&self) -> usize {
        let (Compute::Move(width), None) = (self.compute, &self.kept) else { return 1 };
        let width = isize::from(width);
        let widest = |side: &Side| match side.dims.split_last() {
            Some((row, outer)) if row.stride == width && !self.is_indexed_along(0) => {
                let ends = [row.len as isize * width, row.shift as isize * width, HT_CHUNK_BYTES as isize];
                side.alignment_with(outer.iter().map(|dim| dim.stride).chain(ends)) / width as usize
            }
            _ => 1,
        };
        self.sides[..self.moved_sides()].iter().map(widest).min().unwrap_or(1)
    }

    pub fn widen(&mut self, factor: usize) {
        if factor > 1 {
            self.compute = Compute::Move((self.width(0) * factor) as u8);
            for row in self.sides.iter_mut().filter_map(|side| side.dims.last_mut()) {
                *row = Dim {
                    len: row.len / factor,
                    stride: row.stride * factor as isize,
                    shift: row.shift / factor,
                };
            }
        }
    }

    /// Normalised problems that together do this one, each small enough for the kernels.
    pub fn within_limits(self) -> Vec<Self> {
        let Some(mut problem) = self.normalised() else { return Vec::new() };
        if problem.rank() == 1 && problem.is_indexed_along(0) {
            // A chunk needs an axis along which the index stays the same.
            problem.sides.iter_mut().for_each(|side| side.dims.insert(0, Dim::new(1, 0)));
        }
        let cuttable = problem.rank() - usize::from(problem.kept.is_some());
        let lens = || problem.sides[0].dims[..cuttable].iter().map(|dim| dim.len).enumerate();
        let to_halve = if problem.rank() > MAX_RANK {
            lens().filter(|&(_, len)| len > 1).min_by_key(|&(_, len)| len)
        } else if problem.elements() > MAX_ELEMENTS {
            lens().rev().max_by_key(|&(_, len)| len)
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
