//! Moves that follow indices held on the device.

use kernels_hip::*;

use super::{Lens, Op, result};
use crate::error::require;
use crate::layout::resolve_dim;
use crate::plan::OpKind;
use crate::tensor::Operand;
use crate::{DType, Kind, Result, Storage, StorageMut, Stream, Tensor, TensorBase};

/// More than any device holds. Only here does the output not bound the work: a broadcast source with repeated
/// indices could ask for more launches than there is memory to plan.
const MOST_SCATTERED: u64 = 1 << 40;

impl<'a> Op<'a> {
    /// See [`Stream::index_select_into`].
    pub fn index_select<T: Kind>(
        source: &'a TensorBase<impl Storage, T>,
        dim: isize,
        indices: &'a TensorBase<impl Storage, impl Kind>,
        output: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        const NAME: &str = "index_select";
        let (shape, d) = rows_shape(NAME, source.operand(), dim, indices.operand())?;
        let output = result(NAME, output, source.dtype(), &shape)?;
        let op = Self::moving(NAME, OpKind::IndexSelect(d), output, [source.operand()])?;
        Ok(op.following(HT_SELECT, source.operand(), d, indices.operand()))
    }

    /// See [`Stream::index_copy`].
    pub fn index_copy<T: Kind>(
        source: &'a TensorBase<impl Storage, T>,
        dim: isize,
        indices: &'a TensorBase<impl Storage, impl Kind>,
        destination: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        const NAME: &str = "index_copy";
        let (shape, d) = rows_shape(NAME, destination.operand(), dim, indices.operand())?;
        require!(
            source.shape() == &shape[..],
            ShapeMismatch,
            NAME,
            "source has shape {:?}; the destination and the indices need {shape:?}",
            source.shape()
        );
        require!(
            source.len() as u64 <= MOST_SCATTERED,
            Overflow,
            NAME,
            "source has shape {shape:?}, which is more than {MOST_SCATTERED} elements"
        );
        let op = Self::moving(NAME, OpKind::IndexCopy(d), destination.operand(), [source.operand()])?;
        Ok(op.following(HT_SCATTER, destination.operand(), d, indices.operand()))
    }

    /// Has the kernel move along dim `d` of `indexed` by each of `indices`.
    fn following(mut self, operation: HtOperation, indexed: Operand, d: usize, indices: Operand<'a>) -> Self {
        let dim = indexed.layout.dim(d);
        let stride = dim.stride.wrapping_mul(indexed.dtype.size() as isize);
        self.formula = HtFormula {
            constant: [dim.len as u64, stride as u64, dim.shift as u64],
            operation,
            flags: if indices.dtype == DType::I64 { HT_WIDE_INDICES } else { 0 },
            from: indices.dtype.code(),
            to: 0,
        };
        self.operands.push(indices);
        self
    }
}

/// The shape of the parts of `indexed` that the indices name.
fn rows_shape(name: &'static str, indexed: Operand, dim: isize, indices: Operand) -> Result<(Lens, usize)> {
    let d = resolve_dim(name, dim, indexed.layout.rank())?;
    require!(
        matches!(indices.dtype, DType::U32 | DType::I32 | DType::I64),
        DTypeMismatch,
        name,
        "indices have type {}, not u32, i32 or i64",
        indices.dtype
    );
    require!(
        indices.layout.rank() <= 1,
        ShapeMismatch,
        name,
        "indices have shape {:?}, which is more than one dim",
        indices.layout.shape()
    );
    let mut shape = Lens::from_slice(indexed.layout.shape());
    require!(
        shape[d] > 0 || indices.layout.is_empty(),
        IndexOutOfRange,
        name,
        "dim {dim} has length 0, so no index is in range"
    );
    shape[d] = indices.layout.len();
    Ok((shape, d))
}

impl Stream {
    /// Takes the given indices of one dim: an embedding look-up. They are u32, i32 or i64, on the device.
    ///
    /// An index out of range, as any negative one is, gives zeros. Downloading the result, or anything made from
    /// it, then fails once for each thread, as does [`Stream::synchronize`].
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let table = stream.upload(&[10, 11, 20, 21, 30, 31], [3, 2])?;
    /// let tokens = stream.upload(&[2u32, 0], [2])?;
    /// assert_eq!(stream.download(&stream.index_select(&table, 0, &tokens)?)?, [30, 31, 10, 11]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn index_select<T: Kind>(
        &self,
        source: &TensorBase<impl Storage, T>,
        dim: isize,
        indices: &TensorBase<impl Storage, impl Kind>,
    ) -> Result<Tensor<T>> {
        self.run_new(|output| Op::index_select(source, dim, indices, output))
    }

    /// [`Stream::index_select`], into a view. An index out of range leaves its part of the view as it was.
    pub fn index_select_into<T: Kind>(
        &self,
        source: &TensorBase<impl Storage, T>,
        dim: isize,
        indices: &TensorBase<impl Storage, impl Kind>,
        output: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        self.run(&Op::index_select(source, dim, indices, output)?)
    }

    /// Copies index `i` of the source's dim to index `indices[i]` of the destination's: a paged cache update.
    ///
    /// An index out of range touches nothing, and is reported as for [`Stream::index_select`]. Where indices repeat,
    /// each element gets one of the values meant for it. The source may have up to 2^40 elements.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let mut cache = stream.zeros::<i32>([3, 2])?;
    /// let (keys, slots) = (stream.upload(&[7, 8], [1, 2])?, stream.upload(&[1i64], [1])?);
    /// stream.index_copy(&keys, 0, &slots, &mut cache)?;
    /// assert_eq!(stream.download(&cache)?, [0, 0, 7, 8, 0, 0]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn index_copy<T: Kind>(
        &self,
        source: &TensorBase<impl Storage, T>,
        dim: isize,
        indices: &TensorBase<impl Storage, impl Kind>,
        destination: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        self.run(&Op::index_copy(source, dim, indices, destination)?)
    }
}
