//! What can be proved of the AMD path without an AMD card.
//!
//! Tests that need a toolchain are ignored, and fail if they are run without it. `ci/amd.sh` runs them all.

#![cfg(target_os = "linux")]

mod code_objects;
mod kernel_cache;
mod other_targets;
mod program;
mod real_libraries;
mod stand_in;

// The build script's own modules, for the targets that this build lacks.
#[path = "../../../../kernels-hip/build/compilers.rs"]
mod compilers;
#[path = "../../../../kernels-hip/src/options.rs"]
mod options;
#[allow(dead_code)]
#[path = "../../../../kernels-hip/build/targets.rs"]
mod targets;

use kernels_hip::{CODE_OBJECTS, CodeObject, Folded, INCLUDES, Kernel};

/// A real card that compilers know, but that `HIP_TENSOR_TARGETS=all` leaves out.
const NOT_BUILT_IN: &str = "gfx1013";

fn embedded(target: &str) -> &'static CodeObject {
    let object = CODE_OBJECTS.iter().find(|object| object.target == target);
    object.unwrap_or_else(|| panic!("this build has no {target}; run ci/amd.sh"))
}

/// The lines of `common.h` that define the folded kernels of one expression, for every type.
fn folded_definitions(expression: &str) -> Vec<&'static str> {
    let (_, header) = INCLUDES.iter().find(|(name, _)| *name == "expression/common.h").unwrap();
    let heading = format!("// {expression}, of ");
    let paragraphs = header.split("\n\n").filter(|paragraph| paragraph.starts_with(&heading));
    let lines: Vec<_> = paragraphs.flat_map(|paragraph| paragraph.lines().skip(1)).collect();
    assert!(!lines.is_empty(), "{expression} is not a common expression");
    lines
}

/// The kernels that those lines define.
fn folded_kernels(expression: &str) -> Vec<Kernel> {
    let lines = folded_definitions(expression);
    let is_defined = |kernel: &Folded| lines.iter().any(|line| line.contains(&format!("({:x},", kernel.id)));
    Folded::embedded().filter(is_defined).map(Kernel::Folded).collect()
}

/// How `compilers` reads the environment.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
