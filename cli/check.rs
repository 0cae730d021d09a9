//! `hip-tensor check`: runs each case and compares the digest of its outputs.

use std::process::ExitCode;

use anyhow::Result;
use hip_tensor::{Compiling, ErrorKind, Stream};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::buffers::{self, Buffers, Contents};
use crate::call::{Call, run_case};
use crate::case::{Case, Expect, QUICK_SUITES};
use crate::common::CommonOptions;
use crate::progress::Progress;
use crate::report::Report;
use crate::{note, print, probes};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    common: CommonOptions,
    /// Add the outputs' whole buffers to each JSON line, in hex
    #[arg(long, requires = "json")]
    bytes: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<&'a String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub fn run(Options { common: options, bytes }: &Options) -> Result<ExitCode> {
    let cases = options.cases(QUICK_SUITES)?;
    let report = Report::open(options)?;
    let stream = options.open(Compiling::Always)?.stream()?;
    let progress = Progress::quiet(cases.len());
    let mut failures = Vec::new();
    for case in &cases {
        progress.start(&case.id);
        let mut kept = bytes.then(Vec::new);
        let outcome = digest(&stream, case, &mut kept);
        if options.json {
            let error = outcome.as_ref().err().map(ToString::to_string);
            let bytes = kept.filter(|_| outcome.is_ok()).map(hex::encode);
            progress.print_json(&Row { id: &case.id, sha256: outcome.as_ref().ok(), bytes, error })?;
        }
        if let Some(fault) = fault(case.expect.as_ref(), &outcome) {
            failures.push(format!("- FAILED `{}`: {fault}\n", case.id));
        }
    }
    drop(progress);

    let probes = if options.is_default_selection() { probes::run(&stream) } else { Vec::new() };
    let lines = probes.iter().map(|(name, outcome)| match outcome {
        Ok(remark) => format!("- {name}: {remark}\n"),
        Err(error) => format!("- FAILED {name}: {error}\n"),
    });
    let gap = if probes.is_empty() { "" } else { "\n" };
    let summary = lines.collect::<String>() + gap + &summary(&cases, &failures);
    report.append(stream.device(), &summary)?;
    match options.json {
        true => note(summary),
        false => print(summary)?,
    }
    Ok(ExitCode::from(u8::from(!failures.is_empty() || probes.iter().any(|(_, outcome)| outcome.is_err()))))
}

fn summary(cases: &[Case], failures: &[String]) -> String {
    let list = if failures.is_empty() { String::new() } else { failures.concat() + "\n" };
    let caveat = match cases.iter().filter(|case| case.expect.is_none()).count() {
        0 => String::new(),
        count => format!(" ({count} had no `expect`, and only had to run)"),
    };
    format!("{list}{} of {} cases passed{caveat}", cases.len() - failures.len(), cases.len())
}

/// The SHA-256 of the output buffers, in hex. They are also added to `kept`, if there is one.
fn digest(stream: &Stream, case: &Case, kept: &mut Option<Vec<u8>>) -> Result<String> {
    buffers::release_cache(stream.device())?;
    let mut buffers = Buffers::of(stream, case.tasks.iter(), Contents::Exact)?;
    let mut calls = Call::of(case.tasks.iter(), &mut buffers)?;
    run_case(stream, &mut calls, case.is_batch)?;
    // An index out of range belongs to this case, even if there is nothing to download.
    stream.synchronize()?;
    let mut sha = Sha256::new();
    buffers::read_outputs(stream, &buffers, |piece| {
        sha.update(&piece);
        kept.iter_mut().for_each(|kept| kept.extend(&piece));
    })?;
    Ok(hex::encode(sha.finalize()))
}

/// What is wrong with an outcome, if anything.
fn fault(expect: Option<&Expect>, outcome: &Result<String>) -> Option<String> {
    match (expect, outcome) {
        (Some(Expect::Digest(wanted)), Ok(digest)) if digest != wanted => {
            Some(format!("the digest is {digest}, not {wanted}"))
        }
        (Some(Expect::Refusal), Ok(_)) => Some("it ran, and should have been refused".into()),
        (Some(Expect::Refusal), Err(error)) if !is_device_fault(error) => None,
        (_, Err(error)) => Some(error.to_string()),
        (_, Ok(_)) => None,
    }
}

/// A device that has crashed fails every call, which is not the same as refusing one.
fn is_device_fault(error: &anyhow::Error) -> bool {
    error.downcast_ref::<hip_tensor::Error>().is_some_and(|error| matches!(error.kind(), ErrorKind::Hip(_)))
}
