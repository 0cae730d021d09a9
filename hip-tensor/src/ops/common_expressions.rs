//! Lists the expressions that are folded at build time, and keeps the kernels' `expression/common.h` in step.

use std::{env, fs};

use kernels_hip::{Folded, HT_VECTOR_ITEMS};

use crate::{DType, Device, Dyn, Expr, IntoExpr, Op, Platform, Result, Tensor};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels-hip/kernels/expression/common.h");
const PREAMBLE: &str =
    "// Written by the test in hip-tensor/src/ops/common_expressions.rs, which lists these expressions.\n";

/// Values of `HtExpressionHeader::row_items`.
const MAP: &[u32] = &[0];
const ROWS: &[u32] = &[1];
const ROWS_AND_COLUMNS: &[u32] = &[1, HT_VECTOR_ITEMS];

/// Each with its name and the ways in which its rows may lie. Each costs about a second of every target's build,
/// so one is here only if the interpreter runs it well short of the memory's speed.
fn common<'a>([x, a, b]: &'a [Tensor<Dyn>; 3]) -> Vec<(&'static str, &'static [u32], Expr<'a, Dyn>)> {
    const LAST: [isize; 1] = [-1];
    vec![
        ("silu times up", MAP, x.silu() * a),
        ("gelu", MAP, x.gelu()),
        ("gelu_tanh", MAP, x.gelu_tanh()),
        ("sum", ROWS_AND_COLUMNS, x.sum(LAST)),
        ("mean", ROWS_AND_COLUMNS, x.mean(LAST)),
        ("max", ROWS_AND_COLUMNS, x.max(LAST)),
        ("min", ROWS, x.min(LAST)),
        ("argmax", ROWS_AND_COLUMNS, x.argmax(-1).into_dyn()),
        ("logsumexp", ROWS, x.logsumexp(LAST)),
        ("dot product", ROWS_AND_COLUMNS, (x * a).sum(LAST)),
        ("softmax", ROWS_AND_COLUMNS, x.softmax(LAST)),
        ("log_softmax", ROWS, x.log_softmax(LAST)),
        ("rms_norm", ROWS, x.rms_norm(LAST, a, 1e-6)),
        ("layer_norm", ROWS_AND_COLUMNS, x.layer_norm(LAST, a, b, 1e-6)),
    ]
}

fn definitions() -> Result<String> {
    let stream = Device::open(Platform::Cpu, 0)?.stream()?;
    let mut text = String::from(PREAMBLE);
    for dtype in [DType::F16, DType::BF16, DType::F32] {
        let tensor = || stream.zeros_dyn(dtype, [2, 2]);
        let inputs = [tensor()?, tensor()?, tensor()?];
        for (name, ways, expr) in common(&inputs) {
            let mut output = stream.eval(&expr)?;
            let program =
                Op::eval(expr.into_expr(), &mut output)?.evaluation.expect("it is an expression").program;
            text += &format!("\n// {name}, of {dtype}\n");
            text.extend(
                ways.iter()
                    .map(|&row_items| Folded { id: program.id, row_items }.definition(&program.as_type())),
            );
        }
    }
    Ok(text)
}

#[test]
fn the_kernels_fold_the_common_expressions() -> Result<()> {
    let definitions = definitions()?;
    if env::var_os("UPDATE_KERNELS").is_some() {
        fs::write(FILE, &definitions).unwrap();
    }
    assert!(fs::read_to_string(FILE).unwrap() == definitions, "run this test with UPDATE_KERNELS=1");
    Ok(())
}
