//! Converting to and from the block-scaled formats.

mod parts;
pub(crate) mod programs;

use parts::{Part, block_dims, parts, tile_sides};
use programs::{dequantizing, halves_of, quantizing, word_of};

use crate::error::require;
use crate::expr::{Joined, terms};
use crate::tensor::Operand;
use crate::{
    DType, Dyn, Element, Expr, Format, Kind, Layout, Op, Result, Storage, StorageMut, Stream, Tensor,
    TensorBase, View,
};

const QUANTIZE: &str = "quantize";
const DEQUANTIZE: &str = "dequantize";

/// The manual's page `docs/formats.md` has the rules of the block-scaled formats.
impl Stream {
    /// The codes and the scales of a view of floats, as new tensors.
    ///
    /// ```
    /// # use hip_tensor::{F4E2M1x2, F8E8M0, Format};
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[1.0f32, -2.4, 0.0, 12.0], [4])?;
    /// let (codes, scales) = stream.quantize(&x, Format::MXFP4)?;
    /// assert_eq!(stream.download(&scales.into_typed::<F8E8M0>()?)?[0].to_f32(), 2.0);
    /// let pairs = stream.download(&codes.into_typed::<F4E2M1x2>()?)?;
    /// assert_eq!([pairs[0].to_f32(), pairs[1].to_f32()], [[0.5, -1.0], [0.0, 6.0]]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn quantize(
        &self,
        x: &TensorBase<impl Storage, impl Kind>,
        format: Format,
    ) -> Result<(Tensor<Dyn>, Tensor<Dyn>)> {
        let [codes, scales] = shapes(QUANTIZE, format, x.dtype(), x.shape())?;
        let mut codes = self.unwritten(QUANTIZE, format.code_dtype(), &codes)?;
        let mut scales = self.unwritten(QUANTIZE, format.scale_dtype(), &scales)?;
        self.quantize_into(x, format, &mut codes, &mut scales)?;
        Ok((codes, scales))
    }

    /// [`Stream::quantize`], into any views that have the format's types and [shapes](Format::shapes).
    pub fn quantize_into(
        &self,
        x: &TensorBase<impl Storage, impl Kind>,
        format: Format,
        codes: &mut TensorBase<impl StorageMut, impl Kind>,
        scales: &mut TensorBase<impl StorageMut, impl Kind>,
    ) -> Result<()> {
        self.write_codes(x.view().into_dyn(), format, codes.operand(), scales.operand())
            .map_err(|error| error.within(QUANTIZE))
    }

    /// Each code times the scale of its block, as a new tensor of floats.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[7.0f32, 1.1, -3.5, 0.0], [2, 2])?;
    /// let format = "f8e4m3-row".parse()?;
    /// let (codes, scales) = stream.quantize(&x, format)?;
    /// let rounded = stream.dequantize::<f32>(&codes, &scales, format)?;
    /// assert_eq!(stream.download(&rounded)?, [7.0, 1.125, -3.5, 0.0]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn dequantize<U: Element>(
        &self,
        codes: &TensorBase<impl Storage, impl Kind>,
        scales: &TensorBase<impl Storage, impl Kind>,
        format: Format,
    ) -> Result<Tensor<U>> {
        let mut shape = codes.shape().to_vec();
        if let Some(len) = shape.last_mut() {
            *len = len.saturating_mul(format.values_per_code());
        }
        require_suited(DEQUANTIZE, format, (U::DTYPE, &shape), codes.operand(), scales.operand())?;
        let mut y = self.unwritten(DEQUANTIZE, U::DTYPE, &shape)?;
        self.dequantize_into(codes, scales, format, &mut y)?;
        Ok(y)
    }

    /// [`Stream::dequantize`], into any view of floats.
    pub fn dequantize_into(
        &self,
        codes: &TensorBase<impl Storage, impl Kind>,
        scales: &TensorBase<impl Storage, impl Kind>,
        format: Format,
        y: &mut TensorBase<impl StorageMut, impl Kind>,
    ) -> Result<()> {
        self.write_values(codes.view().into_dyn(), scales.view().into_dyn(), format, y.operand())
            .map_err(|error| error.within(DEQUANTIZE))
    }

    fn write_codes(&self, x: View<Dyn>, format: Format, codes: Operand, scales: Operand) -> Result<()> {
        require_suited(QUANTIZE, format, (x.dtype(), x.shape()), codes, scales)?;
        // Each part of an output may be writable where the whole is not.
        [codes, scales].iter().try_for_each(|output| output.layout.require_writable(QUANTIZE))?;
        let copy = self.copy_if_rolled(x, format)?;
        let x = copy.as_ref().map_or(x.operand(), Tensor::operand);
        let dims = block_dims(format, x.layout.rank());
        let parts = parts(format, [x, codes, scales])?;
        let ops = parts.iter().map(|part| {
            let mut values: Vec<_> = seen_values(x, part).map(Expr::reading).collect();
            if part.word.is_some() {
                values = halves_of(&values[0], x.dtype).into();
            }
            op(
                quantizing(format, &values, x.dtype, &dims),
                &[seen(codes, &part.codes), seen(scales, &part.scales)],
            )
        });
        self.run_batch(&ops.collect::<Result<Vec<_>>>()?)
    }

    fn write_values(&self, codes: View<Dyn>, scales: View<Dyn>, format: Format, y: Operand) -> Result<()> {
        require_suited(DEQUANTIZE, format, (y.dtype, y.layout.shape()), codes.operand(), scales.operand())?;
        y.layout.require_writable(DEQUANTIZE)?;
        let copies = [self.copy_if_rolled(codes, format)?, self.copy_if_rolled(scales, format)?];
        let codes = copies[0].as_ref().map_or(codes.operand(), Tensor::operand);
        let scales = copies[1].as_ref().map_or(scales.operand(), Tensor::operand);
        let parts = parts(format, [y, codes, scales])?;
        let ops = parts.iter().map(|part| {
            let [codes, scales] = [seen(codes, &part.codes), seen(scales, &part.scales)].map(Expr::reading);
            let mut values = dequantizing(format, codes, scales);
            if part.word.is_some() {
                values = vec![word_of(&values, y.dtype)];
            }
            op(values, &seen_values(y, part).collect::<Vec<_>>())
        });
        self.run_batch(&ops.collect::<Result<Vec<_>>>()?)
    }

    /// Strides cannot describe the blocks of a dim that is rolled, and no expression reads a flat roll.
    fn copy_if_rolled(&self, x: View<Dyn>, format: Format) -> Result<Option<Tensor<Dyn>>> {
        let mut cut_shifts = x.layout().shifts().iter().rev().take(tile_sides(format).len());
        let is_rolled = x.layout().flat_shift() != 0 || cut_shifts.any(|&shift| shift != 0);
        is_rolled.then(|| self.contiguous(&x)).transpose()
    }
}

/// The shapes of the codes and the scales, for values of this type and shape.
fn shapes(name: &'static str, format: Format, dtype: DType, shape: &[usize]) -> Result<[Vec<usize>; 2]> {
    let shapes = format.shapes(shape).map_err(|error| error.within(name))?;
    require!(dtype.is_float(), DTypeMismatch, name, "the values have type {dtype}, which is not a float");
    Ok(shapes)
}

fn require_suited(
    name: &'static str,
    format: Format,
    (value_dtype, value_shape): (DType, &[usize]),
    codes: Operand,
    scales: Operand,
) -> Result<()> {
    let [code_shape, scale_shape] = shapes(name, format, value_dtype, value_shape)?;
    for (role, operand, dtype, shape) in [
        ("codes", codes, format.code_dtype(), code_shape),
        ("scales", scales, format.scale_dtype(), scale_shape),
    ] {
        let (own_dtype, own_shape) = (operand.dtype, operand.layout.shape());
        require!(
            own_dtype == dtype,
            DTypeMismatch,
            name,
            "the {role} have type {own_dtype}, and {format} has {dtype}"
        );
        require!(
            own_shape == shape,
            ShapeMismatch,
            name,
            "the {role} have shape {own_shape:?}, and {format} has {shape:?} for values of shape {value_shape:?}"
        );
    }
    Ok(())
}

/// An operand as its program sees it: under the layout of a part, and as bytes if it has no arithmetic.
fn seen<'a>(operand: Operand<'a>, layout: &'a Layout) -> Operand<'a> {
    Operand {
        layout,
        dtype: if operand.dtype.is_computable() { operand.dtype } else { DType::U8 },
        ..operand
    }
}

fn seen_values<'a>(values: Operand<'a>, part: &'a Part) -> impl Iterator<Item = Operand<'a>> {
    let dtype = part.word.unwrap_or(values.dtype);
    part.values.iter().map(move |layout| Operand { layout, dtype, ..values })
}

fn op<'a>(exprs: Vec<Expr<'a, Dyn>>, outputs: &[Operand<'a>]) -> Result<Op<'a>> {
    Op::evaluating(&mut Joined::new(terms(exprs))?, outputs)
}
