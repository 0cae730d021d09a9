//! Shows that the stand-in holds work back, and that each of its rules fires.

#![allow(clippy::undocumented_unsafe_blocks, reason = "the stand-in checks its handles and pointers itself")]

macro_rules! hip {
    ($call:ident($($argument:expr),*)) => { unsafe { (hip_stand_in::api().$call)($($argument),*) } };
}

/// Makes a call that must succeed, and gives what it wrote through its first parameter.
macro_rules! get {
    ($call:ident($($argument:expr),*)) => {{
        let mut out = unsafe { std::mem::zeroed() };
        assert_eq!(hip!($call(&mut out $(, $argument)*)), hip_sys::hipSuccess);
        out
    }};
}

mod control;
mod ordering;
mod rules;

use std::ffi::c_void;
use std::ptr::null_mut;

use hip_sys::*;

/// Adds one to the byte that its argument points to.
unsafe extern "C" fn increment(argument: *const c_void, first: u32, _end: u32, _threads: u32, _shared: u32) {
    unsafe { **argument.cast::<*mut u8>() += u8::from(first == 0) };
}

static KERNEL: cpu::Kernel = cpu::Kernel { name: c"increment".as_ptr(), argument_bytes: 8, run: increment };
static KERNELS: cpu::Image = cpu::Image { magic: cpu::IMAGE_MAGIC, count: 1, kernels: &KERNEL };

/// The header of an AMD code object, which is all that the stand-in reads.
#[repr(align(8))]
struct Elf([u8; 64]);

impl Elf {
    const GFX942: Self = Self::new(0x54c, 5);

    const fn new(flags: u16, code_object_version: u8) -> Self {
        let mut header = [0; 64];
        [header[0], header[1], header[2], header[3]] = *b"\x7fELF";
        [header[8], header[18]] = [code_object_version - 2, 224];
        [header[48], header[49]] = flags.to_le_bytes();
        Self(header)
    }

    fn load(&self) -> hipError_t {
        hip!(hipModuleLoadData(&mut null_mut(), self.0.as_ptr().cast()))
    }
}

fn start(config: &str) {
    hip_stand_in::reset(config.parse().unwrap());
    unsafe { hip_stand_in::set_kernels(&KERNELS) };
}

fn new_stream() -> hipStream_t {
    get!(hipStreamCreateWithFlags(hipStreamNonBlocking))
}

fn new_module() -> hipModule_t {
    get!(hipModuleLoadData(Elf::GFX942.0.as_ptr().cast()))
}

fn new_function() -> hipFunction_t {
    get!(hipModuleGetFunction(new_module(), c"increment".as_ptr()))
}

fn launch_shaped(
    function: hipFunction_t,
    [blocks, threads, shared]: [u32; 3],
    stream: hipStream_t,
    mut byte: *mut c_void,
) -> hipError_t {
    let mut parameter = (&raw mut byte).cast();
    hip!(hipModuleLaunchKernel(
        function,
        blocks,
        1,
        1,
        threads,
        1,
        1,
        shared,
        stream,
        &mut parameter,
        null_mut()
    ))
}

fn launch(function: hipFunction_t, stream: hipStream_t, byte: *mut c_void) -> hipError_t {
    launch_shaped(function, [1, 64, 0], stream, byte)
}

fn end_capture(stream: hipStream_t) -> hipGraphExec_t {
    let mut graph = null_mut();
    assert_eq!(hip!(hipStreamEndCapture(stream, &mut graph)), hipSuccess);
    let executable = get!(hipGraphInstantiateWithFlags(graph, 0));
    hip!(hipGraphDestroy(graph));
    executable
}

/// Looks at device memory without waiting.
fn peek(byte: *mut c_void) -> u8 {
    unsafe { *byte.cast() }
}

/// Requires one violation for each of `expected`, in order, that contains it.
#[track_caller]
fn assert_violations(expected: &[&str]) {
    let found = hip_stand_in::violations();
    let same =
        found.len() == expected.len() && found.iter().zip(expected).all(|(line, part)| line.contains(part));
    assert!(same, "expected {expected:#?}, found {found:#?}");
}
