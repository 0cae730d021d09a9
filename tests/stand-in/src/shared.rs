//! The stand-in as a shared library, which has a state of its own.
//!
//! Load [`path`] through `HIP_TENSOR_HIP_LIBRARY` or `hip_sys::amd::open`. It starts as `HIP_STAND_IN` says,
//! in [`Config`](crate::Config)'s text form. The functions here control that copy, as the crate's own
//! functions of the same names control the one in process; each calls an export named `hip_stand_in_` and its
//! name.
//!
//! The loader picks its device-properties call once, so set the version before loading.

use std::env::{self, consts};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::{mem, ptr};

use hip_sys::cpu;

/// Where cargo puts the library for a test that depends on this crate: beside the test's executable.
pub fn path() -> PathBuf {
    let name = format!("{}hip_stand_in{}", consts::DLL_PREFIX, consts::DLL_SUFFIX);
    env::current_exe().expect("the test's own path").with_file_name(name)
}

/// Starts afresh, as the text form of a [`Config`](crate::Config) says.
///
/// # Panics
/// If `config` does not parse.
pub fn reset(config: &str) {
    let text = CString::new(config).expect("a configuration has no NUL");
    // SAFETY: the signature is that of the export below, and `text` is a C string.
    let accepted = unsafe {
        export::<unsafe extern "C" fn(*const c_char) -> bool>(c"hip_stand_in_reset")(text.as_ptr())
    };
    assert!(accepted, "the stand-in refused `{config}`");
}

/// See [`crate::set_kernels`].
///
/// # Safety
/// `image` must be null, or a valid image for the rest of the process.
pub unsafe fn set_kernels(image: *const cpu::Image) {
    // SAFETY: the signature is that of the export below, and the rest is passed on to the caller.
    unsafe { export::<unsafe extern "C" fn(*const cpu::Image)>(c"hip_stand_in_set_kernels")(image) }
}

/// See [`crate::violations`].
pub fn violations() -> Vec<String> {
    // SAFETY: the signature is that of the export below, which gives C strings and then null.
    unsafe {
        let violation = export::<extern "C" fn(usize) -> *const c_char>(c"hip_stand_in_violation");
        let lines = (0..).map(|index| violation(index)).take_while(|line| !line.is_null());
        lines.map(|line| CStr::from_ptr(line).to_string_lossy().into_owned()).collect()
    }
}

/// See [`crate::calls`].
pub fn calls(name: &str) -> usize {
    let name = CString::new(name).expect("a function's name has no NUL");
    // SAFETY: the signature is that of the export below, and `name` is a C string.
    unsafe { export::<unsafe extern "C" fn(*const c_char) -> usize>(c"hip_stand_in_calls")(name.as_ptr()) }
}

/// See [`crate::live`].
pub fn live() -> crate::Live {
    // SAFETY: the signature is that of the export below.
    unsafe { export::<extern "C" fn() -> crate::Live>(c"hip_stand_in_live")() }
}

/// # Safety
/// `F` must be the pointer type of the function `name`.
unsafe fn export<F>(name: &CStr) -> F {
    const RTLD_NOW: c_int = 2;
    unsafe extern "C" {
        fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
        fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    let file = CString::new(path().into_os_string().into_vec()).expect("a path has no NUL");
    // SAFETY: the library is this crate, and is never closed. The caller vouches for the type.
    unsafe {
        let library = dlopen(file.as_ptr(), RTLD_NOW);
        assert!(!library.is_null(), "{file:?} does not load");
        let function = dlsym(library, name.as_ptr());
        assert!(!function.is_null(), "{file:?} has no {name:?}");
        mem::transmute_copy(&function)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hip_stand_in_reset(config: *const c_char) -> bool {
    // SAFETY: the caller passes a C string.
    let config = unsafe { CStr::from_ptr(config) }.to_string_lossy().parse();
    config.map(crate::reset).inspect_err(|why| eprintln!("HIP stand-in: {why}")).is_ok()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hip_stand_in_set_kernels(image: *const cpu::Image) {
    // SAFETY: the contract is the same.
    unsafe { crate::set_kernels(image) }
}

/// The violation at `index`, or null past the last. The string is leaked, so that it outlives a reset.
#[unsafe(no_mangle)]
extern "C" fn hip_stand_in_violation(index: usize) -> *const c_char {
    let line = crate::violations().into_iter().nth(index);
    line.map_or(ptr::null(), |line| CString::new(line).unwrap_or_default().into_raw())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hip_stand_in_calls(name: *const c_char) -> usize {
    // SAFETY: the caller passes a C string.
    crate::calls(&unsafe { CStr::from_ptr(name) }.to_string_lossy())
}

#[unsafe(no_mangle)]
extern "C" fn hip_stand_in_live() -> crate::Live {
    crate::live()
}
