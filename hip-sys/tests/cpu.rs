//! The CPU's table, driven as a HIP program would drive it.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each test is one HIP program that keeps HIP's contracts"
)]

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Mutex;

use hip_sys::cpu::{IMAGE_MAGIC, Image, Kernel};
use hip_sys::*;
use rayon::prelude::*;

macro_rules! hip {
    ($call:ident($($argument:expr),*)) => { unsafe { (cpu::api().$call)($($argument),*) } };
}

/// Makes a call that must succeed, and gives what it wrote through its first parameter.
macro_rules! get {
    ($call:ident($($argument:expr),*)) => {{
        let mut out = unsafe { std::mem::zeroed() };
        assert_eq!(hip!($call(&mut out $(, $argument)*)), hipSuccess);
        out
    }};
}

#[repr(C, align(16))]
struct Add {
    counters: *mut u32,
    amount: u32,
}

/// Each block adds to its own counter.
unsafe extern "C" fn add(argument: *const c_void, first: u32, end: u32, _threads: u32, _shared_bytes: u32) {
    let Add { counters, amount } = unsafe { argument.cast::<Add>().read() };
    (first..end).for_each(|block| unsafe { *counters.add(block as usize) += amount });
}

static KERNEL: Kernel = Kernel { name: c"add".as_ptr(), argument_bytes: size_of::<Add>(), run: add };
static IMAGE: Image = Image { magic: IMAGE_MAGIC, count: 1, kernels: &KERNEL };

fn launch_add(stream: hipStream_t, counters: *mut u32, blocks: usize, amount: u32) -> hipError_t {
    let module = get!(hipModuleLoadData((&raw const IMAGE).cast()));
    let function = get!(hipModuleGetFunction(module, c"add".as_ptr()));
    let mut argument = Add { counters, amount };
    let mut parameters = [(&raw mut argument).cast()];
    hip!(hipModuleLaunchKernel(
        function,
        blocks as u32,
        1,
        1,
        256,
        1,
        1,
        0,
        stream,
        parameters.as_mut_ptr(),
        null_mut()
    ))
}

#[test]
fn describes_one_device() {
    let api = cpu::api();
    assert_eq!(get!(hipGetDeviceCount()), 1);
    // SAFETY: the table is unchanged.
    assert_eq!(unsafe { api.architecture(0) }.unwrap(), "cpu");
    // SAFETY: the table is unchanged.
    assert_eq!(unsafe { api.error_name(api.architecture(1).unwrap_err()) }, "hipErrorInvalidDevice");
    assert!(get!(hipDeviceGetAttribute(hipDeviceAttributeMultiprocessorCount, 0)) >= 1);

    let mut name = [0xff_u8; 4];
    assert_eq!(hip!(hipDeviceGetName(name.as_mut_ptr().cast(), 3, 0)), hipSuccess);
    assert_eq!(name[2..], [0, 0xff]);
}

#[test]
fn allocates_as_hip_does() {
    let block = get!(hipMalloc(3));
    assert_eq!(block.addr() % 256, 0);
    assert_eq!(hip!(hipFree(block.wrapping_byte_add(1))), hipErrorInvalidValue);
    assert_eq!(hip!(hipFree(block)), hipSuccess);
    assert!(get!(hipMalloc(0)).is_null());
    for bytes in [get!(hipDeviceTotalMem(0)) + 1, usize::MAX] {
        assert_eq!(hip!(hipMalloc(&mut null_mut(), bytes)), hipErrorOutOfMemory);
    }
}

#[test]
fn large_copies_and_fills_touch_exactly_their_range() {
    let bytes = (5 << 20) + 13;
    let source: Vec<u8> = (0..bytes).map(|index| (index % 251) as u8).collect();
    let mut target = vec![0_u8; bytes + 2];
    let inner = target[1..].as_mut_ptr().cast();
    hip!(hipMemcpyAsync(inner, source.as_ptr().cast(), bytes, hipMemcpyDefault, null_mut()));
    assert!(target[1..=bytes] == source);
    hip!(hipMemsetAsync(target[1..].as_mut_ptr().cast(), 7, bytes, null_mut()));
    assert!(target[1..=bytes].iter().all(|&byte| byte == 7));
    assert_eq!([target[0], target[bytes + 1]], [0, 0]);
}

#[test]
fn every_block_runs_once() {
    for blocks in [1, 8, 9, 17, 100_003] {
        let mut counters = vec![0; blocks + 1];
        assert_eq!(launch_add(null_mut(), counters.as_mut_ptr(), blocks, 1), hipSuccess);
        assert_eq!(counters.pop(), Some(0));
        assert!(counters.iter().all(|&count| count == 1));
    }
    assert_eq!(launch_add(null_mut(), null_mut(), 0, 1), hipErrorInvalidConfiguration);
}

#[test]
fn a_rayon_worker_may_launch_while_it_holds_a_lock() {
    let counters = Mutex::new(vec![0; 4096]);
    (0..500).into_par_iter().for_each(|_| {
        launch_add(null_mut(), counters.lock().unwrap().as_mut_ptr(), 4096, 1);
    });
    assert!(counters.into_inner().unwrap().iter().all(|&count| count == 500));
}

#[test]
fn refuses_other_images_and_unknown_kernels() {
    assert_eq!(hip!(hipModuleLoadData(&mut null_mut(), c"HIP".as_ptr().cast())), hipErrorInvalidImage);
    let module = get!(hipModuleLoadData((&raw const IMAGE).cast()));
    assert_eq!(hip!(hipModuleGetFunction(&mut null_mut(), module, c"subtract".as_ptr())), hipErrorNotFound);
}

#[test]
fn a_graph_replays_what_its_streams_captured() {
    let [origin, side] = [(); 2].map(|()| get!(hipStreamCreateWithFlags(hipStreamNonBlocking)));
    let fork = get!(hipEventCreateWithFlags(hipEventDisableTiming));
    let mut counters = [0; 20];
    let pointer = counters.as_mut_ptr();

    hip!(hipStreamBeginCapture(origin, hipStreamCaptureModeRelaxed));
    launch_add(origin, pointer, 20, 1);
    hip!(hipEventRecord(fork, origin));
    hip!(hipStreamWaitEvent(side, fork, 0));
    launch_add(side, pointer, 20, 10);
    assert_eq!(hip!(hipStreamSynchronize(side)), hipErrorStreamCaptureUnsupported);
    let mut graph = null_mut();
    assert_eq!(hip!(hipStreamEndCapture(origin, &mut graph)), hipSuccess);
    let executable = get!(hipGraphInstantiateWithFlags(graph, 0));
    hip!(hipGraphDestroy(graph));

    hip!(hipGraphLaunch(executable, origin));
    hip!(hipGraphLaunch(executable, side));
    assert_eq!(counters, [22; 20]);

    hip!(hipGraphExecDestroy(executable));
    hip!(hipEventDestroy(fork));
    assert_eq!([origin, side].map(|stream| hip!(hipStreamDestroy(stream))), [hipSuccess; 2]);
}

#[test]
fn events_time_what_lies_between_them() {
    let [start, stop] = [(); 2].map(|()| get!(hipEventCreateWithFlags(hipEventDefault)));
    hip!(hipEventRecord(start, null_mut()));
    assert_eq!(hip!(hipEventElapsedTime(&mut 0.0, start, stop)), hipErrorInvalidHandle);
    std::thread::sleep(std::time::Duration::from_millis(3));
    hip!(hipEventRecord(stop, null_mut()));
    assert!(get!(hipEventElapsedTime(start, stop)) >= 2.9);
    assert_eq!([start, stop].map(|event| hip!(hipEventDestroy(event))), [hipSuccess; 2]);
}
