use hip_tensor::{BinaryOp, Cast, DType, Factors, Op, Scalar};

use crate::Case;
use crate::moves::Indices;
use crate::reference::{Value, bits_of, cast_product, combine, decode, encode, same};
use crate::views::Operand;

fn value(operand: &Operand, i: usize) -> Value {
    decode(operand.view.dtype(), bits_of(operand.element(operand.positions.items[i])))
}

/// Checks that element `i` of `y` has become `result(y, i)`.
fn expect_computed(case: &Case, y: &mut Operand, what: &str, result: impl Fn(&Operand, usize) -> u64) {
    let dtype = y.view.dtype();
    for i in 0..y.view.len() {
        y.expect(i, &u128::from(result(y, i)).to_le_bytes()[..dtype.size()]);
    }
    assert!(
        y.agrees(case.stream, |a, b| a == b || dtype.is_float() && same(dtype, bits_of(a), bits_of(b))),
        "{what}"
    );
}

fn factor(case: &mut Case, dtype: DType) -> (Scalar, Value) {
    let whole = case.rng.i64(-2..=3);
    let real = if case.rng.bool() { whole as f64 } else { case.rng.f64() * 4.0 - 2.0 };
    if dtype.is_integer() {
        (whole.into(), Value::Whole(whole.into()))
    } else {
        (real.into(), Value::Real(real))
    }
}

pub fn set(case: &mut Case) {
    let (dtype, shape, whole) = (case.dtype(|_| true), case.shape(8), case.rng.u8(..100));
    let mut y = case.output(dtype, &shape);
    let what = case.run(Op::set(whole, &mut y.view));
    expect_computed(case, &mut y, &what, |_, _| {
        encode(dtype.real(), Value::Whole(whole.into()), false, false)
    });
}

/// `scale`, `transform`, and both forms of `op_tensor`.
pub fn blend(case: &mut Case) {
    let (dtype, shape) = (case.dtype(|dtype| dtype.is_integer() || dtype.is_float()), case.shape(8));
    let (a, b, mut c) = (case.input(dtype, &shape), case.input(dtype, &shape), case.output(dtype, &shape));
    let [alpha0, alpha1, beta] = [(); 3].map(|()| factor(case, dtype));
    let operators = [(BinaryOp::Add, '+'), (BinaryOp::Mul, '*'), (BinaryOp::Min, '<'), (BinaryOp::Max, '>')];
    let (op, operator) = case.rng.choice(operators).unwrap();
    let (factors, form) = (Factors::new(alpha0.0, alpha1.0, beta.0), case.rng.u8(..5));
    let what = case.run(match form {
        0 => Op::scale(alpha0.0, &mut c.view),
        1 => Op::transform(alpha0.0, &a.view, beta.0, &mut c.view),
        2 => Op::op_tensor_in_place(op, factors, &b.view, &mut c.view),
        _ => Op::op_tensor(op, factors, &a.view, &b.view, &mut c.view),
    });
    expect_computed(case, &mut c, &what, |c, i| {
        let term = |factor: (Scalar, Value), operand| combine(dtype, '*', factor.1, value(operand, i));
        let mut y = term(alpha0, if form == 0 || form == 2 { c } else { &a });
        if form >= 2 {
            y = combine(dtype, operator, y, term(alpha1, &b));
        }
        if form > 0 && beta.1.double() != 0.0 {
            y = combine(dtype, '+', y, term(beta, c));
        }
        encode(dtype, y, false, false)
    });
}

fn cast_operands(case: &mut Case) -> (Operand, Operand, [bool; 2]) {
    let ([from, to], shape) = ([(); 2].map(|()| case.dtype(|dtype| dtype.is_computable())), case.shape(8));
    (case.input(from, &shape), case.output(to, &shape), [case.rng.bool(), case.rng.bool()])
}

pub fn cast(case: &mut Case) {
    let (x, mut y, [saturate, nearest]) = cast_operands(case);
    let (from, to) = (x.view.dtype(), y.view.dtype());
    let is_scaled = case.rng.bool();
    let alpha = if is_scaled { factor(case, DType::F64).1.double() } else { 1.0 };
    let options = if is_scaled { Cast::scaled(alpha) } else { Cast::default() };
    let what = case.run(Op::cast(options.saturate(saturate).nearest(nearest), &x.view, &mut y.view));
    let clamps = saturate || is_scaled && to.is_integer();
    expect_computed(case, &mut y, &what, |_, i| {
        encode(to, cast_product(alpha, value(&x, i), from, to), clamps, nearest)
    });
}

pub fn affine(case: &mut Case) {
    let (x, mut y, [saturate, nearest]) = cast_operands(case);
    let ([scale, bias], has_bias) =
        ([(); 2].map(|()| case.input(DType::F32, x.view.shape())), case.rng.bool());
    let (options, to) = (Cast::default().saturate(saturate).nearest(nearest), y.view.dtype());
    let what = case.run(Op::affine_cast(
        options,
        &x.view,
        &scale.view,
        has_bias.then_some(&bias.view.view()),
        &mut y.view,
    ));
    expect_computed(case, &mut y, &what, |_, i| {
        let product = value(&x, i).single() * value(&scale, i).single();
        let result = if has_bias { product + value(&bias, i).single() } else { product };
        encode(to, Value::Real(result.into()), saturate, nearest)
    });
}

/// `index_copy_cast`.
pub fn scatter(case: &mut Case) {
    let ([from, to], indices) =
        ([(); 2].map(|()| case.dtype(|dtype| dtype.is_computable())), Indices::new(case));
    let (x, mut y) = (case.input(from, &indices.rows_shape), case.output(to, &indices.table_shape));
    let (alpha, saturate) = (case.rng.choice([1.0, -0.75]).unwrap(), case.rng.bool());
    let options = if alpha == 1.0 { Cast::default() } else { Cast::scaled(alpha) }.saturate(saturate);
    let op = Op::index_copy_cast(options, &x.view, indices.dim, &indices.view, &mut y.view);
    let what = case.run(op.map(|op| indices.option(op)));
    for &(row, entry) in &indices.moves {
        let bits = encode(to, cast_product(alpha, value(&x, row), from, to), saturate, false);
        y.expect(entry, &bits.to_le_bytes()[..to.size()]);
    }
    assert!(
        y.agrees(case.stream, |a, b| a == b || to.is_float() && same(to, bits_of(a), bits_of(b))),
        "{what}"
    );
}
