//! The clock: what a call costs its caller, with calls issued back to back.

use std::iter;
use std::time::Instant;

use anyhow::Result;
use hip_tensor::{DType, Stream};

use super::rotation::{Rotation, sets_for};
use crate::buffers::{Buffers, Contents};
use crate::case::{Action, Operand, Task};

const ROUNDS: usize = 5;
/// Enough that the launch of the graph itself is lost among them.
const MOST_GRAPH_NODES: usize = 500;
/// A round is cut to about this long, which only a slow device notices.
const LONGEST_ROUND_US: f64 = 100_000.0;

/// Enough calls that the one wait at the end of a round is lost among them.
pub fn calls_per_round(bytes: usize, is_batch: bool) -> usize {
    match (bytes > 32 << 20, is_batch) {
        (true, _) => 40,
        (false, true) => 200,
        (false, false) => 2000,
    }
}

/// Microseconds a call: the median of the rounds, each of up to `calls` calls and then one wait.
pub fn microseconds<E: Into<anyhow::Error>>(
    stream: &Stream,
    calls: usize,
    mut call: impl FnMut() -> Result<(), E>,
) -> Result<f64> {
    let mut round = |calls: usize| -> Result<f64> {
        stream.synchronize()?;
        let start = Instant::now();
        for _ in 0..calls {
            call().map_err(Into::into)?;
        }
        stream.synchronize()?;
        Ok(elapsed_microseconds(start) / calls as f64)
    };
    // The first call makes the plan; the next ones show how many fit in a round.
    round(1)?;
    let calls = ((LONGEST_ROUND_US / round(3)?) as usize).clamp(1, calls);
    let mut rounds = (0..ROUNDS).map(|_| round(calls)).collect::<Result<Vec<_>>>()?;
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[ROUNDS / 2])
}

pub fn elapsed_microseconds(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e6
}

/// To three decimals, for printing.
pub fn rounded(figure: f64) -> f64 {
    (figure * 1e3).round() / 1e3
}

/// What the runtime's own copy takes for this much traffic: half of it read, and half written.
pub fn memcpy_microseconds(stream: &Stream, bytes: usize) -> Result<f64> {
    let half = Operand::packed(DType::U8, &[bytes / 2]);
    let copy = Task { action: Action::Copy, inputs: vec![half.clone()], outputs: vec![half] };
    let copies = iter::repeat_n(&copy, sets_for(stream.device(), iter::once(&copy), bytes));
    let mut sets = Rotation::from_iter(Buffers::of(stream, copies, Contents::Repeated)?);
    microseconds(stream, calls_per_round(bytes, false), || {
        let Buffers { inputs, outputs } = sets.turn();
        stream.memcpy(&inputs[0], &mut outputs[0])
    })
}

/// Microseconds a call, within a replayed graph of many copies of it. `calls` is as for [`microseconds`].
pub fn microseconds_in_graph(
    stream: &Stream,
    calls: usize,
    mut call: impl FnMut(&Stream) -> hip_tensor::Result<()>,
) -> Result<f64> {
    let copies = calls.min(MOST_GRAPH_NODES);
    let graph = stream.capture(|recorder| (0..copies).try_for_each(|_| call(recorder)))?;
    Ok(microseconds(stream, 2 * calls / copies, || stream.replay(&graph))? / copies as f64)
}
