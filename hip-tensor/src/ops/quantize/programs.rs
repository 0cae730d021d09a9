//! The block-scaled formats as expressions, over views in which a block is a row of the reduction.
//!
//! A format's numbers and its scale rule are literals, so formats share programs. The suite `quantize-workloads`
//! shows them as `eval` cases.

use crate::types::{F4_MAGNITUDES, F4_SIGN, F32_MANTISSA_BITS};
use crate::{DType, Dyn, Expr, Format, ScaleRule};

type Value<'a> = Expr<'a, Dyn>;

/// The place of an `f32`'s exponent, one unit of it, and its bias, which is also that of an MX scale.
const EXPONENT: i64 = F32_MANTISSA_BITS as i64;
const EXPONENT_UNIT: i64 = 1 << EXPONENT;
const BIAS: i64 = f32::MAX_EXP as i64 - 1;
const NAN_SCALE: i64 = u8::MAX as i64;
/// What stands for the greatest magnitude of an fp8 block of zeros, whose scale must not be 0.
const LEAST_AMAX: f64 = 1e-10;

/// An `f16` has this many fewer bits of exponent than an `f32`. Its fields, moved to their places in one, give its value
/// over `F16_REBIAS`.
const F16_SHIFT: i64 = 3;
const F16_REBIAS: f64 = (1u128 << 112) as f64;
/// The least number that an `f16`'s exponent of infinity would give, if it were an ordinary exponent.
const BEYOND_F16: f64 = 65536.0;
const SIGN_BIT: i64 = i32::MIN as i64;
/// One unit of the high half of an `i32`.
const HALF_UNIT: i64 = 1 << 16;

/// The codes and the scales of blocks that span `dims`. MX scales and pairs of 4-bit codes are given as `u8`.
///
/// `values` has one input, or for 4-bit codes the even values and the odd. They were stored as `stored`.
pub(crate) fn quantizing<'a>(
    format: Format,
    values: &[Value<'a>],
    stored: DType,
    dims: &[isize],
) -> Vec<Value<'a>> {
    let values: Vec<_> = values.iter().map(|x| x.clone().to_dtype(DType::F32)).collect();
    let magnitudes = values.iter().map(|x| x.clone().abs());
    let amax = magnitudes.reduce(Value::maximum).expect("there is an input").peak(dims);
    let (largest, mantissa_bits) = limits(format.code_dtype());
    let Format::Mx(dtype, rule) = format else {
        // No quotient passes the largest code by enough to round beyond it.
        let scale = amax.maximum(LEAST_AMAX) / f64::from(largest);
        return vec![(&values[0] / &scale).to_dtype(format.code_dtype()), scale];
    };

    // A rule adds to the mantissa of `amax`, so that some mantissas carry into the exponent.
    let largest_bits = i64::from(largest.to_bits());
    let carry = match rule {
        ScaleRule::Floor => 0,
        ScaleRule::Ceil => EXPONENT_UNIT - 1 - largest_bits % EXPONENT_UNIT,
        ScaleRule::Even => EXPONENT_UNIT >> (mantissa_bits + 1),
    };
    let addend = carry - (largest_bits / EXPONENT_UNIT - BIAS) * EXPONENT_UNIT;
    let exponent = ((amax.clone().f32_bits() + addend) >> EXPONENT).maximum(0);
    let reciprocal = ((2 * BIAS - &exponent) * EXPONENT_UNIT).bits_as_f32().into_dyn();
    let is_finite = amax.clone().lt(if stored == DType::F16 { BEYOND_F16 } else { f64::INFINITY });

    let codes = if let [even, odd] = &values[..] {
        let pair = f4_code(even, &reciprocal) + f4_code(odd, &reciprocal) * (1 << 4);
        (pair & is_finite.clone().where_cond(0xff, 0).into_dyn()).to_dtype(DType::U8)
    } else {
        let scaled = &values[0] * (reciprocal + nan_unless_finite(&amax));
        scaled.clamp(-f64::from(largest), f64::from(largest)).to_dtype(dtype)
    };
    vec![codes, is_finite.where_cond(exponent.into_dyn(), NAN_SCALE).to::<u8>().into_dyn()]
}

/// The values of codes and their scales, in `f32`: one result, or for 4-bit codes the even values and the odd.
pub(crate) fn dequantizing<'a>(format: Format, codes: Value<'a>, scales: Value<'a>) -> Vec<Value<'a>> {
    let Format::Mx(dtype, _) = format else { return vec![codes * scales] };
    // The least scale is a subnormal number, and the greatest has the exponent of infinity.
    let power = (scales * EXPONENT_UNIT).maximum(EXPONENT_UNIT / 2).bits_as_f32().into_dyn();
    let scale = nan_unless_finite(&power) + power;
    match dtype {
        DType::F4E2M1x2 => [0, 4].map(|place| f4_value(&codes, place) * &scale).into(),
        _ => vec![codes * scale],
    }
}

/// The two `f16` or `bf16` of an `i32`, or `f32` of an `i64`, low half first. An `f16` that is not finite comes out as
/// `BEYOND_F16` or more.
pub(crate) fn halves_of<'a>(word: &Value<'a>, dtype: DType) -> [Value<'a>; 2] {
    if dtype == DType::F32 {
        return [word.clone(), word >> 32].map(|low| low.bits_as_f32().into_dyn());
    }
    [word * HALF_UNIT, word & -HALF_UNIT].map(|high| match dtype {
        DType::BF16 => high.bits_as_f32().into_dyn(),
        _ => {
            let fields = (high >> F16_SHIFT) & (SIGN_BIT + (-SIGN_BIT >> F16_SHIFT) - 1);
            (fields.bits_as_f32() * F16_REBIAS).into_dyn()
        }
    })
}

/// The integer that holds two values as `f16`, `bf16` or `f32`, the first in its low half.
pub(crate) fn word_of<'a>(pair: &[Value<'a>], dtype: DType) -> Value<'a> {
    if dtype == DType::F32 {
        // Storing an `f32` would have given each NaN these bits, on every device.
        let bits = |x: &Value<'a>| x.clone().is_nan().where_cond(!SIGN_BIT, x.clone().f32_bits());
        return (bits(&pair[0]).to::<u32>() | (bits(&pair[1]).to::<i64>() << 32)).into_dyn();
    }
    let high = |x: &Value<'a>| match x.clone().to_dtype(dtype) {
        rounded if dtype == DType::BF16 => rounded.f32_bits(),
        rounded => {
            let fields = (rounded * F16_REBIAS.recip()).f32_bits();
            (&fields * (1 << F16_SHIFT)) & (-SIGN_BIT - HALF_UNIT) | fields & SIGN_BIT
        }
    };
    ((high(&pair[0]) >> 16) & (HALF_UNIT - 1) | high(&pair[1])).into_dyn()
}

/// A type's largest code, and the bits in its mantissa.
fn limits(dtype: DType) -> (f32, u32) {
    match dtype {
        DType::F8E4M3 => (448.0, 3),
        DType::F8E4M3Fnuz => (240.0, 3),
        DType::F8E5M2 | DType::F8E5M2Fnuz => (57344.0, 2),
        _ => (F4_MAGNITUDES[F4_MAGNITUDES.len() - 1], 1),
    }
}

/// Otherwise 0.
fn nan_unless_finite<'a>(x: &Value<'a>) -> Value<'a> {
    x * 0.0
}

/// An integer whose low byte is the 4-bit code of `x * reciprocal`.
fn f4_code<'a>(x: &Value<'a>, reciprocal: &Value<'a>) -> Value<'a> {
    let magnitude = (x.clone().abs() * reciprocal).minimum(f64::from(limits(DType::F4E2M1x2).0));
    let exponent = (magnitude.clone().f32_bits() >> EXPONENT).maximum(BIAS);
    // The last place of this number is the step between codes at that exponent, so adding it rounds, and leaves the
    // count of steps in the low bits. Those begin at what the count lacks of the code: 2 for each exponent above 0.
    let rounder = exponent * (EXPONENT_UNIT + 2) + ((EXPONENT - 1) * EXPONENT_UNIT - 2 * BIAS);
    let sign = (x.clone().f32_bits() >> i64::from(u32::from(F4_SIGN).leading_zeros())) & i64::from(F4_SIGN);
    ((magnitude + rounder.bits_as_f32()).f32_bits() | sign).into_dyn()
}

/// The value of the 4-bit code that begins at bit `place` of `pair`.
fn f4_value<'a>(pair: &Value<'a>, place: i64) -> Value<'a> {
    // The product has two copies of the code. In an f32, one supplies the sign, and the other the lowest two bits of
    // the exponent and the highest of the mantissa. That is the code's value, but for the bias.
    const SIGN_COPY: i64 = 1 << 28;
    const MAGNITUDE_COPY: i64 = EXPONENT_UNIT / 2;
    let copies = (pair & (0xf << place)) * ((SIGN_COPY + MAGNITUDE_COPY) >> place);
    let fields = copies & (SIGN_BIT + 7 * MAGNITUDE_COPY);
    (fields.bits_as_f32() * f64::from(f32::MIN_POSITIVE).recip()).into_dyn()
}
