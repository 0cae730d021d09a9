//! Views and contents for the operands of an expression.

use fastrand::Rng;
use hip_tensor::{DType, Layout, Stream};

use super::domain::VECTOR;
use super::program::{Signature, pick};
use crate::reference::{Value, encode};
use crate::views::{Array, Operand, chain, packed};

/// How the views of one case are drawn. The kernels are quickest, and so most special, where operands lie alike.
#[derive(Clone, Copy)]
pub enum Style {
    Packed,
    /// With a gap after each stretch of the last dim, which keeps the stretches aligned.
    Pitched,
    /// Packed, but some operands have their last two dims the other way round.
    Transposed,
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

    /// One in which every operand starts at an aligned address, as in a model.
    pub fn aligned(rng: &mut Rng) -> Self {
        match rng.u8(..8) {
            0 => Self::Pitched,
            1 => Self::Transposed,
            _ => Self::Packed,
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
            Self::Pitched if !shape.is_empty() && rng.bool() => (pitched(shape, rng.usize(1..3)), 0),
            Self::Transposed if shape.len() > 1 && rng.bool() => (transposed(shape), 0),
            Self::Packed | Self::Pitched | Self::Transposed => (packed(shape), 0),
            Self::Misaligned => (packed(shape), rng.usize(..32)),
            Self::Alike(seed) => (chain(&mut Rng::with_seed(seed), shape, is_input), 0),
            Self::Independent => (chain(rng, shape, is_input), if rng.bool() { 0 } else { rng.usize(..32) }),
        };
        Operand::filled(stream, *dtype, view, margin, |bytes| fill(rng, *dtype, shape, bytes))
    }
}

fn pitched(shape: &[usize], spare_vectors: usize) -> (Layout, Array) {
    let last = shape.len() - 1;
    let pitch = (shape[last].div_ceil(VECTOR) + spare_vectors) * VECTOR;
    let (layout, array) = packed(&[&shape[..last], &[pitch]].concat());
    (layout.slice(-1, ..shape[last]).unwrap(), array.along(last, shape[last], |i| i))
}

fn transposed(shape: &[usize]) -> (Layout, Array) {
    let rank = shape.len();
    let swapped = |dim: usize| if dim + 2 < rank { dim } else { 2 * rank - 3 - dim };
    let (layout, array) = packed(&(0..rank).map(|dim| shape[swapped(dim)]).collect::<Vec<_>>());
    (layout.transpose(-2, -1).unwrap(), Array::from_fn(shape, |index| array.at(|dim| index[swapped(dim)])))
}

/// What to add at each place of a packed buffer of `shape`. Often each index of one dim has an offset of its own, so
/// that of two rows in one thread, one may have a mean near zero and a moderate maximum, and the other neither.
fn offsets(rng: &mut Rng, shape: &[usize]) -> impl Fn(usize) -> f64 + use<> {
    let dim = rng.usize(..=shape.len());
    let (count, stretch) =
        (shape.get(dim).map_or(1, |&len| len.max(1)), shape.iter().skip(dim + 1).product::<usize>());
    let odds = pick(rng, &[0.0, 0.0, 0.0, 0.1, 0.5, 1.0]);
    let mut offset = || match rng.f64() < odds {
        // Sizes from a quarter to 4,000 lie on both sides of any threshold, and those near 88 are where `exp` overflows.
        true => {
            pick(rng, &[1.0, -1.0])
                * if rng.u8(..4) == 0 { rng.u8(70..110).into() } else { 2f64.powf(14.0 * rng.f64() - 2.0) }
        }
        false => 0.0,
    };
    let offsets: Vec<f64> = (0..count.min(67)).map(|_| offset()).collect();
    move |place| offsets[place / stretch.max(1) % count % offsets.len()]
}

/// Random bits alone would make nearly every float sum infinite, every product 0 and every `any` true.
fn fill(rng: &mut Rng, dtype: DType, shape: &[usize], bytes: &mut [u8]) {
    let usual: fn(&mut Rng) -> f64 = match rng.u8(..10) {
        2..8 if dtype == DType::Bool => |rng| rng.u8(..2).into(),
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
    let offset = offsets(rng, shape);
    (0..len).for_each(|place| put(place, usual(rng) + if dtype.is_float() { offset(place) } else { 0.0 }));
    // A few stand out, each of which a reduction must not miss.
    let rare = [0.0, -0.0, 3.0, -120.0, 120.0, f64::NEG_INFINITY, f64::INFINITY, f64::NAN];
    let kinds = rng.choice([5, 5, 5, 6, 8]).unwrap();
    for _ in 0..rng.usize(..8).min(len / 4) {
        put(rng.usize(..len), rare[rng.usize(..kinds)]);
    }
}
