//! What a buffer holds before a case runs. None of it is converted by the library under test.

use hip_tensor::{DType, bf16, f16};
use rayon::prelude::*;

use super::Operand;

/// 2^64 over the golden ratio.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

impl Operand {
    /// Fills `bytes` with the contents of the case's buffer `number`, from `first_byte` on.
    pub fn write_contents(&self, number: usize, first_byte: usize, bytes: &mut [u8]) {
        if let Some(given) = &self.bytes {
            return bytes.copy_from_slice(&given.0[first_byte..][..bytes.len()]);
        }
        let dtype = self.dtype.real();
        let scalars = Scalars { bytes, size: dtype.size(), first: (first_byte / dtype.size()) as u64 };
        if let Some(below) = self.below {
            let step = scattering_step(below);
            return scalars.fill(|i| (u128::from(i + 1) * u128::from(step) % u128::from(below)) as u64);
        }
        // The pattern of docs/cases.md: each buffer has its own 2^48 counters, and a float is 24 random bits, scaled
        // to lie within ±128.
        let bits = |i: u64| split_mix(i + ((number as u64) << 48) + 1);
        let real = |i: u64| ((bits(i) >> 40) as i32 - (1 << 23)) as f32 / 65536.0;
        match dtype {
            DType::Bool => scalars.fill(|i| bits(i) & 1),
            DType::F8E4M3 => scalars.fill(|i| E4M3.round(real(i)).into()),
            DType::F8E5M2 => scalars.fill(|i| E5M2.round(real(i)).into()),
            DType::F8E4M3Fnuz => scalars.fill(|i| E4M3_FNUZ.round(real(i)).into()),
            DType::F8E5M2Fnuz => scalars.fill(|i| E5M2_FNUZ.round(real(i)).into()),
            DType::F16 => scalars.fill(|i| f16::from_f32(real(i)).to_bits().into()),
            DType::BF16 => scalars.fill(|i| bf16::from_f32(real(i)).to_bits().into()),
            DType::F32 => scalars.fill(|i| real(i).to_bits().into()),
            DType::F64 => scalars.fill(|i| f64::from(real(i)).to_bits()),
            _ => scalars.fill(bits),
        }
    }
}

/// A run of a buffer's scalars, of `size` bytes each.
struct Scalars<'a> {
    bytes: &'a mut [u8],
    size: usize,
    first: u64,
}

impl Scalars<'_> {
    /// Gives scalar `i` the low bytes of `value(i)`.
    fn fill(self, value: impl Fn(u64) -> u64 + Sync) {
        match self.size {
            1 => self.fill_sized::<1>(value),
            2 => self.fill_sized::<2>(value),
            4 => self.fill_sized::<4>(value),
            _ => self.fill_sized::<8>(value),
        }
    }

    fn fill_sized<const SIZE: usize>(self, value: impl Fn(u64) -> u64 + Sync) {
        /// The scalars that one thread of the pool fills at a time.
        const SHARE: usize = 1 << 15;
        self.bytes.as_chunks_mut::<SIZE>().0.par_chunks_mut(SHARE).enumerate().for_each(
            |(share, scalars)| {
                for (i, scalar) in (self.first + (share * SHARE) as u64..).zip(scalars) {
                    scalar.copy_from_slice(&value(i).to_le_bytes()[..SIZE]);
                }
            },
        );
    }
}

/// The SplitMix64 generator, with its published constants.
fn split_mix(counter: u64) -> u64 {
    let z = counter.wrapping_mul(GOLDEN);
    let z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ z >> 31
}

/// A step whose multiples, modulo `count`, take every value once before they repeat. Being near `count` over the
/// golden ratio, it puts neighbours far apart.
fn scattering_step(count: u64) -> u64 {
    fn gcd(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let mut step = ((u128::from(count) * u128::from(GOLDEN)) >> 64) as u64;
    while gcd(step, count) != 1 {
        step += 1;
    }
    step
}

struct Float8 {
    mantissa_bits: i32,
    bias: i32,
    has_negative_zero: bool,
}

const E4M3: Float8 = Float8 { mantissa_bits: 3, bias: 7, has_negative_zero: true };
const E5M2: Float8 = Float8 { mantissa_bits: 2, bias: 15, has_negative_zero: true };
const E4M3_FNUZ: Float8 = Float8 { mantissa_bits: 3, bias: 8, has_negative_zero: false };
const E5M2_FNUZ: Float8 = Float8 { mantissa_bits: 2, bias: 16, has_negative_zero: false };

impl Float8 {
    /// Rounds to nearest even. The pattern stays within ±128, which every format holds.
    fn round(&self, value: f32) -> u8 {
        // An f32 has 23 bits of mantissa, and an exponent bias of 127.
        let exponent = ((value.abs().to_bits() >> 23) as i32 - 127).max(1 - self.bias);
        let units_in_one = f32::from_bits(((127 + self.mantissa_bits - exponent) as u32) << 23);
        // The value in units of its last place. That count includes the leading 1, so adding it to the exponent
        // less one gives the code, even where rounding carries into the next exponent.
        let units = (value.abs() * units_in_one).round_ties_even() as i32;
        let magnitude = (((exponent + self.bias - 1) << self.mantissa_bits) + units) as u8;
        let is_negative = value < 0.0 && (magnitude != 0 || self.has_negative_zero);
        u8::from(is_negative) << 7 | magnitude
    }
}
