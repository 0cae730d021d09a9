//! The kernels of hip-tensor: their source, their parameter structs, and the code objects built from them.
//!
//! `HIP_TENSOR_TARGETS` chooses the GPUs at build time. The CPU device's build is always there.

/// The kernels' arguments, generated from `kernels/parameters.h`.
#[allow(missing_docs, non_snake_case, non_upper_case_globals)]
mod bindings;
mod kernel;
mod options;

pub use bindings::*;
pub use kernel::{Folded, Formula, Kernel};
pub use options::is_nvidia;

/// The options for hiprtc or NVRTC to compile for `target`.
pub fn run_time_options(target: &str) -> Vec<String> {
    let mut options = options::compile_options(target);
    if is_nvidia(target) {
        // Unlike nvcc, NVRTC takes a generic lambda for host code.
        options.push("--device-as-default-execution-space".into());
    }
    options
}

/// The machine code of all kernels for one GPU target.
#[derive(Clone, Copy)]
pub struct CodeObject {
    /// `gfx942`, `sm_90` and so on.
    pub target: &'static str,
    /// The program that compiled it.
    pub compiler: &'static str,
    /// Bare ELF files, aligned as the runtimes need, in the order of [`Kernel::part`].
    pub images: [&'static [u8]; 3],
}

#[allow(unused_macros, reason = "a build may have no GPU targets")]
macro_rules! code_object {
    ($target:literal, $compiler:literal, [$($path:literal),*]) => {{
        #[repr(C, align(4096))]
        struct Aligned<Bytes: ?Sized>(Bytes);
        let images = [$({
            static IMAGE: &Aligned<[u8]> = &Aligned(*include_bytes!($path));
            &IMAGE.0
        }),*];
        CodeObject { target: $target, compiler: $compiler, images }
    }};
}

/// The code objects of this build.
pub static CODE_OBJECTS: &[CodeObject] = include!(concat!(env!("OUT_DIR"), "/code_objects.rs"));

/// The sources of all the kernels that a device needs, for compiling at run time with [`INCLUDES`].
pub const SOURCES: [&str; 2] = ["#include \"kernels.hip\"\n", "#include \"interpreters.hip\"\n"];

/// The device header of [`HtDescriptor`].
pub const DESCRIPTOR_HEADER: &str = include_str!("../kernels/descriptor.h");

/// The name and text of each file that those sources may include.
pub const INCLUDES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/includes.rs"));

unsafe extern "C" {
    safe static hip_tensor_cpu_image: hip_sys::cpu::Image;

    /// The items that a thread computes at a time, given the widths of the output and of the first input.
    #[link_name = "hip_tensor_items"]
    pub safe fn items_per_thread(output_width: u32, input_width: u32) -> u32;

    /// Whether the direct kernel has [`HT_SHIFTED`] reads for `count` items of `width` bytes.
    #[link_name = "hip_tensor_is_worth_shifting"]
    pub safe fn is_worth_shifting(width: u32, count: u32) -> bool;

    /// The elements of `width` bytes that a thread of the row concat kernel stages at a time.
    #[link_name = "hip_tensor_column_items"]
    pub safe fn column_items(width: u32) -> u32;

    /// Whether a gather of that many elements from a tile is quicker with no swizzle.
    #[link_name = "hip_tensor_skips_swizzle"]
    pub safe fn skips_swizzle(width: u32, count: u32) -> bool;

    /// Whether threads may take its quarters in different orders.
    #[link_name = "hip_tensor_has_quarters"]
    pub safe fn has_quarters(width: u32, count: u32, has_own_loop: bool) -> bool;

    /// Where the byte at `offset` of a staged tile really lies, under the swizzle that `shift` names.
    #[link_name = "hip_tensor_swizzle"]
    pub safe fn swizzle(offset: u32, shift: u32) -> u32;

    /// Casts one value on the host, with the code that the kernels use.
    #[link_name = "hip_tensor_cast_one"]
    pub safe fn cast_one(formula: &HtFormula, from_bytes: u32, to_bytes: u32, bits: u64) -> u64;
}

/// For the CPU device's kernels. The C++ compiler's own test needs a library that Windows lacks.
#[cfg(target_arch = "x86_64")]
#[unsafe(no_mangle)]
extern "C" fn hip_tensor_host_has_fma() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c")
}

/// The kernels as the CPU device loads them.
pub fn cpu_image() -> &'static hip_sys::cpu::Image {
    &hip_tensor_cpu_image
}
