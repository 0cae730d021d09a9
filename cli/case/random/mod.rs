//! Large cases that nobody has tuned for, drawn from a seed.

mod expressions;
mod operands;

use std::iter;
use std::ops::Range;

use fastrand::Rng;
use hip_tensor::{DType, MAX_RANK};
use serde_json::Number;

use self::operands::{broadcasting, input, lengths, output};
use super::line::{IndexingName, Line, OpName};
use super::operand::Step;
use super::{Case, Operand};

/// The bytes that a case moves: enough that no card's cache holds them.
const TRAFFIC: Range<usize> = 256 << 20..512 << 20;
/// Small enough for any card.
const MOST_BUFFER_BYTES: usize = 2 << 30;
/// Shorter rows cannot be gathered at the speed of memory.
const SHORTEST_INDEXED_ROW: usize = 256;

/// How often each operation is drawn.
const OPERATIONS: &[(OpName, usize)] = &[
    (OpName::Copy, 14),
    (OpName::Meshgrid, 1),
    (OpName::Cat, 1),
    (OpName::Stack, 1),
    (OpName::Pad, 1),
    (OpName::Repeat, 1),
    (OpName::IndexSelect, 1),
    (OpName::IndexCopy, 1),
    (OpName::Set, 1),
    (OpName::Scale, 1),
    (OpName::Transform, 2),
    (OpName::Add, 2),
    (OpName::Mul, 1),
    (OpName::Min, 1),
    (OpName::Max, 1),
    (OpName::Cast, 4),
    (OpName::Affine, 1),
];

/// One case in this many is an expression.
const CASES_PER_EXPRESSION: usize = 5;

/// The cases of a seed, without end. The expressions have a generator and numbers of their own, so that a change to
/// one kind leaves a seed's cases of the other kind as they were.
pub fn random_lines(seed: u64) -> impl Iterator<Item = Line> {
    let (mut operations, mut expressions) = (operation_lines(seed), expression_lines(seed));
    (1..).map_while(move |count: usize| {
        if count.is_multiple_of(CASES_PER_EXPRESSION) { expressions.next() } else { operations.next() }
    })
}

fn expression_lines(seed: u64) -> impl Iterator<Item = Line> {
    let mut rng = Rng::with_seed(!seed);
    (0..).map(move |number| {
        let (ending, dtype) = (expressions::ending(&mut rng), pick(&mut rng, expressions::DTYPES));
        let rank = rng.usize(2..=5);
        let id = Some(format!("eval/{seed}-{number}-{}-{rank}d-{dtype}", ending.unwrap_or("map")));
        loop {
            let line = Line { id: id.clone(), ..expressions::draw(&mut rng, ending, dtype, rank) };
            if has_right_size(&line) {
                break line;
            }
        }
    })
}

fn operation_lines(seed: u64) -> impl Iterator<Item = Line> {
    let mut rng = Rng::with_seed(seed);
    let operations: Vec<_> = OPERATIONS.iter().flat_map(|&(op, weight)| iter::repeat_n(op, weight)).collect();
    (0..).map(move |number| {
        // These stay fixed while sizes are tried, or the kinds that fit easily would crowd out the others.
        let op = pick(&mut rng, &operations);
        let (dtype, rank) = (element_type(&mut rng, op), rng.usize(2..=MAX_RANK));
        let id = Some(format!("{}/{seed}-{number}-{rank}d-{dtype}", op.name()));
        loop {
            let line = draw(&mut rng, op, dtype, rank).map(|line| Line { id: id.clone(), op, ..line });
            if let Some(line) = line.filter(has_right_size) {
                break line;
            }
        }
    })
}

fn has_right_size(line: &Line) -> bool {
    let buffer_bytes: usize = line.inputs.iter().chain(&line.outputs).map(Operand::buffer_bytes).sum();
    let traffic = || Case::try_from(line.clone()).ok()?.bytes().ok();
    buffer_bytes <= MOST_BUFFER_BYTES && traffic().is_some_and(|bytes| TRAFFIC.contains(&bytes))
}

/// Each width is about as likely as another, except the rare 16 bytes.
fn element_type(rng: &mut Rng, op: OpName) -> DType {
    use OpName::*;
    let computes = matches!(op, Scale | Transform | Add | Mul | Min | Max | Cast | Affine);
    loop {
        let width = pick(rng, &[1, 1, 2, 2, 2, 4, 4, 4, 8, 8, 16]);
        let is_moved = |dtype: &DType| !computes && (dtype.is_computable() || dtype.is_complex());
        let suits = |dtype: &DType| {
            dtype.size() == width && (is_moved(dtype) || dtype.is_integer() || dtype.is_float())
        };
        if let Some(dtype) = rng.choice(DType::ALL.iter().copied().filter(suits).collect::<Vec<_>>()) {
            return dtype;
        }
    }
}

/// A case of any size, or `None` if its lengths do not suit the operation.
fn draw(rng: &mut Rng, op: OpName, dtype: DType, rank: usize) -> Option<Line> {
    let shape = lengths(rng, rank);
    let line = Line { outputs: vec![output(rng, dtype, &shape)], ..Line::default() };
    match op {
        OpName::Copy => Some(copy(rng, dtype, &shape, line)),
        OpName::Meshgrid => Some(meshgrid(rng, dtype, shape)),
        OpName::Cat => cat(rng, dtype, &shape, line),
        OpName::Stack => Some(stack(rng, dtype, shape)),
        OpName::Pad => Some(pad(rng, dtype, &shape)),
        OpName::Repeat => Some(repeat(rng, dtype, &shape)),
        OpName::IndexSelect | OpName::IndexCopy => indexed(rng, op, dtype, &shape, line),
        OpName::Set => Some(line),
        OpName::Scale => Some(Line { alpha: vec![factor(rng, dtype)], ..line }),
        OpName::Cast | OpName::Affine => Some(conversion(rng, op, &shape, line)),
        _ => Some(blend(rng, op, dtype, &shape, line)),
    }
}

fn copy(rng: &mut Rng, dtype: DType, shape: &[usize], line: Line) -> Line {
    let source = input(rng, dtype, shape);
    // One copy in twenty is a flat roll, and one a reshape.
    match rng.usize(..20) {
        0 => {
            let view = vec![Step::Roll { shifts: vec![rng.i64(1..1 << 20)], dims: Vec::new() }];
            Line { inputs: vec![Operand { view, ..Operand::packed(dtype, shape) }], ..line }
        }
        1 => {
            let flat = Operand::packed(dtype, &[shape.iter().product()]);
            Line { inputs: vec![source], outputs: vec![flat], ..line }
        }
        _ => Line { inputs: vec![source], ..line },
    }
}

fn meshgrid(rng: &mut Rng, dtype: DType, mut shape: Vec<usize>) -> Line {
    let inputs = shape.iter().map(|&len| input(rng, dtype, &[len])).collect();
    let indexing = pick(rng, &[IndexingName::Ij, IndexingName::Xy]);
    if matches!(indexing, IndexingName::Xy) {
        shape.swap(0, 1);
    }
    let outputs = vec![Operand::packed(dtype, &shape); shape.len()];
    Line { inputs, outputs, indexing: Some(indexing), ..Line::default() }
}

fn cat(rng: &mut Rng, dtype: DType, shape: &[usize], line: Line) -> Option<Line> {
    let dim = rng.usize(..shape.len());
    let mut ends: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.choice(1..shape[dim])).collect::<Option<_>>()?;
    ends.extend([0, shape[dim]]);
    ends.sort_unstable();
    ends.dedup();
    let inputs = ends.windows(2).map(|ends| input(rng, dtype, &with_len(shape, dim, ends[1] - ends[0])));
    Some(Line { inputs: inputs.collect(), dim: Some(dim as isize), ..line })
}

fn stack(rng: &mut Rng, dtype: DType, mut shape: Vec<usize>) -> Line {
    let (dim, count) = (rng.usize(..shape.len()), rng.usize(2..=6));
    let outputs = vec![output(rng, dtype, &with_len(&shape, dim, count))];
    shape.remove(dim);
    let inputs = vec![input(rng, dtype, &shape); count];
    Line { inputs, outputs, dim: Some(dim as isize), ..Line::default() }
}

fn pad(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Line {
    let widths: Vec<_> = (0..rng.usize(1..=2)).map(|_| (rng.usize(..4), rng.usize(1..4))).collect();
    let mut padded = shape.to_vec();
    iter::zip(padded.iter_mut().rev(), widths.iter().rev()).for_each(|(len, (a, b))| *len += a + b);
    let (inputs, outputs) = (vec![input(rng, dtype, shape)], vec![output(rng, dtype, &padded)]);
    Line { inputs, outputs, widths: Some(widths), alpha: vec![0.into()], ..Line::default() }
}

fn repeat(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Line {
    let mut counts = vec![1; shape.len()];
    (0..2).for_each(|_| counts[rng.usize(..shape.len())] = rng.usize(2..=5));
    let tiled: Vec<_> = iter::zip(shape, &counts).map(|(len, count)| len * count).collect();
    let (inputs, outputs) = (vec![input(rng, dtype, shape)], vec![output(rng, dtype, &tiled)]);
    Line { inputs, outputs, counts: Some(counts), ..Line::default() }
}

/// An index operation. `shape` is that of the rows that move; the table has up to twice as many.
fn indexed(rng: &mut Rng, op: OpName, dtype: DType, shape: &[usize], line: Line) -> Option<Line> {
    let dim = rng.usize(..shape.len() - 1);
    if shape[dim + 1..].iter().product::<usize>() * dtype.size() < SHORTEST_INDEXED_ROW {
        return None;
    }
    let rows = rng.usize(shape[dim]..=2 * shape[dim]);
    let table = Operand::packed(dtype, &with_len(shape, dim, rows));
    let index_type = pick(rng, &[DType::U32, DType::I32, DType::I64]);
    let indices = Operand { below: Some(rows as u64), ..Operand::packed(index_type, &[shape[dim]]) };
    let line = Line { dim: Some(dim as isize), ..line };
    Some(match op {
        OpName::IndexSelect => Line { inputs: vec![table, indices], ..line },
        _ => Line { inputs: vec![input(rng, dtype, shape), indices], outputs: vec![table], ..line },
    })
}

fn conversion(rng: &mut Rng, op: OpName, shape: &[usize], mut line: Line) -> Line {
    let source_type = element_type(rng, op);
    line.inputs.push(input(rng, source_type, shape));
    if op == OpName::Affine {
        let channels = rng.usize(..shape.len());
        let per_channel = with_len(&vec![1; shape.len()], channels, shape[channels]);
        line.inputs.extend(vec![Operand::packed(DType::F32, &per_channel); rng.usize(1..=2)]);
    } else if rng.bool() {
        line.alpha.push(factor(rng, DType::F32));
    }
    Line { saturate: rng.bool(), nearest: rng.bool(), ..line }
}

fn blend(rng: &mut Rng, op: OpName, dtype: DType, shape: &[usize], mut line: Line) -> Line {
    let terms = if op == OpName::Transform { 1 } else { 2 };
    line.in_place = terms == 2 && chance(rng, 0.25);
    if !line.in_place {
        line.inputs.push(input(rng, dtype, shape));
    }
    if terms == 2 {
        let shape = broadcasting(rng, shape);
        line.inputs.push(input(rng, dtype, &shape));
    }
    if terms == 1 || rng.bool() {
        line.alpha = (0..terms).map(|_| factor(rng, dtype)).collect();
        line.beta = rng.bool().then(|| factor(rng, dtype));
    }
    line
}

fn factor(rng: &mut Rng, dtype: DType) -> Number {
    let fraction = Number::from_f64(pick(rng, &[0.5, -0.75, 0.9])).filter(|_| dtype.is_float());
    fraction.unwrap_or_else(|| pick(rng, &[-1, 3, 5]).into())
}

fn with_len(shape: &[usize], dim: usize, len: usize) -> Vec<usize> {
    [&shape[..dim], &[len], &shape[dim + 1..]].concat()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn chance(rng: &mut Rng, probability: f64) -> bool {
    rng.f64() < probability
}
