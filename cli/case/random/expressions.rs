//! Random `eval` cases: maps of a few inputs, reductions of those, and softmaxes and norms.

use fastrand::Rng;
use hip_tensor::DType::{self, *};
use serde_json::{Value, json};

use super::operands::{broadcasting, input, lengths, output};
use super::{chance, pick};
use crate::case::Operand;
use crate::case::line::{Line, OpName};

/// The types that models compute in.
pub const DTYPES: &[DType] = &[F16, F16, BF16, BF16, BF16, F32, F32, F32, F64, F8E4M3, U8, I32];

const CHEAP: &[&str] = &["abs", "neg", "relu", "floor", "round"];
const MATHS: &[&str] = &[
    "exp",
    "log",
    "sqrt",
    "rsqrt",
    "tanh",
    "sigmoid",
    "erf",
    "sin",
    "silu",
    "gelu",
    "gelu_tanh",
    "softplus",
];
const BINARY: &[&str] = &["add", "add", "sub", "mul", "mul", "div", "minimum", "maximum"];
const REDUCTIONS: &[&str] = &["sum", "sum", "mean", "var", "max", "min", "any", "logsumexp", "argmax"];
const OF_ROWS: &[&str] = &["softmax", "log_softmax", "rms_norm", "layer_norm"];

/// The function that a case ends with, if it reduces.
pub fn ending(rng: &mut Rng) -> Option<&'static str> {
    match rng.usize(..5) {
        0 | 1 => None,
        2 | 3 => Some(pick(rng, REDUCTIONS)),
        _ => Some(pick(rng, OF_ROWS)),
    }
}

/// A case of any size.
pub fn draw(rng: &mut Rng, ending: Option<&str>, dtype: DType, rank: usize) -> Line {
    let shape = lengths(rng, rank);
    let mut inputs = vec![input(rng, dtype, &shape)];
    let steps = if ending.is_some() { rng.usize(..3) } else { rng.usize(1..=5) };
    let map = (0..steps).fold(json!("x0"), |x, _| step(rng, x, &shape, &mut inputs));
    let result = if dtype.is_float() { dtype } else { F32 };
    let Some(name) = ending else {
        let outputs = vec![output(rng, result, &shape)];
        return Line { op: OpName::Eval, inputs, outputs, program: Some(vec![map]), ..Line::default() };
    };

    let count = if name == "argmax" || chance(rng, 0.6) { 1 } else { rng.usize(2..=rank) };
    let mut dims =
        if rng.bool() { (rank - count..rank).collect() } else { rng.choose_multiple(0..rank, count) };
    dims.sort_unstable();
    let part = |is_reduced| -> Vec<_> {
        (0..rank).map(|dim| if dims.contains(&dim) == is_reduced { shape[dim] } else { 1 }).collect()
    };
    let mut weights = || added(&mut inputs, Operand::packed(dtype, &part(true)));
    let (root, output) = match name {
        "rms_norm" => (json!([name, map, weights(), 1e-6]), output(rng, result, &shape)),
        "layer_norm" => (json!([name, map, weights(), weights(), 1e-5]), output(rng, result, &shape)),
        "softmax" | "log_softmax" => (json!([name, map]), output(rng, result, &shape)),
        "argmax" => (json!([name, map]), output(rng, I64, &part(false))),
        "any" => (json!([name, map]), output(rng, Bool, &part(false))),
        _ => (json!([name, map]), output(rng, result, &part(false))),
    };
    let reduce = Some(dims.iter().map(|&dim| dim as isize).collect());
    Line {
        op: OpName::Eval,
        inputs,
        outputs: vec![output],
        program: Some(vec![root]),
        reduce,
        ..Line::default()
    }
}

/// One more function of `x`, which may bring in another input.
fn step(rng: &mut Rng, x: Value, shape: &[usize], inputs: &mut Vec<Operand>) -> Value {
    let mut other = |rng: &mut Rng, dtype| {
        let shape = broadcasting(rng, shape);
        added(inputs, input(rng, dtype, &shape))
    };
    match rng.usize(..10) {
        0 => json!([pick(rng, CHEAP), x]),
        1..4 => json!([pick(rng, MATHS), x]),
        4 | 5 => json!([pick(rng, BINARY), x, pick(rng, &[0.125, -0.75, 30.0])]),
        6 => json!(["where", other(rng, Bool), x, 0]),
        _ => {
            let dtype = pick(rng, DTYPES);
            json!([pick(rng, BINARY), x, other(rng, dtype)])
        }
    }
}

/// The name that `operand` has once it is the last of `inputs`.
fn added(inputs: &mut Vec<Operand>, operand: Operand) -> String {
    inputs.push(operand);
    format!("x{}", inputs.len() - 1)
}
