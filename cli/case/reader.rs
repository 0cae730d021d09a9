//! Files of JSON lines, and the suites that are built in.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;

use super::Case;
use super::line::Line;

macro_rules! suites {
    ($($name:literal),*) => {
        &[$(($name, include_bytes!(concat!("../../tests/cases/", $name, ".jsonl")))),*]
    };
}

const SUITES: &[(&str, &[u8])] = suites!(
    "moves",
    "arithmetic",
    "refusals",
    "composed",
    "programs",
    "formats",
    "small",
    "program-small",
    "middle",
    "workloads",
    "composed-workloads",
    "program-workloads",
    "more-programs",
    "quantize-workloads",
    "cliffs",
    "models",
    "ttc57",
    "huge"
);

/// The suites that take seconds on any device.
pub const QUICK_SUITES: &[&str] =
    &["moves", "arithmetic", "refusals", "composed", "programs", "formats", "small", "program-small"];

pub fn suite_names() -> String {
    SUITES.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}

/// The cases of a built-in suite, or of a file. `./moves` names a file that is called like a suite.
pub fn read_cases(path: &Path) -> Result<Vec<Case>> {
    let convert = |line: Line| Case::try_from(line);
    match SUITES.iter().find(|(name, _)| path == Path::new(name)) {
        Some((_, text)) => parse_lines(path, text, convert),
        None if path.extension().is_none() && !path.exists() => {
            Err(anyhow!("{} is neither a file nor a built-in suite ({})", path.display(), suite_names()))
        }
        None => read_lines(path, convert),
    }
}

/// Reads a JSON value from each line that is not blank. An error names the file and the line.
pub fn read_lines<L: DeserializeOwned, T>(path: &Path, convert: impl Fn(L) -> Result<T>) -> Result<Vec<T>> {
    let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    parse_lines(path, &text, convert)
}

fn parse_lines<L: DeserializeOwned, T>(
    path: &Path,
    text: &[u8],
    convert: impl Fn(L) -> Result<T>,
) -> Result<Vec<T>> {
    let parse = |line: &[u8]| {
        let line = str::from_utf8(line).map_err(|_| anyhow!("the text is not UTF-8"))?;
        // On any line, as files that were joined keep their byte-order marks.
        match line.trim_start_matches('\u{feff}').trim_end() {
            "" => Ok(None),
            line => convert(serde_json::from_str(line).map_err(within_line)?).map(Some),
        }
    };
    let lines = text.split(|&byte| byte == b'\n').zip(1..);
    lines
        .filter_map(|(line, number)| {
            parse(line).with_context(|| format!("{}: line {number}", path.display())).transpose()
        })
        .collect()
}

/// The parser is given one line at a time, so its own line number would mislead.
fn within_line(error: serde_json::Error) -> anyhow::Error {
    let cause = error.to_string().replace(" at line 1 column ", " at column ");
    if error.is_data() { anyhow!(cause) } else { anyhow!("the line is not one JSON object: {cause}") }
}
