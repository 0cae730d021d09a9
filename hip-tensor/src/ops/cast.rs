//! Conversions between element types.

use bytemuck::Zeroable;
use kernels_hip::HtFormula;

use super::{Op, broadcast_shape, running};
use crate::error::require;
use crate::tensor::Operand;
use crate::{
    Cast, DType, Dyn, Element, Kind, Result, Scalar, Storage, StorageMut, Stream, Tensor, TensorBase, View,
};

/// The bias of an affine cast: `&bias`, or `None`, or `Some(&bias.view())` where there may or may not be one.
pub trait Bias<'a, F> {
    /// The bias, if there is one.
    fn tensor(self) -> Option<&'a TensorBase<impl Storage + 'a, impl Kind + 'a>>;
}

impl<'a, F: Kind> Bias<'a, F> for Option<&'a View<'_, F>> {
    fn tensor(self) -> Option<&'a TensorBase<impl Storage + 'a, impl Kind + 'a>> {
        self
    }
}

impl<'a, F, S: Storage, T: Kind> Bias<'a, F> for &'a TensorBase<S, T> {
    fn tensor(self) -> Option<&'a TensorBase<impl Storage + 'a, impl Kind + 'a>> {
        Some(self)
    }
}

impl<'a> Op<'a> {
    /// See [`Stream::cast_with`].
    #[inline]
    pub fn cast(
        options: Cast,
        x: &'a TensorBase<impl Storage, impl Kind>,
        y: &'a mut TensorBase<impl StorageMut, impl Kind>,
    ) -> Result<Self> {
        let (x, y) = (x.operand(), y.as_output(y.dtype(), || x.shape())?);
        let formula = cast_formula("cast", options, x.dtype, y.dtype)?;
        Self::elementwise("cast", formula, y, &[("x", x)])
    }

    /// See [`Stream::affine_cast`].
    pub fn affine_cast<'b: 'a, F: Kind>(
        options: Cast,
        x: &'a TensorBase<impl Storage, impl Kind>,
        scale: &'a TensorBase<impl Storage, F>,
        bias: impl Bias<'b, F>,
        y: &'a mut TensorBase<impl StorageMut, impl Kind>,
    ) -> Result<Self> {
        const NAME: &str = "affine_cast";
        require_real(NAME, x.dtype(), y.dtype())?;
        let mut inputs: Vec<(&str, Operand)> = vec![("x", x.operand()), ("scale", scale.operand())];
        inputs.extend(bias.tensor().map(|bias| ("bias", bias.operand())));
        for &(role, Operand { dtype, .. }) in &inputs[1..] {
            require!(dtype == DType::F32, DTypeMismatch, NAME, "{role} has type {dtype}, not f32");
        }
        let y = y.as_output(y.dtype(), || broadcast_shape(&inputs))?;
        Self::elementwise(NAME, options.product(x.dtype(), y.dtype, false), y, &inputs)
    }
}

#[inline]
pub(super) fn cast_formula(name: &'static str, options: Cast, from: DType, to: DType) -> Result<HtFormula> {
    require_real(name, from, to)?;
    let is_copy = from == to && options.keeps_bits(from);
    Ok(if is_copy { HtFormula::zeroed() } else { options.formula(from, to) })
}

#[inline]
fn require_real(name: &'static str, from: DType, to: DType) -> Result<()> {
    require!(
        from.is_computable() && to.is_computable(),
        DTypeMismatch,
        name,
        "{from} to {to}: {}",
        match from.is_complex() || to.is_complex() {
            true => "complex types cannot be cast; reinterpret them as their parts",
            false => "the types of block-scaled formats cannot be cast; use `quantize` or `dequantize`",
        }
    );
    Ok(())
}

/// The input broadcasts to the output's shape. Every type that [is computable](DType::is_computable) can be cast to every other.
impl Stream {
    running! {
        /// `y = convert(alpha * x)`. This is MIOpen's `CastTensor`.
        ///
        /// ```
        /// # use hip_tensor::Cast;
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let x = stream.upload(&[0.26f32, -9.0], [2])?;
        /// let mut y = stream.zeros::<i8>([2])?;
        /// stream.cast_with(Cast::scaled(30).nearest(true), &x, &mut y)?;
        /// assert_eq!(stream.download(&y)?, [8, -128]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn cast_with(
            options: Cast, x: &TensorBase<impl Storage, impl Kind>,
            y: &mut TensorBase<impl StorageMut, impl Kind>
        ) = Op::cast;

        /// `y = convert(x * scale + bias)` in f32, where `scale` and `bias` are f32 tensors: normalising an
        /// image, or quantising by channel. An `alpha` in `options` multiplies `x` first, in f32.
        ///
        /// ```
        /// # use hip_tensor::Cast;
        /// # let stream = hip_tensor::Device::best()?.stream()?;
        /// let pixels = stream.upload(&[0u8, 10, 4, 20], [2, 2])?; // two pixels of two channels
        /// let (scale, bias) = (stream.upload(&[0.5f32, 2.0], [2, 1])?, stream.upload(&[-1.0f32, 0.0], [2, 1])?);
        /// let mut planes = stream.zeros::<f32>([2, 2])?;
        /// stream.affine_cast(Cast::default(), &pixels.transpose(0, 1)?, &scale, &bias, &mut planes)?;
        /// assert_eq!(stream.download(&planes)?, [-1.0, 1.0, 20.0, 40.0]);
        /// # Ok::<(), hip_tensor::Error>(())
        /// ```
        fn affine_cast<'a, F: Kind>(
            options: Cast, x: &TensorBase<impl Storage, impl Kind>, scale: &TensorBase<impl Storage, F>,
            bias: impl Bias<'a, F>, y: &mut TensorBase<impl StorageMut, impl Kind>
        ) = Op::affine_cast;
    }

    /// `y = convert(x)`, by the rules of Rust's `as`: floats round to nearest even, and integers wrap.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[-1.5f32, 2.7, 300.0], [3])?;
    /// let mut y = stream.zeros::<i8>([3])?;
    /// stream.cast(&x, &mut y)?;
    /// assert_eq!(stream.download(&y)?, [-1, 2, 127]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn cast(
        &self,
        x: &TensorBase<impl Storage, impl Kind>,
        y: &mut TensorBase<impl StorageMut, impl Kind>,
    ) -> Result<()> {
        self.cast_with(Cast::default(), x, y)
    }

    /// [`Stream::cast`], into a new tensor.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[-1i32, 256], [2])?;
    /// assert_eq!(stream.download(&stream.to::<u8>(&x)?)?, [255, 0]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn to<U: Element>(&self, x: &TensorBase<impl Storage, impl Kind>) -> Result<Tensor<U>> {
        self.run_new(|y| Op::cast(Cast::default(), x, y))
    }

    /// `convert(alpha * x)`, as a new tensor. An integer result clamps.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[1u8, 6], [2])?;
    /// assert_eq!(stream.download(&stream.scaled_to::<f32>(&x, 0.5)?)?, [0.5, 3.0]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn scaled_to<U: Element>(
        &self,
        x: &TensorBase<impl Storage, impl Kind>,
        alpha: impl Into<Scalar>,
    ) -> Result<Tensor<U>> {
        self.run_new(|y| Op::cast(Cast::scaled(alpha), x, y))
    }

    /// [`Stream::cast_with`], into a new tensor of a run-time type.
    ///
    /// ```
    /// # use hip_tensor::Cast;
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[-1i32, 256], [2])?;
    /// let y = stream.to_dtype(Cast::default().saturate(true), &x, "u8".parse()?)?;
    /// assert_eq!(stream.download_bytes(&y)?, [0, 255]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn to_dtype(
        &self,
        options: Cast,
        x: &TensorBase<impl Storage, impl Kind>,
        dtype: DType,
    ) -> Result<Tensor<Dyn>> {
        self.run_new(|y| Op::cast(options, x, y.with_dtype(dtype)))
    }

    /// [`Stream::affine_cast`], into a new tensor with the shape that the inputs broadcast to. For a run-time
    /// type of result, give [`Op::affine_cast`] to [`Stream::run_new`].
    pub fn affine_to<'a, U: Element>(
        &self,
        options: Cast,
        x: &TensorBase<impl Storage, impl Kind>,
        scale: &TensorBase<impl Storage, impl Kind>,
        bias: impl Bias<'a, f32>,
    ) -> Result<Tensor<U>> {
        let (scale, bias) = (scale.view().into_dyn(), bias.tensor().map(|bias| bias.view().into_dyn()));
        self.run_new_as("affine_to", |y| Op::affine_cast(options, x, &scale, bias.as_ref(), y))
    }
}
