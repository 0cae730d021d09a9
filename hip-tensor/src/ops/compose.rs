//! Moves that build an output from several parts.

use std::iter;

use super::arithmetic::fill_formula;
use super::{Lens, Op, require_shape};
use crate::error::{error, require};
use crate::layout::resolve_dim;
use crate::plan::OpKind;
use crate::{Kind, MAX_RANK, Result, Scalar, Storage, StorageMut, Stream, Tensor, TensorBase, View};

/// The order of a meshgrid's first two dims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    /// Dim `i` runs along input `i`, as in a matrix.
    Ij,
    /// The first two dims are swapped, as in a plot.
    Xy,
}

impl<'a> Op<'a> {
    /// See [`Stream::meshgrid_into`].
    pub fn meshgrid<T: Kind>(
        inputs: &'a [View<T>],
        indexing: Indexing,
        outputs: &'a mut [TensorBase<impl StorageMut, T>],
    ) -> Result<Self> {
        let (shape, is_swapped) = meshgrid_shape(inputs, indexing)?;
        require!(
            outputs.len() == inputs.len(),
            InvalidArgument,
            "meshgrid",
            "{} inputs have {} outputs",
            inputs.len(),
            outputs.len()
        );
        outputs.iter().try_for_each(|output| require_shape("meshgrid", output.operand(), &shape))?;
        let others = outputs[1..].iter().map(TensorBase::operand).chain(inputs.iter().map(View::operand));
        let mut op = Self::moving("meshgrid", OpKind::Meshgrid(is_swapped), outputs[0].operand(), others)?;
        op.request.outputs = outputs.len();
        Ok(op)
    }

    /// See [`Stream::cat_into`].
    pub fn cat<T: Kind>(
        inputs: &'a [View<T>],
        dim: isize,
        output: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        let (shape, d) = cat_shape(inputs, dim)?;
        require_shape("cat", output.operand(), &shape)?;
        Self::moving("cat", OpKind::Cat(d), output.operand(), inputs.iter().map(View::operand))
    }

    /// See [`Stream::stack_into`].
    pub fn stack<T: Kind>(
        inputs: &'a [View<T>],
        dim: isize,
        output: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        let (shape, d) = stack_shape(inputs, dim)?;
        require_shape("stack", output.operand(), &shape)?;
        Self::moving("stack", OpKind::Stack(d), output.operand(), inputs.iter().map(View::operand))
    }

    /// See [`Stream::pad_into`].
    pub fn pad<T: Kind>(
        input: &'a TensorBase<impl Storage, T>,
        widths: impl AsRef<[(usize, usize)]>,
        value: impl Into<Scalar>,
        output: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        let (shape, before) = pad_shape(input.shape(), widths.as_ref())?;
        require_shape("pad", output.operand(), &shape)?;
        let formula = fill_formula("pad", value.into(), output.dtype())?;
        Ok(Self { formula, ..Self::moving("pad", OpKind::Pad(before), output.operand(), [input.operand()])? })
    }

    /// See [`Stream::repeat_into`].
    pub fn repeat<T: Kind>(
        input: &'a TensorBase<impl Storage, T>,
        counts: impl AsRef<[usize]>,
        output: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        require_shape("repeat", output.operand(), &repeat_shape(input.shape(), counts.as_ref())?)?;
        Self::moving("repeat", OpKind::Repeat, output.operand(), [input.operand()])
    }
}

fn meshgrid_shape<T: Kind>(inputs: &[View<T>], indexing: Indexing) -> Result<(Lens, bool)> {
    first_shape("meshgrid", inputs)?;
    require!(
        inputs.len() <= MAX_RANK,
        RankTooHigh,
        "meshgrid",
        "there are {} inputs; the limit is {MAX_RANK}",
        inputs.len()
    );
    let mut shape: Lens = inputs.iter().map(View::len).collect();
    let is_swapped = indexing == Indexing::Xy && inputs.len() > 1;
    if is_swapped {
        shape.swap(0, 1);
    }
    Ok((shape, is_swapped))
}

fn cat_shape<T: Kind>(inputs: &[View<T>], dim: isize) -> Result<(Lens, usize)> {
    let first = first_shape("cat", inputs)?;
    let d = resolve_dim("cat", dim, first.len())?;
    let mut shape = Lens::from_slice(first);
    for (number, input) in inputs.iter().enumerate().skip(1) {
        let other = input.shape();
        let agrees =
            other.len() == first.len() && other[..d] == first[..d] && other[d + 1..] == first[d + 1..];
        require!(
            agrees,
            ShapeMismatch,
            "cat",
            "input 0 has shape {first:?}, input {number} {other:?}; only dim {d} may differ"
        );
        shape[d] =
            shape[d].checked_add(other[d]).ok_or_else(|| error!(Overflow, "cat", "dim {d} is too long"))?;
    }
    Ok((shape, d))
}

fn stack_shape<T: Kind>(inputs: &[View<T>], dim: isize) -> Result<(Lens, usize)> {
    let first = first_shape("stack", inputs)?;
    let d = resolve_dim("stack", dim, first.len() + 1)?;
    for (number, other) in inputs.iter().map(View::shape).enumerate() {
        require!(
            other == first,
            ShapeMismatch,
            "stack",
            "input 0 has shape {first:?}, input {number} {other:?}"
        );
    }
    let mut shape = Lens::from_slice(first);
    shape.insert(d, inputs.len());
    Ok((shape, d))
}

fn first_shape<'a, T: Kind>(name: &'static str, inputs: &'a [View<T>]) -> Result<&'a [usize]> {
    inputs.first().map(View::shape).ok_or_else(|| error!(InvalidArgument, name, "there are no inputs"))
}

fn pad_shape(input: &[usize], widths: &[(usize, usize)]) -> Result<(Lens, [usize; MAX_RANK])> {
    let first = input.len().checked_sub(widths.len());
    let first = first.ok_or_else(|| {
        error!(InvalidDim, "pad", "widths {widths:?} name more dims than shape {input:?} has")
    })?;
    let (mut shape, mut starts) = (Lens::from_slice(input), [0; MAX_RANK]);
    for (d, &(before, after)) in iter::zip(first.., widths) {
        let len = input[d].checked_add(before).and_then(|len| len.checked_add(after));
        shape[d] = len.ok_or_else(|| error!(Overflow, "pad", "widths {widths:?} make dim {d} too long"))?;
        starts[d] = before;
    }
    Ok((shape, starts))
}

fn repeat_shape(input: &[usize], counts: &[usize]) -> Result<Lens> {
    let added = counts.len().checked_sub(input.len());
    let added = added.ok_or_else(|| {
        error!(InvalidDim, "repeat", "counts {counts:?} do not name every dim of shape {input:?}")
    })?;
    let lens = iter::repeat_n(&1, added).chain(input).zip(counts).map(|(len, &count)| len.checked_mul(count));
    lens.collect::<Option<_>>()
        .ok_or_else(|| error!(Overflow, "repeat", "counts {counts:?} make shape {input:?} too large"))
}

impl Stream {
    /// The coordinate grids of 1 to 8 inputs, in one launch. Each input is read in row-major order.
    ///
    /// ```
    /// # use hip_tensor::Indexing;
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let (x, y) = (stream.upload(&[1, 2, 3], [3])?, stream.upload(&[7, 8], [2])?);
    /// let grids = stream.meshgrid(&[x.view(), y.view()], Indexing::Xy)?;
    /// assert_eq!(stream.download(&grids[0])?, [1, 2, 3, 1, 2, 3]);
    /// assert_eq!(stream.download(&grids[1])?, [7, 7, 7, 8, 8, 8]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn meshgrid<T: Kind>(&self, inputs: &[View<T>], indexing: Indexing) -> Result<Vec<Tensor<T>>> {
        let (shape, _) = meshgrid_shape(inputs, indexing)?;
        let placeholders = inputs.iter().map(|_| self.placeholder("meshgrid", inputs[0].dtype(), &shape));
        let mut placeholders = placeholders.collect::<Result<Vec<_>>>()?;
        let mut op = Op::meshgrid(inputs, indexing, &mut placeholders)?;
        self.require_operands_here(&op)?;
        let outputs = inputs.iter().map(|input| self.unwritten("meshgrid", input.dtype(), &shape));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        op.operands.iter_mut().zip(&outputs).for_each(|(operand, output)| *operand = output.operand());
        self.run(&op)?;
        Ok(outputs)
    }

    /// [`Stream::meshgrid`], into one view for each input.
    pub fn meshgrid_into<T: Kind>(
        &self,
        inputs: &[View<T>],
        indexing: Indexing,
        outputs: &mut [TensorBase<impl StorageMut, T>],
    ) -> Result<()> {
        self.run(&Op::meshgrid(inputs, indexing, outputs)?)
    }

    /// Joins the inputs along a dim that they have.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let (a, b) = (stream.upload(&[1, 2, 4, 5], [2, 2])?, stream.upload(&[3, 6], [2, 1])?);
    /// assert_eq!(stream.download(&stream.cat(&[a.view(), b.view()], 1)?)?, [1, 2, 3, 4, 5, 6]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn cat<T: Kind>(&self, inputs: &[View<T>], dim: isize) -> Result<Tensor<T>> {
        let (shape, _) = cat_shape(inputs, dim)?;
        self.produce("cat", inputs[0].dtype(), &shape, |output| Op::cat(inputs, dim, output))
    }

    /// [`Stream::cat`], into a view.
    pub fn cat_into<T: Kind>(
        &self,
        inputs: &[View<T>],
        dim: isize,
        output: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        self.run(&Op::cat(inputs, dim, output)?)
    }

    /// Joins inputs of one shape along a new dim.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let (left, right) = (stream.upload(&[1, 3], [2])?, stream.upload(&[2, 4], [2])?);
    /// assert_eq!(stream.download(&stream.stack(&[left.view(), right.view()], -1)?)?, [1, 2, 3, 4]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn stack<T: Kind>(&self, inputs: &[View<T>], dim: isize) -> Result<Tensor<T>> {
        let (shape, _) = stack_shape(inputs, dim)?;
        self.produce("stack", inputs[0].dtype(), &shape, |output| Op::stack(inputs, dim, output))
    }

    /// [`Stream::stack`], into a view.
    pub fn stack_into<T: Kind>(
        &self,
        inputs: &[View<T>],
        dim: isize,
        output: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        self.run(&Op::stack(inputs, dim, output)?)
    }

    /// Surrounds the input with `value`. `widths` has a (before, after) for each of the last dims, in their
    /// order.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[1, 2], [2, 1])?;
    /// assert_eq!(stream.download(&stream.pad(&x, [(0, 1), (1, 0)], 9)?)?, [9, 1, 9, 2, 9, 9]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn pad<T: Kind>(
        &self,
        input: &TensorBase<impl Storage, T>,
        widths: impl AsRef<[(usize, usize)]>,
        value: impl Into<Scalar>,
    ) -> Result<Tensor<T>> {
        let (shape, _) = pad_shape(input.shape(), widths.as_ref())?;
        self.produce("pad", input.dtype(), &shape, |output| Op::pad(input, widths, value, output))
    }

    /// [`Stream::pad`], into a view.
    pub fn pad_into<T: Kind>(
        &self,
        input: &TensorBase<impl Storage, T>,
        widths: impl AsRef<[(usize, usize)]>,
        value: impl Into<Scalar>,
        output: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        self.run(&Op::pad(input, widths, value, output)?)
    }

    /// Tiles the input `counts` times along each dim. Further counts, in front, add dims.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let tiled = stream.repeat(&stream.upload(&[1, 2], [2])?, [1, 3])?;
    /// assert_eq!((tiled.shape(), stream.download(&tiled)?), (&[1, 6][..], vec![1, 2, 1, 2, 1, 2]));
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn repeat<T: Kind>(
        &self,
        input: &TensorBase<impl Storage, T>,
        counts: impl AsRef<[usize]>,
    ) -> Result<Tensor<T>> {
        let shape = repeat_shape(input.shape(), counts.as_ref())?;
        self.produce("repeat", input.dtype(), &shape, |output| Op::repeat(input, counts, output))
    }

    /// [`Stream::repeat`], into a view.
    pub fn repeat_into<T: Kind>(
        &self,
        input: &TensorBase<impl Storage, T>,
        counts: impl AsRef<[usize]>,
        output: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        self.run(&Op::repeat(input, counts, output)?)
    }
}
