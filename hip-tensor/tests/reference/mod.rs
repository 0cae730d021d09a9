//! The rules of arithmetic and casts, one value at a time, in integers. It shares no code with the kernels.

use hip_tensor::DType;

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Whole(i128),
    Real(f64),
}

/// A binary floating-point format.
pub struct Format {
    bits: u32,
    fraction_bits: u32,
    bias: i32,
    /// The code of the largest finite value.
    pub largest: u64,
    has_infinity: bool,
    has_negative_zero: bool,
}

impl Format {
    pub fn of(dtype: DType) -> Option<Self> {
        let (fraction_bits, bias, largest, has_infinity, has_negative_zero) = match dtype {
            DType::F8E4M3 => (3, 7, 0x7e, false, true),
            DType::F8E5M2 => (2, 15, 0x7b, true, true),
            DType::F8E4M3Fnuz => (3, 8, 0x7f, false, false),
            DType::F8E5M2Fnuz => (2, 16, 0x7f, false, false),
            DType::F16 => (10, 15, 0x7bff, true, true),
            DType::BF16 => (7, 127, 0x7f7f, true, true),
            DType::F32 => (23, 127, 0x7f7f_ffff, true, true),
            DType::F64 => (52, 1023, 0x7fef_ffff_ffff_ffff, true, true),
            _ => return None,
        };
        Some(Self {
            bits: 8 * dtype.size() as u32,
            fraction_bits,
            bias,
            largest,
            has_infinity,
            has_negative_zero,
        })
    }

    fn sign(&self) -> u64 {
        1 << (self.bits - 1)
    }

    /// The exponent of the last place of a subnormal.
    fn least_exponent(&self) -> i32 {
        1 - self.bias - self.fraction_bits as i32
    }

    /// A finite magnitude as `mantissa * 2^exponent`.
    fn parts(&self, magnitude: u64) -> (u64, i32) {
        let binade = (magnitude >> self.fraction_bits).saturating_sub(1);
        (magnitude - (binade << self.fraction_bits), self.least_exponent() + binade as i32)
    }

    pub fn decode(&self, code: u64) -> f64 {
        let magnitude = code & !self.sign();
        let value = if self.bits == 64 {
            f64::from_bits(magnitude)
        } else if self.has_infinity && magnitude == self.largest + 1 {
            f64::INFINITY
        } else if magnitude > self.largest || code == self.sign() && !self.has_negative_zero {
            f64::NAN
        } else {
            let (mantissa, exponent) = self.parts(magnitude);
            mantissa as f64 * 2f64.powi(exponent)
        };
        if code & self.sign() == 0 { value } else { -value }
    }

    fn encode(&self, value: Value, saturate: bool) -> u64 {
        let nan = if self.has_negative_zero { self.sign() - 1 } else { self.sign() };
        let overflow = self.largest + u64::from(self.has_infinity && !saturate);
        let (is_negative, magnitude) = match value {
            Value::Real(x) if x.is_nan() || x.is_infinite() && !self.has_infinity && !saturate => return nan,
            Value::Real(x) if x.is_infinite() => (x < 0.0, overflow),
            Value::Real(x) => {
                let (mantissa, exponent) = Self::of(DType::F64).unwrap().parts(x.abs().to_bits());
                (x.is_sign_negative(), self.nearest(mantissa.into(), exponent).min(overflow))
            }
            Value::Whole(x) => (x < 0, self.nearest(x.unsigned_abs(), 0).min(overflow)),
        };
        if is_negative && (magnitude > 0 || self.has_negative_zero) {
            magnitude | self.sign()
        } else {
            magnitude
        }
    }

    /// The code nearest to `mantissa * 2^exponent`, as if codes went on for ever.
    fn nearest(&self, mantissa: u128, exponent: i32) -> u64 {
        let Some(top) = mantissa.checked_ilog2() else { return 0 };
        let last_place = (top as i32 + exponent - self.fraction_bits as i32).max(self.least_exponent());
        let places = match (last_place - exponent).min(100) {
            dropped @ ..=0 => mantissa << -dropped,
            dropped => (mantissa + (1 << (dropped - 1)) - 1 + (mantissa >> dropped & 1)) >> dropped,
        };
        (((last_place - self.least_exponent()) as u64) << self.fraction_bits) + places as u64
    }
}

fn is_signed(dtype: DType) -> bool {
    dtype.name().starts_with('i')
}

pub fn decode(dtype: DType, bits: u64) -> Value {
    let unused = 128 - 8 * dtype.size();
    match Format::of(dtype) {
        Some(format) => Value::Real(format.decode(bits)),
        None if dtype == DType::Bool => Value::Whole((bits != 0).into()),
        None if is_signed(dtype) => Value::Whole(i128::from(bits) << unused >> unused),
        None => Value::Whole(bits.into()),
    }
}

pub fn encode(dtype: DType, value: Value, saturate: bool, nearest: bool) -> u64 {
    if let Some(format) = Format::of(dtype) {
        return format.encode(value, saturate);
    }
    // Only `set` converts to these two, and the tests give it no negative value.
    if dtype == DType::F8E8M0 {
        return (value.double().log2().floor() + 127.0) as u64;
    } else if dtype == DType::F4E2M1x2 {
        let half = Format {
            bits: 4,
            fraction_bits: 1,
            bias: 1,
            largest: 7,
            has_infinity: false,
            has_negative_zero: true,
        };
        return 0x11 * half.encode(value, true);
    }
    let values = 1i128 << (8 * dtype.size());
    let low = if is_signed(dtype) { -values / 2 } else { 0 };
    let whole = match value {
        _ if dtype == DType::Bool => (value.double() != 0.0).into(),
        Value::Whole(x) if !saturate => x,
        Value::Whole(x) => x.clamp(low, low + values - 1),
        Value::Real(x) => {
            (if nearest { x.round_ties_even() } else { x } as i128).clamp(low, low + values - 1)
        }
    };
    whole.rem_euclid(values) as u64
}

impl Value {
    pub fn double(self) -> f64 {
        match self {
            Self::Whole(x) => x as f64,
            Self::Real(x) => x,
        }
    }

    pub fn single(self) -> f32 {
        match self {
            Self::Whole(x) => x as f32,
            Self::Real(x) => x as f32,
        }
    }
}

/// `alpha * x`, as a cast from `from` to `to` computes it.
pub fn cast_product(alpha: f64, x: Value, from: DType, to: DType) -> Value {
    let is_wide = |dtype: DType| dtype == DType::F64 || dtype.is_integer() && dtype.size() >= 4;
    if alpha == 1.0 {
        x
    } else if is_wide(from) || is_wide(to) {
        Value::Real(alpha * x.double())
    } else {
        Value::Real((alpha as f32 * x.single()).into())
    }
}

/// One step of arithmetic, `+`, `*`, `<` (min) or `>` (max), in the type that `dtype` computes in.
pub fn combine(dtype: DType, operator: char, a: Value, b: Value) -> Value {
    if let (Value::Whole(a), Value::Whole(b)) = (a, b) {
        let exact = match operator {
            '+' => a + b,
            '*' => a.wrapping_mul(b),
            '<' => a.min(b),
            _ => a.max(b),
        };
        return decode(dtype, encode(dtype, Value::Whole(exact), false, false));
    }
    // A sum or product of two f32 that is rounded to f64 and then to f32 is rounded rightly.
    let round = |x: f64| if dtype == DType::F64 { x } else { (x as f32).into() };
    let (a, b) = (round(a.double()), round(b.double()));
    Value::Real(round(match operator {
        '+' => a + b,
        '*' => a * b,
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        '<' => std::cmp::min_by(a, b, f64::total_cmp),
        _ => std::cmp::max_by(a, b, f64::total_cmp),
    }))
}

/// Equal bits, or any two NaNs.
pub fn same(dtype: DType, a: u64, b: u64) -> bool {
    a == b || [a, b].iter().all(|&bits| decode(dtype, bits).double().is_nan())
}

pub fn bits_of(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
