//! The plan of every timed case under every tuning, against `tests/plans.txt`.
//!
//! A change to the planner that moves a plan shows here, on any machine. If it was meant, time the cases that
//! moved, and write the file anew with `UPDATE_PLANS=1 cargo test --test command plans`.

use std::fmt::Write;
use std::{env, fs};

use similar::TextDiff;

use crate::{Folder, Run};

const SNAPSHOT: &str = "tests/plans.txt";
const TUNINGS: [&str; 8] = ["nvidia", "vega", "cdna", "cdna4", "rdna", "rdna4", "mi450", "cpu"];
const COMMAND: &str = "bench workloads ttc57 middle small models composed-workloads program-workloads program-small \
    more-programs --dry-run --json --device cpu";

#[test]
fn no_timed_case_has_changed_its_plan() {
    let runs =
        TUNINGS.map(|name| Run::of(Folder::new().command(COMMAND).env("HIP_TENSOR_TUNING", name), 0).rows());
    let mut text = String::new();
    for (case, row) in runs[0].iter().enumerate() {
        writeln!(text, "{}", row["id"].as_str().unwrap()).unwrap();
        // Tunings that agree share a line.
        let plan = |tuning: usize| runs[tuning][case]["plan"].as_str().unwrap();
        for first in
            (0..TUNINGS.len()).filter(|&later| (0..later).all(|earlier| plan(earlier) != plan(later)))
        {
            let alike = (first..TUNINGS.len()).filter(|&other| plan(other) == plan(first));
            let names: Vec<_> = alike.map(|tuning| TUNINGS[tuning]).collect();
            writeln!(text, " {} | {}", names.join(" "), plan(first)).unwrap();
        }
    }
    if env::var_os("UPDATE_PLANS").is_some() {
        fs::write(SNAPSHOT, &text).unwrap();
    }
    let known = fs::read_to_string(SNAPSHOT).unwrap();
    assert!(known == text, "plans have moved:\n{}", TextDiff::from_lines(&known, &text).unified_diff());
}
