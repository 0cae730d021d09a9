//! The compiler options that the kernels need, at build time and at run time alike.

/// Whether `target` is one of NVIDIA's (`sm_90`) rather than AMD's (`gfx942`).
pub fn is_nvidia(target: &str) -> bool {
    target.starts_with("sm_")
}

/// The options for `target`. Products and sums are never fused, so every device gives the same bits.
pub fn compile_options(target: &str) -> Vec<String> {
    let (architecture, rest): (_, &[&str]) = if is_nvidia(target) {
        ("--gpu-architecture", &["--fmad=false"])
    } else {
        // A table of significant addresses would have clang 15 list the shared memory as an undefined symbol.
        ("--offload-arch", &["-O3", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-addrsig"])
    };
    let rest = rest.iter().map(ToString::to_string);
    [format!("{architecture}={target}"), "-std=c++17".into()].into_iter().chain(rest).collect()
}
