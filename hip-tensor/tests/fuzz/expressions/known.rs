//! What the manual's rules say of one value, and of a function of such values.
//!
//! Most functions have one right result. The maths functions and float sums may be a little off, so from there on
//! the reference carries the least and the greatest value that the rules allow.

use std::cmp::Ordering;

use hip_tensor::DType;

use crate::maths::Function;
use crate::reference::{Value, decode, encode};

#[derive(Clone, Copy, Debug)]
pub enum Known {
    Exactly(Value),
    /// A finite float from the first to the second.
    Between(f64, f64),
    /// The rules allow too much to say, as for the comparison of two floats that may or may not be equal.
    Unknown,
}

use Known::*;

/// Rounds to the float type `dtype`. For one addition, product, quotient or root, going by way of f64 does no harm.
pub fn rounded(dtype: DType, x: f64) -> f64 {
    if dtype == DType::F64 { x } else { (x as f32).into() }
}

impl Known {
    pub fn real(x: f64) -> Self {
        Exactly(Value::Real(x))
    }

    pub fn whole(x: impl Into<i128>) -> Self {
        Exactly(Value::Whole(x.into()))
    }

    /// Any float of `dtype` from `low` to `high`.
    pub fn between(dtype: DType, low: f64, high: f64) -> Self {
        Self::real(rounded(dtype, low)).or(Self::real(rounded(dtype, high)))
    }

    pub fn bounds(self) -> Option<(f64, f64)> {
        match self {
            Exactly(value) => Some((value.double(), value.double())),
            Between(low, high) => Some((low, high)),
            Unknown => None,
        }
    }

    /// Either value, or one between them.
    fn or(self, other: Self) -> Self {
        match (self, other, self.bounds().zip(other.bounds())) {
            (Exactly(Value::Whole(a)), Exactly(Value::Whole(b)), _) if a == b => self,
            (Exactly(Value::Whole(_)), ..) | (.., None) => Unknown,
            (Exactly(Value::Real(a)), Exactly(Value::Real(b)), _)
                if a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan() =>
            {
                self
            }
            (.., Some(((a, b), (c, d)))) if [a, b, c, d].iter().all(|x| x.is_finite()) => {
                Between(std::cmp::min_by(a, c, f64::total_cmp), std::cmp::max_by(b, d, f64::total_cmp))
            }
            _ => Unknown,
        }
    }

    /// All that `function` may give, if it rises or falls steadily on each side of zero.
    pub fn map(self, function: impl Fn(Value) -> Self) -> Self {
        let at = |x| function(Value::Real(x));
        match self {
            Exactly(value) => function(value),
            Between(low, high) if low <= 0.0 && 0.0 <= high => at(low).or(at(high)).or(at(0.0)).or(at(-0.0)),
            Between(low, high) => at(low).or(at(high)),
            Unknown => Unknown,
        }
    }

    /// Anything within `epsilons` of a float of `dtype`, as a share of its size plus `floor`.
    pub fn loosened(self, dtype: DType, epsilons: f64) -> Self {
        let error = |x: f64| epsilons * epsilon(dtype) * x.abs();
        match self.bounds() {
            Some((low, high)) if high.is_finite() => {
                Self::between(dtype, low - error(low), high + error(high))
            }
            _ => self,
        }
    }

    /// What is read back from an element of `dtype` that it was stored in.
    pub fn cast(self, dtype: DType) -> Self {
        self.map(|value| match dtype {
            DType::F32 => Self::real(value.single().into()),
            _ => Exactly(decode(dtype, encode(dtype, value, false, false))),
        })
    }

    pub fn allows(self, value: Value) -> bool {
        match self {
            Exactly(_) => matches!(self.or(Exactly(value)), Exactly(_)),
            Between(low, high) => (low..=high).contains(&value.double()),
            Unknown => true,
        }
    }
}

/// A function of one or two operands, which have the type that it computes in. One of one ignores the second.
pub type Rule = Box<dyn Fn(Known, Known) -> Known>;

/// Whether two values are in an order, which is `None` where one is NaN.
pub fn comparison(holds: fn(Option<Ordering>) -> bool) -> Rule {
    Box::new(move |a, b| match (a, b, a.bounds().zip(b.bounds())) {
        (Exactly(Value::Whole(a)), Exactly(Value::Whole(b)), _) => Known::whole(holds(Some(a.cmp(&b)))),
        (Exactly(a), Exactly(b), _) => Known::whole(holds(a.double().partial_cmp(&b.double()))),
        (.., Some(((a, b), (c, d)))) if !(a <= d && c <= b) => Known::whole(holds(a.partial_cmp(&c))),
        _ => Unknown,
    })
}

/// A function of integers or bools, which wraps.
pub fn of_integers(name: &str, dtype: DType) -> Option<Rule> {
    let function: fn(i128, i128, i128) -> i128 = match name {
        "add" => |a, b, _| a + b,
        "sub" => |a, b, _| a - b,
        "mul" => |a, b, _| a.wrapping_mul(b),
        "div" => |a, b, _| a.checked_div(b).unwrap_or(0),
        "rem" => |a, b, _| a.checked_rem(b).unwrap_or(a),
        "neg" => |a, _, _| -a,
        "abs" => |a, _, _| a.abs(),
        "sign" => |a, _, _| a.signum(),
        "minimum" => |a, b, _| a.min(b),
        "maximum" => |a, b, _| a.max(b),
        "floor" | "ceil" | "trunc" | "round" => |a, _, _| a,
        "and" => |a, b, _| a & b,
        "or" => |a, b, _| a | b,
        "xor" => |a, b, _| a ^ b,
        "not" if dtype == DType::Bool => |a, _, _| 1 - a,
        "not" => |a, _, _| !a,
        "shl" => |a, b, width| a << if (0..width).contains(&b) { b } else { width },
        "shr" => |a, b, width| a >> if (0..width).contains(&b) { b } else { width },
        _ => return None,
    };
    let width = 8 * dtype.size() as i128;
    Some(Box::new(move |a, b| match (a, b) {
        (Exactly(Value::Whole(a)), Exactly(Value::Whole(b))) => {
            Known::whole(function(a, b, width)).cast(dtype)
        }
        _ => Unknown,
    }))
}

/// A function of floats that is correctly rounded.
pub fn of_floats(name: &str, dtype: DType) -> Option<Rule> {
    let function: fn(f64, f64) -> f64 = match name {
        "add" => |a, b| a + b,
        "sub" => |a, b| a - b,
        "mul" => |a, b| a * b,
        "div" => |a, b| a / b,
        "rem" => |a, b| a % b,
        "neg" => |a, _| -a,
        "abs" => |a, _| a.abs(),
        "sign" => |a, _| if a == 0.0 { a } else { a.signum() },
        "minimum" => {
            |a, b| if a.is_nan() || b.is_nan() { a + b } else { std::cmp::min_by(a, b, f64::total_cmp) }
        }
        "maximum" => {
            |a, b| if a.is_nan() || b.is_nan() { a + b } else { std::cmp::max_by(a, b, f64::total_cmp) }
        }
        "floor" => |a, _| a.floor(),
        "ceil" => |a, _| a.ceil(),
        "trunc" => |a, _| a.trunc(),
        "round" => |a, _| a.round_ties_even(),
        "sqrt" => |a, _| a.sqrt(),
        "recip" => |a, _| a.recip(),
        _ => return None,
    };
    Some(over_ranges(name != "rem", move |a, b| Known::real(rounded(dtype, function(a, b)))))
}

/// A function of floats that may be a few units in the last place off.
pub fn approximate(function: &'static Function, dtype: DType) -> Rule {
    let within = move |a, b, slack: f64| match (function.exact)(a, b) {
        // Twice the tolerance covers the arguments in between, whose results may be larger.
        y if y.is_finite() => {
            let error = 2.0 * function.tolerance(dtype, y) + slack;
            Known::between(dtype, y - error, y + error)
        }
        y => Known::real(y),
    };
    match function.name {
        // These rise and fall, but never with a slope above 2.
        "sin" | "cos" | "silu" | "gelu" | "gelu_tanh" => Box::new(move |a, _| match a {
            Exactly(a) => within(a.double(), 0.0, 0.0),
            Between(low, high) => within(low, 0.0, 2.0 * (high - low)),
            Unknown => Unknown,
        }),
        name => over_ranges(name != "pow", move |a, b| within(a, b, 0.0)),
    }
}

/// Only a function that [`Known::map`] can take, in each operand, is steady.
fn over_ranges(is_steady: bool, function: impl Fn(f64, f64) -> Known + 'static) -> Rule {
    Box::new(move |a, b| match (a, b) {
        (Exactly(a), Exactly(b)) => function(a.double(), b.double()),
        _ if is_steady => a.map(|a| b.map(|b| function(a.double(), b.double()))),
        _ => Unknown,
    })
}

/// The sum of floats, in a tree with `levels` levels of any arrangement.
pub fn sum(row: &[Known], dtype: DType, levels: u32) -> Known {
    let Some(bounds) = row.iter().map(|x| x.bounds()).collect::<Option<Vec<_>>>() else { return Unknown };
    let (lows, highs): (Vec<f64>, Vec<f64>) = bounds.iter().copied().unzip();
    let (low, high) = (pairwise(&lows), pairwise(&highs));
    let size: f64 = bounds.iter().map(|(a, b)| a.abs().max(b.abs())).filter(|x| x.is_finite()).sum();
    let are_whole = lows == highs && lows.iter().all(|x| x.fract() == 0.0);
    match () {
        _ if rounded(dtype, 2.0 * size).is_infinite() => Unknown,
        // Small whole numbers add exactly in any order.
        _ if !low.is_finite() || are_whole && size * epsilon(dtype) < 1.0 => Known::between(dtype, low, high),
        // Each level is off by at most half an epsilon, and in f64 so is the reference.
        _ => {
            let error = f64::from(levels) * epsilon(dtype) * size;
            Known::between(dtype, low - error, high + error)
        }
    }
}

fn pairwise(terms: &[f64]) -> f64 {
    match terms {
        [] => 0.0,
        [term] => *term,
        _ => pairwise(&terms[..terms.len() / 2]) + pairwise(&terms[terms.len() / 2..]),
    }
}

/// The product of floats, in any order.
pub fn product(row: &[Known], dtype: DType) -> Known {
    let factor = |x: &Known| x.bounds().filter(|_| matches!(x, Exactly(_))).map(|(low, _)| low);
    let Some(factors) = row.iter().map(factor).collect::<Option<Vec<_>>>() else { return Unknown };
    // Whether a part of it overflows or underflows may depend on the order.
    let doublings: f64 = factors.iter().map(|x| x.abs().log2().abs()).filter(|x| x.is_finite()).sum();
    let roundings = factors.iter().filter(|x| x.abs() != 1.0).count() as f64;
    match factors.iter().product::<f64>() {
        _ if doublings > 120.0 => Unknown,
        exact if exact.is_normal() => {
            let error = roundings * epsilon(dtype) * exact.abs();
            Known::between(dtype, exact - error, exact + error)
        }
        exact => Known::real(exact),
    }
}

fn epsilon(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}

/// The first index of the value that is `wanted` beside all the others, or of the first NaN.
pub fn first_extreme(row: &[Known], wanted: Ordering) -> Known {
    let order = |a: Known, b: Known| match (a, b, a.bounds().zip(b.bounds())) {
        (Exactly(Value::Whole(a)), Exactly(Value::Whole(b)), _) => Some(a.cmp(&b)),
        (Exactly(a), Exactly(b), _) => a.double().partial_cmp(&b.double()),
        (.., Some(((a, b), (c, d)))) if b < c || d < a => a.partial_cmp(&c),
        _ => None,
    };
    if row.iter().any(|x| matches!(x, Unknown)) {
        return Unknown;
    }
    if let Some(nan) = row.iter().position(|x| matches!(x, Exactly(x) if x.double().is_nan())) {
        return Known::whole(nan as u64);
    }
    let best =
        (0..row.len()).fold(0, |best, i| if order(row[i], row[best]) == Some(wanted) { i } else { best });
    let is_clear = (0..row.len()).all(|i| i == best || order(row[i], row[best]).is_some());
    if is_clear { Known::whole(best as u64) } else { Unknown }
}
