//! What can be proved of the AMD path without an AMD card.
//!
//! Tests that need a toolchain are ignored, and fail if they are run without it. `ci/amd.sh` runs them all.

#![cfg(target_os = "linux")]

mod code_objects;
mod kernel_cache;
mod program;
mod real_libraries;
mod stand_in;

use kernels_hip::{CODE_OBJECTS, CodeObject};

/// A real card that compilers know, but that `HIP_TENSOR_TARGETS=all` leaves out.
const NOT_BUILT_IN: &str = "gfx1013";

fn embedded(target: &str) -> &'static CodeObject {
    let object = CODE_OBJECTS.iter().find(|object| object.target == target);
    object.unwrap_or_else(|| panic!("this build has no {target}; run ci/amd.sh"))
}
