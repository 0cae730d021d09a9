//! Tuning for a card: timing the candidates, and planning with a table from a file.

use serde_json::Value;

use crate::{Folder, Run, assert_contains};

const TRANSPOSE: &str = r#"{"id":"t","op":"copy","inputs":[{"dtype":"f32","shape":[2048,2048],"view":[{"transpose":[0,1]}]}],"outputs":[{"dtype":"f32","shape":[2048,2048]}]}"#;

fn run_with(table: &str, options: &str, code: i32) -> Run {
    let folder = Folder::with_cases(TRANSPOSE).with_file("card.tuning", table);
    let mut command = folder.command(&format!("bench cases.jsonl --device cpu --json {options}"));
    Run::of(command.env("HIP_TENSOR_TUNING", "card.tuning"), code)
}

fn plan_with(table: &str) -> String {
    run_with(table, "--dry-run", 0).rows()[0]["plan"].as_str().unwrap().into()
}

#[test]
fn candidates_are_timed_with_the_chosen_plan_first() {
    let rows = run_with("family = nvidia", "--candidates=5", 0).rows();
    let candidates = rows[1]["candidates"].as_array().unwrap();
    let figures = |name| candidates.iter().map(move |candidate: &Value| candidate[name].as_f64().unwrap());
    assert_eq!(candidates.len(), 5);
    assert!(figures("us").all(|us| us > 0.0) && figures("cost").skip(1).is_sorted(), "{candidates:?}");
    let chosen = plan_with("family = nvidia");
    assert_contains(candidates[0]["plan"].as_str().unwrap(), chosen.rsplit_once(',').unwrap().0);
}

#[test]
fn the_chosen_plan_is_also_offered_with_each_habit_changed() {
    let rows = run_with("family = cdna\ncache_megabytes = 1", "--candidates=3 --dry-run", 0).rows();
    let candidates = rows[1]["candidates"].as_array().unwrap();
    let habits =
        |candidate: &Value| candidate["plan"].as_str().unwrap().split_once("shared").unwrap().1.to_owned();
    let habits: Vec<_> = candidates.iter().map(habits).collect();
    assert_eq!(habits, [", non-temporal, diagonally", ", diagonally", ", non-temporal"]);
}

#[test]
fn a_table_that_was_printed_reads_back_the_same() {
    let printed = |table: &str| run_with(table, "--candidates --dry-run", 0).rows();
    let first = printed("family = rdna\nunits = 48\nwave = 64\ncache_megabytes = 80\nlatency = 1e6");
    let table = first[0]["tuning"].as_str().unwrap();
    assert_contains(table, "units = 48\nwave = 64\ncache_megabytes = 80\n");
    assert_contains(table, "\nlatency = 1000000\n");
    assert_eq!(printed(table), first);
}

#[test]
fn a_table_changes_the_plan() {
    assert_contains(&plan_with("family = nvidia"), "tile_move_4");
    let edited_on_windows = "\u{feff}# Slow barriers\r\nfamily = nvidia\r\n\r\ntile_latency=1e11 # dear\r\n";
    assert_contains(&plan_with(edited_on_windows), "direct_move_4");
}

#[test]
fn a_wrong_table_is_refused_with_its_cause() {
    for (table, cause) in [
        ("", "must name a family"),
        ("family = gcn", "must name a family"),
        ("family = cdna\nlatenci = 1", "has no `latenci`"),
        ("family = cdna\nlatency = -1", "`latency` must be a number"),
        ("family = cdna\nlatency = NaN", "`latency` must be a number"),
        ("family = cdna\nunits = 0", "`units` must be from 1"),
        ("family = cdna\ncache_megabytes = 0", "`cache_megabytes` must be from 1"),
        ("family = cdna\ndies = 0", "`dies` must be from 1"),
        ("family = cdna\nnon_temporal = 2", "`non_temporal` must be 0 or 1"),
        ("family = cdna\nwave = 48", "`wave` must be 32 or 64"),
    ] {
        assert_contains(&run_with(table, "--dry-run", 2).stderr, cause);
    }
    let missing = Run::of(Folder::new().command("check --device cpu").env("HIP_TENSOR_TUNING", "cnda"), 2);
    assert_contains(&missing.stderr, "not one of cdna");
}
