//! The views of a tensor. Each is the [`Layout`] method of the same name.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::{BorrowedMut, SharedView, Storage, Tensor, TensorBase, View, ViewMut, with_capacity};
use crate::error::require;
use crate::layout::resolve_dim;
use crate::{DType, Dyn, Element, Kind, Layout, Result, SignedIndex};

impl<S: Storage, T: Kind> TensorBase<S, T> {
    fn checked(self, operation: &'static str, layout: Layout) -> Result<Self> {
        self.operand().with_layout(operation, &layout, self.bounds())?;
        Ok(Self { layout, ..self })
    }

    fn parts(self, dim: impl SignedIndex, len: usize, alias: fn(&Self) -> Result<Self>) -> Result<Vec<Self>> {
        let total = self.shape()[resolve_dim("split", dim, self.rank())?];
        require!(len > 0, InvalidArgument, "split", "the parts have length 0");
        let mut parts = with_capacity("split", total.div_ceil(len))?;
        for start in (0..total).step_by(len) {
            let layout = self.layout.slice(dim, start..start + len.min(total - start));
            parts.push(Self { layout: layout.map_err(|error| error.within("split"))?, ..alias(&self)? });
        }
        Ok(parts)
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

/// Makes each row a method that applies the [`Layout`] method of that name.
macro_rules! layout_methods {
    ([$this:ident: $receiver:ty] -> $view:ty { $whole:expr } $($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub fn $name($this: $receiver, $($argument: $type),*) -> Result<$view> {
            let whole = $whole;
            Ok(TensorBase { layout: whole.layout.$name($($argument),*)?, ..whole })
        }
    )*};
}

/// `$whole` is all of the receiver, as the kind of view that it gives. `$alias` makes a second such view from that.
macro_rules! view_methods {
    (fn($this:ident: $receiver:ty) -> $view:ident<$($life:lifetime,)? T> { $whole:expr }, $alias:expr) => {
        layout_methods! { [$this: $receiver] -> $view<$($life,)? T> { $whole }
            /// Reorders the dims: dim `i` of the result is dim `order[i]`. Negative dims count from the end.
            #[doc = example!("permute([1, 0])", "[3, 2]", "[1, 4, 2, 5, 3, 6]")]
            permute(order: impl AsRef<[isize]>);
            /// Swaps two dims.
            #[doc = example!("transpose(0, -1)", "[3, 2]", "[1, 4, 2, 5, 3, 6]")]
            transpose(a: impl SignedIndex, b: impl SignedIndex);
            /// Reverses the dims named.
            #[doc = example!("flip([1])", "[2, 3]", "[3, 2, 1, 6, 5, 4]")]
            flip(dims: impl AsRef<[isize]>);
            /// Moves the elements of each of `dims` forward by its shift, wrapping round. The result is
            /// read-only.
            #[doc = example!("roll([1], [1])", "[2, 3]", "[3, 1, 2, 6, 4, 5]")]
            roll(shifts: impl AsRef<[i64]>, dims: impl AsRef<[isize]>);
            /// Rolls the row-major sequence of elements. With more than one dim, the result can only be copied.
            #[doc = example!("roll_flat(1)", "[2, 3]", "[6, 1, 2, 3, 4, 5]")]
            roll_flat(shift: i64);
            /// Keeps the indices `range` of one dim.
            #[doc = example!("slice(1, 1..)", "[2, 2]", "[2, 3, 5, 6]")]
            slice(dim: impl SignedIndex, range: impl RangeBounds<usize>);
            /// Keeps every `step`th of the indices `range` of one dim.
            #[doc = example!("slice_step(1, .., 2)", "[2, 2]", "[1, 3, 4, 6]")]
            slice_step(dim: impl SignedIndex, range: impl RangeBounds<usize>, step: usize);
            /// Keeps one index of a dim, and drops the dim. A negative index counts from the end.
            #[doc = example!("select(1, -1)", "[2]", "[3, 6]")]
            select(dim: impl SignedIndex, index: impl SignedIndex);
            /// Drops a dim if its length is 1.
            #[doc = example!("slice(0, 1..)?.squeeze(0)", "[3]", "[4, 5, 6]")]
            squeeze(dim: impl SignedIndex);
            /// Drops every dim of length 1.
            #[doc = example!("reshape([1, 6, 1])?.squeeze_all()", "[6]", "[1, 2, 3, 4, 5, 6]")]
            squeeze_all();
            /// Inserts a dim of length 1, so that it is dim `dim` of the result.
            #[doc = example!("unsqueeze(1)", "[2, 1, 3]", "[1, 2, 3, 4, 5, 6]")]
            unsqueeze(dim: impl SignedIndex);
            /// Repeats dims of length 1, and adds dims in front, to reach `shape`.
            #[doc = example!("slice(1, ..1)?.broadcast([2, 2])", "[2, 2]", "[1, 1, 4, 4]")]
            broadcast(shape: impl AsRef<[usize]>);
            /// The same elements in the same order, with another shape. Where strides cannot express that, use
            /// [`Stream::copy_reshaped`](crate::Stream::copy_reshaped).
            #[doc = example!("reshape([3, 2])", "[3, 2]", "[1, 2, 3, 4, 5, 6]")]
            reshape(shape: impl AsRef<[usize]>);
        }

        /// Your own lengths and strides, and an offset from the start of the buffer. They must stay within
        /// the buffer, and within the [`ViewMut`] that this comes from, if any.
        #[doc = example!("strided([2, 2], [3, -1], 1)", "[2, 2]", "[2, 1, 5, 4]")]
        pub fn strided($this: $receiver, shape: impl AsRef<[usize]>, strides: impl AsRef<[isize]>, offset: usize) -> Result<$view<$($life,)? T>> {
            $whole.checked("strided", Layout::strided(shape, strides, offset)?)
        }

        /// Any layout of the same buffer, checked as by [`strided`](Self::strided).
        #[doc = example!("with_layout(hip_tensor::Layout::packed([2, 2])?.with_offset(1)?)", "[2, 2]", "[2, 3, 4, 5]")]
        pub fn with_layout($this: $receiver, layout: Layout) -> Result<$view<$($life,)? T>> {
            $whole.checked("with_layout", layout)
        }

        /// The same bytes as another type. For another width, the last dim must be packed and must divide.
        #[doc = example!("slice(1, ..1)?.reinterpret::<u16>()", "[2, 2]", "[1, 0, 4, 0]")]
        pub fn reinterpret<U: Element>($this: $receiver) -> Result<$view<$($life,)? U>> {
            $whole.reinterpreted(U::DTYPE)
        }

        /// The same bytes as a type known at run time.
        #[doc = example!("reinterpret_dyn(hip_tensor::DType::U32)?.into_typed::<u32>()", "[2, 3]", "[1, 2, 3, 4, 5, 6]")]
        pub fn reinterpret_dyn($this: $receiver, dtype: DType) -> Result<$view<$($life,)? Dyn>> {
            $whole.reinterpreted(dtype)
        }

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
        pub fn split_at($this: $receiver, dim: impl SignedIndex, index: usize) -> Result<($view<$($life,)? T>, $view<$($life,)? T>)> {
            let whole = $whole;
            let part = |range| $alias(&whole)?.slice(dim, range).map_err(|error| error.within("split"));
            Ok((part(0..index)?, part(index..whole.shape()[resolve_dim("split", dim, whole.rank())?])?))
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
        pub fn split($this: $receiver, dim: impl SignedIndex, len: usize) -> Result<Vec<$view<$($life,)? T>>> {
            $whole.parts(dim, len, $alias)
        }
    };
}

/// Views for reading. For writing, start from [`view_mut`](Self::view_mut). For a view that owns the tensor, and so
/// can be kept or returned, start from [`into_shared`](Self::into_shared).
impl<T: Kind> Tensor<T> {
    view_methods!(fn(self: &Self) -> View<'_, T> { self.view() }, cloned);

    /// The same tensor with another shape. Unlike [`reshape`](Self::reshape) it borrows nothing.
    #[doc = example!("into_shape([3, 2])", "[3, 2]", "[1, 2, 3, 4, 5, 6]")]
    pub fn into_shape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self { layout: self.layout.reshape(shape)?, ..self })
    }
}

impl<'a, T: Kind> View<'a, T> {
    view_methods!(fn(self: &Self) -> View<'a, T> { *self }, cloned);
}

impl<T: Kind> SharedView<T> {
    view_methods!(fn(self: &Self) -> SharedView<T> { self.clone() }, cloned);
}

/// These take the view. To keep it, start from its [`view_mut`](Self::view_mut).
impl<'a, T: Kind> ViewMut<'a, T> {
    view_methods!(fn(self: Self) -> ViewMut<'a, T> { self }, Self::alias);

    /// Only for parts that do not meet. Those of a broadcast, say, could each write the others' elements.
    fn alias(&self) -> Result<Self> {
        let layout = &self.layout;
        require!(
            !layout.may_repeat_positions(),
            OutputOverlaps,
            "split",
            "{layout:?} may hold an element twice"
        );
        Ok(self.with_storage(BorrowedMut(self.storage.0)))
    }
}

fn cloned<V: Clone>(view: &V) -> Result<V> {
    Ok(view.clone())
}
