use crate::{Folder, SET, assert_contains, with};

#[test]
fn line_ends_byte_order_marks_and_blank_lines_change_nothing() {
    let rows = |text: String| Folder::with_cases(text).run("check cases.jsonl --json --device cpu", 0).rows();
    let clean = rows(format!("{SET}\n{SET}\n"));
    assert_eq!(clean.len(), 2);
    for text in [
        format!("{SET}\r\n{SET}\r\n"),
        format!("\u{feff}{SET}\n\u{feff}{SET}"),
        format!("\n  {SET} \n \t\r\n\n{SET}\n\n"),
    ] {
        assert_eq!(rows(text), clean);
    }
}

#[test]
fn a_malformed_line_gives_its_file_line_and_cause() {
    let operand_with = |field: &str| SET.replace("[4]", &format!("[4],{field}"));
    for (line, cause) in [
        (SET[..40].into(), "EOF while parsing"),
        ("7".into(), "expected a case"),
        (with(SET, r#""gamma":1"#), "unknown field `gamma`"),
        (with(SET, r#""op":"set""#), "duplicate field `op`"),
        (with(SET, r#""dim":0"#), "`set` has no use for what `dim` holds"),
        (with(SET, r#""expect":"abc""#), "neither a SHA-256"),
        (SET.replace("[7]", "[7,8]"), "what `alpha` holds"),
        (SET.replace(r#""id":"demo/set","#, ""), "missing field `id`"),
        (SET.replace(r#""set""#, r#""sub""#), "unknown variant `sub`"),
        (SET.replace(r#""set""#, r#""cat""#), "missing field `dim`"),
        (SET.replace(r#""set""#, r#""add""#), "`add` takes 2 inputs and 1 output, not 0 and 1"),
        (r#"{"id":"a","op":"quantize"}"#.into(), "missing field `format`"),
        (r#"{"id":"a","op":"dequantize","format":"fp4"}"#.into(), "`fp4` is not mxfp8"),
        (r#"{"id":"a","op":"quantize","format":"mxfp4"}"#.into(), "`quantize` takes 1 input and 2 outputs"),
        (SET.replace("u8", "u7"), "`u7` is not one of"),
        (SET.replace("[4]", "[-4]"), "invalid value: integer `-4`"),
        (operand_with(r#""stride":1"#), "unknown field `stride`"),
        (operand_with(r#""view":[{"roll":{"shifts":[1],"dims":[],"by":1}}]"#), "unknown field `by`"),
        (operand_with(r#""bytes":"0102""#), "`bytes` holds 2 bytes"),
        (operand_with(r#""bytes":"0102030g""#), "Invalid character 'g'"),
        (operand_with(r#""below":0"#), "no index is below 0"),
        (operand_with(r#""below":257"#), "u8 cannot hold"),
        (
            r#"{"id":"a","op":"batch","cases":[{"op":"batch"}]}"#.into(),
            "cases[0]: a batch cannot hold a batch",
        ),
    ] {
        let run = Folder::with_cases(format!("{SET}\n\n{line}\n")).run("check cases.jsonl --json", 2);
        assert_contains(&run.stderr, "cases.jsonl: line 3: ");
        assert_contains(&run.stderr, cause);
        assert_eq!(run.stdout, "", "nothing should run");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_status_2() {
    assert_contains(&Folder::new().run("check absent.jsonl", 2).stderr, "cannot read absent.jsonl");
    assert_contains(&Folder::new().run("bench ttc", 2).stderr, "ttc57");
    assert_contains(&Folder::with_cases("\n").run("check cases.jsonl", 2).stderr, "there are no cases");
    assert_contains(&Folder::with_cases(b"\xff\xfe{\0").run("check cases.jsonl", 2).stderr, "not UTF-8");
}
