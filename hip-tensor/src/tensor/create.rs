//! New tensors.

use std::marker::PhantomData;

use super::{Owned, Tensor, byte_count};
use crate::{DType, Dyn, Element, Kind, Layout, Result, Scalar, Stream};

impl Stream {
    /// A tensor of zeros.
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        self.full(shape, 0)
    }

    /// A tensor with `value` in every element, converted as by [`Stream::set`].
    pub fn full<T: Element>(
        &self,
        shape: impl AsRef<[usize]>,
        value: impl Into<Scalar>,
    ) -> Result<Tensor<T>> {
        self.produce("full", T::DTYPE, shape.as_ref(), |output| self.set(value, output))
    }

    /// [`Stream::zeros`], with a run-time element type.
    pub fn zeros_dyn(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor<Dyn>> {
        self.full_dyn(dtype, shape, 0)
    }

    /// [`Stream::full`], with a run-time element type.
    pub fn full_dyn(
        &self,
        dtype: DType,
        shape: impl AsRef<[usize]>,
        value: impl Into<Scalar>,
    ) -> Result<Tensor<Dyn>> {
        self.produce("full", dtype, shape.as_ref(), |output| self.set(value, output))
    }

    /// A tensor whose memory is not cleared.
    ///
    /// # Safety
    /// Each element must be written before it is read.
    pub unsafe fn uninitialized(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor<Dyn>> {
        self.unwritten("uninitialized", dtype, shape.as_ref())
    }

    /// A new tensor, of which `fill` must write every element. `dtype` must agree with `T`.
    #[inline]
    pub(crate) fn produce<T: Kind>(
        &self,
        operation: &'static str,
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut Tensor<T>) -> Result<()>,
    ) -> Result<Tensor<T>> {
        let mut tensor = self.unwritten(operation, dtype, shape)?;
        fill(&mut tensor)?;
        Ok(tensor)
    }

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
