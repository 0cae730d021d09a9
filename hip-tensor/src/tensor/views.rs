//! The views of a tensor. Each is the [`Layout`] method of the same name.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::{Borrowed, BorrowedMut, SharedView, Storage, Tensor, TensorBase, View, ViewMut, with_capacity};
use crate::{DType, Dyn, Element, Kind, Layout, Result};

impl<S: Storage, T: Kind> TensorBase<S, T> {
    fn laid_out(self, layout: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Self> {
        Ok(Self { layout: layout(&self.layout)?, ..self })
    }

    fn checked(self, operation: &'static str) -> Result<Self> {
        self.operand().check(operation).map(|()| self)
    }

    fn reinterpreted<U: Kind>(self, dtype: DType) -> Result<TensorBase<S, U>> {
        let layout = self.layout.resize_elements(self.dtype.size(), dtype.size())?;
        TensorBase { storage: self.storage, dtype, layout, kind: PhantomData }.checked("reinterpret")
    }
}

/// `$whole` is all of `$receiver`, as the kind of view that it gives.
macro_rules! view_methods {
    (fn($($receiver:tt)+) -> $view:ident<$($life:lifetime,)? T> { $whole:expr }) => {
        /// Reorders the dims: dim `i` of the result is dim `order[i]`. Negative dims count from the end.
        pub fn permute($($receiver)+, order: impl AsRef<[isize]>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.permute(order))
        }

        /// Swaps two dims.
        pub fn transpose($($receiver)+, a: isize, b: isize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.transpose(a, b))
        }

        /// Reverses the dims named.
        pub fn flip($($receiver)+, dims: impl AsRef<[isize]>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.flip(dims))
        }

        /// Moves the elements of each of `dims` forward by its shift, wrapping round. The result is read-only.
        pub fn roll($($receiver)+, shifts: impl AsRef<[i64]>, dims: impl AsRef<[isize]>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.roll(shifts, dims))
        }

        /// Rolls the row-major sequence of elements. With more than one dim, the result can only be copied.
        pub fn roll_flat($($receiver)+, shift: i64) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.roll_flat(shift))
        }

        /// Keeps the indices `range` of one dim.
        pub fn slice($($receiver)+, dim: isize, range: impl RangeBounds<usize>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.slice(dim, range))
        }

        /// Keeps every `step`th of the indices `range` of one dim.
        pub fn slice_step($($receiver)+, dim: isize, range: impl RangeBounds<usize>, step: usize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.slice_step(dim, range, step))
        }

        /// Keeps one index of a dim, and drops the dim. A negative index counts from the end.
        pub fn select($($receiver)+, dim: isize, index: isize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.select(dim, index))
        }

        /// Drops a dim if its length is 1.
        pub fn squeeze($($receiver)+, dim: isize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.squeeze(dim))
        }

        /// Drops every dim of length 1.
        pub fn squeeze_all($($receiver)+) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(Layout::squeeze_all)
        }

        /// Inserts a dim of length 1, so that it is dim `dim` of the result.
        pub fn unsqueeze($($receiver)+, dim: isize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.unsqueeze(dim))
        }

        /// Repeats dims of length 1, and adds dims in front, to reach `shape`.
        pub fn broadcast($($receiver)+, shape: impl AsRef<[usize]>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.broadcast(shape))
        }

        /// The same elements in the same order, with another shape. Where strides cannot express that, use
        /// [`Stream::copy_reshaped`](crate::Stream::copy_reshaped).
        pub fn reshape($($receiver)+, shape: impl AsRef<[usize]>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.reshape(shape))
        }

        /// Your own lengths and strides, and an offset from the start of the buffer, checked against the buffer.
        pub fn strided($($receiver)+, shape: impl AsRef<[usize]>, strides: impl AsRef<[isize]>, offset: usize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|_| Layout::strided(shape, strides, offset))?.checked("strided")
        }

        /// Any layout of the same buffer, checked against it.
        pub fn with_layout($($receiver)+, layout: Layout) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|_| Ok(layout))?.checked("with_layout")
        }

        /// The same bytes as another type. For another width, the last dim must be packed and must divide.
        pub fn reinterpret<U: Element>($($receiver)+) -> Result<$view<$($life,)? U>> {
            $whole.reinterpreted(U::DTYPE)
        }

        /// The same bytes as a type known at run time.
        pub fn reinterpret_dyn($($receiver)+, dtype: DType) -> Result<$view<$($life,)? Dyn>> {
            $whole.reinterpreted(dtype)
        }
    };
}

/// Views for reading. For writing, start from [`view_mut`](Self::view_mut).
impl<T: Kind> Tensor<T> {
    view_methods!(fn(&self) -> View<'_, T> { self.view() });
}

impl<'a, T: Kind> View<'a, T> {
    view_methods!(fn(&self) -> View<'a, T> { self.with_storage::<Borrowed<'a>>(self.storage) });
}

impl<T: Kind> SharedView<T> {
    view_methods!(fn(&self) -> SharedView<T> { self.clone() });
}

/// These take the view. To keep it, start from its [`view_mut`](Self::view_mut).
impl<'a, T: Kind> ViewMut<'a, T> {
    view_methods!(fn(self) -> ViewMut<'a, T> { self });

    /// Two disjoint views: the indices of `dim` before `index`, and the rest.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let mut x = stream.upload(&[1, 2, 0, 0, 3, 4, 0, 0], [2, 4])?;
    /// let (left, mut right) = x.view_mut().split_at(1, 2)?;
    /// stream.copy(&left, &mut right)?;
    /// assert_eq!(stream.download(&x)?, [1, 2, 1, 2, 3, 4, 3, 4]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn split_at(self, dim: isize, index: usize) -> Result<(Self, Self)> {
        Ok((self.part(dim, 0..index)?, self.part(dim, index..)?))
    }

    /// Disjoint views of `len` indices of `dim` each; the last may be shorter.
    pub fn split(self, dim: isize, len: usize) -> Result<Vec<Self>> {
        let starts = self.layout.slice_step(dim, .., len).map_err(|error| error.within("split"))?;
        let d = crate::layout::resolve_dim("split", dim, self.rank())?;
        let mut parts = with_capacity("split", starts.shape()[d])?;
        for start in (0..self.shape()[d]).step_by(len) {
            parts.push(self.part(dim, start..start.saturating_add(len).min(self.shape()[d]))?);
        }
        Ok(parts)
    }

    fn part(&self, dim: isize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.with_storage(BorrowedMut(self.storage.0))
            .slice(dim, range)
            .map_err(|error| error.within("split"))
    }
}
