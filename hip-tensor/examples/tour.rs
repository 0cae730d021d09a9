//! Each operation once, on the best device: `cargo run --release --example tour`.

use std::fmt::Display;
use std::io::{self, Write};

use hip_tensor::{
    BinaryOp, Cast, Device, Expr, F8E4M3, Factors, Format, Indexing, Input, Op, Output, Padding, Result,
    Stream, bf16, f16,
};

/// Runs the tour.
pub fn main() -> Result<()> {
    let device = Device::best()?;
    say(format_args!("Running on {device}"));
    let stream = device.stream()?;
    views(&stream)?;
    composing(&stream)?;
    indexing(&stream)?;
    arithmetic(&stream)?;
    casts(&stream)?;
    expressions(&stream)?;
    reductions(&stream)?;
    formats(&stream)?;
    many_calls(&stream)
}

/// Unlike `println!`, it does not panic when piped into `head`.
fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

fn show(title: &str, result: &impl Display) {
    say(format_args!("\n{title}\n{result}"));
}

/// Views cost no device work. An operation reads and writes any chain of them in one pass.
fn views(stream: &Stream) -> Result<()> {
    let x = stream.upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;
    show("x", &x);
    show("transpose", &stream.contiguous(&x.transpose(0, 1)?)?);
    show("permute", &stream.contiguous(&x.unsqueeze(0)?.permute([2, 0, 1])?)?);
    show("flip", &stream.contiguous(&x.flip([1])?)?);
    show("roll", &stream.contiguous(&x.roll([1], [1])?)?);
    show("slice", &stream.contiguous(&x.slice_step(1, .., 2)?)?);
    show("broadcast", &stream.contiguous(&x.select(0, 0)?.broadcast([2, 3])?)?);
    show("reshaping copy of the transpose", &stream.reshaped(&x.transpose(0, 1)?, [6])?);

    let mut canvas = stream.zeros::<i32>([3, 4])?;
    stream.copy(&x.flip([1])?.transpose(0, 1)?, &mut canvas.view_mut().slice(1, ..2)?)?;
    show("copy: a quarter turn, into a window", &canvas);
    let (left, right) = (canvas.layout().slice(1, ..2)?, canvas.layout().slice(1, 2..)?);
    stream.copy_within(&mut canvas, &left, &right)?;
    show("copy_within: the left half to the right", &canvas);
    Ok(())
}

fn composing(stream: &Stream) -> Result<()> {
    let (a, b) = (stream.upload(&[1, 2, 3], [3])?, stream.upload(&[7, 8], [2])?);
    let grids = stream.meshgrid(&[&a, &b], Indexing::Xy)?;
    show("meshgrid: x", &grids[0]);
    show("meshgrid: y", &grids[1]);
    show("cat", &stream.cat(&[&a, &b], 0)?);
    show("stack", &stream.stack(&[a.view(), a.flip([0])?], 0)?);
    show("pad", &stream.pad(&a, [(1, 2)], 0)?);
    show("pad, by reflection", &stream.pad(&a, [(1, 2)], Padding::Reflect)?);
    show("repeat", &stream.repeat(&b, [2, 2])?);
    Ok(())
}

fn indexing(stream: &Stream) -> Result<()> {
    let table = stream.upload(&[10, 11, 20, 21, 30, 31], [3, 2])?;
    let rows = stream.index_select(&table, 0, &stream.upload(&[2u32, 0], [2])?)?;
    show("index_select: an embedding look-up", &rows);

    let mut cache = stream.zeros::<i32>([4, 2])?;
    stream.index_copy(&rows, 0, &stream.upload(&[1i64, 3], [2])?, &mut cache)?;
    show("index_copy: a paged cache update", &cache);

    let (keys, slots) = (stream.upload(&[0.5f32, 1.5, 2.5, 3.5], [2, 2])?, stream.upload(&[-1, 0], [2])?);
    stream
        .run(&Op::index_copy_cast(Cast::scaled(10), &keys, 0, &slots, &mut cache)?.skip_negative_indices())?;
    show("index_copy_cast: the same with a cast, skipping slot -1", &cache);
    Ok(())
}

/// Inputs broadcast to the output.
fn arithmetic(stream: &Stream) -> Result<()> {
    let row = stream.upload(&[1.0f32, -2.0, 3.0], [3])?;
    let column = stream.upload(&[2.0f32, -1.0], [2, 1])?;
    let mut y = stream.zeros::<f32>([2, 3])?;

    stream.set(4, &mut y)?;
    show("set: y = 4", &y);
    stream.scale(0.5, &mut y)?;
    show("scale: y = 0.5 y", &y);
    stream.transform(10, &row, 1, &mut y)?;
    show("transform: y = 10 row + y", &y);
    stream.add(&row, &column, &mut y)?;
    show("add", &y);
    stream.mul(&row, &column, &mut y)?;
    show("mul", &y);
    stream.min(&row, &column, &mut y)?;
    show("min", &y);
    stream.max(&row, &column, &mut y)?;
    show("max", &y);
    stream.op_tensor(BinaryOp::Add, Factors::new(1, -1, 0.5), &row, &column, &mut y)?;
    show("op_tensor: y = row - column + 0.5 y", &y);
    stream.op_tensor_in_place(BinaryOp::Max, Factors::default(), &stream.zeros([])?, &mut y)?;
    show("op_tensor_in_place: y = max(y, 0)", &y);
    Ok(())
}

fn casts(stream: &Stream) -> Result<()> {
    let x = stream.upload(&[0.26f32, -1.7, 1000.0], [3])?;
    show("cast to bf16", &stream.to::<bf16>(&x)?);
    show("cast to fp8", &stream.to::<F8E4M3>(&x)?);
    let mut quantised = stream.zeros::<i8>([3])?;
    stream.cast_with(Cast::scaled(10).nearest(true), &x, &mut quantised)?;
    show("cast: 10 x, to the nearest i8", &quantised);

    let pixels = stream.upload(&[0u8, 64, 128, 255, 192, 32], [2, 3])?;
    let scale = stream.full::<f32>([3, 1], 1.0 / 128.0)?;
    let bias = stream.upload(&[-1.0f32, -0.5, 0.0], [3, 1])?;
    let planes =
        stream.affine_to::<f16>(Cast::default(), &pixels.transpose(0, 1)?, &scale, Some(&bias.view()))?;
    show("affine cast: two RGB pixels to normalised planes", &planes);
    Ok(())
}

/// Operators and methods build an expression, and one call runs all of it.
fn expressions(stream: &Stream) -> Result<()> {
    let gate = stream.upload(&[-1.0f32, 0.0, 1.0, 2.0], [2, 2])?;
    let up = stream.upload(&[10u8, 20], [2])?;
    show("eval: silu(gate) * up, of two types and shapes", &stream.eval(gate.silu() * &up)?);

    let mut y = stream.zeros::<i32>([3, 3])?;
    let (row, column) = (Expr::index(0), Expr::index(1));
    stream.eval_into(column.clone().le(&row).where_cond(10 * row + column, -1), &mut y)?;
    show("eval_into: a triangle, from the indices", &y);
    stream.update(&mut y, |y| y.clamp(0, 20) / 2)?;
    show("update: clamped and halved, in place", &y);
    Ok(())
}

/// A reduction keeps its dims with length 1, so its result can be used beside its operand.
fn reductions(stream: &Stream) -> Result<()> {
    let x = stream.upload(&[1.0f32, -4.0, 2.0, 0.5, 8.0, 8.0], [2, 3])?;
    let gain = stream.upload(&[1.0f32, 1.0, 2.0], [3])?;
    show("sum of each column", &stream.eval(x.sum([0]))?);
    show("argmax of each row", &stream.eval(x.argmax(-1))?);
    show("a matrix-vector product", &stream.eval((&x * &gain).sum([-1]))?);
    show("softmax", &stream.eval(x.softmax([-1]))?);
    show("rms_norm", &stream.eval(x.rms_norm([-1], &gain, 1e-6))?);

    let scale = x.abs().max([-1]).maximum(1e-10) / 448.0;
    let (codes, scales) = stream.eval(((&x / &scale).to::<F8E4M3>(), scale))?;
    show("two outputs: each row in fp8", &codes);
    show("two outputs: the rows' scales", &scales);
    Ok(())
}

/// A block-scaled format stores narrow codes, and one scale for each block of them.
fn formats(stream: &Stream) -> Result<()> {
    let x = stream.upload(&[1.0f32, -2.4, 0.0, 12.0, 0.1, 0.2, 0.3, 0.4], [2, 4])?;
    let (codes, scales) = stream.quantize(&x, Format::MXFP4)?;
    show("quantize: pairs of 4-bit codes", &codes);
    show("quantize: the blocks' scales", &scales);
    show("dequantize", &stream.dequantize::<f32>(&codes, &scales, Format::MXFP4)?);
    Ok(())
}

/// Three ways to pay less for small operations.
fn many_calls(stream: &Stream) -> Result<()> {
    let key = stream.upload(&[7, 8], [2])?;
    let mut cache = stream.zeros::<i32>([4, 2])?;

    let mut rows = cache.view_mut().slice(0, ..2)?.split(0, 1)?;
    let fills = rows.iter_mut().zip([1, 2]).map(|(row, value)| Op::set(value, row));
    stream.run_batch(&fills.collect::<Result<Vec<_>>>()?)?;
    show("batch: two fills in one launch", &cache);

    let append = stream.prepare(&Op::copy(&key, &mut cache.view_mut().select(0, 0)?)?)?;
    for row in 2..4 {
        stream.run_prepared(&append, &[Input::new(&key)], &[Output::at(&mut cache, 2 * row)])?;
    }
    show("prepared: one plan, at two offsets", &cache);

    let graph = stream.capture(|recorder| recorder.scale(10, &mut cache))?;
    stream.replay(&graph)?;
    stream.replay(&graph)?;
    show("graph: a scaling, replayed twice", &cache);
    Ok(())
}
