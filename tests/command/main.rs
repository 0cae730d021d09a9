//! The `hip-tensor` command, run as a user runs it.

mod bench;
mod check;
mod eval;
mod input;
mod plans;
mod tuning;

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// Sets the four bytes of a buffer to 7.
const SET: &str =
    r#"{"id":"demo/set","op":"set","inputs":[],"outputs":[{"dtype":"u8","shape":[4]}],"alpha":[7]}"#;

/// A case with one more field.
fn with(case: &str, field: &str) -> String {
    format!("{},{field}}}", case.strip_suffix('}').unwrap())
}

/// A folder to run the command in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn with_cases(text: impl AsRef<[u8]>) -> Self {
        Self::new().with_file("cases.jsonl", text)
    }

    fn with_file(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join(name), text).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hip-tensor"));
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    #[track_caller]
    fn run(&self, arguments: &str, code: i32) -> Run {
        Run::of(&mut self.command(arguments), code)
    }
}

struct Run {
    stdout: String,
    stderr: String,
}

impl Run {
    /// Runs the command, which must exit with `code`.
    #[track_caller]
    fn of(command: &mut Command, code: i32) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(code), "{command:?}\n{stdout}\n{stderr}");
        Self { stdout, stderr }
    }

    fn rows(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

#[test]
fn info_lists_devices_and_targets() {
    let [info] = &Folder::new().run("info --json", 0).rows()[..] else { panic!("not one object") };
    let cpu = info["devices"].as_array().unwrap().iter().find(|device| device["platform"] == "cpu").unwrap();
    assert_eq!(info["targets"], Value::from_iter(hip_tensor::embedded_targets()));

    let text = Folder::new().run("info", 0).stdout;
    assert_contains(&text, cpu["name"].as_str().unwrap());
    assert_contains(&text, info["revision"].as_str().unwrap());
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    for arguments in ["info", "check refusals --json --device cpu", "bench --random 3 --print-cases"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let run = Run::of(Folder::new().command(arguments).stdout(writer), 141);
        assert!(!run.stderr.contains("panic") && !run.stderr.contains("error"), "{}", run.stderr);
    }
}

#[test]
fn check_and_bench_append_to_one_report() {
    let folder = Folder::with_cases(SET);
    folder.run("check cases.jsonl --device cpu --report report.md", 0);
    folder.run("bench cases.jsonl --device cpu --report report.md --json", 0);
    let report = folder.read("report.md");
    for part in ["## `hip-tensor check", "1 of 1 cases passed", "## `hip-tensor bench", "| demo/set "] {
        assert_contains(&report, part);
    }
    for fact in ["**Device:** cpu:0", "**Driver:**", "(revision "] {
        assert_eq!(report.matches(fact).count(), 2, "{report}");
    }
    assert_contains(
        &folder.run("check cases.jsonl --report no/folder.md", 2).stderr,
        "cannot write no/folder.md",
    );
}
