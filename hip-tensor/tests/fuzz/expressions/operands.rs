//! Views and contents for the operands of an expression.

use fastrand::Rng;
use hip_tensor::{DType, Stream};

use super::program::Signature;
use crate::reference::{Value, encode};
use crate::views::{Operand, chain, packed};

/// How the views of one case are drawn. The kernels are quickest, and so most special, where operands lie alike.
#[derive(Clone, Copy)]
pub enum Style {
    Packed,
    /// Packed, but starting anywhere.
    Misaligned,
    /// Each view is drawn from this seed, which gives all the same order of dims.
    Alike(u64),
    Independent,
}

impl Style {
    pub fn random(rng: &mut Rng) -> Self {
        match rng.u8(..8) {
            0 | 1 => Self::Packed,
            2 => Self::Misaligned,
            3 => Self::Alike(rng.u64(..)),
            _ => Self::Independent,
        }
    }

    pub fn operand(
        self,
        rng: &mut Rng,
        stream: &Stream,
        (dtype, shape): &Signature,
        is_input: bool,
    ) -> Operand {
        let (view, margin) = match self {
            Self::Packed => (packed(shape), 0),
            Self::Misaligned => (packed(shape), rng.usize(..32)),
            Self::Alike(seed) => (chain(&mut Rng::with_seed(seed), shape, is_input), 0),
            Self::Independent => (chain(rng, shape, is_input), if rng.bool() { 0 } else { rng.usize(..32) }),
        };
        Operand::filled(stream, *dtype, view, margin, |bytes| fill(rng, *dtype, bytes))
    }
}

/// Random bits alone would make nearly every float sum infinite, every product 0 and every `any` true.
fn fill(rng: &mut Rng, dtype: DType, bytes: &mut [u8]) {
    let usual: fn(&mut Rng) -> f64 = match rng.u8(..10) {
        0 | 1 if !dtype.is_float() => return rng.fill(bytes),
        0 => return rng.fill(bytes),
        // These add exactly, and tie often.
        1..4 => |rng| rng.i8(-8..=8).into(),
        4 => |rng| if rng.bool() { 1.0 } else { -1.0 },
        5 => |_| 0.0,
        6 => |rng| 100.0 * rng.f64(),
        _ => |rng| 8.0 * rng.f64() - 4.0,
    };
    let (size, len) = (dtype.size(), bytes.len() / dtype.size());
    let mut put = |place: usize, x: f64| {
        let bits = encode(dtype, Value::Real(x), false, false);
        bytes[place * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    };
    (0..len).for_each(|place| put(place, usual(rng)));
    // A few stand out, each of which a reduction must not miss.
    let rare = [0.0, -0.0, 3.0, -120.0, 120.0, f64::NEG_INFINITY, f64::INFINITY, f64::NAN];
    let kinds = rng.choice([5, 5, 5, 6, 8]).unwrap();
    for _ in 0..rng.usize(..8).min(len / 4) {
        put(rng.usize(..len), rare[rng.usize(..kinds)]);
    }
}
