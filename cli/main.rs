//! The `hip-tensor` command: lists devices, and checks and times case files through the public API.

mod bench;
mod buffers;
mod call;
mod case;
mod check;
mod common;
mod info;
mod probes;
mod progress;
mod report;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (revision ", env!("HIP_TENSOR_REVISION"), ")");

/// Checks and times hip-tensor on this machine.
#[derive(Parser)]
#[command(name = "hip-tensor", version = VERSION)]
enum Command {
    /// List the runtimes, the devices and the GPU targets of this build
    Info(info::Options),
    /// Run cases and compare their results with NumPy's (by default, the quick suites)
    Check(check::Options),
    /// Time cases against the runtime's own memcpy (by default, the workloads)
    Bench(bench::Options),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Info(options) => info::run(&options),
        Command::Check(options) => check::run(&options),
        Command::Bench(options) => bench::run(&options),
    };
    outcome.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            // What a shell reports of a process that SIGPIPE ended: the run was cut short, not passed.
            return ExitCode::from(141);
        }
        note(format_args!("error: {error:#}"));
        ExitCode::from(2)
    })
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if nobody is reading.
fn note(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes a line to standard output.
fn print(line: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}
