//! The views of a tensor. Each is the [`Layout`] method of the same name.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::{Borrowed, BorrowedMut, SharedView, Storage, Tensor, TensorBase, View, ViewMut, with_capacity};
use crate::error::require;
use crate::{DType, Dyn, Element, Kind, Layout, Result};

impl<S: Storage, T: Kind> TensorBase<S, T> {
    fn laid_out(self, layout: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Self> {
        Ok(Self { layout: layout(&self.layout)?, ..self })
    }

    fn checked(self, operation: &'static str, layout: Layout) -> Result<Self> {
        self.operand().with_layout(operation, &layout, self.bounds())?;
        Ok(Self { layout, ..self })
    }

    fn reinterpreted<U: Kind>(self, dtype: DType) -> Result<TensorBase<S, U>> {
        let layout = self.layout.resize_elements(self.dtype.size(), dtype.size())?;
        let view = TensorBase { storage: self.storage, dtype, layout, kind: PhantomData };
        view.operand().check("reinterpret").map(|()| view)
    }
}

/// The example of a view method: the call, and the shape and elements that it gives.
#[rustfmt::skip]
macro_rules! example {
    ($call:literal, $shape:literal, $elements:literal) => { concat!(
        "\n```\n",
        "# let stream = hip_tensor::Device::best()?.stream()?;\n",
        "let x = stream.upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;\n",
        "let view = x.", $call, "?;\n",
        "assert_eq!(view.shape(), ", $shape, ");\n",
        "assert_eq!(stream.download(&view)?, ", $elements, ");\n",
        "# Ok::<(), hip_tensor::Error>(())\n",
        "```",
    ) };
}

/// `$whole` is all of `$receiver`, as the kind of view that it gives.
macro_rules! view_methods {
    (fn($($receiver:tt)+) -> $view:ident<$($life:lifetime,)? T> { $whole:expr }) => {
        /// Reorders the dims: dim `i` of the result is dim `order[i]`. Negative dims count from the end.
        #[doc = example!("permute([1, 0])", "[3, 2]", "[1, 4, 2, 5, 3, 6]")]
        pub fn permute($($receiver)+, order: impl AsRef<[isize]>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.permute(order))
        }

        /// Swaps two dims.
        #[doc = example!("transpose(0, -1)", "[3, 2]", "[1, 4, 2, 5, 3, 6]")]
        pub fn transpose($($receiver)+, a: isize, b: isize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.transpose(a, b))
        }

        /// Reverses the dims named.
        #[doc = example!("flip([1])", "[2, 3]", "[3, 2, 1, 6, 5, 4]")]
        pub fn flip($($receiver)+, dims: impl AsRef<[isize]>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.flip(dims))
        }

        /// Moves the elements of each of `dims` forward by its shift, wrapping round. The result is
        /// read-only.
        #[doc = example!("roll([1], [1])", "[2, 3]", "[3, 1, 2, 6, 4, 5]")]
        pub fn roll($($receiver)+, shifts: impl AsRef<[i64]>, dims: impl AsRef<[isize]>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.roll(shifts, dims))
        }

        /// Rolls the row-major sequence of elements. With more than one dim, the result can only be copied.
        #[doc = example!("roll_flat(1)", "[2, 3]", "[6, 1, 2, 3, 4, 5]")]
        pub fn roll_flat($($receiver)+, shift: i64) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.roll_flat(shift))
        }

        /// Keeps the indices `range` of one dim.
        #[doc = example!("slice(1, 1..)", "[2, 2]", "[2, 3, 5, 6]")]
        pub fn slice($($receiver)+, dim: isize, range: impl RangeBounds<usize>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.slice(dim, range))
        }

        /// Keeps every `step`th of the indices `range` of one dim.
        #[doc = example!("slice_step(1, .., 2)", "[2, 2]", "[1, 3, 4, 6]")]
        pub fn slice_step($($receiver)+, dim: isize, range: impl RangeBounds<usize>, step: usize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.slice_step(dim, range, step))
        }

        /// Keeps one index of a dim, and drops the dim. A negative index counts from the end.
        #[doc = example!("select(1, -1)", "[2]", "[3, 6]")]
        pub fn select($($receiver)+, dim: isize, index: isize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.select(dim, index))
        }

        /// Drops a dim if its length is 1.
        #[doc = example!("slice(0, 1..)?.squeeze(0)", "[3]", "[4, 5, 6]")]
        pub fn squeeze($($receiver)+, dim: isize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.squeeze(dim))
        }

        /// Drops every dim of length 1.
        #[doc = example!("reshape([1, 6, 1])?.squeeze_all()", "[6]", "[1, 2, 3, 4, 5, 6]")]
        pub fn squeeze_all($($receiver)+) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(Layout::squeeze_all)
        }

        /// Inserts a dim of length 1, so that it is dim `dim` of the result.
        #[doc = example!("unsqueeze(1)", "[2, 1, 3]", "[1, 2, 3, 4, 5, 6]")]
        pub fn unsqueeze($($receiver)+, dim: isize) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.unsqueeze(dim))
        }

        /// Repeats dims of length 1, and adds dims in front, to reach `shape`.
        #[doc = example!("slice(1, ..1)?.broadcast([2, 2])", "[2, 2]", "[1, 1, 4, 4]")]
        pub fn broadcast($($receiver)+, shape: impl AsRef<[usize]>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.broadcast(shape))
        }

        /// The same elements in the same order, with another shape. Where strides cannot express that, use
        /// [`Stream::copy_reshaped`](crate::Stream::copy_reshaped).
        #[doc = example!("reshape([3, 2])", "[3, 2]", "[1, 2, 3, 4, 5, 6]")]
        pub fn reshape($($receiver)+, shape: impl AsRef<[usize]>) -> Result<$view<$($life,)? T>> {
            $whole.laid_out(|layout| layout.reshape(shape))
        }

        /// Your own lengths and strides, and an offset from the start of the buffer. They must stay within
        /// the buffer, and within the [`ViewMut`] that this comes from, if any.
        #[doc = example!("strided([2, 2], [3, -1], 1)", "[2, 2]", "[2, 1, 5, 4]")]
        pub fn strided($($receiver)+, shape: impl AsRef<[usize]>, strides: impl AsRef<[isize]>, offset: usize) -> Result<$view<$($life,)? T>> {
            $whole.checked("strided", Layout::strided(shape, strides, offset)?)
        }

        /// Any layout of the same buffer, checked as by [`strided`](Self::strided).
        #[doc = example!("with_layout(hip_tensor::Layout::packed([2, 2])?.with_offset(1)?)", "[2, 2]", "[2, 3, 4, 5]")]
        pub fn with_layout($($receiver)+, layout: Layout) -> Result<$view<$($life,)? T>> {
            $whole.checked("with_layout", layout)
        }

        /// The same bytes as another type. For another width, the last dim must be packed and must divide.
        #[doc = example!("slice(1, ..1)?.reinterpret::<u16>()", "[2, 2]", "[1, 0, 4, 0]")]
        pub fn reinterpret<U: Element>($($receiver)+) -> Result<$view<$($life,)? U>> {
            $whole.reinterpreted(U::DTYPE)
        }

        /// The same bytes as a type known at run time.
        #[doc = example!("reinterpret_dyn(hip_tensor::DType::U32)?.into_typed::<u32>()", "[2, 3]", "[1, 2, 3, 4, 5, 6]")]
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
        self.require_distinct_elements()?;
        Ok((self.part(dim, 0..index)?, self.part(dim, index..)?))
    }

    /// Disjoint views of `len` indices of `dim` each; the last may be shorter.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let mut x = stream.zeros::<u32>([5])?;
    /// for (number, mut part) in x.view_mut().split(0, 2)?.into_iter().enumerate() {
    ///     stream.set(number, &mut part)?;
    /// }
    /// assert_eq!(stream.download(&x)?, [0, 0, 1, 1, 2]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn split(self, dim: isize, len: usize) -> Result<Vec<Self>> {
        self.require_distinct_elements()?;
        let starts = self.layout.slice_step(dim, .., len).map_err(|error| error.within("split"))?;
        let d = crate::layout::resolve_dim("split", dim, self.rank())?;
        let mut parts = with_capacity("split", starts.shape()[d])?;
        for start in (0..self.shape()[d]).step_by(len) {
            parts.push(self.part(dim, start..start.saturating_add(len).min(self.shape()[d]))?);
        }
        Ok(parts)
    }

    /// The parts of a broadcast, say, would each be able to write the others' elements.
    fn require_distinct_elements(&self) -> Result<()> {
        let layout = &self.layout;
        require!(
            !layout.may_repeat_positions(),
            OutputOverlaps,
            "split",
            "{layout:?} may hold an element twice"
        );
        Ok(())
    }

    fn part(&self, dim: isize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.with_storage(BorrowedMut(self.storage.0))
            .slice(dim, range)
            .map_err(|error| error.within("split"))
    }
}
