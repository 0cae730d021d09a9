//! `--candidates`: the time and the predicted cost of each plan that the planner has for a case.
//!
//! `scripts/fit_costs.py` reads the JSON form, and asks for the costs again under each table that it tries.

use std::collections::HashSet;
use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result};
use hip_tensor::{Prepared, Stream};
use serde::Serialize;
use serde_json::json;

use super::timing::{calls_per_round, rounded};
use super::{Options, doors, plans, rotation};
use crate::buffers::{self, Buffers, Contents};
use crate::call::Call;
use crate::case::Case;
use crate::print;
use crate::progress::Progress;

/// A round has this share of the usual calls. The wait at its end is the same for all of a case's plans.
const SHORTER_ROUNDS: usize = 12;

#[derive(Serialize)]
struct Candidate {
    plan: String,
    cost: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    us: Option<f64>,
}

/// Times the chosen plan and the cheapest others of each case, `most` in all. Batches are left out, as each of
/// their members has a plan of its own.
pub fn run(options: &Options, cases: &[Case], most: usize) -> Result<ExitCode> {
    let (common, stream) = (&options.common, options.common.open(hip_tensor::Compiling::Large)?.stream()?);
    if common.json {
        let arguments: Vec<_> =
            env::args_os().skip(1).map(|text| text.to_string_lossy().into_owned()).collect();
        let (device, tuning) = (stream.device().to_string(), stream.device().tuning_table());
        print(json!({"device": device, "arguments": arguments, "tuning": tuning}))?;
    }
    let cases: Vec<_> = cases.iter().filter(|case| !case.is_batch && plans::has_plans(case)).collect();
    let progress = Progress::quiet(cases.len());
    for case in cases {
        progress.start(&case.id);
        let candidates = measure(&stream, case, most, options.dry_run).with_context(|| case.id.clone())?;
        if common.json {
            progress.print_json(&json!({"id": case.id, "candidates": candidates}))?;
            continue;
        }
        print(&case.id)?;
        for (number, Candidate { plan, cost, us }) in candidates.iter().enumerate() {
            let time = us.map_or(String::new(), |us| format!("{us:10.1} µs"));
            print(format_args!("{number:4}{time}  cost {:.3}  {plan}", cost / candidates[0].cost))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn measure(stream: &Stream, case: &Case, most: usize, is_dry: bool) -> Result<Vec<Candidate>> {
    buffers::release_cache(stream.device())?;
    let sets = if is_dry { 1 } else { rotation::sets_for(stream.device(), case.tasks.iter(), case.bytes()?) };
    let tasks = || (0..sets).flat_map(|_| &case.tasks);
    let mut buffers = match is_dry {
        true => plans::reserve(stream, case)?,
        false => Buffers::of(stream, tasks(), Contents::Repeated)?,
    };
    let mut calls = Call::of(tasks(), &mut buffers)?;
    let count = calls_per_round(case.bytes()?, false) / SHORTER_ROUNDS;
    let mut candidates = stream.candidates(&calls[0].op()?)?;
    candidates[1..].sort_by(|a, b| a.cost().total_cmp(&b.cost()));
    let mut seen = HashSet::new();
    let described = |prepared: Prepared| {
        let plan = format!("{prepared:#}").replace('\n', "; ");
        seen.insert(plan.clone()).then_some((prepared, plan))
    };
    let timed = |(prepared, plan): (Prepared, String)| {
        let us = (!is_dry).then(|| doors::prepared(stream, count, &prepared, &mut calls)).transpose()?;
        Ok(Candidate { plan, cost: prepared.cost(), us: us.map(rounded) })
    };
    candidates.into_iter().filter_map(described).take(most).map(timed).collect()
}
