//! Running expressions.

use bytemuck::Zeroable;
use kernels_hip::HtFormula;
use smallvec::SmallVec;

use crate::error::require;
use crate::expr::{Exprs, Joined, Outputs, Sealed, Written, terms};
use crate::launch::Operands;
use crate::plan::Request;
use crate::program::MAX_OUTPUTS;
use crate::tensor::Operand;
use crate::{DType, Dyn, Op, Result, Stream, Tensor};

impl<'a> Op<'a> {
    /// See [`Stream::eval_into`]. Once prepared, it takes its inputs in the order in which they first appear in the
    /// expressions, and keeps the values of its literals.
    ///
    /// A [`Placeholder`](crate::Placeholder) may be its one output. That keeps its own element type, and takes the
    /// result's shape unless it has asked for one.
    ///
    /// ```
    /// # use hip_tensor::{Expr, Op};
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let range = stream.run_new::<f32>(|y| Op::eval(Expr::index(0) * 0.5, y.with_shape([3])?))?;
    /// assert_eq!(stream.download(&range)?, [0.0, 0.5, 1.0]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    #[inline]
    pub fn eval(exprs: impl Exprs<'a>, outputs: impl Outputs<'a>) -> Result<Self> {
        let (mut joined, mut operands) = (Joined::new(terms(exprs))?, SmallVec::<[_; MAX_OUTPUTS]>::new());
        let mut outputs = outputs.into_operands().peekable();
        while let Some(Written { mut operand, pending }) = outputs.next() {
            if let Some(pending) = pending {
                require!(
                    operands.is_empty() && outputs.peek().is_none(),
                    InvalidArgument,
                    "eval",
                    "output {} is a placeholder, which must be the only output; `Stream::eval` makes several tensors",
                    operands.len()
                );
                let layout =
                    pending.get().map_or_else(|| Ok(joined.results()?[0].1), |&asked| Result::Ok(asked))?;
                operand.layout = pending.get_or_init(|| layout);
            }
            operands.push(operand);
        }
        Self::evaluating(&mut joined, &operands)
    }

    pub(super) fn evaluating(joined: &mut Joined<'a>, outputs: &[Operand<'a>]) -> Result<Self> {
        let evaluation = joined.evaluation(outputs)?;
        let mut operands = Operands::new(outputs[0]);
        outputs[1..].iter().chain(joined.inputs()).for_each(|&operand| operands.push(operand));
        let request = Request::of_program(&evaluation.program);
        Ok(Self { request, formula: HtFormula::zeroed(), operands, evaluation: Some(Box::new(evaluation)) })
    }
}

impl Stream {
    /// Runs an [`Expr`](crate::Expr) in one pass, into a new tensor; or a tuple of them, into one each.
    ///
    /// The inputs broadcast together. A result that is reduced keeps the reduced dims, with length 1.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[1.0f32, -4.0, 2.0, 8.0], [2, 2])?;
    /// assert_eq!(stream.download(&stream.eval(&x + &x.flip([0])?)?)?, [3.0, 4.0, 3.0, 4.0]);
    ///
    /// let scale = x.abs().max([-1]) / 100.0;
    /// let (codes, scale) = stream.eval(((&x / &scale).round().to::<i8>(), scale))?; // reads `x` once
    /// assert_eq!(stream.download(&codes)?, [25, -100, 25, 100]);
    /// assert_eq!((scale.shape(), stream.download(&scale)?), (&[2, 1][..], vec![0.04, 0.08]));
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    #[inline]
    pub fn eval<'a, E: Exprs<'a>>(&self, exprs: E) -> Result<E::Tensors> {
        E::typed(Sealed(self.eval_joined(Joined::new(terms(exprs))?, E::fixed_dtype)?.into_iter()))
    }

    fn eval_joined(
        &self,
        joined: Joined,
        fixed_dtype: fn(usize) -> Option<DType>,
    ) -> Result<SmallVec<[Tensor<Dyn>; 1]>> {
        let results = joined.results()?;
        for (number, &(dtype, _)) in results.iter().enumerate() {
            // Rust's type for a result can be wrong in one way only: it cannot know how large a literal is.
            require!(
                fixed_dtype(number).is_none_or(|fixed| fixed == dtype),
                InvalidScalar,
                "eval",
                "a literal that is beyond i32 makes result {number} {dtype}; say so with `to`"
            );
        }
        let (buffer, mut tensors) = (self.device().no_memory(), SmallVec::new());
        let absent = results.iter().map(|&(dtype, ref layout)| Operand { buffer, layout, dtype });
        let mut op = Op::evaluating(&mut { joined }, &absent.collect::<SmallVec<[_; MAX_OUTPUTS]>>())?;
        self.require_operands_here(&op)?;
        for (dtype, layout) in &results {
            tensors.push(self.unwritten("eval", *dtype, layout.shape())?);
        }
        op.operands
            .iter_mut()
            .zip(&tensors)
            .for_each(|(operand, tensor): (_, &Tensor<Dyn>)| *operand = tensor.operand());
        self.run(&op)?;
        Ok(tensors)
    }

    /// [`Stream::eval`], into any view, or a tuple of them. Each result is converted to its output's type as by
    /// [`Stream::cast`]. With no reduction, the inputs broadcast to the outputs' shape.
    ///
    /// ```
    /// # use hip_tensor::f16;
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let scores = stream.upload(&[0.0f32, 0.0, 8.0, f32::NEG_INFINITY], [2, 2])?;
    /// let mut weights = stream.zeros::<f16>([2, 2])?;
    /// stream.eval_into((&scores * 0.125).softmax([-1]), &mut weights)?;
    /// assert_eq!(stream.download(&weights)?, [0.5, 0.5, 1.0, 0.0].map(f16::from_f32));
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    #[inline]
    pub fn eval_into<'a>(&self, exprs: impl Exprs<'a>, outputs: impl Outputs<'a>) -> Result<()> {
        self.run(&Op::eval(exprs, outputs)?)
    }

    /// Updates a view in place, or a tuple of them. `compute` gets what they hold now, and gives what they are to hold.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let gradient = stream.upload(&[2.0f32, -4.0], [2])?;
    /// let (mut weight, mut momentum) = (stream.full::<f32>([2], 1.0)?, stream.full::<f32>([2], 4.0)?);
    /// stream.update((&mut weight, &mut momentum), |(weight, momentum)| {
    ///     let momentum = 0.5 * momentum + &gradient;
    ///     (weight - 0.25 * &momentum, momentum)
    /// })?;
    /// assert_eq!(stream.download(&weight)?, [0.0, 1.5]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    #[inline]
    pub fn update<'a, O: Outputs<'a>, E: Exprs<'a>>(
        &self,
        outputs: O,
        compute: impl FnOnce(O::Old) -> E,
    ) -> Result<()> {
        self.eval_into(compute(outputs.old()), outputs)
    }
}
