//! Any plan that the planner offers can be forced, and gives the result of the one that it chooses.

use std::collections::BTreeSet;
use std::thread;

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

/// Under this table a search would choose other tiles for some of these lengths, as a new thread shows.
#[test]
fn a_new_length_takes_over_the_tile_of_a_like_one_and_is_right() -> Result<()> {
    let (stream, columns) = (Device::best()?.with_tuning("family = cpu")?.stream()?, 300);
    let tile_for = |rows: usize| -> Result<String> {
        let values: Vec<u16> = (0..rows * columns).map(|i| i as u16).collect();
        let wanted: Vec<u16> = (0..rows * columns).map(|i| values[i % rows * columns + i / rows]).collect();
        let (matrix, mut output) = (stream.upload(&values, [rows, columns])?, stream.zeros([columns, rows])?);
        let input = matrix.transpose(0, 1)?;
        let prepared = stream.prepare(&Op::copy(&input, &mut output)?)?;
        let plan = force_each(&stream, &[prepared], &[Input::new(&input)], &mut output, &wanted)?;
        Ok(plan.split(['[', ']']).nth(1).expect("a large transpose is tiled").into())
    };
    let lengths = || (2049..2184).step_by(2);
    let in_turn: BTreeSet<_> = lengths().map(tile_for).collect::<Result<_>>()?;
    let afresh = |rows| thread::scope(|scope| scope.spawn(|| tile_for(rows)).join().unwrap());
    let searched: BTreeSet<_> = lengths().map(afresh).collect::<Result<_>>()?;
    assert!(in_turn.len() == 1 && searched.len() > 1, "{in_turn:?}, {searched:?}");
    Ok(())
}
