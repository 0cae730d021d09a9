use std::fmt;

use super::conversion::convert;
use super::{DType, F4E2M1x2, F8E8M0};

/// A factor or a fill value. Any Rust number converts into one; integers stay exact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar(Value);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl Scalar {
    pub(crate) const ZERO: Self = Self(Value::Signed(0));
    pub(crate) const ONE: Self = Self(Value::Signed(1));

    /// Its value, if it was made from an integer.
    #[inline]
    pub(crate) fn integer(self) -> Option<i128> {
        if matches!(self.0, Value::Float(_)) { None } else { self.whole() }
    }

    /// Its value, if that is a whole number in the range of i64 or u64.
    pub(crate) fn whole(self) -> Option<i128> {
        match self.0 {
            Value::Signed(value) => Some(value.into()),
            Value::Unsigned(value) => Some(value.into()),
            Value::Float(value) => {
                let in_range = (i64::MIN as f64..u64::MAX as f64).contains(&value);
                (in_range && value.fract() == 0.0).then_some(value as i128)
            }
        }
    }

    #[inline]
    pub(crate) fn is(self, whole: u8) -> bool {
        match self.0 {
            Value::Signed(value) => value == i64::from(whole),
            Value::Unsigned(value) => value == u64::from(whole),
            Value::Float(value) => value == f64::from(whole),
        }
    }

    /// The bits of the value when it is cast to the real type `to`.
    #[inline]
    pub(crate) fn cast_to(self, to: DType) -> u64 {
        // Factors are rounded on every call, so their two types take Rust's own conversion.
        macro_rules! cast {
            ($value:expr, $bits:expr, $from:ident) => {
                match to {
                    DType::F32 => ($value as f32).to_bits().into(),
                    DType::F64 => ($value as f64).to_bits(),
                    DType::F8E8M0 => F8E8M0::from_f32($value as f32).to_bits().into(),
                    DType::F4E2M1x2 => F4E2M1x2::from_f32([$value as f32; 2]).to_bits().into(),
                    _ => convert($bits, DType::$from, to),
                }
            };
        }
        match self.0 {
            Value::Signed(value) => cast!(value, value as u64, I64),
            Value::Unsigned(value) => cast!(value, value, U64),
            Value::Float(value) => cast!(value, value.to_bits(), F64),
        }
    }
}

macro_rules! from_numbers {
    ($variant:ident: $($type:ty),*) => {$(
        impl From<$type> for Scalar {
            fn from(value: $type) -> Self {
                Self(Value::$variant(value.into()))
            }
        }
    )*};
}

from_numbers!(Signed: i8, i16, i32, i64);
from_numbers!(Unsigned: bool, u8, u16, u32, u64);
from_numbers!(Float: half::f16, half::bf16, f32, f64);

impl From<usize> for Scalar {
    fn from(value: usize) -> Self {
        Self(Value::Unsigned(value as u64))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Signed(value) => value.fmt(f),
            Value::Unsigned(value) => value.fmt(f),
            Value::Float(value) => fmt::Debug::fmt(&value, f),
        }
    }
}
