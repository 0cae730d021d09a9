//! Stamps the command with its revision, which its reports print.

use std::fs;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let revision = of_package().or_else(of_checkout).unwrap_or_else(|| "unknown".into());
    println!("cargo::rustc-env=HIP_TENSOR_REVISION={revision}");
}

/// `cargo package` records the commit that it packed.
fn of_package() -> Option<String> {
    let record = fs::read_to_string(".cargo_vcs_info.json").ok()?;
    let (_, after_key) = record.split_once("\"sha1\"")?;
    Some(after_key.split('"').nth(1)?.get(..12)?.into())
}

fn of_checkout() -> Option<String> {
    // A copy of the sources may lie inside somebody else's repository.
    if !Path::new(".git").exists() {
        return None;
    }
    // The log changes with every commit. Naming a file that is missing would rerun this on every build.
    for name in ["HEAD", "logs/HEAD"] {
        if let Some(path) = git(&["rev-parse", "--git-path", name]).filter(|path| Path::new(path).exists()) {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    git(&["rev-parse", "--short=12", "HEAD"])
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}
