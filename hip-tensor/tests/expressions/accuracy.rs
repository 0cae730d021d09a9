//! The maths functions, against the standard library and `libm` in f64.

use fastrand::Rng;
use hip_tensor::{DType, Element, Expr, IntoExpr, Stream, bf16, f16};

use crate::maths::{FUNCTIONS, Function};
use crate::stream;

const INFINITY: f64 = f64::INFINITY;
/// The arguments at which C prescribes a result, with their negatives.
const SPECIAL: [f64; 4] = [0.0, 1.0, INFINITY, f64::NAN];
/// Second operands: whole numbers that are odd and even, fractions, and the special ones.
const OTHERS: [f64; 8] = [0.0, 0.5, 1.0, 2.0, 3.0, 7.3125, INFINITY, f64::NAN];

type Exact = fn(f64, f64) -> f64;

/// The functions that are correctly rounded, with their numbers of operands. An f64 result of these that is rounded
/// to f32 is the right one for f32 too.
const CORRECTLY_ROUNDED: [(&str, usize, Exact); 8] = [
    ("sqrt", 1, |x, _| x.sqrt()),
    ("recip", 1, |x, _| x.recip()),
    ("floor", 1, |x, _| x.floor()),
    ("ceil", 1, |x, _| x.ceil()),
    ("trunc", 1, |x, _| x.trunc()),
    ("round", 1, |x, _| x.round_ties_even()),
    ("div", 2, |x, y| x / y),
    ("rem", 2, |x, y| x % y),
];

/// A type of argument.
trait Float: Element + Into<f64> {
    /// The type that its functions are computed in.
    const COMPUTED: DType = DType::F32;

    fn nearest(x: f64) -> Self;

    fn computed(x: f64) -> f64 {
        if Self::COMPUTED == DType::F64 { x } else { (x as f32).into() }
    }
}

impl Float for f16 {
    fn nearest(x: f64) -> Self {
        Self::from_f32(x as f32)
    }
}

impl Float for bf16 {
    fn nearest(x: f64) -> Self {
        Self::from_f32(x as f32)
    }
}

impl Float for f32 {
    fn nearest(x: f64) -> Self {
        x as f32
    }
}

impl Float for f64 {
    const COMPUTED: DType = DType::F64;

    fn nearest(x: f64) -> Self {
        x
    }
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

fn signed(magnitudes: &[f64]) -> impl Iterator<Item = f64> + Clone {
    magnitudes.iter().flat_map(|&x| [x, -x])
}

/// The function's values as it computes them. A result that is stored in `T` must be that value, rounded once.
fn evaluated<T: Float>(stream: &Stream, name: &str, operands: &[&[T]]) -> Vec<f64> {
    let len = operands[0].len();
    let tensors: Vec<_> = operands.iter().map(|values| stream.upload(values, [len]).unwrap()).collect();
    let expr = Expr::call(name, tensors.iter().map(|tensor| tensor.into_expr().into_dyn()), []);
    let (mut computed, mut stored) =
        (stream.zeros_dyn(T::COMPUTED, [len]).unwrap(), stream.zeros::<T>([len]).unwrap());
    // Apart, since the form that stores the argument's own type may have a kernel of its own.
    stream.eval_into(&expr, &mut computed).unwrap();
    stream.eval_into(&expr, &mut stored).unwrap();
    let computed = stream.download(&stream.to::<f64>(&computed).unwrap()).unwrap();
    for (i, stored) in stream.download(&stored).unwrap().into_iter().map(T::into).enumerate() {
        let (x, y): (f64, _) = (operands[0][i].into(), computed[i]);
        assert!(same(stored, T::nearest(y).into()), "{name}({x:e}) is {y:e}, but {stored:e} in {}", T::DTYPE);
    }
    computed
}

fn check<T: Float>(stream: &Stream, function: &Function, operands: &[&[T]]) {
    let (name, mut worst) = (function.name, 0f64);
    for (i, got) in evaluated(stream, name, operands).into_iter().enumerate() {
        let (x, y): (f64, f64) = (operands[0][i].into(), operands[operands.len() - 1][i].into());
        let exact = (function.exact)(x, y);
        // C prescribes a result at a zero or an infinity, and also `log(1)`, `pow(1, y)` and `pow(x, 1)`.
        let is_special = |x: f64| x == 0.0 || x.is_infinite() || x == 1.0;
        let is_prescribed = (is_special(x) || is_special(y)) && [0.0, 0.5, 1.0].contains(&exact.abs());
        let is_right = if is_prescribed || !exact.is_finite() {
            same(got, exact)
        } else {
            let tolerance = function.tolerance(T::COMPUTED, exact);
            let overflows = got.is_infinite() && got == T::computed(exact + tolerance.copysign(exact));
            worst = worst.max(if overflows { 0.0 } else { (got - exact).abs() / tolerance });
            overflows || (got - exact).abs() <= tolerance
        };
        assert!(is_right, "{name} of {x:e} (and {y:e}) in {} is {got:e}, not {exact:e}", T::DTYPE);
    }
    println!("{name} of {}: at worst {worst:.2} of the error allowed", T::DTYPE);
}

/// Checks each function of one operand on all of `x`, and each of two on all of `pairs`.
fn check_all<T: Float>(x: &[T], pairs: impl Iterator<Item = (T, T)>) {
    let special = signed(&SPECIAL).chain(signed(&[0.5, 2.0])).map(T::nearest);
    let special_pairs = special.clone().flat_map(|x| signed(&OTHERS).map(move |y| (x, T::nearest(y))));
    let (a, b): (Vec<T>, Vec<T>) = pairs.chain(special_pairs).unzip();
    let (stream, x): (_, Vec<T>) = (stream(), x.iter().copied().chain(special).collect());
    let operands = [&[&x[..]][..], &[&a[..], &b[..]][..]];
    for function in FUNCTIONS {
        check(&stream, function, operands[usize::from(function.name == "pow")]);
    }
    for (name, count, exact) in CORRECTLY_ROUNDED {
        let operands = operands[count - 1];
        for (i, got) in evaluated(&stream, name, operands).into_iter().enumerate() {
            let (x, y) = (operands[0][i].into(), operands[count - 1][i].into());
            let exact = T::computed(exact(x, y));
            assert!(
                same(got, exact),
                "{name} of {x:e} (and {y:e}) in {} is {got:e}, not {exact:e}",
                T::DTYPE
            );
        }
    }
}

/// Each value is also each operand of the binary functions, beside a random one and beside one of [`OTHERS`].
fn check_every<T: Float>(from_bits: fn(u16) -> T) {
    let (all, mut rng): (Vec<T>, _) = ((0..=u16::MAX).map(from_bits).collect(), Rng::with_seed(1));
    let others: Vec<T> = signed(&OTHERS).map(T::nearest).collect();
    let pairs = all.iter().flat_map(|&x| {
        let [any, other] = [&all, &others].map(|values| values[rng.usize(..values.len())]);
        [(x, any), (any, x), (x, other), (other, x)]
    });
    check_all(&all, pairs);
}

/// `overflow` is the power of two at which `T` overflows, and `underflow` that below which it is 0.
fn check_sample<T: Float>(from_bits: fn(u64) -> T, overflow: f64, underflow: f64) {
    const COUNT: usize = 150_000;
    let mut rng = Rng::with_seed(2);
    let draw = |rng: &mut Rng| {
        let (sign, unit) = (if rng.bool() { 1.0 } else { -1.0 }, rng.f64());
        T::nearest(match rng.u8(..8) {
            0 | 1 => return from_bits(rng.u64(..)),
            2 | 3 => sign * 10.0 * unit,
            4 => sign * (50.0 * unit - 40.0).exp2(),
            // Near 1, where the logarithms cancel.
            5 => sign + (rng.f64() - 0.5) * (-40.0 * unit).exp2(),
            // Near the zeros of the sine and the cosine.
            6 => sign * (24.0 * unit).exp2().round() * std::f64::consts::FRAC_PI_2,
            // Where the exponentials overflow, and pass through the subnormals.
            _ => {
                let power =
                    if sign > 0.0 { overflow + 1.0 - 2.0 * unit } else { underflow - 2.0 + 60.0 * unit };
                power * if rng.bool() { 1.0 } else { std::f64::consts::LN_2 }
            }
        })
    };
    let x: Vec<T> = (0..COUNT).map(|_| draw(&mut rng)).collect();
    let pairs = x.iter().map(|&x| match rng.u8(..3) {
        0 => (x, draw(&mut rng)),
        1 => (x, T::nearest(rng.i8(-9..=9).into())),
        // A power anywhere in the type's range.
        _ => (x, T::nearest((underflow + (overflow - underflow) * rng.f64()) / x.into().abs().log2())),
    });
    check_all(&x, pairs);
}

#[test]
fn every_f16_is_within_the_bounds() {
    check_every(f16::from_bits);
}

#[test]
fn every_bf16_is_within_the_bounds() {
    check_every(bf16::from_bits);
}

#[test]
fn a_sample_of_f32_is_within_the_bounds() {
    check_sample(|bits| f32::from_bits(bits as u32), 128.0, -150.0);
}

#[test]
fn a_sample_of_f64_is_within_the_bounds() {
    check_sample(f64::from_bits, 1024.0, -1075.0);
}

/// A quotient by one value for a whole row or tensor takes a quicker way on a GPU.
#[test]
fn a_quotient_by_a_shared_divisor_is_correctly_rounded() {
    const ROW: usize = 1024;
    let (stream, mut rng) = (stream(), Rng::with_seed(3));
    let mut draw = || if rng.bool() { f32::from_bits(rng.u32(..)) } else { rng.f32() * 900.0 - 450.0 };
    let special = signed(&SPECIAL).chain(signed(&[1e-45, 1e-38, 3e38])).map(|x| x as f32);
    let divisors: Vec<f32> = special.clone().chain((0..200).map(|_| draw())).collect();
    let row: Vec<f32> = special.chain(std::iter::repeat_with(draw)).take(ROW).collect();
    let (x, y) =
        (stream.upload(&row, [ROW]).unwrap(), stream.upload(&divisors, [divisors.len(), 1]).unwrap());
    for (got, &divisor) in crate::values(&stream, &x / &y).chunks(ROW).zip(&divisors) {
        let by_literal = crate::values(&stream, &x / f64::from(divisor));
        for (i, dividend) in row.iter().enumerate() {
            let is_right = |got: f32| same(got.into(), (dividend / divisor).into());
            assert!(is_right(got[i]) && is_right(by_literal[i]), "{dividend:e} / {divisor:e}");
        }
    }
}
