//! Moves that build an output from several parts.

use std::iter;

use smallvec::SmallVec;

use super::arithmetic::fill_formula;
use super::{Lens, Op, result, running};
use crate::error::{error, require};
use crate::layout::resolve_dim;
use crate::plan::{Border, OpKind};
use crate::tensor::Operand;
use crate::{
    AsView, Kind, MAX_RANK, Result, Scalar, SignedIndex, Storage, StorageMut, Stream, Tensor, TensorBase,
};

/// The order of a meshgrid's first two dims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    /// Dim `i` runs along input `i`, as in a matrix.
    Ij,
    /// The first two dims are swapped, as in a plot.
    Xy,
}

/// What [`Stream::pad`] puts round its input, with NumPy's meanings. Any number converts into a `Constant`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Padding {
    /// One value, converted as by [`Stream::set`].
    Constant(Scalar),
    /// The nearest element: `aa|abcd|dd`. PyTorch calls it `replicate`.
    Edge,
    /// The mirror image, which does not repeat the edge: `cb|abcd|cb`.
    Reflect,
    /// The other end: `cd|abcd|ab`. PyTorch calls it `circular`.
    Wrap,
}

impl<S: Into<Scalar>> From<S> for Padding {
    fn from(value: S) -> Self {
        Self::Constant(value.into())
    }
}

impl<'a> Op<'a> {
    /// See [`Stream::meshgrid_into`].
    pub fn meshgrid<T: Kind>(
        inputs: &'a [impl AsView<T>],
        indexing: Indexing,
        outputs: &'a mut [TensorBase<impl StorageMut, T>],
    ) -> Result<Self> {
        const NAME: &str = "meshgrid";
        let inputs = listed(NAME, inputs)?;
        let (dtype, count, given) = (inputs[0].dtype, inputs.len(), outputs.len());
        require!(count <= MAX_RANK, RankTooHigh, NAME, "there are {count} inputs; the limit is {MAX_RANK}");
        require!(given == count, InvalidArgument, NAME, "{count} inputs have {given} outputs");
        let mut shape: Lens = inputs.iter().map(|input| input.layout.len()).collect();
        let is_swapped = indexing == Indexing::Xy && count > 1;
        if is_swapped {
            shape.swap(0, 1);
        }
        let grids = outputs.iter().map(|output| result(NAME, output, dtype, &shape));
        let grids = grids.collect::<Result<SmallVec<[_; MAX_RANK]>>>()?;
        let others = grids[1..].iter().copied().chain(inputs);
        let mut op = Self::moving(NAME, OpKind::Meshgrid(is_swapped), grids[0], others)?;
        op.request.outputs = count;
        Ok(op)
    }

    /// See [`Stream::cat_into`].
    pub fn cat<T: Kind>(
        inputs: &'a [impl AsView<T>],
        dim: impl SignedIndex,
        output: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        let inputs = listed("cat", inputs)?;
        let Operand { layout, dtype, .. } = inputs[0];
        let (first, d) = (layout.shape(), resolve_dim("cat", dim, layout.rank())?);
        let mut shape = Lens::from_slice(first);
        for (number, other) in inputs.iter().map(|input| input.layout.shape()).enumerate().skip(1) {
            require!(
                other.len() == first.len() && other[..d] == first[..d] && other[d + 1..] == first[d + 1..],
                ShapeMismatch,
                "cat",
                "input 0 has shape {first:?}, input {number} {other:?}; only dim {d} may differ"
            );
            shape[d] = shape[d]
                .checked_add(other[d])
                .ok_or_else(|| error!(Overflow, "cat", "dim {d} is too long"))?;
        }
        Self::moving("cat", OpKind::Cat(d), result("cat", output, dtype, &shape)?, inputs)
    }

    /// See [`Stream::stack_into`].
    pub fn stack<T: Kind>(
        inputs: &'a [impl AsView<T>],
        dim: impl SignedIndex,
        output: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        let inputs = listed("stack", inputs)?;
        let Operand { layout, dtype, .. } = inputs[0];
        let (first, d) = (layout.shape(), resolve_dim("stack", dim, layout.rank() + 1)?);
        for (n, other) in inputs.iter().map(|input| input.layout.shape()).enumerate() {
            require!(
                other == first,
                ShapeMismatch,
                "stack",
                "input 0 has shape {first:?}, input {n} {other:?}"
            );
        }
        let mut shape = Lens::from_slice(first);
        shape.insert(d, inputs.len());
        Self::moving("stack", OpKind::Stack(d), result("stack", output, dtype, &shape)?, inputs)
    }

    /// See [`Stream::pad_into`].
    pub fn pad<T: Kind>(
        input: &'a TensorBase<impl Storage, T>,
        widths: impl AsRef<[(usize, usize)]>,
        padding: impl Into<Padding>,
        output: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        let (widths, mut shape, mut starts) =
            (widths.as_ref(), Lens::from_slice(input.shape()), [0; MAX_RANK]);
        require!(
            widths.len() <= shape.len(),
            InvalidDim,
            "pad",
            "widths {widths:?} name more dims than shape {shape:?} has"
        );
        for (d, &(before, after)) in iter::zip(shape.len() - widths.len().., widths) {
            let len = shape[d].checked_add(before).and_then(|len| len.checked_add(after));
            shape[d] =
                len.ok_or_else(|| error!(Overflow, "pad", "widths {widths:?} make dim {d} too long"))?;
            starts[d] = before;
        }
        let output = result("pad", output, input.dtype(), &shape)?;
        let border = match padding.into() {
            Padding::Edge => Border::Edge,
            Padding::Reflect => Border::Reflect,
            Padding::Wrap => Border::Wrap,
            Padding::Constant(value) => {
                let formula = fill_formula("pad", value, output.dtype)?;
                return Ok(Self {
                    formula,
                    ..Self::moving("pad", OpKind::Pad(starts), output, [input.operand()])?
                });
            }
        };
        let is_from_nothing = iter::zip(input.shape(), &shape).any(|(&old, &new)| old == 0 && new > 0);
        require!(!is_from_nothing, InvalidArgument, "pad", "only a constant can pad a dim of length 0");
        Self::moving("pad", OpKind::Extend(border, starts), output, [input.operand()])
    }

    /// See [`Stream::repeat_into`].
    pub fn repeat<T: Kind>(
        input: &'a TensorBase<impl Storage, T>,
        counts: impl AsRef<[usize]>,
        output: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        const NAME: &str = "repeat";
        let (counts, old) = (counts.as_ref(), input.shape());
        require!(
            counts.len() >= old.len(),
            InvalidDim,
            NAME,
            "counts {counts:?} do not name every dim of shape {old:?}"
        );
        let lens = iter::repeat_n(&1, counts.len() - old.len()).chain(old);
        let shape: Option<Lens> = lens.zip(counts).map(|(len, &count)| len.checked_mul(count)).collect();
        let shape =
            shape.ok_or_else(|| error!(Overflow, NAME, "counts {counts:?} make shape {old:?} too large"))?;
        Self::moving(NAME, OpKind::Repeat, result(NAME, output, input.dtype(), &shape)?, [input.operand()])
    }
}

/// The inputs, of which there must be one at least.
#[inline]
fn listed<'a, T: Kind>(
    name: &'static str,
    inputs: &'a [impl AsView<T>],
) -> Result<SmallVec<[Operand<'a>; MAX_RANK]>> {
    require!(!inputs.is_empty(), InvalidArgument, name, "there are no inputs");
    Ok(inputs.iter().map(|input| input.as_view().operand()).collect())
}

impl Stream {
    running! {
        /// [`Stream::meshgrid`], into one view for each input.
        fn meshgrid_into<T: Kind>(
            inputs: &[impl AsView<T>], indexing: Indexing, outputs: &mut [TensorBase<impl StorageMut, T>]
        ) = Op::meshgrid;

        /// [`Stream::cat`], into a view.
        fn cat_into<T: Kind>(
            inputs: &[impl AsView<T>], dim: impl SignedIndex, output: &mut TensorBase<impl StorageMut, T>
        ) = Op::cat;

        /// [`Stream::stack`], into a view.
        fn stack_into<T: Kind>(
            inputs: &[impl AsView<T>], dim: impl SignedIndex, output: &mut TensorBase<impl StorageMut, T>
        ) = Op::stack;

        /// [`Stream::pad`], into a view.
        fn pad_into<T: Kind>(
            input: &TensorBase<impl Storage, T>, widths: impl AsRef<[(usize, usize)]>,
            padding: impl Into<Padding>, output: &mut TensorBase<impl StorageMut, T>
        ) = Op::pad;

        /// [`Stream::repeat`], into a view.
        fn repeat_into<T: Kind>(
            input: &TensorBase<impl Storage, T>, counts: impl AsRef<[usize]>,
            output: &mut TensorBase<impl StorageMut, T>
        ) = Op::repeat;
    }

    /// The coordinate grids of 1 to 8 inputs, in one launch. Each input is read in row-major order.
    ///
    /// ```
    /// # use hip_tensor::Indexing;
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let (x, y) = (stream.upload(&[1, 2, 3], [3])?, stream.upload(&[7, 8], [2])?);
    /// let grids = stream.meshgrid(&[&x, &y], Indexing::Xy)?;
    /// assert_eq!(stream.download(&grids[0])?, [1, 2, 3, 1, 2, 3]);
    /// assert_eq!(stream.download(&grids[1])?, [7, 7, 7, 8, 8, 8]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn meshgrid<T: Kind>(&self, inputs: &[impl AsView<T>], indexing: Indexing) -> Result<Vec<Tensor<T>>> {
        let mut placeholders: Vec<_> = inputs.iter().map(|_| self.placeholder()).collect();
        let mut op = Op::meshgrid(inputs, indexing, &mut placeholders)?;
        let outputs = inputs.iter().map(|_| self.new_output(&op)).collect::<Result<Vec<_>>>()?;
        op.operands.iter_mut().zip(&outputs).for_each(|(operand, output)| *operand = output.operand());
        self.run(&op)?;
        Ok(outputs)
    }

    /// Joins the inputs along a dim that they have.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let (a, b) = (stream.upload(&[1, 2, 4, 5], [2, 2])?, stream.upload(&[3, 6], [2, 1])?);
    /// assert_eq!(stream.download(&stream.cat(&[&a, &b], 1)?)?, [1, 2, 3, 4, 5, 6]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn cat<T: Kind>(&self, inputs: &[impl AsView<T>], dim: impl SignedIndex) -> Result<Tensor<T>> {
        self.run_new(|output| Op::cat(inputs, dim, output))
    }

    /// Joins inputs of one shape along a new dim.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let (left, right) = (stream.upload(&[1, 3], [2])?, stream.upload(&[2, 4], [2])?);
    /// assert_eq!(stream.download(&stream.stack(&[&left, &right], -1)?)?, [1, 2, 3, 4]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn stack<T: Kind>(&self, inputs: &[impl AsView<T>], dim: impl SignedIndex) -> Result<Tensor<T>> {
        self.run_new(|output| Op::stack(inputs, dim, output))
    }

    /// Surrounds the input with a value, or with its own elements: see [`Padding`]. `widths` has a (before, after)
    /// for each of the last dims, in their order. A width may be longer than its dim.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[1, 2], [2, 1])?;
    /// assert_eq!(stream.download(&stream.pad(&x, [(0, 1), (1, 0)], 9)?)?, [9, 1, 9, 2, 9, 9]);
    /// let row = stream.upload(&[1, 2, 3], [3])?;
    /// let mirrored = stream.pad(&row, [(1, 4)], hip_tensor::Padding::Reflect)?;
    /// assert_eq!(stream.download(&mirrored)?, [2, 1, 2, 3, 2, 1, 2, 3]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn pad<T: Kind>(
        &self,
        input: &TensorBase<impl Storage, T>,
        widths: impl AsRef<[(usize, usize)]>,
        padding: impl Into<Padding>,
    ) -> Result<Tensor<T>> {
        self.run_new(|output| Op::pad(input, widths, padding, output))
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
        self.run_new(|output| Op::repeat(input, counts, output))
    }
}
