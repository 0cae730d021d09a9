//! The two element types that only block-scaled formats have, as Rust values.

use std::fmt;

use super::float8::byte_methods;

/// The scale of an MX block: the byte `s` means 2^(s - 127), and 255 is NaN. It has no sign and no zero.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct F8E8M0(u8);

/// Two of OCP's 4-bit floats in one byte, the first in the low bits.
///
/// Codes 0 to 7 mean 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and bit 3 is the sign. There is no infinity and no NaN.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct F4E2M1x2(u8);

/// The bits in the mantissa of an `f32`, and so the place of its exponent.
pub(crate) const F32_MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;
pub(crate) const F4_MAGNITUDES: [f32; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
pub(crate) const F4_SIGN: u8 = 8;

impl F8E8M0 {
    /// The greatest scale that is at most the value's magnitude, or else the least of all. An infinity gives NaN.
    pub fn from_f32(value: f32) -> Self {
        Self((value.to_bits() >> F32_MANTISSA_BITS) as u8)
    }

    /// Its exact value.
    pub fn to_f32(self) -> f32 {
        match self.0 {
            0 => f32::MIN_POSITIVE / 2.0,
            u8::MAX => f32::NAN,
            exponent => f32::from_bits(u32::from(exponent) << F32_MANTISSA_BITS),
        }
    }
}

impl F4E2M1x2 {
    /// Rounds each to the nearest code, and a tie to the even one. Magnitudes stop at 6, and NaN gives a zero.
    pub fn from_f32(values: [f32; 2]) -> Self {
        let [low, high] = values.map(|value| {
            let rounds_past = |&code: &usize| {
                let middle = F4_MAGNITUDES[code].midpoint(F4_MAGNITUDES[code + 1]);
                value.abs() > middle || value.abs() == middle && code % 2 == 1
            };
            let magnitude = (0..F4_MAGNITUDES.len() - 1).take_while(rounds_past).count() as u8;
            magnitude | if value.is_sign_negative() { F4_SIGN } else { 0 }
        });
        Self(low | high << 4)
    }

    /// Their exact values.
    pub fn to_f32(self) -> [f32; 2] {
        [self.0, self.0 >> 4].map(|code| {
            let magnitude = F4_MAGNITUDES[usize::from(code % F4_SIGN)];
            if code & F4_SIGN == 0 { magnitude } else { -magnitude }
        })
    }
}

byte_methods!(F8E8M0 F4E2M1x2);
