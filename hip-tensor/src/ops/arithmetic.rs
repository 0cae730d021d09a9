//! MIOpen's set, scale, transform and op.

use bytemuck::Zeroable;
use kernels_hip::*;

use super::{Op, broadcast_shape, require_same_dtype, running};
use crate::error::{error, require};
use crate::tensor::Operand;
use crate::{DType, Kind, Result, Scalar, Storage, StorageMut, Stream, TensorBase};

/// The operator of [`Stream::op_tensor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BinaryOp {
    /// The sum.
    Add,
    /// The product.
    Mul,
    /// The lesser; NaN if either is NaN, and -0 is below +0.
    Min,
    /// The greater, likewise.
    Max,
}

impl BinaryOp {
    fn describe(self) -> (&'static str, HtOperation) {
        match self {
            Self::Add => ("add", HT_ADD),
            Self::Mul => ("mul", HT_MUL),
            Self::Min => ("min", HT_MIN),
            Self::Max => ("max", HT_MAX),
        }
    }
}

/// The factors of `c = op(alpha0 * a, alpha1 * b) + beta * c`. The default is 1, 1 and 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factors {
    alpha0: Scalar,
    alpha1: Scalar,
    beta: Scalar,
}

impl Factors {
    /// Where `beta` is 0 the output is not read. For an integer type each must be a whole number, and wraps.
    pub fn new(alpha0: impl Into<Scalar>, alpha1: impl Into<Scalar>, beta: impl Into<Scalar>) -> Self {
        Self { alpha0: alpha0.into(), alpha1: alpha1.into(), beta: beta.into() }
    }
}

impl Default for Factors {
    fn default() -> Self {
        Self::new(Scalar::ONE, Scalar::ONE, Scalar::ZERO)
    }
}

impl<'a> Op<'a> {
    /// See [`Stream::set`].
    pub fn set(value: impl Into<Scalar>, y: &'a mut TensorBase<impl StorageMut, impl Kind>) -> Result<Self> {
        let formula = fill_formula("set", value.into(), y.dtype())?;
        let y = y.as_output(y.dtype(), || [])?;
        Self::elementwise("set", formula, y, &[])
    }

    /// See [`Stream::scale`].
    pub fn scale(
        alpha: impl Into<Scalar>,
        y: &'a mut TensorBase<impl StorageMut, impl Kind>,
    ) -> Result<Self> {
        Self::blend(("scale", HT_SCALE), Factors::new(alpha, 0, 0), y, &[])
    }

    /// See [`Stream::transform`].
    pub fn transform<T: Kind>(
        alpha: impl Into<Scalar>,
        x: &'a TensorBase<impl Storage, T>,
        beta: impl Into<Scalar>,
        y: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        Self::blend(("transform", HT_SCALE), Factors::new(alpha, 0, beta), y, &[("x", x.operand())])
    }

    /// See [`Stream::op_tensor`].
    pub fn op_tensor<T: Kind>(
        op: BinaryOp,
        factors: Factors,
        a: &'a TensorBase<impl Storage, T>,
        b: &'a TensorBase<impl Storage, T>,
        c: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        Self::blend(op.describe(), factors, c, &[("a", a.operand()), ("b", b.operand())])
    }

    /// See [`Stream::op_tensor_in_place`].
    pub fn op_tensor_in_place<T: Kind>(
        op: BinaryOp,
        factors: Factors,
        b: &'a TensorBase<impl Storage, T>,
        c: &'a mut TensorBase<impl StorageMut, T>,
    ) -> Result<Self> {
        Self::blend(op.describe(), factors, c, &[("b", b.operand())])
    }

    /// `op(alpha0 * a, alpha1 * b) + beta * output`, or with `HT_SCALE` only the first term. Given one input too
    /// few, the output stands in as `a`.
    fn blend(
        (name, operation): (&'static str, HtOperation),
        factors: Factors,
        output: &'a TensorBase<impl StorageMut, impl Kind>,
        inputs: &[(&str, Operand<'a>)],
    ) -> Result<Self> {
        let dtype = inputs.first().map_or(output.dtype(), |(_, input)| input.dtype);
        let output = output.as_output(dtype, || broadcast_shape(inputs))?;
        require!(
            dtype.is_integer() || dtype.is_float(),
            DTypeMismatch,
            name,
            "there is no arithmetic on {dtype}"
        );
        inputs.iter().try_for_each(|&(role, input)| require_same_dtype(name, role, input, output))?;
        let bits = |factor| factor_bits(name, factor, dtype);
        let terms = if operation == HT_SCALE { 1 } else { 2 };
        let flags = match factors.beta.is(0) {
            false => HT_ADDS_OUTPUT | HT_READS_OUTPUT,
            true if inputs.len() < terms => HT_READS_OUTPUT,
            true => 0,
        };
        let is_unscaled =
            matches!(operation, HT_ADD | HT_MUL) && factors.alpha0.is(1) && factors.alpha1.is(1);
        let flags =
            flags | if is_unscaled && factors.beta.is(0) && dtype.is_float() { HT_UNSCALED } else { 0 };
        let formula = HtFormula {
            constant: [bits(factors.alpha0)?, bits(factors.alpha1)?, bits(factors.beta)?],
            operation,
            flags,
            from: dtype.code(),
            to: dtype.code(),
        };
        Self::elementwise(name, formula, output, inputs)
    }
}

/// A factor, in the type that `dtype` computes in.
#[inline]
fn factor_bits(name: &'static str, factor: Scalar, dtype: DType) -> Result<u64> {
    if dtype.is_float() {
        return Ok(factor.cast_to(if dtype == DType::F64 { DType::F64 } else { DType::F32 }));
    }
    factor.whole().map(|whole| whole as u64).ok_or_else(|| {
        error!(
            InvalidScalar,
            name,
            "the factor {factor} is not a whole number that {dtype} can take; `cast` multiplies by fractions"
        )
    })
}

/// The formula of a fill: `value`, repeated over the 128 bits that a thread stores at a time.
pub(super) fn fill_formula(name: &'static str, value: Scalar, dtype: DType) -> Result<HtFormula> {
    if let Some(range) = dtype.range().filter(|_| dtype.is_integer()) {
        require!(
            value.whole().is_some_and(|whole| range.contains(&whole)),
            InvalidScalar,
            name,
            "{value} is not a value of {dtype}"
        );
    }
    let element = u128::from(value.cast_to(dtype.real()));
    let pattern = (0..u128::BITS).step_by(8 * dtype.size()).fold(0, |pattern, bit| pattern | element << bit);
    Ok(HtFormula { constant: [pattern as u64, (pattern >> u64::BITS) as u64, 0], ..HtFormula::zeroed() })
}

macro_rules! operators {
    ($($(#[$doc:meta])* $method:ident => $op:ident gives $result:literal,)*) => {$(
        $(#[$doc])*
        ///
        /// ```
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let (a, b) = (stream.upload(&[1, 5], [2])?, stream.upload(&[3], [])?);
        /// let mut c = stream.zeros::<i32>([2])?;
        #[doc = concat!("stream.", stringify!($method), "(&a, &b, &mut c)?;")]
        #[doc = concat!("assert_eq!(stream.download(&c)?, ", $result, ");")]
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        pub fn $method<T: Kind>(&self, a: &TensorBase<impl Storage, T>, b: &TensorBase<impl Storage, T>, c: &mut TensorBase<impl StorageMut, T>) -> Result<()> {
            self.op_tensor(BinaryOp::$op, Factors::default(), a, b, c)
        }
    )*};
}

/// Inputs broadcast to the output's shape. Floats compute in f32 (f64 in f64), each step rounded on its own;
/// integers wrap.
impl Stream {
    running! {
        /// `y = value`, for every type. An integer type must hold the value exactly. This is MIOpen's
        /// `SetTensor`.
        ///
        /// ```
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let mut y = stream.zeros::<f32>([4])?;
        /// stream.set(0.5, &mut y.view_mut().slice(0, 1..3)?)?;
        /// assert_eq!(stream.download(&y)?, [0.0, 0.5, 0.5, 0.0]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn set(value: impl Into<Scalar>, y: &mut TensorBase<impl StorageMut, impl Kind>) = Op::set;

        /// `y = alpha * y`. This is MIOpen's `ScaleTensor`.
        ///
        /// ```
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let mut y = stream.upload(&[1.0f32, -2.0], [2])?;
        /// stream.scale(1.5, &mut y)?;
        /// assert_eq!(stream.download(&y)?, [1.5, -3.0]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn scale(alpha: impl Into<Scalar>, y: &mut TensorBase<impl StorageMut, impl Kind>) = Op::scale;

        /// `y = alpha * x + beta * y`; where `beta` is 0, `y` is not read. This is MIOpen's `TransformTensor`.
        ///
        /// ```
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let (x, mut y) = (stream.upload(&[1, 2], [2])?, stream.upload(&[5, 5], [2])?);
        /// stream.transform(10, &x.flip([0])?, -1, &mut y)?;
        /// assert_eq!(stream.download(&y)?, [15, 5]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn transform<T: Kind>(
            alpha: impl Into<Scalar>, x: &TensorBase<impl Storage, T>, beta: impl Into<Scalar>,
            y: &mut TensorBase<impl StorageMut, T>
        ) = Op::transform;

        /// `c = op(alpha0 * a, alpha1 * b) + beta * c`. This is MIOpen's `OpTensor`.
        ///
        /// ```
        /// # use hip_tensor::{BinaryOp, Factors};
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let (a, b) = (stream.upload(&[10, 20], [2, 1])?, stream.upload(&[1, 2], [2])?);
        /// let mut c = stream.zeros::<i32>([2, 2])?;
        /// stream.op_tensor(BinaryOp::Add, Factors::new(1, -1, 0), &a, &b, &mut c)?;
        /// assert_eq!(stream.download(&c)?, [9, 8, 19, 18]);
        /// stream.mul(&a, &b, &mut c)?;
        /// assert_eq!(stream.download(&c)?, [10, 20, 20, 40]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn op_tensor<T: Kind>(
            op: BinaryOp, factors: Factors, a: &TensorBase<impl Storage, T>, b: &TensorBase<impl Storage, T>,
            c: &mut TensorBase<impl StorageMut, T>
        ) = Op::op_tensor;

        /// [`Stream::op_tensor`] with `c` as `a`.
        ///
        /// ```
        /// # use hip_tensor::{BinaryOp, Factors};
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let (mut x, zero) = (stream.upload(&[-1.0f32, 2.0], [2])?, stream.zeros::<f32>([])?);
        /// stream.op_tensor_in_place(BinaryOp::Max, Factors::default(), &zero, &mut x)?;
        /// assert_eq!(stream.download(&x)?, [0.0, 2.0]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn op_tensor_in_place<T: Kind>(
            op: BinaryOp, factors: Factors, b: &TensorBase<impl Storage, T>,
            c: &mut TensorBase<impl StorageMut, T>
        ) = Op::op_tensor_in_place;
    }

    operators! {
        /// `c = a + b`: [`Stream::op_tensor`] with no factors.
        add => Add gives "[4, 8]",
        /// `c = a * b`: [`Stream::op_tensor`] with no factors.
        mul => Mul gives "[3, 15]",
        /// `c = min(a, b)`: [`Stream::op_tensor`] with no factors.
        min => Min gives "[1, 3]",
        /// `c = max(a, b)`: [`Stream::op_tensor`] with no factors.
        max => Max gives "[3, 5]",
    }
}
