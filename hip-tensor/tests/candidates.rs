//! Any plan that the planner offers can be forced, and gives the result of the one that it chooses.

use hip_tensor::{Cast, Device, Input, Op, Output, Prepared, Result, Stream, Tensor};

/// Runs each of `candidates` into a cleared `output`, and returns the kernels that they named.
fn force_each(
    stream: &Stream,
    candidates: &[Prepared],
    inputs: &[Input],
    output: &mut Tensor<u16>,
    wanted: &[u16],
) -> Result<String> {
    for candidate in candidates {
        stream.set(0, output)?;
        stream.run_prepared(candidate, inputs, &[Output::new(output)])?;
        assert!(stream.download(output)? == wanted, "{candidate:#}");
    }
    Ok(candidates.iter().map(ToString::to_string).collect())
}

#[test]
fn every_candidate_of_a_transposing_cast_is_right() -> Result<()> {
    let (stream, rows, columns) = (Device::best()?.stream()?, 301, 277);
    let value = |row: usize, column: usize| (row * columns + column) as u16;
    let values: Vec<u32> = (0..rows * columns).map(|i| value(i / columns, i % columns).into()).collect();
    let wanted: Vec<u16> = (0..rows * columns).map(|i| value(i % rows, i / rows)).collect();
    let (matrix, mut output) =
        (stream.upload(&values, [rows, columns])?, stream.zeros::<u16>([columns, rows])?);
    let input = matrix.transpose(0, 1)?;

    let candidates = stream.candidates(&Op::cast(Cast::default(), &input, &mut output)?)?;
    let plans = force_each(&stream, &candidates, &[Input::new(&input)], &mut output, &wanted)?;
    for kind in ["direct_cast_4_2", "tile_cast_to_2", "with a halo", "by elements"] {
        assert!(plans.contains(kind), "no candidate has `{kind}`");
    }
    Ok(())
}

#[test]
fn every_candidate_of_a_stack_is_right() -> Result<()> {
    let (stream, len) = (Device::best()?.stream()?, 50_000);
    let (ones, twos) = (stream.full::<u16>([len], 1)?, stream.full::<u16>([len], 2)?);
    let mut output = stream.zeros::<u16>([len, 2])?;

    let candidates = stream.candidates(&Op::stack(&[ones.view(), twos.view()], 1, &mut output)?)?;
    let inputs = [Input::new(&ones), Input::new(&twos)];
    let plans = force_each(&stream, &candidates, &inputs, &mut output, &[1, 2].repeat(len))?;
    assert!(plans.contains("concat") && plans.contains("_move_2"), "{plans}");
    Ok(())
}

#[test]
fn every_candidate_of_a_scattering_cast_is_right() -> Result<()> {
    let (stream, rows, columns) = (Device::best()?.stream()?, 600, 128);
    let values: Vec<u32> = (0..rows * columns).map(|i| (i / columns) as u32).collect();
    let wanted: Vec<u16> = values.iter().rev().map(|&row| row as u16).collect();
    let source = stream.upload(&values, [rows, columns])?;
    let backwards = stream.upload(&(0..rows as u32).rev().collect::<Vec<_>>(), [rows])?;
    let mut output = stream.zeros::<u16>([rows, columns])?;

    let candidates =
        stream.candidates(&Op::index_copy_cast(Cast::default(), &source, 0, &backwards, &mut output)?)?;
    force_each(&stream, &candidates, &[Input::new(&source), Input::new(&backwards)], &mut output, &wanted)
        .map(drop)
}
