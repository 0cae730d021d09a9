//! Copies from one view to another.

use super::{Op, require_same_dtype, running};
use crate::error::require;
use crate::plan::OpKind;
use crate::tensor::Operand;
use crate::{Kind, Layout, Result, Storage, StorageMut, Stream, Tensor, TensorBase};

impl<'a> Op<'a> {
    /// See [`Stream::copy`].
    #[inline]
    pub fn copy<T: Kind>(
        source: &'a TensorBase<impl Storage, T>,
        destination: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        Self::copy_between(
            "copy",
            source.operand(),
            destination.as_output(source.dtype(), || source.shape())?,
        )
    }

    /// See [`Stream::copy_reshaped`].
    pub fn copy_reshaped<T: Kind>(
        source: &'a TensorBase<impl Storage, T>,
        destination: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        let output = destination.as_output(source.dtype(), || source.shape())?;
        let (from, to, counts) = (source.shape(), output.layout.shape(), [source.len(), output.layout.len()]);
        require!(
            counts[0] == counts[1],
            ShapeMismatch,
            "copy_reshaped",
            "source has shape {from:?}, with {} elements, destination {to:?}, with {}",
            counts[0],
            counts[1]
        );
        Self::moving("copy_reshaped", OpKind::Sequence, output, [source.operand()])
    }

    /// See [`Stream::copy_within`].
    pub fn copy_within(
        tensor: &'a mut TensorBase<impl StorageMut, impl Kind>,
        source: &'a Layout,
        destination: &'a Layout,
    ) -> Result<Self> {
        let tensor = &*tensor;
        let view = |layout| tensor.operand().with_layout("copy_within", layout, tensor.bounds());
        Self::copy_between("copy_within", view(source)?, view(destination)?)
    }

    #[inline(always)]
    fn copy_between(name: &'static str, source: Operand<'a>, destination: Operand<'a>) -> Result<Self> {
        require_copyable(name, source, destination)?;
        Self::moving(name, OpKind::Sequence, destination, [source])
    }
}

#[inline(always)]
pub(super) fn require_copyable(name: &'static str, source: Operand, destination: Operand) -> Result<()> {
    let (from, to) = (source.layout.shape(), destination.layout.shape());
    require!(from.iter().eq(to), ShapeMismatch, name, "source has shape {from:?}, destination {to:?}");
    require_same_dtype(name, "source", source, destination)
}

impl Stream {
    running! {
        /// Copies between views of equal shape and type. This is MIOpen's `CopyTensor`.
        ///
        /// ```
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let row = stream.upload(&[1, 2], [2])?;
        /// let mut table = stream.zeros::<i32>([2, 3])?;
        /// stream.copy(&row.flip([0])?, &mut table.view_mut().select(1, 2)?)?;
        /// assert_eq!(stream.download(&table)?, [0, 0, 2, 0, 0, 1]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn copy<T: Kind>(
            source: &TensorBase<impl Storage, T>, destination: &mut TensorBase<impl StorageMut, T>
        ) = Op::copy;

        /// Copies element `i` to place `i`, each side counted in its own row-major order.
        ///
        /// ```
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let x = stream.upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;
        /// let mut line = stream.zeros::<i32>([6])?;
        /// stream.copy_reshaped(&x.transpose(0, 1)?, &mut line)?;
        /// assert_eq!(stream.download(&line)?, [1, 4, 2, 5, 3, 6]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn copy_reshaped<T: Kind>(
            source: &TensorBase<impl Storage, T>, destination: &mut TensorBase<impl StorageMut, T>
        ) = Op::copy_reshaped;

        /// Copies between two layouts of one tensor's buffer. They may interleave, but not share an element. Given a
        /// [`ViewMut`](crate::ViewMut), both must stay among its elements.
        ///
        /// ```
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let mut x = stream.upload(&[1, 0, 2, 0], [4])?;
        /// let (even, odd) = (x.layout().slice_step(0, .., 2)?, x.layout().slice_step(0, 1.., 2)?);
        /// stream.copy_within(&mut x, &even, &odd)?;
        /// assert_eq!(stream.download(&x)?, [1, 1, 2, 2]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn copy_within(
            tensor: &mut TensorBase<impl StorageMut, impl Kind>, source: &Layout, destination: &Layout
        ) = Op::copy_within;
    }

    /// A new packed tensor with the elements of any view: how a permute, a flip or a roll is carried out.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;
    /// let y = stream.contiguous(&x.roll([1], [1])?.transpose(0, 1)?)?;
    /// assert_eq!(stream.download(&y)?, [3, 6, 1, 4, 2, 5]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn contiguous<T: Kind>(&self, source: &TensorBase<impl Storage, T>) -> Result<Tensor<T>> {
        self.run_new_as("contiguous", |output| Op::copy(source, output))
    }

    /// [`Stream::copy_reshaped`], into a new tensor of `shape`.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[1, 2, 3, 4], [2, 2])?;
    /// assert_eq!(stream.download(&stream.reshaped(&x.flip([0])?, [4])?)?, [3, 4, 1, 2]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn reshaped<T: Kind>(
        &self,
        source: &TensorBase<impl Storage, T>,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<T>> {
        self.run_new_as("reshaped", |output| Op::copy_reshaped(source, output.with_shape(shape)?))
    }
}
