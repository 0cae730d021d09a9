//! Lists the expressions that are folded at build time, and keeps the kernels' `expression/common.h` in step.

use std::{env, fs};

use kernels_hip::*;

use super::quantize::programs::{dequantizing, halves_of, quantizing, word_of};
use crate::{DType, Device, Dyn, Expr, Format, IntoExpr, Op, Platform, Result, Tensor};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels-hip/kernels/expression/common.h");
const PREAMBLE: &str =
    "// Written by the test in hip-tensor/src/ops/common_expressions.rs, which lists these expressions.\n";

/// The kernels that an expression can have, each as a `Folded`'s `thread_rows` and `scope`.
type Variant = (u32, HtScope);
const MAP: Variant = (0, HT_SCOPE_PLAIN);
const ROWS: Variant = (1, HT_SCOPE_ANY);
const PLAIN_ROWS: Variant = (1, HT_SCOPE_PLAIN);
const RESIDENT_ROWS: Variant = (1, HT_SCOPE_PLAIN | HT_SCOPE_RESIDENT);
const LONG_ROWS: Variant = (1, HT_SCOPE_PLAIN | HT_SCOPE_RESTORING);
const SHORT_ROWS: Variant = (1, HT_SCOPE_PLAIN | HT_SCOPE_RESIDENT | HT_SCOPE_SHORT);
const COLUMNS: Variant = (HT_VECTOR_ITEMS, HT_SCOPE_ANY);
const PLAIN_COLUMNS: Variant = (HT_VECTOR_ITEMS, HT_SCOPE_PLAIN);
const RESIDENT_COLUMNS: Variant = (HT_VECTOR_ITEMS, HT_SCOPE_PLAIN | HT_SCOPE_RESIDENT);

type Common<'a> = (&'static str, &'static [Variant], Vec<Expr<'a, Dyn>>);

/// Each kernel adds to the time and size of every target's build, so one is here only if it is much used, and the
/// interpreter runs it well short of the memory's speed.
fn common<'a>(
    [x, a, b, codes, scales, bytes, exponents, mask, words]: &'a [Tensor<Dyn>; 9],
) -> Vec<Common<'a>> {
    const LAST: [isize; 1] = [-1];
    // Wider elements leave the interpreters more time, so they have fewer kernels.
    let is_half = x.dtype().size() == 2;
    let by_width = |half: &'static [Variant], single| if is_half { half } else { single };
    let mut common: Vec<Common> = vec![
        ("sum", &[ROWS, COLUMNS], vec![x.sum(LAST)]),
        ("mean", by_width(&[ROWS, PLAIN_COLUMNS], &[PLAIN_ROWS]), vec![x.mean(LAST)]),
        ("max", by_width(&[PLAIN_ROWS, COLUMNS], &[PLAIN_ROWS]), vec![x.max(LAST)]),
        ("min", &[PLAIN_ROWS], vec![x.min(LAST)]),
        ("argmax", by_width(&[ROWS], &[ROWS, PLAIN_COLUMNS]), vec![x.argmax(-1).into_dyn()]),
        ("argmin", &[PLAIN_ROWS], vec![x.argmin(-1).into_dyn()]),
        ("var", &[LONG_ROWS], vec![x.var(LAST)]),
        ("logsumexp", &[LONG_ROWS], vec![x.logsumexp(LAST)]),
        (
            "softmax",
            by_width(&[RESIDENT_ROWS, ROWS], &[RESIDENT_ROWS, LONG_ROWS, RESIDENT_COLUMNS]),
            vec![x.softmax(LAST)],
        ),
        ("log_softmax", by_width(&[RESIDENT_ROWS, LONG_ROWS], &[PLAIN_ROWS]), vec![x.log_softmax(LAST)]),
        ("rms_norm", &[RESIDENT_ROWS], vec![x.rms_norm(LAST, a, 1e-6)]),
        ("layer_norm", &[RESIDENT_ROWS], vec![x.layer_norm(LAST, a, b, 1e-6)]),
    ];
    if is_half {
        let [fp8, mxfp8] =
            ["f8e4m3-row", "mxfp8"].map(|name| name.parse::<Format>().expect("it is a format"));
        let bf16_pairs = halves_of(&words.into_expr(), DType::BF16);
        let fp4_pairs = dequantizing(Format::MXFP4, bytes.into_expr(), exponents.into_expr());
        let quantized = |format| quantizing(format, &[x.into_expr()], &LAST);
        let dequantized = |format, scales: &'a Tensor<Dyn>| {
            let values = dequantizing(format, codes.into_expr(), scales.into_expr());
            values.into_iter().map(|value| value.to_dtype(x.dtype())).collect()
        };
        common.extend::<Vec<Common>>(vec![
            ("greatest magnitude", &[PLAIN_ROWS], vec![x.abs().max(LAST)]),
            ("layer_norm of channels", &[RESIDENT_COLUMNS], vec![x.layer_norm(LAST, a, b, 1e-6)]),
            ("a residual and its rms_norm", &[RESIDENT_ROWS], vec![x + a, (x + a).rms_norm(LAST, b, 1e-6)]),
            ("dot product", &[RESIDENT_ROWS, PLAIN_ROWS, PLAIN_COLUMNS], vec![(x * a).sum(LAST)]),
            ("silu times up", &[MAP], vec![x.silu() * a]),
            ("silu", &[MAP], vec![x.silu()]),
            ("gelu", &[MAP], vec![x.gelu()]),
            ("gelu_tanh", &[MAP], vec![x.gelu_tanh()]),
            ("a bias and gelu_tanh", &[MAP], vec![(x + a).gelu_tanh()]),
            ("tanh", &[MAP], vec![x.tanh()]),
            (
                "a masked softmax",
                &[RESIDENT_ROWS],
                vec![mask.where_cond(x * 0.125, f64::NEG_INFINITY).softmax(LAST).into_dyn()],
            ),
            ("quantizing to fp8", &[RESIDENT_ROWS, LONG_ROWS], quantized(fp8)),
            (
                "rms_norm, quantized to fp8",
                &[RESIDENT_ROWS],
                quantizing(fp8, &[x.rms_norm(LAST, a, 1e-6)], &LAST),
            ),
            ("a group norm and silu", &[RESIDENT_ROWS], vec![x.layer_norm(LAST, a, b, 1e-6).silu()]),
            ("dequantizing fp8", &[MAP], dequantized(fp8, scales)),
            ("quantizing to MXFP8", &[RESIDENT_ROWS], quantized(mxfp8)),
            ("dequantizing MXFP8", &[MAP], dequantized(mxfp8, exponents)),
            ("quantizing bf16 to MXFP4", &[SHORT_ROWS], quantizing(Format::MXFP4, &bf16_pairs, &LAST)),
            ("dequantizing MXFP4 to bf16", &[MAP], vec![word_of(&fp4_pairs, DType::BF16)]),
        ]);
    }
    common
}

fn definitions() -> Result<String> {
    let stream = Device::open(Platform::Cpu, 0)?.stream()?;
    let mut text = String::from(PREAMBLE);
    for (dtype, types) in [(DType::F16, "f16 and bf16"), (DType::F32, "f32")] {
        let dtypes =
            [dtype, dtype, dtype, DType::F8E4M3, DType::F32, DType::U8, DType::U8, DType::Bool, DType::I32];
        let inputs = dtypes.map(|dtype| stream.zeros_dyn(dtype, [2, 2]).expect("there is room"));
        for (name, variants, exprs) in common(&inputs) {
            let mut outputs = stream.eval(exprs.clone())?;
            let op = Op::eval(exprs, &mut outputs)?;
            let program = op.evaluation.expect("it is an expression").program;
            text += &format!("\n// {name}, of {types}\n");
            for &(thread_rows, scope) in variants {
                text += &Folded { id: program.family, thread_rows, scope }.definition(&program.family_type());
            }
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
