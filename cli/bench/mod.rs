//! `hip-tensor bench`: times each case against the runtime's own copy of as many bytes.

mod candidates;
mod chart;
mod doors;
mod measure;
mod overheads;
mod peers;
mod plans;
mod rotation;
mod table;
mod timing;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use self::doors::Door;
use self::measure::{Outcome, measure};
use self::peers::Peers;
use crate::case::{Case, random_lines};
use crate::common::CommonOptions;
use crate::progress::Progress;
use crate::report::{Report, cannot_write};
use crate::{note, print};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    common: CommonOptions,
    /// The form of the API to call
    #[arg(long, value_enum, default_value_t = Door::Dyn)]
    door: Door,
    /// Show the plan of each case
    #[arg(long)]
    plans: bool,
    /// Show only the plans, and run nothing
    #[arg(long, conflicts_with_all = ["door", "print_cases", "peers", "chart", "report", "overheads"])]
    dry_run: bool,
    /// Time each plan that the planner has for a case, or with `=N` the N cheapest
    #[arg(long, value_name = "N", require_equals = true)]
    #[arg(conflicts_with_all = ["door", "plans", "print_cases", "peers", "chart", "report", "overheads"])]
    candidates: Option<Option<NonZeroUsize>>,
    /// Time this many random large cases, instead of files
    #[arg(long, value_name = "N", conflicts_with = "files")]
    random: Option<usize>,
    /// The seed of the random cases
    #[arg(long, value_name = "S", requires = "random", default_value_t = 0)]
    seed: u64,
    /// Write the random cases as a case file, instead of timing them
    #[arg(long, requires = "random", conflicts_with_all = ["peers", "chart", "report"])]
    print_cases: bool,
    /// Show other libraries' results, from peers.py, beside ours; may be repeated
    #[arg(long, value_name = "FILE")]
    peers: Vec<PathBuf>,
    /// Draw the speeds as an SVG chart
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
    /// Time start-up, an empty launch and pinned transfers, instead of cases
    #[arg(long, conflicts_with_all = ["files", "only", "door", "plans", "random", "peers", "chart"])]
    overheads: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let common = &options.common;
    if options.overheads {
        return overheads::run(common);
    }
    let Some(count) = options.random else {
        return time(options, &common.cases(&["workloads"])?);
    };
    let lines = random_lines(options.seed).take(count).collect();
    let lines = common.narrow(lines, |line| line.id.as_deref().unwrap_or_default())?;
    if !options.print_cases {
        return time(options, &lines.into_iter().map(Case::try_from).collect::<Result<Vec<_>>>()?);
    }
    for line in lines {
        print(serde_json::to_string(&line)?)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn time(options: &Options, cases: &[Case]) -> Result<ExitCode> {
    let common = &options.common;
    if let Some(most) = options.candidates {
        return candidates::run(options, cases, most.map_or(usize::MAX, NonZeroUsize::get));
    }
    if options.dry_run {
        return plans::run(common, cases);
    }
    let peers = Peers::read(&options.peers)?;
    let report = Report::open(common)?;
    let stream = common.open(hip_tensor::Compiling::Large)?.stream()?;
    if cfg!(debug_assertions) {
        note("this is a debug build; time one made with --release");
    }

    let progress = if common.json { Progress::quiet(cases.len()) } else { Progress::logged(cases.len()) };
    let mut rows = Vec::new();
    for case in cases {
        progress.start(&case.id);
        let row = measure(&stream, case, options, &peers);
        if common.json {
            progress.print_json(&row)?;
        }
        rows.push(row);
    }
    drop(progress);

    let results = table::results(&rows);
    report.append(stream.device(), &results)?;
    if !common.json {
        print(results)?;
    }
    if let Some(path) = &options.chart {
        chart::draw(path, &stream.device().info().name, &rows).with_context(|| cannot_write(path))?;
    }
    Ok(ExitCode::from(u8::from(rows.iter().any(|row| matches!(row.outcome, Outcome::Failed { .. })))))
}
