//! Other libraries' results, as `tests/cases/peers.py` writes them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::timing::rounded;
use crate::case::read_lines;

#[derive(Deserialize)]
struct Line {
    id: String,
    #[serde(rename = "bytes")]
    _bytes: Option<IgnoredAny>,
    memcpy: f64,
    /// Microseconds, or `None` where the library has no such operation.
    #[serde(flatten)]
    libraries: BTreeMap<String, Option<f64>>,
}

/// For each case, the speed of each library. Speeds carry over from one run to another better than times do.
pub struct Peers(HashMap<String, BTreeMap<String, f64>>);

impl Peers {
    /// A later file adds to an earlier one, and replaces what both have.
    pub fn read(files: &[PathBuf]) -> Result<Self> {
        let mut speeds = HashMap::<_, BTreeMap<_, _>>::new();
        for file in files {
            for Line { id, memcpy, libraries, .. } in read_lines(file, validated)? {
                let timed =
                    libraries.into_iter().filter_map(|(name, us)| Some((name, rounded(memcpy / us?))));
                speeds.entry(id).or_default().extend(timed);
            }
        }
        Ok(Self(speeds))
    }

    pub fn speeds(&self, id: &str) -> BTreeMap<String, f64> {
        self.0.get(id).cloned().unwrap_or_default()
    }
}

fn validated(line: Line) -> Result<Line> {
    ensure!(
        line.libraries.values().flatten().chain([&line.memcpy]).all(|&us| us > 0.0),
        "a time is not above 0"
    );
    Ok(line)
}
