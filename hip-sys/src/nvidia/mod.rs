//! The table on NVIDIA, where HIP has no library: HIP's signatures over the CUDA driver.
//!
//! Each device is its primary context, which the CUDA runtime and so PyTorch also use. What differs from AMD:
//!
//! - A thread has no device until `hipSetDevice`. While it has none, or has a context that is not ours,
//!   `hipGetDevice` gives -1, and `hipSetDevice(-1)` goes back to that state.
//! - `hipDriverGetVersion` is in CUDA's form (13000 for 13.0). `hipRuntimeGetVersion` says HIP 6.3.
//! - Kernel arguments go by `kernelParams`; `extra` is CUDA's, which ends its list differently.
//! - The driver's error codes are passed on. Where both vendors have a code, its number is the same.

mod device;
mod driver;
mod memory;
mod overlap;

use std::ffi::{c_char, c_uint};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use crate::api::{emulated_runtime_version, no_last_error, reply};
use crate::loader::{Directories, Resolve, Search, function};
use crate::{Api, Library, LoadError, PropertiesLayout, Status, bindings::*};
use driver::Driver;

const FILE_NAMES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1"] };

static DRIVER: OnceLock<Driver> = OnceLock::new();

/// The CUDA driver behind HIP's signatures, loaded on the first call and never closed.
pub fn library() -> Result<&'static Library, &'static LoadError> {
    static LOADED: OnceLock<Result<Library, LoadError>> = OnceLock::new();
    let load = || {
        let search = Search::standard("the CUDA driver", FILE_NAMES, &Directories::default());
        // SAFETY: a file under this name is taken to be the CUDA driver, and is never closed.
        let ((driver, api), path) =
            unsafe { search.load(|resolve| Ok((Driver::load(resolve)?, table(resolve)?))) }?;
        DRIVER.get_or_init(|| driver);
        Ok(Library { api, path })
    };
    LOADED.get_or_init(load).as_ref()
}

/// # Safety
/// `resolve` must look in a CUDA driver that stays loaded.
unsafe fn table(resolve: Resolve) -> Result<Api, LoadError> {
    // SAFETY: each driver function named here has the parameters, flags and enum values of its HIP call. So
    // it goes straight into the table, and a launch costs no more than it does in CUDA.
    unsafe {
        Ok(Api {
            hipInit: device::hipInit,
            hipRuntimeGetVersion: emulated_runtime_version,
            hipDriverGetVersion: function(resolve, "cuDriverGetVersion")?,
            hipGetErrorName,
            hipGetLastError: no_last_error,

            hipGetDeviceCount: device::hipGetDeviceCount,
            hipGetDevice: device::hipGetDevice,
            hipSetDevice: device::hipSetDevice,
            hipDeviceGetName: device::hipDeviceGetName,
            hipDeviceGetAttribute: device::hipDeviceGetAttribute,
            hipDeviceTotalMem: device::hipDeviceTotalMem,
            hipDeviceSynchronize: function(resolve, "cuCtxSynchronize")?,
            hipDeviceCanAccessPeer: device::hipDeviceCanAccessPeer,
            hipDeviceEnablePeerAccess: device::hipDeviceEnablePeerAccess,
            hipGetDeviceProperties: device::hipGetDeviceProperties,
            properties_layout: PropertiesLayout::R0600,

            hipMemGetInfo: function(resolve, "cuMemGetInfo_v2")?,
            hipMalloc: memory::hipMalloc,
            hipFree: memory::hipFree,
            hipHostMalloc: memory::hipHostMalloc,
            hipHostFree: memory::hipHostFree,
            hipHostGetDevicePointer: function(resolve, "cuMemHostGetDevicePointer_v2")?,
            hipMemcpyAsync: memory::hipMemcpyAsync,
            hipMemcpyPeerAsync: memory::hipMemcpyPeerAsync,
            hipMemsetAsync: memory::hipMemsetAsync,

            hipStreamCreateWithFlags: function(resolve, "cuStreamCreate")?,
            hipStreamDestroy: function(resolve, "cuStreamDestroy_v2")?,
            hipStreamSynchronize: function(resolve, "cuStreamSynchronize")?,
            hipStreamQuery: function(resolve, "cuStreamQuery")?,
            hipStreamWaitEvent: function(resolve, "cuStreamWaitEvent")?,
            hipStreamBeginCapture: function(resolve, "cuStreamBeginCapture_v2")?,
            hipStreamEndCapture: function(resolve, "cuStreamEndCapture")?,
            hipStreamIsCapturing: function(resolve, "cuStreamIsCapturing")?,

            hipEventCreateWithFlags,
            hipEventDestroy: function(resolve, "cuEventDestroy_v2")?,
            hipEventRecord: function(resolve, "cuEventRecord")?,
            hipEventSynchronize: function(resolve, "cuEventSynchronize")?,
            hipEventQuery: function(resolve, "cuEventQuery")?,
            // Only recent drivers have the `_v2`; its parameters are the same.
            hipEventElapsedTime: function(resolve, "cuEventElapsedTime_v2")
                .or_else(|_| function(resolve, "cuEventElapsedTime"))?,

            hipModuleLoadData: function(resolve, "cuModuleLoadData")?,
            hipModuleUnload: function(resolve, "cuModuleUnload")?,
            hipModuleGetFunction,
            hipModuleLaunchKernel: function(resolve, "cuLaunchKernel")?,
            launch_overlapping: overlap::load(resolve),

            hipGraphInstantiateWithFlags: function(resolve, "cuGraphInstantiateWithFlags")?,
            hipGraphLaunch: function(resolve, "cuGraphLaunch")?,
            hipGraphDestroy: function(resolve, "cuGraphDestroy")?,
            hipGraphExecDestroy: function(resolve, "cuGraphExecDestroy")?,
        })
    }
}

#[inline]
fn driver() -> &'static Driver {
    DRIVER.get().expect("the table is handed out only after the driver is stored")
}

/// The value that a driver call writes through its out-parameter.
///
/// # Safety
/// `call` must write the value if it succeeds.
#[inline]
unsafe fn fetch<T>(call: impl FnOnce(*mut T) -> hipError_t) -> Result<T, hipError_t> {
    let mut value = MaybeUninit::uninit();
    match call(value.as_mut_ptr()) {
        // SAFETY: passed on to the caller.
        hipSuccess => Ok(unsafe { value.assume_init() }),
        code => Err(code),
    }
}

/// The code of a driver call, or of the look-up that kept it from being made.
#[inline]
fn code_of(call: impl FnOnce() -> Result<hipError_t, hipError_t>) -> hipError_t {
    call().unwrap_or_else(|code| code)
}

extern "C" fn hipGetErrorName(code: hipError_t) -> *const c_char {
    match Status(code).name() {
        Some(name) => name.as_ptr(),
        // SAFETY: the driver takes any code, and writes a static string if it knows it.
        None => unsafe { fetch(|name| (driver().cuGetErrorName)(code, name)) }
            .unwrap_or(c"hipErrorUnknown".as_ptr()),
    }
}

/// On AMD any kernel may take all the shared memory that a block can have. CUDA allows 48 KB unless it is asked,
/// and likewise clusters of only 8 blocks.
unsafe extern "C" fn hipModuleGetFunction(
    kernel: *mut hipFunction_t,
    module: hipModule_t,
    name: *const c_char,
) -> hipError_t {
    /// `CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES` and `CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES`.
    const STATIC_BYTES: c_uint = 1;
    const MOST_DYNAMIC_BYTES: c_uint = 8;
    /// `CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED`.
    const LARGE_CLUSTERS: c_uint = 14;
    let (driver, limit) = (driver(), driver::attribute(hipDeviceAttributeSharedMemPerBlockOptin));
    // SAFETY: HIP's contract is the driver's, and each call that succeeds writes its value.
    code_of(|| unsafe {
        let found = fetch(|found| (driver.cuModuleGetFunction)(found, module, name))?;
        let (device, limit) =
            (fetch(|device| (driver.cuCtxGetDevice)(device))?, limit.ok_or(hipErrorUnknown)?);
        let most = fetch(|bytes| (driver.cuDeviceGetAttribute)(bytes, limit, device))?;
        let taken = fetch(|bytes| (driver.cuFuncGetAttribute)(bytes, STATIC_BYTES, found))?;
        // Cards and drivers with no clusters refuse this, which does no harm.
        let _ = (driver.cuFuncSetAttribute)(found, LARGE_CLUSTERS, 1);
        Ok(match (driver.cuFuncSetAttribute)(found, MOST_DYNAMIC_BYTES, most - taken) {
            hipSuccess => reply(kernel, Ok(found)),
            code => code,
        })
    })
}

unsafe extern "C" fn hipEventCreateWithFlags(event: *mut hipEvent_t, flags: c_uint) -> hipError_t {
    // The other flags tune AMD's caches, and CUDA refuses them.
    let shared_flags = hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess;
    // SAFETY: HIP's contract is the driver's.
    unsafe { (driver().cuEventCreate)(event, flags & shared_flags) }
}
