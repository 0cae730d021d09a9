//! Tensors whose elements are still to be written.

use std::marker::PhantomData;

use super::{BorrowedMut, Owned, Tensor, ViewMut, byte_count};
use crate::{DType, Kind, Layout, Result, Stream};

impl Stream {
    /// A packed view with no memory, to check an operation with. That operation must not be run.
    #[inline]
    pub(crate) fn placeholder<'a, T: Kind>(
        &self,
        operation: &'static str,
        dtype: DType,
        shape: &[usize],
    ) -> Result<ViewMut<'a, T>> {
        let layout = Layout::packed(shape).map_err(|error| error.within(operation))?;
        Ok(ViewMut { storage: BorrowedMut(self.device().no_memory()), dtype, layout, kind: PhantomData })
    }

    /// A new tensor, of which the caller must write every element. `dtype` must agree with `T`.
    pub(crate) fn unwritten<T: Kind>(
        &self,
        operation: &'static str,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Tensor<T>> {
        self.allocated(operation, dtype, Layout::packed(shape).map_err(|error| error.within(operation))?)
    }

    #[inline]
    pub(crate) fn allocated<T: Kind>(
        &self,
        operation: &'static str,
        dtype: DType,
        layout: Layout,
    ) -> Result<Tensor<T>> {
        let buffer = self.allocate(byte_count(operation, layout.len(), dtype)?)?;
        Ok(Tensor { storage: Owned(buffer), dtype, layout, kind: PhantomData })
    }
}
