//! Layouts made from layouts. The tensor types have the same methods, with examples.

use std::iter;
use std::ops::{Bound, RangeBounds};

use super::{Dim, Layout, MAX_RANK, SignedIndex, resolve_dim};
use crate::Result;
use crate::error::{error, require};

impl Layout {
    /// Dim `i` of the result is dim `order[i]`.
    pub fn permute(&self, order: impl AsRef<[isize]>) -> Result<Self> {
        let order = order.as_ref();
        let rank = self.rank;
        require!(order.len() == rank, InvalidDim, "permute", "order {order:?} does not name all {rank} dims");
        let order = self.distinct_dims("permute", order)?;
        Ok(Self::from_dims(order.map(|d| self.dim(d)), self.offset))
    }

    /// Swaps two dims.
    pub fn transpose(&self, a: impl SignedIndex, b: impl SignedIndex) -> Result<Self> {
        let (a, b) = (self.viewed_dim("transpose", a)?, self.viewed_dim("transpose", b)?);
        let mut order: [usize; MAX_RANK] = std::array::from_fn(|d| d);
        order.swap(a, b);
        Ok(Self::from_dims(order[..self.rank].iter().map(|&d| self.dim(d)), self.offset))
    }

    /// Reverses the dims named.
    pub fn flip(&self, dims: impl AsRef<[isize]>) -> Result<Self> {
        let flip_one = |layout: Self, d| layout.with_dim(d, [layout.dim(d).flipped()], layout.dim(d).reach());
        Ok(self.distinct_dims("flip", dims.as_ref())?.fold(*self, flip_one))
    }

    /// Moves the elements of each of `dims` forward by its shift, wrapping round.
    pub fn roll(&self, shifts: impl AsRef<[i64]>, dims: impl AsRef<[isize]>) -> Result<Self> {
        let (shifts, dims) = (shifts.as_ref(), dims.as_ref());
        require!(
            shifts.len() == dims.len(),
            InvalidArgument,
            "roll",
            "shifts {shifts:?} do not match dims {dims:?}"
        );
        iter::zip(shifts, dims).try_fold(*self, |layout, (&by, &d)| {
            let d = layout.viewed_dim("roll", d)?;
            let dim = layout.dim(d);
            Ok(layout.with_dim(d, [Dim { shift: rolled(dim.shift, by, dim.len), ..dim }], 0))
        })
    }

    /// Rolls the row-major sequence of elements. With more than one dim, the result can only be copied.
    pub fn roll_flat(&self, shift: i64) -> Result<Self> {
        if self.rank == 1 {
            return self.roll([shift], [0]);
        }
        let flat_shift = rolled(self.flat_shift, shift, self.len());
        Ok(Self { flat_shift, is_rolled: flat_shift != 0 || self.dims().any(|dim| dim.shift != 0), ..*self })
    }

    /// Keeps the indices `range` of one dim.
    pub fn slice(&self, dim: impl SignedIndex, range: impl RangeBounds<usize>) -> Result<Self> {
        self.slice_step(dim, range, 1)
    }

    /// Keeps every `step`th of the indices `range` of one dim.
    pub fn slice_step(
        &self,
        dim: impl SignedIndex,
        range: impl RangeBounds<usize>,
        step: usize,
    ) -> Result<Self> {
        let d = self.viewed_dim("slice", dim)?;
        let old = self.dim(d);
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => old.len,
        };
        require!(step > 0, InvalidArgument, "slice", "the step is 0");
        require!(
            start <= end && end <= old.len,
            OutOfBounds,
            "slice",
            "{start}..{end} is not within dim {dim}, of length {}",
            old.len
        );

        let len = (end - start).div_ceil(step);
        if len == old.len {
            return Ok(*self);
        } else if len == 0 {
            return Ok(self.with_dim(d, [Dim::new(0, 0)], 0));
        }
        let crosses_seam = start < old.seam() && start + (len - 1) * step >= old.seam();
        require!(
            !crosses_seam,
            NeedsContiguous,
            "slice",
            "{start}..{end} crosses the place where the roll of dim {dim} wraps; make the view contiguous first"
        );
        let stride = if len > 1 { old.stride.wrapping_mul(step as isize) } else { old.stride };
        Ok(self.with_dim(d, [Dim::new(len, stride)], old.offset_of(start)))
    }

    /// Keeps one index of a dim, and drops the dim. A negative index counts from the end.
    pub fn select(&self, dim: impl SignedIndex, index: impl SignedIndex) -> Result<Self> {
        let d = self.viewed_dim("select", dim)?;
        let old = self.dim(d);
        let resolved = resolve_dim("select", index, old.len).map_err(|_| {
            error!(OutOfBounds, "select", "index {index} is not within dim {dim}, of length {}", old.len)
        })?;
        Ok(self.with_dim(d, [], old.offset_of(resolved)))
    }

    /// Drops a dim if its length is 1.
    pub fn squeeze(&self, dim: impl SignedIndex) -> Result<Self> {
        let d = self.viewed_dim("squeeze", dim)?;
        Ok(if self.lens[d] == 1 { self.with_dim(d, [], 0) } else { *self })
    }

    /// Drops every dim of length 1.
    pub fn squeeze_all(&self) -> Result<Self> {
        self.require_no_flat_roll("squeeze")?;
        Ok(Self::from_dims(self.dims().filter(|dim| dim.len != 1), self.offset))
    }

    /// Inserts a dim of length 1, so that it is dim `dim` of the result.
    pub fn unsqueeze(&self, dim: impl SignedIndex) -> Result<Self> {
        self.require_no_flat_roll("unsqueeze")?;
        let d = resolve_dim("unsqueeze", dim, self.rank + 1)?;
        let dims = self.dims().take(d).chain([Dim::UNIT]).chain(self.dims().skip(d));
        Self::checked("unsqueeze", dims, self.offset)
    }

    /// Repeats dims of length 1, and adds dims in front, to reach `shape`.
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        self.require_no_flat_roll("broadcast")?;
        require!(
            self.broadcasts_to(shape),
            ShapeMismatch,
            "broadcast",
            "shape {:?} does not broadcast to {shape:?}",
            self.shape()
        );
        Self::checked("broadcast", self.broadcast_dims(shape), self.offset)
    }

    #[inline]
    pub(crate) fn broadcasts_to(&self, shape: &[usize]) -> bool {
        let mut pairs = iter::zip(self.shape().iter().rev(), shape.iter().rev());
        self.rank <= shape.len() && pairs.all(|(&own, &wanted)| own == wanted || own == 1)
    }

    /// The dims of a broadcast that [`Layout::broadcasts_to`] allows.
    pub(crate) fn broadcast_dims(&self, shape: &[usize]) -> impl Iterator<Item = Dim> + Clone {
        let padded = iter::repeat_n(Dim::new(1, 0), shape.len() - self.rank).chain(self.dims());
        padded.zip(shape).map(|(dim, &len)| if dim.len == len { dim } else { Dim::new(len, 0) })
    }

    /// The same bytes, counted in elements of `to` bytes rather than `from`.
    pub(crate) fn resize_elements(&self, from: usize, to: usize) -> Result<Self> {
        const NAME: &str = "reinterpret";
        if from == to {
            return Ok(*self);
        }
        let last = self.viewed_dim(NAME, -1)?;
        let row = self.dim(last);
        require!(
            row.stride == 1 || row.len == 1 || self.is_empty(),
            NeedsContiguous,
            NAME,
            "the last dim of {self:?} is not packed; make the view contiguous first"
        );
        let resized = |count: isize| match count.checked_mul(from as isize) {
            Some(bytes) if bytes % to as isize == 0 => Ok(bytes / to as isize),
            Some(_) => Err(error!(
                Misaligned,
                NAME, "{self:?}, in elements of {from} bytes, does not divide into elements of {to}"
            )),
            None => Err(error!(Overflow, NAME, "{self:?} has too many bytes")),
        };
        let mut dims = Vec::with_capacity(self.rank);
        for dim in self.dims().take(last) {
            dims.push(if dim.len > 1 { Dim { stride: resized(dim.stride)?, ..dim } } else { dim });
        }
        dims.push(Dim {
            len: resized(row.len as isize)? as usize,
            stride: 1,
            shift: resized(row.shift as isize)? as usize,
        });
        Self::checked(NAME, dims.iter().copied(), resized(self.offset as isize)? as usize)
    }

    /// Resolves a dim that a new view is to change, which a flat roll does not allow.
    fn viewed_dim(&self, operation: &'static str, dim: impl SignedIndex) -> Result<usize> {
        self.require_no_flat_roll(operation)?;
        resolve_dim(operation, dim, self.rank)
    }

    fn distinct_dims(
        &self,
        operation: &'static str,
        dims: &[isize],
    ) -> Result<impl Iterator<Item = usize> + use<>> {
        let mut resolved = [0; MAX_RANK];
        for (count, &dim) in dims.iter().enumerate() {
            let d = self.viewed_dim(operation, dim)?;
            require!(!resolved[..count].contains(&d), InvalidDim, operation, "{dims:?} names dim {d} twice");
            resolved[count] = d;
        }
        Ok(resolved.into_iter().take(dims.len()))
    }

    /// Replaces dim `d` by the one in `new`, or removes it if there is none, and moves the offset by `distance`.
    fn with_dim<const N: usize>(&self, d: usize, new: [Dim; N], distance: isize) -> Self {
        Self::from_dims(self.dims().take(d).chain(new).chain(self.dims().skip(d + 1)), self.moved(distance))
    }
}

/// The stored shift after rolling forward by `by`.
fn rolled(shift: usize, by: i64, len: usize) -> usize {
    (shift as i128 - i128::from(by)).rem_euclid(len.max(1) as i128) as usize
}
