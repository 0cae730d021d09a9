//! Moves that follow indices held on the device.

use bytemuck::Zeroable;
use kernels_hip::*;

use super::cast::cast_formula;
use super::{Lens, Op, Operands, require_same_dtype, result, running};
use crate::error::{error, require};
use crate::layout::{Dim, resolve_dim};
use crate::plan::{OpKind, Request};
use crate::tensor::Operand;
use crate::{Cast, DType, Kind, Result, SignedIndex, Storage, StorageMut, Stream, Tensor, TensorBase};

/// More than any device holds. Only here does the output not bound the work: a broadcast source with repeated
/// indices could ask for more launches than there is memory to plan.
const MOST_SCATTERED: u64 = 1 << 40;

impl<'a> Op<'a> {
    /// See [`Stream::index_select_into`].
    pub fn index_select<T: Kind>(
        source: &'a TensorBase<impl Storage, T>,
        dim: impl SignedIndex,
        indices: &'a TensorBase<impl Storage, impl Kind>,
        output: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        const NAME: &str = "index_select";
        let (shape, d) = rows_shape(NAME, source.operand(), dim, indices.operand())?;
        let output = result(NAME, output, source.dtype(), &shape)?;
        require_same_dtype(NAME, "source", source.operand(), output)?;
        let dim = source.layout().dim(d);
        let formula =
            HtFormula { constant: [dim.shift as u64, 0, 0], flags: HT_INDEXES_INPUT, ..Zeroable::zeroed() };
        Self::indexed(
            NAME,
            OpKind::IndexSelect(d),
            formula,
            dim,
            [output, source.operand(), indices.operand()],
        )
    }

    /// See [`Stream::index_copy`].
    pub fn index_copy<T: Kind>(
        source: &'a TensorBase<impl Storage, T>,
        dim: impl SignedIndex,
        indices: &'a TensorBase<impl Storage, impl Kind>,
        destination: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        let operands = [destination.operand(), source.operand(), indices.operand()];
        require_same_dtype("index_copy", "source", operands[1], operands[0])?;
        Self::scatter("index_copy", HtFormula::zeroed(), dim, operands)
    }

    /// See [`Stream::index_copy_cast`].
    pub fn index_copy_cast(
        options: Cast,
        source: &'a TensorBase<impl Storage, impl Kind>,
        dim: impl SignedIndex,
        indices: &'a TensorBase<impl Storage, impl Kind>,
        destination: &'a mut TensorBase<impl StorageMut, impl Kind>,
    ) -> Result<Self> {
        let formula = cast_formula("index_copy_cast", options, source.dtype(), destination.dtype())?;
        Self::scatter(
            "index_copy_cast",
            formula,
            dim,
            [destination.operand(), source.operand(), indices.operand()],
        )
    }

    /// Has an index operation pass over each negative index with no error, as a paged cache does with slot -1. In a
    /// new tensor its place holds zeros. Other operations have no indices, and are unchanged.
    ///
    /// ```
    /// # use hip_tensor::Op;
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let (keys, slots) = (stream.upload(&[7, 8], [2])?, stream.upload(&[-1, 2], [2])?);
    /// let mut cache = stream.zeros::<i32>([3])?;
    /// stream.run(&Op::index_copy(&keys, 0, &slots, &mut cache)?.skip_negative_indices())?;
    /// let read = stream.run_new(|y| Ok(Op::index_select(&cache, 0, &slots, y)?.skip_negative_indices()))?;
    /// assert_eq!((stream.download(&cache)?, stream.download(&read)?), (vec![0, 0, 8], vec![0, 8]));
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn skip_negative_indices(mut self) -> Self {
        self.formula.flags |= HT_SKIPS_NEGATIVE;
        self
    }

    fn scatter(
        name: &'static str,
        mut formula: HtFormula,
        dim: impl SignedIndex,
        operands: [Operand<'a>; 3],
    ) -> Result<Self> {
        let [destination, source, indices] = operands;
        let ((wanted, d), shape) = (rows_shape(name, destination, dim, indices)?, source.layout.shape());
        require!(
            shape == &wanted[..],
            ShapeMismatch,
            name,
            "source has shape {shape:?}; the destination and the indices need {wanted:?}"
        );
        require!(
            source.layout.len() as u64 <= MOST_SCATTERED,
            Overflow,
            name,
            "source has shape {shape:?}, which is more than {MOST_SCATTERED} elements"
        );
        formula.flags |= HT_INDEXES_OUTPUT;
        Self::indexed(name, OpKind::IndexCopy(d), formula, destination.layout.dim(d), operands)
    }

    /// Has the kernel move along `dim` by each index. `dim` is the source's or the output's, as `formula` says.
    fn indexed(
        name: &'static str,
        kind: OpKind,
        mut formula: HtFormula,
        dim: Dim,
        [output, source, indices]: [Operand<'a>; 3],
    ) -> Result<Self> {
        let mut operands = Operands::new(output);
        for input in [source, indices] {
            input.layout.require_no_flat_roll(name)?;
            operands.push(input);
        }
        // A select never casts, so either way the elements have the output's width.
        formula.constant[1..]
            .copy_from_slice(&[dim.len as u64, dim.stride.wrapping_mul(output.dtype.size() as isize) as u64]);
        formula.flags |= match indices.dtype {
            DType::U32 => 0,
            DType::I32 => HT_SIGNED_INDICES,
            DType::I64 => HT_SIGNED_INDICES | HT_WIDE_INDICES,
            other => {
                return Err(error!(DTypeMismatch, name, "indices have type {other}, not u32, i32 or i64"));
            }
        };
        Ok(Self { request: Request::new(name, kind, &formula), formula, operands, evaluation: None })
    }
}

/// The shape of the parts of `indexed` that the indices name.
fn rows_shape(
    name: &'static str,
    indexed: Operand,
    dim: impl SignedIndex,
    indices: Operand,
) -> Result<(Lens, usize)> {
    let d = resolve_dim(name, dim, indexed.layout.rank())?;
    let mut shape = Lens::from_slice(indexed.layout.shape());
    require!(
        shape[d] > 0 || indices.layout.is_empty(),
        IndexOutOfRange,
        name,
        "dim {dim} has length 0, so no index is in range"
    );
    shape.remove(d);
    // As in PyTorch, a scalar index keeps the dim.
    shape.insert_from_slice(d, if indices.layout.rank() == 0 { &[1] } else { indices.layout.shape() });
    Ok((shape, d))
}

impl Stream {
    running! {
        /// [`Stream::index_select`], into a view. An index out of range leaves its part of the view as it was.
        fn index_select_into<T: Kind>(
            source: &TensorBase<impl Storage, T>, dim: impl SignedIndex,
            indices: &TensorBase<impl Storage, impl Kind>, output: &mut TensorBase<impl StorageMut, T>
        ) = Op::index_select;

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
        fn index_copy<T: Kind>(
            source: &TensorBase<impl Storage, T>, dim: impl SignedIndex,
            indices: &TensorBase<impl Storage, impl Kind>, destination: &mut TensorBase<impl StorageMut, T>
        ) = Op::index_copy;

        /// [`Stream::index_copy`], converting in the same pass as [`Stream::cast_with`] does.
        ///
        /// ```
        /// # use hip_tensor::Cast;
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let mut cache = stream.zeros::<i8>([2, 2])?;
        /// let (keys, slots) = (stream.upload(&[0.5f32, 9.0], [1, 2])?, stream.upload(&[1], [1])?);
        /// stream.index_copy_cast(Cast::scaled(16), &keys, 0, &slots, &mut cache)?;
        /// assert_eq!(stream.download(&cache)?, [0, 0, 8, 127]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn index_copy_cast(
            options: Cast, source: &TensorBase<impl Storage, impl Kind>, dim: impl SignedIndex,
            indices: &TensorBase<impl Storage, impl Kind>,
            destination: &mut TensorBase<impl StorageMut, impl Kind>
        ) = Op::index_copy_cast;
    }

    /// Takes the given indices of one dim: an embedding look-up. They are u32, i32 or i64, on the device,
    /// and their shape takes the place of that dim.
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
        dim: impl SignedIndex,
        indices: &TensorBase<impl Storage, impl Kind>,
    ) -> Result<Tensor<T>> {
        self.run_new(|output| Op::index_select(source, dim, indices, output))
    }
}
