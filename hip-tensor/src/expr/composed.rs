//! The functions that are written in terms of others.

use smallvec::SmallVec;

use super::term::{Built, Dims, Term, Value};
use crate::error::error;
use crate::program::Function::{self, *};
use crate::program::Literal;
use crate::{Result, Scalar};

fn number(value: impl Into<Scalar>) -> Value {
    Value::literal(Literal::Number(value.into()))
}

impl Built<'_> {
    fn mean(&mut self, x: Value, dims: Dims) -> Result<Value> {
        let x = self.call(Float, [x])?;
        let sum = self.reduce(Sum, x, dims)?;
        self.call(Div, [sum, Value::literal(Literal::Count)])
    }

    fn mean_square(&mut self, x: Value, dims: Dims) -> Result<Value> {
        let square = self.call(Mul, [x, x])?;
        self.mean(square, dims)
    }

    /// Taking the mean off first keeps a variance exact where the mean is far from zero.
    fn centred(&mut self, x: Value, dims: Dims) -> Result<Value> {
        let mean = self.mean(x, dims)?;
        self.call(Sub, [x, mean])
    }

    /// The second pass is needless where the mean is near zero, as it mostly is.
    fn var(&mut self, x: Value, dims: Dims) -> Result<Value> {
        /// Up to this ratio of the squared mean to the variance, their difference loses about three bits at most.
        const NEAR: f64 = 4.0;
        let x = self.call(Float, [x])?;
        let (mean, mean_square) = (self.mean(x, dims)?, self.mean_square(x, dims)?);
        let square_of_mean = self.call(Mul, [mean, mean])?;
        let quick = self.call(Sub, [mean_square, square_of_mean])?;
        // A ratio that is negative or NaN comes of cancellation or overflow.
        let share = self.call(Div, [quick, mean_square])?;
        let is_near = self.call(Ge, [share, number(1.0 / (NEAR + 1.0))])?;
        let centred = self.centred(x, dims)?;
        let careful = self.mean_square(centred, dims)?;
        self.call(Shortcut, [is_near, quick, careful])
    }

    /// The maximum of `x`; `x` less that, so that no exponential can overflow; the exponentials; and their sum.
    fn exponentials(&mut self, x: Value, dims: Dims) -> Result<[Value; 4]> {
        let x = self.call(Float, [x])?;
        let peak = self.reduce(Peak, x, dims)?;
        let shifted = self.call(Sub, [x, peak])?;
        let exponential = self.call(ExpOfNonpositive, [shifted])?;
        Ok([peak, shifted, exponential, self.reduce(Sum, exponential, dims)?])
    }

    fn normalised(&mut self, x: Value, gain: Value, eps: Value, dims: Dims) -> Result<Value> {
        let x = self.call(Float, [x])?;
        let mean_square = self.mean_square(x, dims)?;
        let padded = self.call(Add, [mean_square, eps])?;
        let scale = self.call(Rsqrt, [padded])?;
        let unit = self.call(Mul, [x, scale])?;
        self.call(Mul, [unit, gain])
    }
}

impl<'a> Term<'a> {
    pub fn reduction(self, function: Function, dims: &[isize]) -> Self {
        Self::reduce(function.name(), dims, [self], |built, [x], dims| built.reduce(function, x, dims))
    }

    pub fn relu(self) -> Self {
        Self::build([self], |built, [x]| built.call(Maximum, [x, number(0)]))
    }

    pub fn clamp(self, low: Self, high: Self) -> Self {
        Self::build_as("clamp", [self, low, high], |built, [x, low, high]| {
            let raised = built.call(Maximum, [x, low])?;
            built.call(Minimum, [raised, high])
        })
    }

    pub fn mean(self, dims: &[isize]) -> Self {
        Self::reduce("mean", dims, [self], |built, [x], dims| built.mean(x, dims))
    }

    pub fn var(self, dims: &[isize]) -> Self {
        Self::reduce("var", dims, [self], |built, [x], dims| built.var(x, dims))
    }

    pub fn logsumexp(self, dims: &[isize]) -> Self {
        Self::reduce("logsumexp", dims, [self], |built, [x], dims| {
            let [peak, .., sum] = built.exponentials(x, dims)?;
            let log = built.call(Log, [sum])?;
            let finite = built.call(Add, [log, peak])?;
            // An infinite maximum is the result, though it has made NaN of the sum.
            let is_infinite = built.call(IsInf, [peak])?;
            built.call(Where, [is_infinite, peak, finite])
        })
    }

    pub fn softmax(self, dims: &[isize]) -> Self {
        Self::reduce("softmax", dims, [self], |built, [x], dims| {
            let [.., exponential, sum] = built.exponentials(x, dims)?;
            let scale = built.call(Recip, [sum])?;
            built.call(Mul, [exponential, scale])
        })
    }

    pub fn log_softmax(self, dims: &[isize]) -> Self {
        Self::reduce("log_softmax", dims, [self], |built, [x], dims| {
            let [_, shifted, _, sum] = built.exponentials(x, dims)?;
            let log = built.call(Log, [sum])?;
            built.call(Sub, [shifted, log])
        })
    }

    pub fn rms_norm(self, dims: &[isize], gain: Self, eps: Self) -> Self {
        Self::reduce("rms_norm", dims, [self, gain, eps], |built, [x, gain, eps], dims| {
            built.normalised(x, gain, eps, dims)
        })
    }

    pub fn layer_norm(self, dims: &[isize], gain: Self, bias: Self, eps: Self) -> Self {
        Self::reduce("layer_norm", dims, [self, gain, bias, eps], |built, [x, gain, bias, eps], dims| {
            let centred = built.centred(x, dims)?;
            let scaled = built.normalised(centred, gain, eps, dims)?;
            built.call(Add, [scaled, bias])
        })
    }

    /// Any function, by its name. Only reductions use `dims`.
    pub fn named(name: &str, terms: SmallVec<[Self; 4]>, dims: &[isize]) -> Self {
        let count = terms.len();
        let mut terms = terms.into_iter();
        let mut next = || terms.next().expect("the arguments were counted");
        match (name, count, Function::named(name).filter(|function| function.arguments() == count)) {
            (_, 1, Some(function)) if function.is_reduction() => next().reduction(function, dims),
            (_, 1, Some(function)) => Self::call(function, [next()]),
            (_, 2, Some(function)) => Self::call(function, [next(), next()]),
            (_, 3, Some(function)) => Self::call(function, [next(), next(), next()]),
            ("relu", 1, _) => next().relu(),
            ("clamp", 3, _) => next().clamp(next(), next()),
            ("mean", 1, _) => next().mean(dims),
            ("var", 1, _) => next().var(dims),
            ("logsumexp", 1, _) => next().logsumexp(dims),
            ("softmax", 1, _) => next().softmax(dims),
            ("log_softmax", 1, _) => next().log_softmax(dims),
            ("rms_norm", 3, _) => next().rms_norm(dims, next(), next()),
            ("layer_norm", 4, _) => next().layer_norm(dims, next(), next(), next()),
            _ => Self::Failed(error!(
                InvalidArgument,
                "eval", "there is no function {name:?} of {count} operands"
            )),
        }
    }
}
