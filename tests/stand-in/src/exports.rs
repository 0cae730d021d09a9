//! HIP's functions: the C ABI on one side, the runtime's methods on the other.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulonglong, c_void};
use std::ptr::{self, without_provenance_mut as handle};

use hip_sys::*;

use crate::memory::Owner;
use crate::module::Shape;
use crate::runtime::{Outcome, Runtime, runtime};

/// Exports each function under its name, and lists them all in a table, which also checks their signatures.
macro_rules! exports {
    ($runtime:ident; $(fn $call:ident($($name:ident: $type:ty),*) $body:block)*) => {
        $(
            #[unsafe(no_mangle)]
            #[allow(unused_unsafe)]
            unsafe extern "C" fn $call($($name: $type),*) -> hipError_t {
                // SAFETY: the caller keeps this call's contract in HIP, and the body follows no other
                // pointers.
                runtime().serve(stringify!($call), |$runtime: &mut Runtime| unsafe { $body })
            }
        )*

        pub const fn table(properties_layout: PropertiesLayout) -> Api {
            let hipGetDeviceProperties = match properties_layout {
                PropertiesLayout::R0000 => hipGetDeviceProperties,
                PropertiesLayout::R0600 => properties_r0600,
            };
            let launch_overlapping = None;
            Api { $($call,)* hipGetErrorName, hipGetLastError, hipGetDeviceProperties, properties_layout, launch_overlapping }
        }
    };
}

exports! {
    hip;

    fn hipInit(_flags: c_uint) { hip.init() }
    fn hipRuntimeGetVersion(out: *mut c_int) { put(out, hip.version_number()) }
    fn hipDriverGetVersion(out: *mut c_int) { put(out, hip.version_number()) }

    fn hipGetDeviceCount(out: *mut c_int) {
        put(out, hip.config.devices.len() as c_int)?;
        hip.init().map_err(|_| hipErrorNoDevice)
    }
    fn hipGetDevice(out: *mut c_int) { put(out, hip.current_device()? as c_int) }
    fn hipSetDevice(ordinal: c_int) { hip.device(ordinal).map(|device| hip.thread().device = device) }
    fn hipDeviceGetName(out: *mut c_char, capacity: c_int, ordinal: c_int) {
        let room = usize::try_from(capacity.saturating_sub(1)).map_err(|_| hipErrorInvalidValue)?;
        let name: Vec<u8> = hip.device_name(ordinal)?.bytes().take(room).chain([0]).collect();
        put_bytes(out.cast(), &name)
    }
    fn hipDeviceGetAttribute(out: *mut c_int, attribute: hipDeviceAttribute_t, ordinal: c_int) {
        put(out, hip.attribute(attribute, ordinal)?)
    }
    fn hipDeviceTotalMem(out: *mut usize, ordinal: c_int) {
        hip.device(ordinal).and_then(|_| put(out, hip.config.memory_bytes))
    }
    fn hipDeviceSynchronize() { hip.synchronize_device() }
    fn hipDeviceCanAccessPeer(out: *mut c_int, ordinal: c_int, peer: c_int) {
        put(out, hip.can_access_peer(ordinal, peer)?.into())
    }
    fn hipDeviceEnablePeerAccess(peer: c_int, _flags: c_uint) { hip.enable_peer_access(peer) }

    fn hipMemGetInfo(free: *mut usize, total: *mut usize) {
        let device = hip.current_device()?;
        put(free, hip.free_bytes(device)).and(put(total, hip.config.memory_bytes))
    }
    fn hipMalloc(out: *mut *mut c_void, bytes: usize) {
        let device = hip.current_device()?;
        put(out, hip.allocate(Owner::Device(device), bytes)?)
    }
    fn hipFree(block: *mut c_void) { hip.free(block, false) }
    fn hipHostMalloc(out: *mut *mut c_void, bytes: usize, _flags: c_uint) {
        put(out, hip.allocate(Owner::Host, bytes)?)
    }
    fn hipHostFree(block: *mut c_void) { hip.free(block, true) }
    fn hipHostGetDevicePointer(out: *mut *mut c_void, host: *mut c_void, _flags: c_uint) {
        put(out, hip.mapped(host)?)
    }
    fn hipMemcpyAsync(
        dst: *mut c_void, src: *const c_void, bytes: usize, kind: hipMemcpyKind, stream: hipStream_t
    ) {
        hip.stream(stream).and_then(|stream| hip.copy(dst.cast(), src.cast(), bytes, kind, stream))
    }
    fn hipMemcpyPeerAsync(
        dst: *mut c_void, to: c_int, src: *const c_void, from: c_int, bytes: usize, stream: hipStream_t
    ) {
        let stream = hip.device(to).and(hip.device(from)).and_then(|_| hip.stream(stream))?;
        if hip.streams[&stream].capture.is_some() {
            return hip.refuse(hipErrorStreamCaptureUnsupported, "a peer copy is not captured");
        }
        let bytes = if hip.config.corrupts_peer_copies { bytes / 2 } else { bytes };
        hip.copy(dst.cast(), src.cast(), bytes, hipMemcpyDeviceToDevice, stream)
    }
    fn hipMemsetAsync(dst: *mut c_void, value: c_int, bytes: usize, stream: hipStream_t) {
        hip.stream(stream).and_then(|stream| hip.fill(dst.cast(), value as u8, bytes, stream))
    }

    fn hipStreamCreateWithFlags(out: *mut hipStream_t, flags: c_uint) {
        put(out, handle(hip.create_stream(flags)?))
    }
    fn hipStreamDestroy(stream: hipStream_t) {
        hip.stream(stream).and_then(|stream| hip.destroy_stream(stream))
    }
    fn hipStreamSynchronize(stream: hipStream_t) {
        hip.stream(stream).and_then(|stream| hip.synchronize_stream(stream))
    }
    fn hipStreamQuery(stream: hipStream_t) { hip.stream(stream).and_then(|stream| hip.query_stream(stream)) }
    fn hipStreamWaitEvent(stream: hipStream_t, event: hipEvent_t, _flags: c_uint) {
        hip.stream(stream).and_then(|stream| hip.wait_event(stream, event.addr()))
    }
    fn hipStreamBeginCapture(stream: hipStream_t, mode: hipStreamCaptureMode) {
        hip.stream(stream).and_then(|stream| hip.begin_capture(stream, mode))
    }
    fn hipStreamEndCapture(stream: hipStream_t, out: *mut hipGraph_t) {
        put(out, ptr::null_mut())?;
        put(out, handle(hip.stream(stream).and_then(|stream| hip.end_capture(stream))?))
    }
    fn hipStreamIsCapturing(stream: hipStream_t, out: *mut hipStreamCaptureStatus) {
        hip.stream(stream).and_then(|stream| put(out, hip.capture_status(stream)))
    }

    fn hipEventCreateWithFlags(out: *mut hipEvent_t, flags: c_uint) {
        put(out, handle(hip.create_event(flags)?))
    }
    fn hipEventDestroy(event: hipEvent_t) { hip.destroy_event(event.addr()) }
    fn hipEventRecord(event: hipEvent_t, stream: hipStream_t) {
        hip.stream(stream).and_then(|stream| hip.record_event(event.addr(), stream))
    }
    fn hipEventSynchronize(event: hipEvent_t) { hip.synchronize_event(event.addr()) }
    fn hipEventQuery(event: hipEvent_t) { hip.query_event(event.addr()) }
    fn hipEventElapsedTime(out: *mut f32, start: hipEvent_t, stop: hipEvent_t) {
        put(out, hip.elapsed_milliseconds(start.addr(), stop.addr())?)
    }

    fn hipModuleLoadData(out: *mut hipModule_t, image: *const c_void) {
        put(out, handle(hip.load_module(image)?))
    }
    fn hipModuleUnload(module: hipModule_t) { hip.unload_module(module.addr()) }
    fn hipModuleGetFunction(out: *mut hipFunction_t, module: hipModule_t, name: *const c_char) {
        put(out, handle(hip.get_function(module.addr(), CStr::from_ptr(name))?))
    }
    fn hipModuleLaunchKernel(
        function: hipFunction_t, gx: c_uint, gy: c_uint, gz: c_uint, bx: c_uint, by: c_uint, bz: c_uint,
        shared_bytes: c_uint, stream: hipStream_t, parameters: *mut *mut c_void, extra: *mut *mut c_void
    ) {
        if !extra.is_null() {
            return hip.refuse(hipErrorInvalidValue, "`extra` differs between releases and vendors");
        }
        let shape = Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes };
        hip.stream(stream).and_then(|stream| hip.launch(function.addr(), shape, stream, parameters))
    }

    fn hipGraphInstantiateWithFlags(out: *mut hipGraphExec_t, graph: hipGraph_t, _flags: c_ulonglong) {
        put(out, handle(hip.instantiate(graph.addr())?))
    }
    fn hipGraphLaunch(executable: hipGraphExec_t, stream: hipStream_t) {
        hip.stream(stream).and_then(|stream| hip.launch_graph(executable.addr(), stream))
    }
    fn hipGraphDestroy(graph: hipGraph_t) { hip.destroy_graph(graph.addr()) }
    fn hipGraphExecDestroy(executable: hipGraphExec_t) { hip.destroy_executable(executable.addr()) }
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: hipError_t) -> *const c_char {
    runtime().count("hipGetErrorName");
    Status(code).name().unwrap_or(c"hipErrorUnknown").as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> hipError_t {
    let mut hip = runtime();
    hip.count("hipGetLastError");
    hip.take_last_error()
}

/// The plain name fills the old layout in every release.
#[unsafe(no_mangle)]
unsafe extern "C" fn hipGetDeviceProperties(out: *mut c_void, ordinal: c_int) -> hipError_t {
    // SAFETY: HIP's contract makes `out` a struct of this layout.
    runtime().serve("hipGetDeviceProperties", |hip| unsafe {
        put_bytes(out.cast(), &hip.properties(PropertiesLayout::R0000, ordinal)?)
    })
}

#[cfg_attr(
    not(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")),
    unsafe(export_name = "hipGetDevicePropertiesR0600")
)]
unsafe extern "C" fn properties_r0600(out: *mut c_void, ordinal: c_int) -> hipError_t {
    // SAFETY: HIP's contract makes `out` a struct of this layout.
    runtime().serve("hipGetDevicePropertiesR0600", |hip| unsafe {
        put_bytes(out.cast(), &hip.properties(PropertiesLayout::R0600, ordinal)?)
    })
}

/// HIP 5 lacks this symbol. As an indirect function it is looked up at each `dlsym`, and can then be absent.
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn hipGetDevicePropertiesR0600() {
    extern "C" fn resolve() -> PFN_hipGetDeviceProperties {
        runtime().has_r0600().then_some(properties_r0600)
    }
    std::arch::naked_asm!(".type hipGetDevicePropertiesR0600, @gnu_indirect_function", "jmp {}", sym resolve)
}

/// # Safety
/// `out` must be writable or null.
unsafe fn put<T>(out: *mut T, value: T) -> Outcome {
    // SAFETY: passed on to the caller.
    ptr::NonNull::new(out).map(|out| unsafe { out.write(value) }).ok_or(hipErrorInvalidValue)
}

/// # Safety
/// `out` must be null, or have room for `bytes`.
unsafe fn put_bytes(out: *mut u8, bytes: &[u8]) -> Outcome {
    // SAFETY: passed on to the caller.
    (!out.is_null())
        .then(|| unsafe { out.copy_from(bytes.as_ptr(), bytes.len()) })
        .ok_or(hipErrorInvalidValue)
}
