//! New tensors.

use crate::error::require;
use crate::plan::OpKind;
use crate::runtime::Access;
use crate::{DType, Dyn, Element, Kind, Op, Placeholder, Result, Scalar, Stream, Tensor};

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
        self.run_new_as("full", |y| Op::set(value, y.with_shape(shape)?))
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
        self.run_new_as("full", |y| Op::set(value, y.with_dtype(dtype).with_shape(shape)?))
    }

    /// A tensor whose memory is not cleared.
    ///
    /// # Safety
    /// Each element must be written before it is read; during a capture, by recorded work.
    pub unsafe fn uninitialized(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor<Dyn>> {
        self.unwritten("uninitialized", dtype, shape.as_ref())
    }

    /// Runs any operation that writes all of its output and does not read it, into a new tensor. `describe` gets
    /// a [`Placeholder`] to use as that output. Nothing is allocated if it fails.
    ///
    /// ```
    /// # use hip_tensor::{BinaryOp, Factors, Op};
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let (a, b) = (stream.upload(&[10, 20], [2, 1])?, stream.upload(&[1, 2], [2])?);
    /// let sum = stream.run_new(|c| Op::op_tensor(BinaryOp::Add, Factors::default(), &a, &b, c))?;
    /// assert_eq!((sum.shape(), stream.download(&sum)?), (&[2, 2][..], vec![11, 12, 21, 22]));
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    #[inline]
    pub fn run_new<'a, T: Kind>(
        &self,
        describe: impl for<'op> FnOnce(&'op mut Placeholder<'a, T>) -> Result<Op<'op>>,
    ) -> Result<Tensor<T>> {
        let mut placeholder = self.placeholder();
        let mut op = describe(&mut placeholder)?;
        if matches!(op.request.kind, OpKind::IndexSelect(_)) {
            // An index out of range must not leave new memory unwritten.
            op.formula.flags |= kernels_hip::HT_ZERO_STRAYS;
        }
        // The closure is free to describe some other output, which need not even hold `T`.
        let is_own = op.operands[0].buffer.bytes == 0 && T::FIXED.is_none_or(|dtype| dtype == op.dtype());
        let is_whole = op.request.outputs == 1 && !op.keeps_output();
        require!(is_own && is_whole, InvalidArgument, op.request.name, "it must fill the placeholder anew");
        let tensor = self.new_output(&op)?;
        op.operands[0] = tensor.operand();
        self.run(&op)?;
        Ok(tensor)
    }

    /// [`Stream::run_new`], for a method whose name differs from its operation's.
    #[inline]
    pub(super) fn run_new_as<'a, T: Kind>(
        &self,
        name: &'static str,
        describe: impl for<'op> FnOnce(&'op mut Placeholder<'a, T>) -> Result<Op<'op>>,
    ) -> Result<Tensor<T>> {
        self.run_new(|y| {
            let mut op = describe(y).map_err(|error| error.within(name))?;
            op.request.name = name;
            Ok(op)
        })
    }

    /// A tensor for the result of `op`, once its operands are known to be on this device.
    #[inline]
    pub(super) fn new_output<T: Kind>(&self, op: &Op) -> Result<Tensor<T>> {
        self.require_operands_here(op)?;
        self.unwritten(op.request.name, op.dtype(), op.shape())
    }

    #[inline]
    pub(super) fn require_operands_here(&self, op: &Op) -> Result<()> {
        op.operands
            .iter()
            .try_for_each(|view| self.require_device(op.request.name, &[(view.buffer, Access::Read)]))
    }
}
