//! The AMD targets that this build lacks.
//!
//! A target's expression kernels take several times as long to compile as all its others. So `ci/amd.sh` embeds only
//! the default targets, and for the rest this compiles the first image alone, as the build would.

use std::path::Path;
use std::{env, fs, ptr};

use tempfile::tempdir;

use crate::code_objects::{Image, amd_objects};
use crate::compilers::Compiler;
use crate::program::Program;
use crate::targets::Targets;

#[test]
#[ignore = "needs AMD targets, clang-22 and llvm-objdump-22"]
fn their_first_images_build_without_warnings_and_pass_every_check() {
    let program = Program::on_stand_in(|| {
        let image = fs::read(env::var_os("IMAGE").unwrap()).unwrap();
        // The card has no kernels in this build, so it cannot be opened as a `Device`.
        let api = &hip_tensor::sys::amd::library().unwrap().api;
        let mut aligned = vec![0u64; image.len().div_ceil(size_of::<u64>())];
        // SAFETY: the copy has room for the image, and outlives every use of the module.
        let loaded = unsafe {
            ptr::copy_nonoverlapping(image.as_ptr(), aligned.as_mut_ptr().cast(), image.len());
            api.check((api.hipModuleLoadData)(&mut ptr::null_mut(), aligned.as_ptr().cast()))
        };
        Ok(format!("{loaded:?}"))
    });
    let all = Targets::choose(Some("all".into()), None).unwrap().names;
    assert_eq!(all.len(), 28);

    let scratch = tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../kernels-hip/kernels/kernels.hip");
    let file = scratch.path().join("kernels.co");
    for target in all.iter().filter(|&target| amd_objects().all(|object| object.target != target)) {
        let built =
            Compiler::find(target, scratch.path()).and_then(|found| found.compile(target, &source, &file));
        let warnings = built.unwrap_or_else(|error| panic!("{error}"));
        assert!(!warnings.contains("warning"), "{target}: {warnings}");
        Image { target, part: 0, bytes: &fs::read(&file).unwrap() }.check_all();
        assert_eq!(program.machine(&format!("device={target}")).with("IMAGE", &file).answer(), "Ok(())");
    }
}
