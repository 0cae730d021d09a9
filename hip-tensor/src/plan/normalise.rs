//! The rewrites of a problem that leave each element's destination unchanged.

use std::cmp::Reverse;
use std::ops::Range;

use kernels_hip::{Compute, HT_CHUNK_BYTES, HT_SHEAF};

use super::problem::{Problem, Side};
use super::runs::LINE;
use crate::MAX_RANK;
use crate::layout::{Dim, flatten_dims};

/// The kernels count in 31 bits. This leaves room for rounding up to a box or a block.
pub(super) const MAX_ELEMENTS: usize = 1 << 30;

impl Problem {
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
                side.dims.extend(dims);
                if let Some(&begin) = old.begins.get(group[0]) {
                    side.begins.resize(side.dims.len(), begin);
                }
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
                if let Some(begin) = begins.last_mut() {
                    *begin /= factor;
                }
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
        if let Some(d) = problem.dim_to_unroll() {
            return problem
                .restricted(d, 0..problem.sides[0].dims[d].len)
                .into_iter()
                .flat_map(Self::within_limits)
                .collect();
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

    /// A join's input is staged along a dim that is not rolled. If a box would have no long one: the dim to cut.
    fn dim_to_unroll(&self) -> Option<usize> {
        const BOX_ELEMENTS: usize = 2048;
        let in_box = |&d: &usize| {
            self.sides[0].dims[d + 1..].iter().map(|dim| dim.len).product::<usize>() < BOX_ELEMENTS
        };
        self.sides[1..].iter().filter(|_| self.is_join()).find_map(|input| {
            let mut long =
                (0..self.rank()).filter(in_box).filter(|&d| input.dims[d].len >= HT_SHEAF as usize);
            long.clone().all(|d| input.dims[d].shift != 0).then(|| long.find(|&d| !self.is_shared_out(d)))?
        })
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
