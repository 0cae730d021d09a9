//! The maths functions in f64, from Rust's standard library and `libm`, each with the error that the manual allows.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use hip_tensor::DType;

/// A function that is not correctly rounded.
pub struct Function {
    pub name: &'static str,
    /// A function of one argument ignores the second.
    pub exact: fn(f64, f64) -> f64,
    /// The error that is allowed, in units in the last place.
    ulps: f64,
    /// A result that is smaller than this is allowed the error of one of this size.
    floor: f64,
}

const fn function(name: &'static str, ulps: f64, exact: fn(f64, f64) -> f64) -> Function {
    Function { name, exact, ulps, floor: 0.0 }
}

const fn activation(name: &'static str, exact: fn(f64, f64) -> f64) -> Function {
    Function { name, exact, ulps: 8.0, floor: 1.0 / 64.0 }
}

pub const FUNCTIONS: &[Function] = &[
    function("rsqrt", 2.0, |x, _| 1.0 / x.sqrt()),
    function("exp", 2.0, |x, _| x.exp()),
    function("exp2", 2.0, |x, _| x.exp2()),
    function("expm1", 2.0, |x, _| x.exp_m1()),
    function("log", 2.0, |x, _| x.ln()),
    function("log2", 2.0, |x, _| x.log2()),
    function("log1p", 2.0, |x, _| x.ln_1p()),
    function("sin", 2.0, |x, _| x.sin()),
    function("cos", 2.0, |x, _| x.cos()),
    function("tanh", 4.0, |x, _| x.tanh()),
    function("erf", 4.0, |x, _| libm::erf(x)),
    function("sigmoid", 4.0, |x, _| sigmoid(x)),
    function("pow", 4.0, pow),
    activation("silu", |x, _| x * sigmoid(x)),
    activation("gelu", |x, _| gelu(x)),
    activation("gelu_tanh", |x, _| gelu_tanh(x)),
    activation("softplus", |x, _| x.max(0.0) + (-x.abs()).exp().ln_1p()),
];

/// The exponential is of a negative number, so that it cannot overflow.
fn sigmoid(x: f64) -> f64 {
    let small = (-x.abs()).exp();
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

/// A number with twice the precision of an f64: the nearest f64, and what is left. The two forms of gelu magnify any
/// error in an inner product several times, which would hide the library's own error in f64.
#[derive(Clone, Copy)]
struct Precise(f64, f64);

impl Precise {
    fn times(self, x: f64) -> Self {
        Self(self.0 * x, self.0.mul_add(x, -self.0 * x) + self.1 * x)
    }

    fn plus(self, other: Self) -> Self {
        let (sum, larger, smaller) = (self.0 + other.0, self.0.max(other.0), self.0.min(other.0));
        Self(sum, larger - sum + smaller + self.1 + other.1)
    }
}

/// Beyond this, both forms of gelu are 0 or `x` to the last bit.
const GELU_ENDS: f64 = 40.0;

fn gelu(x: f64) -> f64 {
    let Precise(t, rest) =
        Precise(FRAC_1_SQRT_2, -4.833646656726457e-17).times(-x.clamp(-GELU_ENDS, GELU_ENDS));
    x * (0.5 * (libm::erfc(t) - rest * FRAC_2_SQRT_PI * (-t * t).exp()))
}

/// `x * sigmoid(sqrt(8 / pi) * (x + 0.044715 * x^3))`.
fn gelu_tanh(x: f64) -> f64 {
    const LINEAR: Precise = Precise(1.5957691216057308, -9.96930880911092e-17);
    const CUBIC: Precise = Precise(0.07135481627260025, -6.175149918155315e-19);
    let z = x.clamp(-GELU_ENDS, GELU_ENDS);
    let Precise(u, rest) = CUBIC.times(z).times(z).plus(LINEAR).times(z);
    x * (sigmoid(u) + rest * sigmoid(u) * sigmoid(-u))
}

/// C leaves open what a signalling NaN does, and the library treats it as a quiet one.
fn pow(x: f64, y: f64) -> f64 {
    if x == 1.0 || y == 0.0 { 1.0 } else { x.powf(y) }
}

impl Function {
    /// How far a result that is computed in `dtype`, f32 or f64, may lie from the finite value that `exact` gives.
    pub fn tolerance(&self, dtype: DType, exact: f64) -> f64 {
        let (least_normal, epsilon, ulps) = match dtype {
            // In f64 the reference has errors of its own.
            DType::F64 => (f64::MIN_POSITIVE, f64::EPSILON, self.ulps + 1.0),
            _ => (f32::MIN_POSITIVE.into(), f32::EPSILON.into(), self.ulps),
        };
        let size = exact.abs().max(self.floor).max(least_normal);
        let power_of_two = f64::from_bits(size.to_bits() & f64::INFINITY.to_bits());
        ulps * (power_of_two * epsilon)
    }
}
