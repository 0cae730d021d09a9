//! The options that `check` and `bench` share: which cases to run, on which device, and where results go.

use std::path::PathBuf;

use anyhow::{Result, bail};
use hip_tensor::{Compiling, Device, KernelOrigin};

use crate::case::{self, Case};
use crate::note;

#[derive(clap::Args)]
pub struct CommonOptions {
    /// Case files, or the names of built-in suites
    #[arg(value_name = "FILE", long_help = format!("Case files, or built-in suites: {}", case::suite_names()))]
    files: Vec<PathBuf>,
    /// cpu, amd or nvidia, with an optional :N [default: the best]
    #[arg(long)]
    device: Option<String>,
    /// Keep the cases whose ids contain this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Compile a kernel for each expression: in `check` for all, and in `bench` for large ones
    #[arg(long)]
    compile: bool,
    /// Print one JSON line a case, and nothing else
    #[arg(long)]
    pub json: bool,
    /// Append a Markdown report of the machine and the results to this file
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
}

impl CommonOptions {
    /// The cases of the files named, or else of the `default` suites.
    pub fn cases(&self, default: &[&str]) -> Result<Vec<Case>> {
        let default: Vec<PathBuf> = default.iter().map(PathBuf::from).collect();
        let mut cases = Vec::new();
        for file in if self.files.is_empty() { &default } else { &self.files } {
            cases.extend(case::read_cases(file)?);
        }
        self.narrow(cases, |case| &case.id)
    }

    /// Whether the user chose no cases, and so wants the machine as a whole looked at.
    pub fn is_default_selection(&self) -> bool {
        self.files.is_empty() && self.only.is_none()
    }

    /// Applies `--only`. Running nothing must not look like passing.
    pub fn narrow<C>(&self, mut cases: Vec<C>, id: impl Fn(&C) -> &str) -> Result<Vec<C>> {
        let only = self.only.as_deref().unwrap_or_default();
        cases.retain(|case| id(case).contains(only));
        match (&cases[..], only) {
            ([], "") => bail!("there are no cases"),
            ([], only) => bail!("no case has `{only}` in its id"),
            _ => Ok(cases),
        }
    }

    /// Opens the device, and names it on standard error. `compiling` is what `--compile` asks for.
    pub fn open(&self, compiling: Compiling) -> Result<Device> {
        let device = self.device.as_deref().map_or_else(Device::best, str::parse)?;
        device.set_compiling(if self.compile { compiling } else { Compiling::Never });
        note(format_args!("device: {device}; kernels: {}", kernel_origin(device)));
        Ok(device)
    }
}

pub fn kernel_origin(device: Device) -> &'static str {
    match device.kernel_origin() {
        KernelOrigin::Embedded => "embedded in this build",
        KernelOrigin::Cached => "cached by an earlier run",
        KernelOrigin::Compiled => "compiled just now",
        _ => "of another origin",
    }
}
