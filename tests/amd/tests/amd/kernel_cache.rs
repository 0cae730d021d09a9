//! Compiling at first use: the stand-in's card, with the real hiprtc of HIP 6.3.

use std::ffi::c_ulong;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{ptr, thread};

use hip_stand_in::shared;
use hip_tensor::{Compiling, Device};
use kernels_hip::{Kernel, SOURCES};
use object::{Object, ObjectSymbol};
use tempfile::{TempDir, tempdir};

use crate::NOT_BUILT_IN;
use crate::program::{Program, toolchain};
use crate::stand_in::exercise;

/// A program that starts on a card that is not built in, and its empty cache.
fn first_start() -> (Program, TempDir) {
    let program = Program::on_stand_in(|| exercise(Device::best()?));
    with_empty_cache(program.machine(&format!("device={NOT_BUILT_IN}")))
}

/// A program that compiles only one expression, which is much quicker and uses the same cache.
fn compiling_an_expression() -> (Program, TempDir) {
    let program = Program::on_stand_in(|| {
        // SAFETY: null is allowed. The new kernel has no CPU code, so its launches are judged but not run.
        unsafe { shared::set_kernels(ptr::null()) };
        let stream = Device::best()?.stream()?;
        stream.device().set_compiling(Compiling::Always);
        for (len, scale) in [(1000, 0.5), (4096, 3.0)] {
            stream.eval(stream.zeros::<f32>([len])?.exp() * scale)?;
        }
        stream.synchronize()?;
        Ok("launched".into())
    });
    with_empty_cache(program.machine("device=gfx942"))
}

fn with_empty_cache(program: Program) -> (Program, TempDir) {
    let cache = tempdir().unwrap();
    let program = program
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

/// Whether an entry has a symbol whose name starts with `prefix`.
fn defines(entry: &Path, prefix: &str) -> bool {
    let bytes = fs::read(entry).unwrap();
    object::File::parse(&*bytes).unwrap().symbols().any(|symbol| symbol.name().unwrap().starts_with(prefix))
}

#[test]
#[ignore = "needs HIP 6.3"]
fn after_two_processes_at_once_a_start_compiles_only_if_an_entry_is_damaged() {
    let (program, cache) = first_start();
    let origins = thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| origin(&program))).map(|process| process.join().unwrap())
    });
    assert_eq!(origins, ["Compiled"; 2]);
    assert_eq!(origin(&program), "Cached");

    let entries = entries(&cache);
    assert_eq!(entries.len(), SOURCES.len());
    for kernel in Kernel::all().filter(|kernel| kernel.part() < SOURCES.len()) {
        assert!(entries.iter().any(|entry| defines(entry, &kernel.name())), "{kernel:?}");
    }
    // Of the entries, this is the quickest to compile.
    let entry = entries.iter().find(|entry| defines(entry, "row_gather")).unwrap();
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
#[ignore = "needs HIP 6.3 and the targets of ci/amd.sh"]
fn a_read_only_folder_works() {
    const CAP_DAC_OVERRIDE: c_ulong = 1;
    let (program, cache) = compiling_an_expression();
    fs::set_permissions(&cache, Permissions::from_mode(0o555)).unwrap();
    // Makes the programs that this thread starts obey permissions, even as root. Other users already do.
    // SAFETY: the call takes only numbers.
    unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE) };
    assert_eq!(program.answer(), "launched");
    assert_eq!(entries(&cache).len(), 0);
}

#[test]
#[ignore = "needs HIP 6.3 and the targets of ci/amd.sh"]
fn a_file_in_place_of_the_folder_works() {
    let (program, cache) = compiling_an_expression();
    let file = cache.path().join("file");
    fs::write(&file, "untouched").unwrap();
    assert_eq!(program.with("HIP_TENSOR_CACHE_DIR", &file).answer(), "launched");
    assert_eq!(fs::read_to_string(file).unwrap(), "untouched");
}

#[test]
#[ignore = "needs HIP 6.3 and the targets of ci/amd.sh"]
fn a_refused_embedded_object_is_compiled_anew() {
    let (program, _cache) = first_start();
    assert_eq!(program.machine("device=gfx942").answer(), "amd:0 gfx942 Embedded");
    assert_eq!(program.machine("device=gfx942 refuse-first-image").answer(), "amd:0 gfx942 Compiled");
    // Each release has its own code for the refusal.
    let newer = program.machine("version=7.0 device=gfx942 refuse-first-image");
    assert_eq!(newer.answer(), "amd:0 gfx942 Cached");
}

#[test]
#[ignore = "needs HIP 6.3 and the targets of ci/amd.sh"]
fn an_expression_is_compiled_once_for_all_shapes_and_scalars() {
    let (program, cache) = compiling_an_expression();
    assert_eq!(program.answer(), "launched");
    let [entry] = &entries(&cache)[..] else { panic!("{:?}", entries(&cache)) };
    assert!(defines(entry, "folded_"));
}
