//! The plan of every timed case under every tuning, against `tests/plans.txt`.
//!
//! A change to the planner that moves a plan shows here, on any machine. If it was meant, time the cases that
//! moved, and write the file anew with `UPDATE_EXPECT=1 cargo test --test command plans`.

use std::fmt::Write;

use crate::{Folder, Run};

const TUNINGS: [&str; 6] = ["nvidia", "cdna", "cdna4", "rdna", "rdna4", "cpu"];
const COMMAND: &str =
    "bench workloads ttc57 middle small models composed-workloads --dry-run --json --device cpu";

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
    expect_test::expect_file!["../plans.txt"].assert_eq(&text);
}
