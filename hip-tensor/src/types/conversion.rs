//! How a cast is described to the kernels.

use bytemuck::Zeroable;
use kernels_hip::*;

use super::{DType, Scalar};

/// The options of a cast: `y = convert(alpha * x)`.
///
/// ```
/// # use hip_tensor::Cast;
/// let quantise = Cast::scaled(127.0 / 6.0).saturate(true).nearest(true);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cast {
    alpha: Scalar,
    /// Whether a factor was given. One of 1 needs no product, but must clamp as any other factor does.
    is_scaled: bool,
    saturate: bool,
    nearest: bool,
}

impl Default for Cast {
    /// No product, and the rules of Rust's `as`.
    fn default() -> Self {
        Self { is_scaled: false, ..Self::scaled(Scalar::ONE) }
    }
}

impl Cast {
    /// Multiplies by `alpha` first: in f64 if either type is f64 or an integer of 32 or 64 bits, else in f32.
    /// A factor of 1 is exact. An integer result clamps, whatever the factor.
    pub fn scaled(alpha: impl Into<Scalar>) -> Self {
        Self { alpha: alpha.into(), is_scaled: true, saturate: false, nearest: false }
    }

    /// Whether integers clamp rather than wrap, and floats stop at their largest finite value.
    #[must_use]
    pub fn saturate(self, saturate: bool) -> Self {
        Self { saturate, ..self }
    }

    /// Whether a float goes to the nearest integer (ties to even) rather than towards zero.
    #[must_use]
    pub fn nearest(self, nearest: bool) -> Self {
        Self { nearest, ..self }
    }

    /// Whether casting `dtype` to itself copies its bits.
    #[inline]
    pub(crate) fn keeps_bits(&self, dtype: DType) -> bool {
        self.alpha.is(1) && dtype != DType::Bool && !(self.saturate && dtype.is_float())
    }

    /// Chooses among the three ways to cast: through f32, through f64, or from integer to integer by a clamp.
    #[inline]
    pub(crate) fn formula(&self, from: DType, to: DType) -> HtFormula {
        // Whether it has values that f32 cannot hold.
        let is_wide = |dtype: DType| dtype.size() >= 4 && dtype != DType::F32;
        if !self.alpha.is(1) {
            return self.product(from, to, is_wide(from) || is_wide(to));
        }
        let (Some(source), Some(target)) = (from.range(), to.range()) else {
            let mut formula = self.product(from, to, is_wide(from));
            formula.flags |= HT_ROUNDS_ONCE;
            return formula;
        };
        // Clamping to the source's own range changes nothing, which leaves the store to wrap.
        let limits = if self.saturate || self.is_scaled || to == DType::Bool { &target } else { &source };
        let (low, high) = (*source.start().max(limits.start()), *source.end().min(limits.end()));
        HtFormula {
            constant: [high as u64, 0, 0],
            // The kernel takes the lower bound to be `-high - 1` if this is signed, and otherwise 0.
            to: if low < 0 { HT_SIGNED } else { HT_UNSIGNED },
            operation: HT_CAST_INTEGER,
            // For bool, a negative value is read as a large one, so that it clamps to 1 and not to 0.
            from: if to == DType::Bool { HT_UNSIGNED } else { from.code() },
            ..HtFormula::zeroed()
        }
    }

    /// The formula that multiplies in f64, or else in f32.
    #[inline]
    pub(crate) fn product(&self, from: DType, to: DType, in_f64: bool) -> HtFormula {
        let flag = |is_set: bool, flag: HtFlag| if is_set { flag } else { 0 };
        HtFormula {
            constant: [self.alpha.cast_to(if in_f64 { DType::F64 } else { DType::F32 }), 0, 0],
            operation: if in_f64 { HT_CAST_DOUBLE } else { HT_CAST_SINGLE },
            flags: flag(self.saturate, HT_SATURATE) | flag(self.nearest, HT_NEAREST),
            from: from.code(),
            to: to.code(),
        }
    }
}

/// Casts one real value, given and returned as bits, with the kernels' own code.
pub(crate) fn convert(bits: u64, from: DType, to: DType) -> u64 {
    cast_one(&Cast::default().formula(from, to), from.size() as u32, to.size() as u32, bits)
}
