//! The 8-bit floats, as Rust values.

use std::fmt;

use super::conversion::convert;
use super::{DType, Scalar};

/// What every type of one byte has, given its `to_f32`.
macro_rules! byte_methods {
    ($($name:ident)*) => {$(
        impl $name {
            /// The value with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// Its bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.to_f32(), f)
            }
        }
    )*};
}
pub(super) use byte_methods;

macro_rules! float8 {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            /// Rounds as a cast on the device does.
            pub fn from_f32(value: f32) -> Self {
                Self(convert(value.to_bits().into(), DType::F32, DType::$name) as u8)
            }

            /// Its exact value.
            pub fn to_f32(self) -> f32 {
                f32::from_bits(convert(self.0.into(), DType::$name, DType::F32) as u32)
            }
        }

        impl From<$name> for Scalar {
            fn from(value: $name) -> Self {
                value.to_f32().into()
            }
        }

        byte_methods!($name);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.to_f32(), f)
            }
        }
    )*};
}

float8! {
    /// OCP's 8-bit float with 4 exponent bits ("fn"): up to 448, with NaN but no infinity.
    F8E4M3
    /// OCP's 8-bit float with 5 exponent bits: up to 57344, with NaN and infinity.
    F8E5M2
    /// MI300's 8-bit float with 4 exponent bits: up to 240, with one NaN, no infinity and no -0.
    F8E4M3Fnuz
    /// MI300's 8-bit float with 5 exponent bits: up to 57344, with one NaN, no infinity and no -0.
    F8E5M2Fnuz
}
