//! `hip-tensor check`: runs each case and compares the digest of its outputs.

use std::process::ExitCode;

use anyhow::Result;
use hip_tensor::{ErrorKind, Stream};
use serde::Serialize;

use crate::buffers::{self, Buffers, Contents};
use crate::call::{Call, run_batch};
use crate::case::{Case, Expect, QUICK_SUITES};
use crate::selection::Selection;
use crate::{note, print};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Print one JSON line a case, and nothing else
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<&'a String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let cases = options.selection.cases(QUICK_SUITES)?;
    let stream = options.selection.open()?.stream()?;
    let say = |line: &str| if options.json { Ok(note(line)) } else { print(line) };
    let mut failures = Vec::new();
    for case in &cases {
        let outcome = digest(&stream, case);
        if options.json {
            let error = outcome.as_ref().err().map(ToString::to_string);
            print(serde_json::to_string(&Row { id: &case.id, sha256: outcome.as_ref().ok(), error })?)?;
        }
        if let Some(fault) = fault(case.expect.as_ref(), &outcome) {
            let failure = format!("FAILED {}: {fault}", case.id);
            say(&failure)?;
            failures.push(failure);
        }
    }
    say(&format!("{} of {} cases passed", cases.len() - failures.len(), cases.len()))?;
    Ok(ExitCode::from(u8::from(!failures.is_empty())))
}

fn digest(stream: &Stream, case: &Case) -> Result<String> {
    buffers::release_cache(stream.device())?;
    let mut buffers = Buffers::of(stream, case.tasks.iter(), Contents::Exact)?;
    let mut calls = Call::of(case.tasks.iter(), &mut buffers)?;
    if case.is_batch { run_batch(stream, &mut calls) } else { calls[0].run(stream) }?;
    // An index out of range belongs to this case, even if there is nothing to download.
    stream.synchronize()?;
    buffers::digest(stream, &buffers)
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
