//! Tensors and views: a buffer, an element type and a layout.

mod allocate;
mod views;

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

pub use allocate::{Pending, Placeholder};

use crate::error::{error, require};
use crate::layout::Footprint;
use crate::runtime::{Access, Buffer, Touch};
use crate::{DType, Device, Dyn, Element, Kind, Layout, Result};

/// A packed tensor that owns its memory.
pub type Tensor<T> = TensorBase<Owned, T>;
/// A view for reading.
pub type View<'a, T> = TensorBase<Borrowed<'a>, T>;
/// A view for writing. It borrows only its own elements: no view made from it reaches any other.
pub type ViewMut<'a, T> = TensorBase<BorrowedMut<'a>, T>;
/// A view with no lifetime, which keeps its buffer alive and can be cloned, read and written.
///
/// Borrows cannot show that an output and an input are disjoint here, so each operation checks it.
pub type SharedView<T> = TensorBase<Shared, T>;

/// Elements of type `T` on a device, held as `S` says: see [`Tensor`], [`View`], [`ViewMut`] and
/// [`SharedView`].
///
/// With [`Dyn`] for `T` the element type is a run-time value, and every operation works the same. Making a
/// view costs no device work; operations, which are methods of [`Stream`](crate::Stream), read and write any
/// view in one pass.
///
/// An output cannot also be borrowed as an input:
///
/// ```compile_fail,E0502
/// # let stream = hip_tensor::Device::best()?.stream()?;
/// let mut x = stream.zeros::<f32>([2, 2])?;
/// stream.copy(&x.transpose(0, 1)?, &mut x)?;
/// # Ok::<(), hip_tensor::Error>(())
/// ```
///
/// Nor can a view outlive its tensor:
///
/// ```compile_fail,E0505
/// # let stream = hip_tensor::Device::best()?.stream()?;
/// let x = stream.zeros::<f32>([2, 2])?;
/// let flipped = x.flip([0])?;
/// drop(x);
/// stream.download(&flipped)?;
/// # Ok::<(), hip_tensor::Error>(())
/// ```
pub struct TensorBase<S, T> {
    storage: S,
    dtype: DType,
    /// It lies within the buffer, at addresses that are multiples of the element size.
    layout: Layout,
    kind: PhantomData<T>,
}

/// The [`Storage`] of a [`Tensor`].
pub struct Owned(Arc<Buffer>);
/// The [`Storage`] of a [`View`].
#[derive(Clone, Copy)]
pub struct Borrowed<'a>(&'a Arc<Buffer>, Bounds<'a>);
/// The [`Storage`] of a [`ViewMut`].
pub struct BorrowedMut<'a>(&'a Arc<Buffer>);
/// The [`Storage`] of a [`SharedView`].
#[derive(Clone)]
pub struct Shared(Arc<Buffer>);

/// The layout and type of the [`ViewMut`] whose elements a view must stay among. `None` allows the whole buffer.
pub(crate) type Bounds<'a> = Option<(&'a Layout, DType)>;

mod sealed {
    pub trait Sealed {
        /// What a view with this storage, layout and type may reach.
        fn borrowed<'a>(&'a self, layout: &'a crate::Layout, dtype: crate::DType) -> super::Borrowed<'a>;

        /// Where a placeholder keeps the layout of its result.
        fn result(&self) -> Option<&std::cell::OnceCell<crate::Layout>> {
            None
        }
    }
}

/// How a tensor or view holds its buffer.
pub trait Storage: sealed::Sealed {}
/// A [`Storage`] that may be written through.
pub trait StorageMut: Storage {}

macro_rules! storages {
    ($($storage:ty => $bounds:expr,)*) => {$(
        impl Storage for $storage {}
        impl sealed::Sealed for $storage {
            #[inline]
            fn borrowed<'a>(&'a self, layout: &'a Layout, dtype: DType) -> Borrowed<'a> {
                Borrowed(&self.0, $bounds(self, (layout, dtype)))
            }
        }
    )*};
}

storages! {
    Owned => |_, _| None,
    Shared => |_, _| None,
    Borrowed<'_> => |storage: &Self, _| storage.1,
    BorrowedMut<'_> => |_, own| Some(own),
}
impl StorageMut for Owned {}
impl StorageMut for BorrowedMut<'_> {}
impl StorageMut for Shared {}

impl<S: Storage, T: Kind> TensorBase<S, T> {
    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where its elements lie in the buffer.
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The length of each dim.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of dims.
    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// The device that holds it.
    pub fn device(&self) -> Device {
        self.buffer().device
    }

    /// All of it, for reading.
    pub fn view(&self) -> View<'_, T> {
        self.with_storage(self.storage.borrowed(&self.layout, self.dtype))
    }

    /// The same, with the element type as a run-time value.
    pub fn into_dyn(self) -> TensorBase<S, Dyn> {
        self.with_kind()
    }

    /// The same, typed. It is an error if `U` is not its element type.
    pub fn into_typed<U: Element>(self) -> Result<TensorBase<S, U>> {
        self.into_kind("into_typed")
    }

    /// [`into_typed`](Self::into_typed), but it gives the tensor back if `U` is not its element type.
    #[expect(clippy::result_large_err, reason = "both sides are the tensor")]
    pub fn try_into_typed<U: Element>(self) -> Result<TensorBase<S, U>, Self> {
        if self.dtype == U::DTYPE { Ok(self.with_kind()) } else { Err(self) }
    }

    #[inline]
    pub(crate) fn into_kind<U: Kind>(self, operation: &'static str) -> Result<TensorBase<S, U>> {
        let wanted = U::FIXED.unwrap_or(self.dtype);
        require!(
            self.dtype == wanted,
            DTypeMismatch,
            operation,
            "the tensor holds {}, not {wanted}",
            self.dtype
        );
        Ok(self.with_kind())
    }

    fn with_kind<U>(self) -> TensorBase<S, U> {
        TensorBase { storage: self.storage, dtype: self.dtype, layout: self.layout, kind: PhantomData }
    }

    fn with_storage<R>(&self, storage: R) -> TensorBase<R, T> {
        TensorBase { storage, dtype: self.dtype, layout: self.layout, kind: PhantomData }
    }

    #[inline]
    fn buffer(&self) -> &Arc<Buffer> {
        self.storage.borrowed(&self.layout, self.dtype).0
    }

    #[inline]
    pub(crate) fn bounds(&self) -> Bounds<'_> {
        self.storage.borrowed(&self.layout, self.dtype).1
    }

    #[inline]
    pub(crate) fn operand(&self) -> Operand<'_> {
        Operand { buffer: self.buffer(), layout: &self.layout, dtype: self.dtype }
    }
}

impl<S: StorageMut, T: Kind> TensorBase<S, T> {
    /// All of it, for writing.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.with_storage(BorrowedMut(self.buffer()))
    }

    /// Accepts the contents of its whole buffer as they will be after the work so far. No thread's download of
    /// it, or of what is made from it from now on, fails for an index that was out of range before.
    pub fn clear_index_errors(&mut self) {
        self.buffer().clear_taint();
    }
}

impl<T: Kind> Tensor<T> {
    /// The same memory, as a view with no lifetime.
    pub fn into_shared(self) -> SharedView<T> {
        SharedView::over(self.storage.0, self.dtype, self.layout)
    }
}

impl<T: Kind> SharedView<T> {
    /// `layout` must lie within the buffer, and `dtype` agree with `T`.
    pub(crate) fn over(buffer: Arc<Buffer>, dtype: DType, layout: Layout) -> Self {
        Self { storage: Shared(buffer), dtype, layout, kind: PhantomData }
    }
}

impl<S: Clone, T> Clone for TensorBase<S, T> {
    fn clone(&self) -> Self {
        Self { storage: self.storage.clone(), ..*self }
    }
}

impl<T> Copy for View<'_, T> {}

/// A tensor or view, or a reference to one. So a list of inputs may be `&[&a, &b]`, or a slice of tensors or of
/// views. Where its items are held in different ways, give the [`view`](TensorBase::view) of each.
pub trait AsView<T> {
    /// The tensor or view itself.
    fn as_view(&self) -> &TensorBase<impl Storage, T>;
}

impl<S: Storage, T> AsView<T> for TensorBase<S, T> {
    fn as_view(&self) -> &TensorBase<impl Storage, T> {
        self
    }
}

impl<S: Storage, T> AsView<T> for &TensorBase<S, T> {
    fn as_view(&self) -> &TensorBase<impl Storage, T> {
        self
    }
}

/// A tensor or view of any kind, as the engine sees it.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub buffer: &'a Arc<Buffer>,
    pub layout: &'a Layout,
    pub dtype: DType,
}

impl<'a> Operand<'a> {
    /// The address of the layout's offset.
    #[inline]
    pub fn address(&self) -> u64 {
        self.buffer.address + (self.layout.offset() * self.dtype.size()) as u64
    }

    pub fn pointer(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.address() as usize)
    }

    /// The size of its elements together, which must be known not to overflow.
    pub fn bytes(&self) -> usize {
        self.layout.len() * self.dtype.size()
    }

    /// How an operation uses the buffer, if it writes each of these elements once and reads none.
    pub fn filled(&self) -> Touch<'a> {
        (self.buffer, if self.bytes() == self.buffer.bytes { Access::Overwrite } else { Access::Write })
    }

    pub fn footprint(&self) -> Footprint<'a> {
        Footprint::new(self.buffer.address, self.layout, self.dtype.size())
    }

    /// The same buffer and type under a layout of the caller's, which must stay within the buffer and `bounds`.
    pub fn with_layout(self, operation: &'static str, layout: &'a Layout, bounds: Bounds) -> Result<Self> {
        let moved = Self { layout, ..self };
        moved.check(operation)?;
        if let Some((borrowed, dtype)) = bounds {
            require!(
                Operand { layout: borrowed, dtype, ..self }.footprint().contains(&moved.footprint()),
                OutOfBounds,
                operation,
                "{layout:?} leaves the mutable view of {borrowed:?}; offsets count from the start of the buffer"
            );
        }
        Ok(moved)
    }

    /// Refuses a view that a pointer and strides cannot describe.
    pub fn require_no_roll(&self, operation: &'static str) -> Result<()> {
        require!(
            !self.layout.is_rolled(),
            NeedsContiguous,
            operation,
            "a pointer and strides cannot express a roll; make the view contiguous first"
        );
        Ok(())
    }

    /// Checks a layout that did not come from the buffer's own.
    pub fn check(&self, operation: &'static str) -> Result<()> {
        let (layout, size) = (self.layout, self.dtype.size());
        let capacity = self.buffer.bytes / size;
        require!(
            layout.span().end <= capacity,
            OutOfBounds,
            operation,
            "{layout:?} reaches position {}, in a buffer of {capacity} elements",
            layout.span().end - 1
        );
        require!(
            layout.is_empty() || self.buffer.address.is_multiple_of(size as u64),
            Misaligned,
            operation,
            "the buffer, at {:#x}, is not aligned for {}",
            self.buffer.address,
            self.dtype
        );
        Ok(())
    }
}

impl std::fmt::Debug for Operand<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {:?}", self.dtype, self.layout)
    }
}

/// An error, not an abort, if the host has no room.
pub(crate) fn with_capacity<T>(operation: &'static str, count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items
        .try_reserve_exact(count)
        .map_err(|_| error!(OutOfMemory, operation, "the host has no room for {count} elements"))?;
    Ok(items)
}
