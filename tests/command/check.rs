use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Folder, Run, SET, assert_contains, with};

#[test]
fn the_quick_suites_pass_on_the_best_device() {
    let run = Folder::new().run("check --json", 0);
    let suites =
        ["moves", "arithmetic", "refusals", "composed", "programs", "formats", "small", "program-small"];
    let cases = suites.map(|name| std::fs::read_to_string(format!("tests/cases/{name}.jsonl")).unwrap());
    assert_eq!(run.rows().len(), cases.concat().lines().count());
    assert_contains(&run.stderr, "; kernels: ");
    assert_contains(&run.stderr, "- a replayed graph: right");
    assert_contains(&run.stderr, "- a copy to cpu:0 and back: right");
}

/// The CPU device runs the plans that each family of GPUs would get.
macro_rules! tunings {
    ($($name:ident),*) => {
        mod the_quick_suites_pass_when_tuned_for {
            $(#[test]
            fn $name() {
                super::pass_when_tuned_for(stringify!($name));
            })*
        }
    };
}

tunings!(vega, cdna, cdna4, rdna, rdna4, mi450, nvidia, cpu);

fn pass_when_tuned_for(family: &str) {
    let run = Run::of(Folder::new().command("check --device cpu").env("HIP_TENSOR_TUNING", family), 0);
    assert_contains(&run.stdout, "cases passed");
}

#[test]
fn the_status_says_whether_each_case_met_its_expectation() {
    let refused = &SET.replace("[7]", "[256]");
    let expecting = |case: &str, expect: &str| with(case, &format!(r#""expect":"{expect}""#));
    let (right, wrong) = (hex::encode(Sha256::digest([7; 4])), "0".repeat(64));
    for (case, code) in [
        (SET.into(), 0),
        (expecting(SET, &right), 0),
        (expecting(SET, &wrong), 1),
        (expecting(SET, "error"), 1),
        (refused.into(), 1),
        (expecting(refused, &right), 1),
        (expecting(refused, "error"), 0),
    ] {
        let run = Folder::with_cases(&case).run("check cases.jsonl --device cpu", code);
        assert_eq!(run.stdout.contains("FAILED `demo/set`"), code == 1, "{case}");
    }
}

#[test]
fn json_has_a_digest_or_the_librarys_message() {
    let folder = Folder::with_cases(format!("{}\n{SET}", SET.replace("[7]", "[256]")));
    let expected = [
        json!({"id": "demo/set", "error": "set: 256 is not a value of u8"}),
        json!({"id": "demo/set", "sha256": hex::encode(Sha256::digest([7; 4]))}),
    ];
    assert_eq!(folder.run("check cases.jsonl --json", 1).rows(), expected);
}

/// Buffers are filled and hashed in pieces. The digest is NumPy's.
#[test]
fn a_buffer_of_several_pieces_has_the_right_contents() {
    let case = r#"{"id":"long","op":"set","outputs":[{"dtype":"c128","shape":[1100000],"view":[{"slice":{"dim":0,"start":0,"end":1,"step":1}}]}]}"#;
    let rows = Folder::with_cases(case).run("check cases.jsonl --json", 0).rows();
    assert_eq!(rows[0]["sha256"], "73464a420e58cc9b7a35469627490d907aac9f18b6cec97d17c6059eeca03fd2");
}

#[test]
fn a_case_too_large_for_the_device_is_refused() {
    let rows = Folder::with_cases(SET.replace("[4]", "[1000000,1000000000]"))
        .run("check cases.jsonl --json", 1)
        .rows();
    assert_contains(rows[0]["error"].as_str().unwrap(), "the case needs 1000000000000000 bytes");
}

#[test]
fn only_narrows_the_cases_and_must_leave_some() {
    let rows = Folder::new().run("check refusals --only rank-9 --json", 0).rows();
    assert_eq!((rows.len(), &rows[0]["id"]), (1, &json!("refuse/rank-9")));
    assert_contains(&Folder::new().run("check --only nonesuch", 2).stderr, "no case has `nonesuch`");
}

#[test]
fn a_device_that_cannot_be_opened_is_status_2() {
    assert_contains(&Folder::new().run("check refusals --device cpu:9", 2).stderr, "there is no cpu:9");
    assert_contains(&Folder::new().run("bench small --device tpu", 2).stderr, "`tpu` is not");
}
