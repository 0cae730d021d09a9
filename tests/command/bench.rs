//! What is reported, never how long it took.

use std::collections::HashSet;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Folder, Run, SET, assert_contains};

fn is_time(value: &Value) -> bool {
    value.as_f64().is_some_and(|us| us > 0.0)
}

fn bench(cases: &[Value], options: &str) -> Vec<Value> {
    let text: String = cases.iter().map(|case| format!("{case}\n")).collect();
    Folder::with_cases(text).run(&format!("bench cases.jsonl --json {options}"), 0).rows()
}

fn f32s(shape: &[usize]) -> Value {
    json!({"dtype": "f32", "shape": shape})
}

#[test]
fn json_has_the_four_fields_and_a_plan_on_request() {
    let folder = Folder::with_cases(SET);
    let [row] = &folder.run("bench cases.jsonl --json", 0).rows()[..] else { panic!("not one line") };
    assert_eq!(row, &json!({"id": "demo/set", "bytes": 4, "us": row["us"], "memcpy": row["memcpy"]}));
    assert!(is_time(&row["us"]) && is_time(&row["memcpy"]), "{row}");
    assert_contains(
        folder.run("bench cases.jsonl --json --plans", 0).rows()[0]["plan"].as_str().unwrap(),
        "blocks",
    );
}

#[test]
fn bytes_counts_the_least_traffic() {
    let indices = json!({"dtype": "i64", "shape": [2], "below": 9});
    let spread = json!({"dtype": "f32", "shape": [8], "view": [{"broadcast": [2, 8]}]});
    let (rows, table) = (f32s(&[2, 8]), f32s(&[9, 8]));
    let cases = [
        json!({"id": "a", "op": "copy", "inputs": [spread], "outputs": [rows]}),
        json!({"id": "b", "op": "transform", "beta": 1, "inputs": [rows], "outputs": [rows]}),
        json!({"id": "c", "op": "add", "in_place": true, "inputs": [f32s(&[8])], "outputs": [rows]}),
        json!({"id": "d", "op": "index_select", "dim": 0, "inputs": [table, indices], "outputs": [rows]}),
        json!({"id": "e", "op": "index_copy", "dim": 0, "inputs": [rows, indices], "outputs": [table]}),
    ];
    let bytes: Vec<_> = bench(&cases, "").iter().map(|row| row["bytes"].clone()).collect();
    assert_eq!(bytes, [32 + 64, 64 + 128, 32 + 128, 128 + 16, 128 + 16]);
}

#[test]
fn true_bytes_counts_whole_sectors_and_reads_those_partly_written() {
    let step = json!({"slice": {"dim": 0, "start": 0, "end": 32, "step": 2}});
    let every_other = json!({"dtype": "f32", "shape": [32], "view": [step]});
    let rows =
        bench(&[json!({"id": "a", "op": "copy", "inputs": [every_other], "outputs": [every_other]})], "");
    assert_eq!((&rows[0]["bytes"], &rows[0]["true_bytes"]), (&json!(128), &json!(3 * 128)));
    assert!(is_time(&rows[0]["true_memcpy"]));
}

#[test]
fn each_door_times_a_case_or_says_why_not() {
    let (x, complex) = (f32s(&[8]), json!({"dtype": "c64", "shape": [8]}));
    let cases = [
        json!({"id": "affine", "op": "affine", "inputs": [x, x], "outputs": [x]}),
        json!({"id": "complex", "op": "copy", "inputs": [complex], "outputs": [complex]}),
        json!({"id": "scale", "op": "scale", "outputs": [x]}),
        json!({"id": "batch", "op": "batch", "cases": [{"op": "set", "outputs": [x]}]}),
    ];
    let doors: [(_, &[&str]); 6] = [
        ("dyn", &[]),
        ("typed", &["complex", "batch"]),
        ("prepared", &["batch"]),
        ("batch", &[]),
        ("graph", &[]),
        ("allocating", &["scale", "batch"]),
    ];
    for (door, skipped) in doors {
        let rows = bench(&cases, &format!("--device cpu --door {door}"));
        assert_eq!(rows.len(), cases.len());
        for row in rows {
            let is_skipped = skipped.contains(&row["id"].as_str().unwrap());
            assert_eq!(
                (row["skipped"].is_string(), is_time(&row["us"])),
                (is_skipped, !is_skipped),
                "{door}: {row}"
            );
        }
    }
}

#[test]
fn a_large_case_takes_sets_of_buffers_in_turn_until_they_pass_the_cache() {
    let copy = |id, len| json!({"id": id, "op": "copy", "inputs": [f32s(&[len])], "outputs": [f32s(&[len])]});
    let folder = Folder::with_cases(format!("{}\n{}", copy("warm", 1 << 20), copy("large", 9 << 20)))
        .with_file("card.tuning", "family = cpu\ncache_megabytes = 32");
    for door in ["dyn", "typed", "prepared", "allocating"] {
        let mut command = folder.command(&format!("bench cases.jsonl --json --device cpu --door {door}"));
        let rows = Run::of(command.env("HIP_TENSOR_TUNING", "card.tuning"), 0).rows();
        assert_eq!([&rows[0]["sets"], &rows[1]["sets"]], [&Value::Null, &json!(2)], "{door}");
    }
}

#[test]
fn a_case_that_fails_is_status_1_and_the_rest_still_run() {
    let folder = Folder::with_cases(format!("{}\n{SET}", SET.replace("[7]", "[256]")));
    let rows = folder.run("bench cases.jsonl --json", 1).rows();
    assert!(rows[0]["error"].is_string() && is_time(&rows[1]["us"]), "{rows:?}");
}

#[test]
fn peers_appear_in_the_table_and_the_chart() {
    let peers = r#"{"id":"demo/set","bytes":4,"memcpy":2.0,"torch":8.0,"jax":null}
                   {"id":"demo/other","bytes":4,"memcpy":2.0,"torch":2.0}"#;
    let cases = format!("{SET}\n{}", SET.replace("demo/set", "demo/other"));
    let folder = Folder::with_cases(cases).with_file("peers.jsonl", peers);
    let run = folder.run("bench cases.jsonl --peers peers.jsonl --chart chart.svg", 0);
    assert_contains(&run.stderr, "2/2 demo/other");
    assert_contains(&run.stdout, " GB/s | memcpy GB/s |");
    for group in ["| demo ", "| overall "] {
        assert_contains(run.stdout.lines().find(|line| line.starts_with(group)).unwrap(), "0.500 (0.250)");
    }
    assert!(!run.stdout.contains("jax"), "{}", run.stdout);
    for text in ["<svg", "demo/set", "torch"] {
        assert_contains(&folder.read("chart.svg"), text);
    }
}

#[test]
fn random_cases_follow_from_the_seed_and_cover_everything() {
    let printed =
        |seed: u32| Folder::new().run(&format!("bench --random 300 --seed {seed} --print-cases"), 0);
    let run = printed(1);
    assert_eq!(run.stdout, printed(1).stdout);
    let cases = run.rows();
    assert_ne!(cases[0]["outputs"], printed(2).rows()[0]["outputs"]);

    let operations: HashSet<_> = cases.iter().map(|case| &case["op"]).collect();
    assert_eq!((cases.len(), operations.len()), (300, 18));
    let steps = ["permute", "transpose", "flip", "roll", "slice", "broadcast", "reshape", "strided"];
    for part in steps.iter().chain(&["-2d-", "-8d-", "u8", "c128", "in_place", "-map-", "-sum-", "norm-"]) {
        assert!(run.stdout.contains(part), "no case has {part}");
    }
    // The whole file is read before `--only` finds nothing to run.
    assert_contains(
        &Folder::with_cases(run.stdout).run("check cases.jsonl --only none", 2).stderr,
        "no case has",
    );
}

/// Figures in the manual name a seed, and can be repeated only while it gives the cases that they were timed on.
#[test]
fn a_seed_keeps_its_cases_of_the_other_operations_whatever_the_expressions_are() {
    let printed = Folder::new().run("bench --random 375 --seed 31337 --print-cases", 0).stdout;
    let others: String =
        printed.split_inclusive('\n').filter(|line| !line.contains(r#""op":"eval""#)).collect();
    assert_eq!(
        hex::encode(Sha256::digest(others)),
        "afb0fa84a9fe9f961f5fbd77b103cf4a92ba2101e1099f2b2f5d6f1745188486"
    );
}

#[test]
fn overheads_are_timed_or_said_to_be_skipped() {
    let rows = Folder::new().run("bench --overheads --json --device cpu", 0).rows();
    let ids = |is_kept: fn(&Value) -> bool| {
        Value::from_iter(rows.iter().filter(|row| is_kept(row)).map(|row| row["id"].clone()))
    };
    assert_eq!(
        ids(|row| is_time(&row["us"])),
        json!(["open", "open-to-first-result", "pinned-upload", "pinned-download"])
    );
    assert_eq!(ids(|row| is_time(&row["memcpy"])), json!(["pinned-upload", "pinned-download"]));
    assert_eq!(ids(|row| row["skipped"].is_string()), json!(["empty-launch", "empty-launch-in-graph"]));
}
