//! Tensors whose elements are still to be written.

use std::cell::OnceCell;
use std::marker::PhantomData;
use std::sync::Arc;

use super::{Borrowed, Operand, Owned, Storage, StorageMut, Tensor, TensorBase, sealed};
use crate::runtime::Buffer;
use crate::types::byte_count;
use crate::{DType, Dyn, Kind, Layout, Result, Stream};

/// Stands for the tensor that [`Stream::run_new`] will return. As the output of an [`Op`](crate::Op) it takes
/// the shape and type of the result. To anything else it is an empty tensor.
pub type Placeholder<'a, T> = TensorBase<Pending<'a>, T>;

/// The [`Storage`] of a [`Placeholder`]: a buffer of no bytes, and the layout of the result once that is known.
pub struct Pending<'a>(&'a Arc<Buffer>, OnceCell<Layout>);

impl Storage for Pending<'_> {}
impl StorageMut for Pending<'_> {}
impl sealed::Sealed for Pending<'_> {
    fn borrowed(&self, _: &Layout, _: DType) -> Borrowed<'_> {
        Borrowed(self.0, None)
    }

    fn result(&self) -> Option<&OnceCell<Layout>> {
        Some(&self.1)
    }
}

impl<T: Kind> Placeholder<'_, T> {
    /// Asks for a shape, for `set`, `copy_reshaped`, or inputs that are to be broadcast further.
    pub fn with_shape(&mut self, shape: impl AsRef<[usize]>) -> Result<&mut Self> {
        self.storage.1 = Layout::packed(shape)?.into();
        Ok(self)
    }
}

impl Placeholder<'_, Dyn> {
    /// Gives a cast, an expression or a `set` its type, which is otherwise f32. Other results have their inputs' type.
    pub fn with_dtype(&mut self, dtype: DType) -> &mut Self {
        self.dtype = dtype;
        self
    }
}

impl<S: StorageMut, T: Kind> TensorBase<S, T> {
    /// Where a [`Placeholder`] keeps the layout of its result; `None` for any other tensor.
    #[inline(always)]
    pub(crate) fn pending_layout(&self) -> Option<&OnceCell<Layout>> {
        self.storage.result()
    }

    /// Itself, as an operation's output. A [`Placeholder`] takes `dtype`, which must agree with `T`, and `shape`
    /// unless it has asked for one. The caller still checks the output against its inputs.
    #[inline(always)]
    pub(crate) fn as_output<L: AsRef<[usize]>>(
        &self,
        dtype: DType,
        shape: impl FnOnce() -> L,
    ) -> Result<Operand<'_>> {
        let Some(result) = self.storage.result() else { return Ok(self.operand()) };
        let packed = result.get().map_or_else(|| Layout::packed(shape()), |&asked| Ok(asked))?;
        Ok(Operand { buffer: self.buffer(), layout: result.get_or_init(|| packed), dtype })
    }
}

impl Stream {
    #[inline]
    pub(crate) fn placeholder<'a, T: Kind>(&self) -> Placeholder<'a, T> {
        let (storage, dtype) =
            (Pending(self.device().no_memory(), OnceCell::new()), T::FIXED.unwrap_or(DType::F32));
        TensorBase { storage, dtype, layout: Layout::EMPTY, kind: PhantomData }
    }

    /// A new packed tensor, of which the caller must write every element. `dtype` must agree with `T`.
    #[inline]
    pub(crate) fn unwritten<T: Kind>(
        &self,
        operation: &'static str,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Tensor<T>> {
        let layout = Layout::packed(shape).map_err(|error| error.within(operation))?;
        let buffer = self.allocate(byte_count(operation, layout.len(), dtype)?)?;
        Ok(Tensor { storage: Owned(buffer), dtype, layout, kind: PhantomData })
    }
}
