//! The block-scaled formats give on any views what they give on packed tensors of few dims. The suite `formats`
//! compares those with NumPy.

use fastrand::Rng;
use hip_tensor::{Block, DType, Dyn, Format, ScaleRule, Tensor};

use crate::Case;
use crate::reference::{bits_of, same};
use crate::views::Operand;

/// A format, and a shape that it takes.
fn format_and_shape(case: &mut Case) -> (Format, Vec<usize>) {
    let side = |rng: &mut Rng| [1, 2, rng.usize(1..10), 128, usize::MAX][rng.usize(..5)];
    loop {
        let (mut shape, fp8) = (case.shape(8), case.dtype(|dtype| dtype.is_float() && dtype.size() == 1));
        let rng = &mut case.rng;
        if rng.u8(..8) == 0 {
            shape.splice(..0, (shape.len()..8).map(|_| rng.usize(1..=2)));
        }
        let rule = rng.choice([ScaleRule::Floor, ScaleRule::Ceil, ScaleRule::Even]).unwrap();
        let format = match rng.u8(..8) {
            0 => Format::Fp8(fp8, Block::Tensor),
            1 => Format::Fp8(fp8, Block::Row),
            2..5 => Format::Fp8(fp8, Block::Tile(side(rng), side(rng))),
            5 => Format::Mx(fp8, rule),
            _ => Format::Mx(DType::F4E2M1x2, rule),
        };
        if format.shapes(&shape).is_ok() {
            return (format, shape);
        }
    }
}

/// A packed copy, in which all the dims before the last two are one.
fn plain(case: &Case, operand: &Operand) -> Tensor<Dyn> {
    let shape = operand.view.shape();
    let (leading, last) = shape.split_at(shape.len().saturating_sub(2));
    case.stream.reshaped(&operand.view, [&[leading.iter().product()], last].concat()).unwrap()
}

fn assert_holds(case: &Case, mut output: Operand, wanted: &Tensor<Dyn>, what: &str) {
    let dtype = wanted.dtype();
    for (i, element) in case.stream.download_bytes(wanted).unwrap().chunks(dtype.size()).enumerate() {
        output.expect(i, element);
    }
    let is_same = |a: &[u8], b: &[u8]| a == b || dtype.is_float() && same(dtype, bits_of(a), bits_of(b));
    assert!(output.agrees(case.stream, is_same), "{what} into {:?}", output.view.layout());
}

pub fn quantize(case: &mut Case) {
    let ((format, shape), dtype) = (format_and_shape(case), case.dtype(DType::is_float));
    let [code_shape, scale_shape] = format.shapes(&shape).unwrap();
    let x = case.input(dtype, &shape);
    let mut codes = case.output(format.code_dtype(), &code_shape);
    let mut scales = case.output(format.scale_dtype(), &scale_shape);
    let what = format!("{format} of {dtype} {:?}", x.view.layout());
    case.stream.quantize_into(&x.view, format, &mut codes.view, &mut scales.view).expect(&what);
    let wanted = case.stream.quantize(&plain(case, &x), format).unwrap();
    assert_holds(case, codes, &wanted.0, &what);
    assert_holds(case, scales, &wanted.1, &what);
}

pub fn dequantize(case: &mut Case) {
    let ((format, shape), dtype) = (format_and_shape(case), case.dtype(DType::is_float));
    let [code_shape, scale_shape] = format.shapes(&shape).unwrap();
    let codes = case.input(format.code_dtype(), &code_shape);
    let scales = case.input(format.scale_dtype(), &scale_shape);
    let mut y = case.output(dtype, &shape);
    let mut wanted = plain(case, &y);
    let what = format!("{format} to {dtype}, of {:?} and {:?}", codes.view.layout(), scales.view.layout());
    case.stream.dequantize_into(&codes.view, &scales.view, format, &mut y.view).expect(&what);
    case.stream.dequantize_into(&plain(case, &codes), &plain(case, &scales), format, &mut wanted).unwrap();
    assert_holds(case, y, &wanted, &what);
}
