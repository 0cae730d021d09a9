//! Compiling at first use: the stand-in's card, with the real hiprtc of HIP 6.3.

use std::ffi::c_ulong;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread;

use hip_tensor::Device;
use tempfile::{TempDir, tempdir};

use crate::NOT_BUILT_IN;
use crate::program::{Program, toolchain};
use crate::stand_in::exercise;

/// A program that starts on a card that is not built in, and its empty cache.
fn first_start() -> (Program, TempDir) {
    let program = Program::on_stand_in(|| exercise(Device::best()?));
    let cache = tempdir().unwrap();
    let program = program
        .machine(&format!("device={NOT_BUILT_IN}"))
        .with("HIP_TENSOR_HIPRTC_LIBRARY", toolchain("HIP_6_ROOT").join("lib/libhiprtc.so.6"))
        .with("HIP_TENSOR_CACHE_DIR", cache.path());
    (program, cache)
}

/// Where the program's kernels came from.
fn origin(program: &Program) -> String {
    let answer = program.answer();
    answer.strip_prefix(&format!("amd:0 {NOT_BUILT_IN} ")).unwrap_or(&answer).into()
}

fn entries(cache: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(cache).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
#[ignore = "needs HIP 6.3"]
fn a_second_start_compiles_only_if_the_entry_is_damaged() {
    let (program, cache) = first_start();
    assert_eq!(origin(&program), "Compiled");
    assert_eq!(origin(&program), "Cached");

    let [entry] = &entries(&cache)[..] else { panic!("{:?}", entries(&cache)) };
    let whole = fs::read(entry).unwrap();
    let mut one_bit_wrong = whole.clone();
    one_bit_wrong[whole.len() / 2] ^= 1;
    for damaged in [&one_bit_wrong, &whole[..7]] {
        fs::write(entry, damaged).unwrap();
        assert_eq!(origin(&program), "Compiled");
        assert_eq!(origin(&program), "Cached");
    }
}

#[test]
#[ignore = "needs HIP 6.3"]
fn two_processes_at_once_leave_one_good_entry() {
    let (program, cache) = first_start();
    let origins = thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| origin(&program))).map(|process| process.join().unwrap())
    });
    assert_eq!(origins, ["Compiled"; 2]);
    assert_eq!(entries(&cache).len(), 1);
    assert_eq!(origin(&program), "Cached");
}

#[test]
#[ignore = "needs HIP 6.3"]
fn a_read_only_folder_works() {
    const CAP_DAC_OVERRIDE: c_ulong = 1;
    let (program, cache) = first_start();
    fs::set_permissions(&cache, Permissions::from_mode(0o555)).unwrap();
    // Makes the programs that this thread starts obey permissions, even as root. Other users already do.
    // SAFETY: the call takes only numbers.
    unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) };
    assert_eq!(origin(&program), "Compiled");
    assert_eq!(entries(&cache).len(), 0);
}

#[test]
#[ignore = "needs HIP 6.3"]
fn a_file_in_place_of_the_folder_works() {
    let (program, cache) = first_start();
    let file = cache.path().join("file");
    fs::write(&file, "untouched").unwrap();
    assert_eq!(origin(&program.with("HIP_TENSOR_CACHE_DIR", &file)), "Compiled");
    assert_eq!(fs::read_to_string(file).unwrap(), "untouched");
}

#[test]
#[ignore = "needs HIP 6.3 and HIP_TENSOR_TARGETS=all"]
fn a_refused_embedded_object_is_compiled_anew() {
    let (program, _cache) = first_start();
    assert_eq!(program.machine("device=gfx942").answer(), "amd:0 gfx942 Embedded");
    assert_eq!(program.machine("device=gfx942 refuse-first-image").answer(), "amd:0 gfx942 Compiled");
    // Each release has its own code for the refusal.
    let newer = program.machine("version=7.0 device=gfx942 refuse-first-image");
    assert_eq!(newer.answer(), "amd:0 gfx942 Cached");
}
