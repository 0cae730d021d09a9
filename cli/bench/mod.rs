//! `hip-tensor bench`: times each case against the runtime's own copy of as many bytes.

mod timing;

use std::process::ExitCode;

use anyhow::Result;
use hip_tensor::Stream;
use serde::Serialize;

use self::timing::{calls_per_round, memcpy_microseconds, microseconds};
use crate::buffers::{self, Buffers, Contents};
use crate::call::{Call, run_batch};
use crate::case::Case;
use crate::print;
use crate::selection::Selection;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Print one JSON line a case, and nothing else
    #[arg(long)]
    json: bool,
    /// Show the plan of each case
    #[arg(long)]
    plans: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    bytes: usize,
    us: f64,
    memcpy: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<String>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let cases = options.selection.cases(&["workloads"])?;
    let stream = options.selection.open()?.stream()?;
    let mut code = ExitCode::SUCCESS;
    for case in &cases {
        match measure(&stream, case, options.plans) {
            Ok(row) if options.json => print(serde_json::to_string(&row)?)?,
            Ok(Row { id, us, memcpy, plan, .. }) => {
                print(format_args!("{id:40} {us:10.2} us {:6.3} {}", memcpy / us, plan.unwrap_or_default()))?;
            }
            Err(error) => {
                code = ExitCode::FAILURE;
                print(serde_json::json!({"id": case.id, "error": error.to_string()}))?;
            }
        }
    }
    Ok(code)
}

fn measure<'a>(stream: &Stream, case: &'a Case, with_plan: bool) -> Result<Row<'a>> {
    buffers::release_cache(stream.device())?;
    let mut buffers = Buffers::of(stream, case.tasks.iter(), Contents::Repeated)?;
    let mut calls = Call::of(case.tasks.iter(), &mut buffers)?;
    let bytes = case.bytes()?;
    let count = calls_per_round(bytes, case.is_batch);
    let us = match &mut calls[..] {
        [call] if !case.is_batch => microseconds(stream, count, || call.run(stream))?,
        calls => microseconds(stream, count, || run_batch(stream, calls))?,
    };
    let plan = match calls.first_mut() {
        Some(call) if with_plan => Some(stream.prepare(&call.op()?)?.to_string()),
        _ => None,
    };
    drop(buffers);
    Ok(Row { id: &case.id, bytes, us, memcpy: memcpy_microseconds(stream, bytes)?, plan })
}
