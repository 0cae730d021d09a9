//! Progress, on standard error.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::{note, print};

/// A bar on a terminal, which is cleared when this is dropped. It is drawn only between cases, never while
/// one is timed.
pub struct Progress {
    bar: ProgressBar,
    writes_lines: bool,
}

impl Progress {
    /// Shows nothing where there is no terminal.
    pub fn quiet(cases: usize) -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}").expect("the template is valid");
        let bar = ProgressBar::new(cases as u64).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, writes_lines: false }
    }

    /// Writes a line for each case where there is no terminal.
    pub fn logged(cases: usize) -> Self {
        Self { writes_lines: true, ..Self::quiet(cases) }
    }

    pub fn start(&self, id: &str) {
        self.bar.set_message(id.to_owned());
        self.bar.inc(1);
        if self.writes_lines && self.bar.is_hidden() {
            note(format_args!("{}/{} {id}", self.bar.position(), self.bar.length().unwrap_or_default()));
        }
    }

    /// Writes a line to standard output, which may be the bar's terminal.
    pub fn print_json(&self, row: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(row)?;
        Ok(self.bar.suspend(|| print(line))?)
    }
}
