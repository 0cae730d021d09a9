//! New tensors.

use crate::tensor::Operand;
use crate::{Access, DType, Dyn, Element, Kind, Op, Result, Scalar, Stream, Tensor, ViewMut};

impl Stream {
    /// A tensor of zeros.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// assert_eq!(stream.download(&stream.zeros::<u8>([2, 2])?)?, [0; 4]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        self.full(shape, 0)
    }

    /// A tensor with `value` in every element, converted as by [`Stream::set`].
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// assert_eq!(stream.download(&stream.full::<f32>([3], 7)?)?, [7.0; 3]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn full<T: Element>(
        &self,
        shape: impl AsRef<[usize]>,
        value: impl Into<Scalar>,
    ) -> Result<Tensor<T>> {
        self.produce("full", T::DTYPE, shape.as_ref(), |output| Op::set(value, output))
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
        self.produce("full", dtype, shape.as_ref(), |output| Op::set(value, output))
    }

    /// A tensor whose memory is not cleared.
    ///
    /// # Safety
    /// Each element must be written before it is read.
    pub unsafe fn uninitialized(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor<Dyn>> {
        self.unwritten("uninitialized", dtype, shape.as_ref())
    }

    /// The output of an operation that writes every element. Nothing is allocated if `describe` refuses.
    #[inline]
    pub(crate) fn produce<'a, T: Kind>(
        &self,
        operation: &'static str,
        dtype: DType,
        shape: &[usize],
        describe: impl for<'op> FnOnce(&'op mut ViewMut<'a, T>) -> Result<Op<'op>>,
    ) -> Result<Tensor<T>> {
        let mut placeholder = self.placeholder(operation, dtype, shape)?;
        let layout = *placeholder.layout();
        let mut op = describe(&mut placeholder).map_err(|error| error.within(operation))?;
        self.require_operands_here(&op).map_err(|error| error.within(operation))?;
        let tensor = self.allocated(operation, dtype, layout)?;
        op.operands[0] = tensor.operand();
        self.run(&op)?;
        Ok(tensor)
    }

    #[inline]
    pub(crate) fn require_operands_here(&self, op: &Op) -> Result<()> {
        let is_here = |view: &Operand| self.require_device(op.request.name, &[(view.buffer, Access::Read)]);
        op.operands.iter().try_for_each(is_here)
    }
}
