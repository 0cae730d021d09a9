//! The `eval` case format.

use serde_json::{Value, json};

use crate::{Folder, assert_contains};

/// A case over the bytes `[[1, 2, 3], [4, 5, 6]]` and `[10, 20, 30]`, whose outputs are bytes that hold 7.
fn case(program: Value, reduce: Option<Value>, outputs: &[&[usize]]) -> String {
    let output = |shape: &&[usize]| json!({"dtype": "u8", "shape": shape, "bytes": "07".repeat(shape.iter().product())});
    let inputs = json!([
        {"dtype": "u8", "shape": [2, 3], "bytes": "010203040506"},
        {"dtype": "u8", "shape": [3], "bytes": "0a141e"},
    ]);
    let outputs: Vec<_> = outputs.iter().map(output).collect();
    let mut case =
        json!({"id": "demo", "op": "eval", "program": program, "inputs": inputs, "outputs": outputs});
    if let Some(reduce) = reduce {
        case["reduce"] = reduce;
    }
    case.to_string()
}

const WHOLE: &[usize] = &[2, 3];

#[test]
fn each_form_of_a_program_means_what_the_manual_says() {
    let maps = [
        (json!(["add", "x1", "x0"]), [11, 22, 33, 14, 25, 36]),
        (json!(["mul", "y0", "x0"]), [7, 14, 21, 28, 35, 42]),
        (json!(["add", ["index", -1], ["mul", 10, ["index", 0]]]), [0, 1, 2, 10, 11, 12]),
        (json!(["mul", ["div", "x0", 2], 2]), [0, 2, 2, 4, 4, 6]),
        (json!(["mul", ["div", "x0", 2.0], 2]), [1, 2, 3, 4, 5, 6]),
        (json!(["div", ["to", ["mul", "x0", 64], "u8"], 64]), [1, 2, 3, 0, 1, 2]),
        (json!(["where", ["gt", "x0", 3], "inf", "-inf"]), [0, 0, 0, 255, 255, 255]),
        (json!(9), [9; 6]),
    ];
    let mut cases: Vec<_> =
        maps.map(|(root, bytes)| (case(json!([root]), None, &[WHOLE]), bytes.to_vec())).into();
    let (sum, scaled) = (json!(["sum", "x0"]), json!(["div", ["mul", "x0", 12], ["max", "x0"]]));
    let norm = json!([["round", ["layer_norm", "x0", 2, "x1", 0]]]);
    cases.extend([
        (case(json!([sum]), Some(json!([0])), &[&[1, 3]]), vec![5, 7, 9]),
        (case(json!([sum, scaled]), Some(json!([-1])), &[&[2, 1], WHOLE]), vec![6, 15, 4, 8, 12, 8, 10, 12]),
        // A dim counts in the shape of all the inputs, even where the operand has fewer.
        (
            case(json!([["add", "x0", ["sum", "x1"]]]), Some(json!([1])), &[WHOLE]),
            vec![61, 62, 63, 64, 65, 66],
        ),
        (case(norm, Some(json!([0])), &[WHOLE]), vec![8, 18, 28, 12, 22, 32]),
    ]);
    let (lines, wanted): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let folder = Folder::with_cases(lines.join("\n"));
    let rows = folder.run("check cases.jsonl --json --bytes", 0).rows();
    let got: Vec<_> = rows.iter().map(|row| hex::decode(row["bytes"].as_str().unwrap()).unwrap()).collect();
    assert_eq!(got, wanted);
    assert_eq!(folder.run("check cases.jsonl --json --bytes --compile --device cpu", 0).rows(), rows);
    assert_contains(&folder.run("check cases.jsonl --bytes", 2).stderr, "--json");
}

#[test]
fn a_malformed_program_gives_its_line_and_cause() {
    let map = |root| case(json!([root]), None, &[WHOLE]);
    let deep = format!("{}\"x0\"{}", r#"["neg","#.repeat(100_000), "]".repeat(100_000));
    for (line, cause) in [
        (map(json!("x2")), r#""x2" in `program` is not inf, -inf, nan, an output, or one of the 2 inputs"#),
        (map(json!(["neg", "pi"])), r#""pi" in `program` is not"#),
        (map(json!(["add", "x0", true])), "true in `program` is not a number, a name or a list"),
        (map(json!([])), "[] in `program` does not begin with the name of a function"),
        (map(json!([1, "x0"])), "does not begin with the name of a function"),
        (map(json!(["index", 0.5])), "`index` takes a dim, not 0.5"),
        (map(json!(["index"])), "`index` takes one dim"),
        (map(json!(["to", "x0"])), "`to` takes an operand and the name of a type"),
        (map(json!(["to", "x0", "f17"])), "`f17` is not one of"),
        (map(json!(["neg", ["sum", "x0"]])), "missing field `reduce`"),
        (
            case(json!(["x0"]), Some(json!([0])), &[WHOLE]),
            "`reduce` is given, but `program` has no reduction",
        ),
        (case(json!("x0"), None, &[WHOLE]), "expected a sequence"),
        (case(json!(["neg", "x0"]), None, &[WHOLE]), "`program` has an expression for each output"),
        (case(Value::Null, None, &[WHOLE]), "missing field `program`"),
        (map(json!("x0")).replace(r#""eval""#, r#""add""#), "this `add` has no use for what `program` holds"),
        (map(json!("deep")).replace(r#""deep""#, &deep), "recursion limit"),
    ] {
        let run = Folder::with_cases(format!("\n{line}\n")).run("check cases.jsonl --json", 2);
        assert_contains(&run.stderr, "cases.jsonl: line 2: ");
        assert_contains(&run.stderr, cause);
    }
}

#[test]
fn what_the_library_refuses_is_the_cases_error() {
    let (lines, wanted): (Vec<_>, Vec<_>) = [
        (json!([["tan", "x0"]]), None, r#"eval: there is no function "tan" of 1 operands"#),
        (json!([["shl", "x0", 0.5]]), None, "shl: operand 1 is a float"),
        (json!(["y1"]), None, "eval: the expression reads output 1"),
        (json!(["x0", "x0"]), None, "eval: 2 expressions have 1 outputs"),
        (json!([["mean", "x0"]]), Some(json!([2])), "mean: dim 2 is out of range for 2 dims"),
    ]
    .into_iter()
    .map(|(program, reduce, error)| (case(program, reduce, &[WHOLE]), error))
    .unzip();
    let rows = Folder::with_cases(lines.join("\n")).run("check cases.jsonl --json --bytes", 1).rows();
    assert_eq!(rows.len(), wanted.len());
    for (row, error) in rows.iter().zip(wanted) {
        assert_contains(row["error"].as_str().unwrap(), error);
        assert_eq!(row["bytes"], Value::Null);
    }
}

#[test]
fn every_door_times_an_expression_and_its_traffic_counts_old_outputs() {
    // Its inputs come in another order than the one in which they are listed.
    let reducing = case(json!([["sum", ["mul", "x1", "x0"]]]), Some(json!([1])), &[&[2, 1]]);
    let updating = case(json!([["add", "y0", ["add", "x0", "x1"]]]), None, &[WHOLE]);
    let folder = Folder::with_cases(format!("{reducing}\n{updating}"));
    for door in ["dyn", "typed", "prepared", "batch", "graph", "allocating"] {
        let rows = folder.run(&format!("bench cases.jsonl --json --device cpu --door {door}"), 0).rows();
        assert_eq!(rows[0]["bytes"], 6 + 3 + 2, "{door}");
        match door {
            "allocating" => {
                assert_contains(rows[1]["skipped"].as_str().unwrap(), "its outputs' shape or contents")
            }
            _ => assert_eq!(rows[1]["bytes"], 6 + 3 + 2 * 6, "{door}"),
        }
    }
}
