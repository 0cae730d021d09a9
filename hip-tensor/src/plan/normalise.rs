//! The rewrites of a problem that leave each element's destination unchanged.

use std::cmp::Reverse;
use std::ops::Range;

use kernels_hip::HT_VECTOR_BYTES;

use super::problem::{Operand, Problem};
use super::{Signature, Tuning};
use crate::MAX_RANK;
use crate::layout::{Dim, flatten_dims};

/// The kernels count in 31 bits. This leaves room for rounding up to a tile or a block.
pub(super) const MAX_ELEMENTS: usize = 1 << 30;
/// The direct kernel's strides have 32 bits, which makes each step along an axis one instruction.
pub(super) const MAX_STRIDE: isize = i32::MAX as isize;

impl Problem {
    /// The same work with the fewest dims, in the output's order; nothing if it is empty.
    pub fn normalised(mut self) -> Option<Self> {
        if self.operands[0].dims.iter().any(|dim| dim.len == 0) {
            return None;
        }
        // Where the output runs backwards, every operand is reversed, so that it runs forwards.
        for d in 0..self.rank() {
            let Dim { len, stride, .. } = self.operands[0].dims[d];
            for operand in self.operands.iter_mut().filter(|_| stride < 0) {
                operand.offset += operand.dims[d].reach();
                operand.dims[d] = operand.dims[d].flipped();
                if !operand.begins.is_empty() {
                    operand.begins[d] = len - operand.window(d).end;
                }
            }
        }
        let mut order: Vec<usize> = (0..self.rank()).filter(|&d| self.operands[0].dims[d].len > 1).collect();
        if !self.is_indexed() {
            order.sort_by_key(|&d| Reverse(self.operands[0].dims[d].stride));
        }

        // The dims along which a concat's inputs take turns stay as they are; those between them are flattened.
        let bare = |operand: &Operand| Operand { dims: Vec::new(), begins: Vec::new(), ..*operand };
        let mut operands: Vec<Operand> = self.operands.iter().map(bare).collect();
        let groups = order.chunk_by(|&a, &b| !self.is_shared_out(a) && !self.is_shared_out(b));
        for group in groups {
            let dims_of = |operand: &Operand| group.iter().map(|&d| operand.dims[d]).collect();
            let mut lists: Vec<Vec<Dim>> = self.operands.iter().map(dims_of).collect();
            if !self.is_shared_out(group[0]) {
                flatten_dims(&mut lists);
            }
            for ((operand, old), dims) in operands.iter_mut().zip(&self.operands).zip(lists) {
                operand.dims.extend(dims);
                if let Some(&begin) = old.begins.get(group[0]) {
                    operand.begins.resize(operand.dims.len(), begin);
                }
            }
        }
        if order.is_empty() {
            operands.iter_mut().for_each(|operand| operand.dims.push(Dim::UNIT));
        }
        Some(Self { operands, ..self })
    }

    /// Whether some input of a concat has only a part of dim `d`.
    fn is_shared_out(&self, d: usize) -> bool {
        self.operands.iter().any(|operand| operand.dims[d].len != self.operands[0].dims[d].len)
    }

    /// How many neighbouring elements of a move can be taken as one wider element, of up to 16 bytes.
    pub fn widening(&self) -> usize {
        let width = self.width(0) as isize;
        let widest = |operand: &Operand| match operand.dims.split_last() {
            Some((row, outer))
                if self.signature.is_move() && row.stride == width && !self.is_indexed_along(0) =>
            {
                let ends =
                    [row.len, row.shift, operand.window(outer.len()).start].map(|end| end as isize * width);
                let strides = outer.iter().map(|dim| dim.stride).chain([HT_VECTOR_BYTES as isize]);
                operand.alignment_with(strides.chain(ends)) / width as usize
            }
            _ => 1,
        };
        self.operands[..self.staged().end].iter().map(widest).min().unwrap_or(1)
    }

    pub fn widen(&mut self, factor: usize, tuning: &Tuning) {
        if factor > 1 {
            let (width, moved) = (self.width(0) * factor, self.staged().end);
            self.signature = Signature::moving(width as u32, tuning);
            self.operands[..moved].iter_mut().for_each(|operand| operand.width = width);
            for Operand { dims, begins, .. } in &mut self.operands {
                let row = dims.last_mut().expect("a normalised problem has a dim");
                *row = Dim {
                    len: row.len / factor,
                    stride: row.stride * factor as isize,
                    shift: row.shift / factor,
                };
                if let Some(begin) = begins.last_mut() {
                    *begin /= factor;
                }
            }
        }
    }

    /// Normalised problems that together do this one, each small enough for the kernels if it can be cut so.
    pub fn within_limits(self) -> Vec<Self> {
        let Some(mut problem) = self.normalised() else { return Vec::new() };
        if (0..problem.rank()).all(|axis| problem.is_indexed_along(axis)) {
            // A thread's items share one index, so they need an axis along which it stays the same.
            problem.operands.iter_mut().for_each(|operand| operand.dims.insert(0, Dim::new(1, 0)));
        }
        let lens = problem.operands[0].dims.iter().map(|dim| dim.len).enumerate();
        let lens = lens.filter(|&(d, len)| len > 1 && !problem.is_shared_out(d));
        let to_halve = if problem.rank() > MAX_RANK {
            // Halving goes on until the dim is gone, so each of its indices becomes a launch.
            lens.min_by_key(|&(_, len)| len)
        } else if problem.elements() > MAX_ELEMENTS {
            lens.rev().max_by_key(|&(_, len)| len)
        } else {
            let is_far =
                |d: usize| problem.operands.iter().any(|operand| operand.dims[d].stride.abs() > MAX_STRIDE);
            lens.rev().find(|&(d, _)| is_far(d) && !problem.is_concat())
        };
        let Some((d, len)) = to_halve else { return vec![problem] };
        // A cut at a power of two keeps the second half aligned.
        let cut = len.next_power_of_two() / 2;
        let halves = [0..cut, cut..len].into_iter().flat_map(|half| problem.restricted(d, half));
        halves.flat_map(Self::within_limits).collect()
    }

    /// The part in which dim `d` has the indices `range`, cut wherever a roll of that dim wraps.
    pub fn restricted(&self, d: usize, range: Range<usize>) -> Vec<Self> {
        let seams =
            self.operands.iter().map(|operand| operand.dims[d].seam()).filter(|seam| range.contains(seam));
        let mut cuts: Vec<usize> = seams.chain([range.start, range.end]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let part = |cut: &[usize]| {
            let mut part = self.clone();
            for operand in &mut part.operands {
                operand.offset += operand.dims[d].offset_of(cut[0]);
                operand.dims[d] = Dim::new(cut[1] - cut[0], operand.dims[d].stride);
            }
            part
        };
        cuts.windows(2).map(part).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stride_past_32_bits_becomes_a_problem_for_each_index() {
        let operand = |slot, stride| {
            let dims = vec![Dim::new(3, stride), Dim::new(10, 1)];
            Operand { slot, width: 1, offset: 0, alignment: 1, dims, begins: Vec::new() }
        };
        let offsets = |stride| {
            let operands = vec![operand(0, 10), operand(1, stride)];
            let parts = Problem::new(Signature::moving(1, &Tuning::ALL[0]), operands).within_limits();
            parts.iter().map(|part| [0, 1].map(|operand| part.operands[operand].offset)).collect::<Vec<_>>()
        };
        assert_eq!(offsets(MAX_STRIDE), [[0, 0]]);
        assert_eq!(offsets(-1 << 32), [[0, 0], [10, -1 << 32], [20, -2 << 32]]);
    }
}
