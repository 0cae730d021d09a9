//! Lists the expressions that are folded at build time, and keeps the kernels' `expression/common.h` in step.

use std::{env, fs};

use kernels_hip::*;

use super::quantize::programs::{dequantizing, halves_of, quantizing, word_of};
use crate::plan::{Allowed, Expression, ExpressionPlan, Form, OperandInfo, Tuning};
use crate::program::{BLOCK_ITEMS, Program};
use crate::{DType, Device, Dyn, Expr, Format, IntoExpr, Op, Platform, Result, Tensor};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels-hip/kernels/expression/common.h");
const PREAMBLE: &str =
    "// Written by the test in hip-tensor/src/ops/common_expressions.rs, which lists these expressions.\n";

/// A kernel that an expression can have, as a [`Folded`]'s `thread_rows` and `scope`, and the ways of its inputs. Those
/// that are not listed have the first one's way, or for outputs its counterpart.
type Variant = (u32, HtScope, &'static [u32]);
const ALIGNED: &[u32] = &[HT_REACH_VECTORS];
const KEPT: HtScope = HT_SCOPE_PLAIN | HT_SCOPE_RESIDENT;

const MAP: Variant = (0, HT_SCOPE_PLAIN, ALIGNED);
const PLAIN_ROWS: Variant = (HT_ROWS_ALONG, HT_SCOPE_PLAIN, ALIGNED);
const RESIDENT_ROWS: Variant = (HT_ROWS_ALONG, KEPT, ALIGNED);
const LOOPED_ROWS: Variant = (HT_ROWS_ALONG, HT_SCOPE_PLAIN | HT_SCOPE_RESTORING, ALIGNED);
const SHORT_ROWS: Variant = (HT_ROWS_ALONG, KEPT | HT_SCOPE_SHORT | HT_SCOPE_FULL, ALIGNED);
const LONG_RESIDENT_ROWS: Variant = (HT_ROWS_ALONG, KEPT | HT_SCOPE_LONG, ALIGNED);
const ODD_ROWS: Variant = (HT_ROWS_ALONG, HT_SCOPE_KNOWN | HT_SCOPE_INNER, &[HT_REACH_SHIFTED]);
const ODD_RESIDENT_ROWS: Variant = (HT_ROWS_ALONG, KEPT & !HT_SCOPE_WHOLE, &[HT_REACH_SHIFTED]);
const COLUMNS: Variant = (HT_ROWS_ACROSS, HT_SCOPE_ANY, &[]);
const PLAIN_COLUMNS: Variant = (HT_ROWS_ACROSS, HT_SCOPE_PLAIN, ALIGNED);
const RESIDENT_COLUMNS: Variant = (HT_ROWS_ACROSS, KEPT, ALIGNED);
/// Windows that are two wide, and pixels of three channels.
const POOLS: Variant = (HT_ROWS_ACROSS, HT_SCOPE_KNOWN | HT_SCOPE_WHOLE | HT_SCOPE_FULL, &[HT_REACH_PAIRS]);
const PIXELS: Variant = (HT_ROWS_STACKED, HT_SCOPE_PLAIN | HT_SCOPE_WAVES, &[HT_REACH_TRIPLES]);

/// The ways of a tensor and its scales; of a tensor, and a gain and bias for each channel; and of a matrix and a vector.
const SCALED: &[u32] = &[HT_REACH_VECTORS, HT_REACH_SPLATS];
const BY_CHANNEL: &[u32] = &[HT_REACH_VECTORS, HT_REACH_SPLATS, HT_REACH_SPLATS];
const BY_VECTOR: &[u32] = &[HT_REACH_VECTORS, HT_REACH_VECTORS + HT_WAY_REPEATED];
const EITHER: &[u32] = &[HT_WAY_PLAIN];

const fn with(ways: &'static [u32], (thread_rows, scope, _): Variant) -> Variant {
    (thread_rows, scope, ways)
}

fn folded(program: &Program, (thread_rows, scope, inputs): Variant) -> Folded {
    let way = |operand: usize| match (operand.checked_sub(program.outputs), inputs.first()) {
        (_, None) => 0,
        (None, Some(&HT_REACH_SHIFTED)) => HT_REACH_TOGETHER,
        (None, _) => HT_REACH_VECTORS,
        (Some(input), Some(first)) => *inputs.get(input).unwrap_or(first),
    };
    let ways = (0..program.operands).map(|k| u64::from(way(k)) << (HT_WAY_BITS as usize * k)).sum();
    Folded { id: program.family, thread_rows, scope, ways }
}

type Common<'a> = (&'static str, Vec<Variant>, Vec<Expr<'a, Dyn>>);

/// Each kernel adds to the time and size of every target's build, so one is here only if it is much used, and the
/// interpreter runs it well short of the memory's speed.
fn common<'a>(
    [x, a, b, codes, scales, bytes, exponents, mask, words]: &'a [Tensor<Dyn>; 9],
    long: &'a Tensor<Dyn>,
) -> Vec<Common<'a>> {
    const LAST: [isize; 1] = [-1];
    // Wider elements leave the interpreters more time, so they have fewer kernels.
    let is_half = x.dtype().size() == 2;
    let by_width = |half: &[Variant], single: &[Variant]| if is_half { half } else { single }.to_vec();
    let [fp8, mxfp8] = ["f8e4m3-row", "mxfp8"].map(|name| name.parse::<Format>().expect("it is a format"));
    let quantized = |format| quantizing(format, &[x.into_expr()], x.dtype(), &LAST);
    let dequantized = |format, scales: &'a Tensor<Dyn>| {
        let values = dequantizing(format, codes.into_expr(), scales.into_expr());
        values.into_iter().map(|value| value.to_dtype(x.dtype())).collect()
    };
    let mut common: Vec<Common> = vec![
        ("sum", vec![PLAIN_ROWS, ODD_ROWS, COLUMNS], vec![x.sum(LAST)]),
        (
            "mean",
            by_width(&[PLAIN_ROWS, ODD_RESIDENT_ROWS, PLAIN_COLUMNS], &[PLAIN_ROWS]),
            vec![x.mean(LAST)],
        ),
        ("max", by_width(&[PLAIN_ROWS, POOLS], &[PLAIN_ROWS]), vec![x.max(LAST)]),
        ("min", vec![PLAIN_ROWS], vec![x.min(LAST)]),
        (
            "argmax",
            by_width(&[PLAIN_ROWS, ODD_ROWS], &[ODD_ROWS, PLAIN_COLUMNS]),
            vec![x.argmax(-1).into_dyn()],
        ),
        ("argmin", vec![PLAIN_ROWS], vec![x.argmin(-1).into_dyn()]),
        ("var", vec![RESIDENT_ROWS], vec![x.var(LAST)]),
        ("var of long rows", vec![LOOPED_ROWS], vec![long.var(LAST)]),
        ("logsumexp", vec![LOOPED_ROWS], vec![x.logsumexp(LAST)]),
        (
            "softmax",
            by_width(
                &[RESIDENT_ROWS, ODD_RESIDENT_ROWS, LOOPED_ROWS],
                &[RESIDENT_ROWS, LONG_RESIDENT_ROWS, LOOPED_ROWS, RESIDENT_COLUMNS],
            ),
            vec![x.softmax(LAST)],
        ),
        (
            "log_softmax",
            by_width(&[RESIDENT_ROWS, LONG_RESIDENT_ROWS, LOOPED_ROWS], &[PLAIN_ROWS]),
            vec![x.log_softmax(LAST)],
        ),
        ("rms_norm", vec![RESIDENT_ROWS], vec![x.rms_norm(LAST, a, 1e-6)]),
        ("layer_norm", vec![RESIDENT_ROWS], vec![x.layer_norm(LAST, a, b, 1e-6)]),
        ("quantizing to fp8", by_width(&[RESIDENT_ROWS, LOOPED_ROWS], &[RESIDENT_ROWS]), quantized(fp8)),
        ("quantizing to MXFP8", vec![(HT_ROWS_ALONG, KEPT | HT_SCOPE_FULL, ALIGNED)], quantized(mxfp8)),
        ("dequantizing fp8", vec![with(EITHER, MAP)], dequantized(fp8, scales)),
        ("dequantizing MXFP8", vec![with(SCALED, MAP)], dequantized(mxfp8, exponents)),
    ];
    // These programs take their values apart, and so differ between f16 and bf16.
    for &dtype in if is_half { &[DType::F16, DType::BF16][..] } else { &[DType::F32] } {
        let values = halves_of(&words.into_expr(), dtype);
        let pairs = dequantizing(Format::MXFP4, bytes.into_expr(), exponents.into_expr());
        common.push((
            "quantizing to MXFP4",
            vec![SHORT_ROWS],
            quantizing(Format::MXFP4, &values, dtype, &LAST),
        ));
        common.push(("dequantizing MXFP4", vec![with(SCALED, MAP)], vec![word_of(&pairs, dtype)]));
    }
    if is_half {
        common.extend::<Vec<Common>>(vec![
            ("greatest magnitude", vec![PLAIN_ROWS], vec![x.abs().max(LAST)]),
            ("mean and var of long rows", vec![LOOPED_ROWS], vec![long.mean(LAST), long.var(LAST)]),
            ("mean of pixels", vec![PIXELS], vec![bytes.mean(LAST)]),
            (
                "layer_norm of channels",
                vec![
                    with(BY_CHANNEL, RESIDENT_COLUMNS),
                    (HT_ROWS_ACROSS, KEPT | HT_SCOPE_LONG | HT_SCOPE_FULL, BY_CHANNEL),
                ],
                vec![x.layer_norm(LAST, a, b, 1e-6)],
            ),
            (
                "a residual and its rms_norm",
                vec![RESIDENT_ROWS],
                vec![x + a, (x + a).rms_norm(LAST, b, 1e-6)],
            ),
            (
                "dot product",
                vec![PLAIN_ROWS, (HT_ROWS_STACKED, HT_SCOPE_PLAIN, BY_VECTOR), with(EITHER, PLAIN_COLUMNS)],
                vec![(x * a).sum(LAST)],
            ),
            ("silu times up", vec![MAP], vec![x.silu() * a]),
            ("silu", vec![MAP], vec![x.silu()]),
            ("gelu", vec![MAP], vec![x.gelu()]),
            ("gelu_tanh", vec![MAP], vec![x.gelu_tanh()]),
            ("a bias and gelu_tanh", vec![MAP], vec![(x + a).gelu_tanh()]),
            ("tanh", vec![MAP], vec![x.tanh()]),
            (
                "a masked softmax",
                vec![RESIDENT_ROWS],
                vec![mask.where_cond(x * 0.125, f64::NEG_INFINITY).softmax(LAST).into_dyn()],
            ),
            (
                "rms_norm, quantized to fp8",
                vec![RESIDENT_ROWS],
                quantizing(fp8, &[x.rms_norm(LAST, a, 1e-6)], x.dtype(), &LAST),
            ),
            (
                "a group norm and silu",
                vec![with(BY_CHANNEL, RESIDENT_ROWS)],
                vec![x.layer_norm(LAST, a, b, 1e-6).silu()],
            ),
        ]);
    }
    common
}

fn definitions() -> Result<String> {
    let stream = Device::open(Platform::Cpu, 0)?.stream()?;
    let mut text = String::from(PREAMBLE);
    for (dtype, word, types) in [(DType::F16, DType::I32, "f16 and bf16"), (DType::F32, DType::I64, "f32")] {
        let dtypes =
            [dtype, dtype, dtype, DType::F8E4M3, DType::F32, DType::U8, DType::U8, DType::Bool, word];
        let inputs = dtypes.map(|dtype| stream.zeros_dyn(dtype, [2, 2]).expect("there is room"));
        let long = stream.zeros_dyn(dtype, [BLOCK_ITEMS + 1])?;
        for (name, variants, exprs) in common(&inputs, &long) {
            let mut outputs = stream.eval(exprs.clone())?;
            let op = Op::eval(exprs, &mut outputs)?;
            let program = op.evaluation.expect("it is an expression").program;
            let words = program.operands * size_of::<HtExpressionOperand>() / 8 + program.constants.len();
            assert!(words <= HT_SHORT_EXPRESSION_WORDS as usize, "{name} takes {words} words of arguments");
            text += &format!("\n// {name}, of {types}\n");
            for variant in variants {
                text += &folded(&program, variant).definition(&program.family_type());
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

/// The CPU device has no built-in kernels, so no other test sees these plans.
#[test]
fn softmax_of_any_round_length_has_a_built_in_kernel_on_amd() -> Result<()> {
    let stream = Device::open(Platform::Cpu, 0)?.stream()?;
    let allowed = Allowed { folded: true, compiling: false, workspace: true, cluster_blocks: 1 };
    let tuning = Tuning::for_device("gfx942", 304);
    for shape in [[8, 1024], [8192, 1024], [256, 32768], [256, 32776], [64, 128256], [1, 1 << 23]] {
        for dtype in [DType::BF16, DType::F32] {
            let x = stream.zeros_dyn(dtype, shape)?;
            let mut y = stream.zeros_dyn(dtype, shape)?;
            let info = OperandInfo { layout: x.layout(), width: dtype.size() as u32, alignment: 256 };
            for expr in [x.softmax([-1]), x.log_softmax([-1])] {
                let evaluation = Op::eval(expr, &mut y)?.evaluation.expect("it is an expression");
                let expression =
                    Expression { program: &evaluation.program, domain: &evaluation.domain, allowed };
                let plan = ExpressionPlan::new(expression, &[info; 2], &tuning)?;
                assert!(matches!(plan.form, Form::Folded(_)), "{dtype} {shape:?}: {plan}");
            }
        }
    }
    Ok(())
}
