//! The function table.

use std::ffi::{CStr, c_int, c_void};
use std::path::PathBuf;

use crate::loader::{LoadError, function};
use crate::{PropertiesLayout, bindings::*};

/// Names the function type inside one of bindgen's nullable `PFN_` types.
pub trait Nullable {
    /// The function pointer, known not to be null.
    type Function;
}

impl<F> Nullable for Option<F> {
    type Function = F;
}

/// The function pointer that a `PFN_` type holds when it is not null.
pub type Function<P> = <P as Nullable>::Function;

macro_rules! table {
    ($($call:ident: $signature:ty,)*) => {
        /// HIP's functions, under their own names and with their own contracts: see the
        /// [HIP runtime reference](https://rocm.docs.amd.com/projects/HIP/en/latest/).
        ///
        /// A field may be replaced, to trace or to fail a call, by a function that keeps that call's
        /// contract. The methods rely on this, and so are unsafe.
        #[derive(Clone, Copy, Debug)]
        pub struct Api {
            $(
                #[doc = concat!("HIP's `", stringify!($call), "`.")]
                pub $call: Function<$signature>,
            )*
            /// Fills a struct laid out as `properties_layout` says. Prefer [`Api::architecture`].
            pub hipGetDeviceProperties: Function<PFN_hipGetDeviceProperties>,
            /// The layout that `hipGetDeviceProperties` writes.
            pub properties_layout: PropertiesLayout,
            /// `hipModuleLaunchKernel`, but the kernel may start before the one ahead of it has ended, and
            /// must itself wait before it touches memory. This is NVIDIA's programmatic dependent launch, for
            /// `sm_90` and later; HIP has none. Blocks that differ only in their second index are a cluster.
            pub launch_overlapping: Option<Function<PFN_hipModuleLaunchKernel>>,
        }

        impl Api {
            /// Fills the table by asking `resolve` for each function's address, which is null if it is
            /// missing.
            ///
            /// # Errors
            /// [`LoadError::MissingSymbol`], for the first function that is missing.
            ///
            /// # Safety
            /// Each address must be that of a function with the signature and the contract of the HIP call so
            /// named, and must stay valid for as long as the table or a copy of it is used.
            pub unsafe fn load(mut resolve: impl FnMut(&CStr) -> *const c_void) -> Result<Self, LoadError> {
                let properties_layout = PropertiesLayout::newest_in(&mut resolve);
                let properties_symbol = properties_layout.symbol().to_bytes();
                // SAFETY: the caller vouches for the signature behind each name.
                unsafe {
                    Ok(Self {
                        $($call: function(&mut resolve, stringify!($call))?,)*
                        hipGetDeviceProperties: function(&mut resolve, properties_symbol)?,
                        properties_layout,
                        launch_overlapping: None,
                    })
                }
            }
        }
    };
}

table! {
    hipInit: PFN_hipInit,
    hipRuntimeGetVersion: PFN_hipRuntimeGetVersion,
    hipDriverGetVersion: PFN_hipDriverGetVersion,
    hipGetErrorName: PFN_hipGetErrorName,
    hipGetLastError: PFN_hipGetLastError,

    hipGetDeviceCount: PFN_hipGetDeviceCount,
    hipGetDevice: PFN_hipGetDevice,
    hipSetDevice: PFN_hipSetDevice,
    hipDeviceGetName: PFN_hipDeviceGetName,
    hipDeviceGetAttribute: PFN_hipDeviceGetAttribute,
    hipDeviceTotalMem: PFN_hipDeviceTotalMem,
    hipDeviceSynchronize: PFN_hipDeviceSynchronize,
    hipDeviceCanAccessPeer: PFN_hipDeviceCanAccessPeer,
    hipDeviceEnablePeerAccess: PFN_hipDeviceEnablePeerAccess,

    hipMemGetInfo: PFN_hipMemGetInfo,
    hipMalloc: PFN_hipMalloc,
    hipFree: PFN_hipFree,
    hipHostMalloc: PFN_hipHostMalloc,
    hipHostFree: PFN_hipHostFree,
    hipHostGetDevicePointer: PFN_hipHostGetDevicePointer,
    hipMemcpyAsync: PFN_hipMemcpyAsync,
    hipMemcpyPeerAsync: PFN_hipMemcpyPeerAsync,
    hipMemsetAsync: PFN_hipMemsetAsync,

    hipStreamCreateWithFlags: PFN_hipStreamCreateWithFlags,
    hipStreamDestroy: PFN_hipStreamDestroy,
    hipStreamSynchronize: PFN_hipStreamSynchronize,
    hipStreamQuery: PFN_hipStreamQuery,
    hipStreamWaitEvent: PFN_hipStreamWaitEvent,
    hipStreamBeginCapture: PFN_hipStreamBeginCapture,
    hipStreamEndCapture: PFN_hipStreamEndCapture,
    hipStreamIsCapturing: PFN_hipStreamIsCapturing,

    hipEventCreateWithFlags: PFN_hipEventCreateWithFlags,
    hipEventDestroy: PFN_hipEventDestroy,
    hipEventRecord: PFN_hipEventRecord,
    hipEventSynchronize: PFN_hipEventSynchronize,
    hipEventQuery: PFN_hipEventQuery,
    hipEventElapsedTime: PFN_hipEventElapsedTime,

    hipModuleLoadData: PFN_hipModuleLoadData,
    hipModuleUnload: PFN_hipModuleUnload,
    hipModuleGetFunction: PFN_hipModuleGetFunction,
    hipModuleLaunchKernel: PFN_hipModuleLaunchKernel,

    hipGraphInstantiateWithFlags: PFN_hipGraphInstantiateWithFlags,
    hipGraphLaunch: PFN_hipGraphLaunch,
    hipGraphDestroy: PFN_hipGraphDestroy,
    hipGraphExecDestroy: PFN_hipGraphExecDestroy,
}

/// A vendor's library, loaded for the rest of the process.
#[derive(Clone, Debug)]
pub struct Library {
    /// Its functions.
    pub api: Api,
    /// The file that was loaded.
    pub path: PathBuf,
}

/// `hipRuntimeGetVersion` where the table is ours: the HIP release whose behaviour it follows, 6.3.
pub(crate) unsafe extern "C" fn emulated_runtime_version(version: *mut c_int) -> hipError_t {
    // SAFETY: HIP's contract makes `version` writable or null.
    unsafe { reply(version, Ok(60_300_000)) }
}

/// `hipGetLastError` where the table is ours: errors are only ever returned, so none is left to read.
pub(crate) extern "C" fn no_last_error() -> hipError_t {
    hipSuccess
}

/// Ends a call in C's way: the value goes to `out`, and the code is returned.
///
/// # Safety
/// `out` must be writable or null.
pub(crate) unsafe fn reply<T>(out: *mut T, result: Result<T, hipError_t>) -> hipError_t {
    match result {
        Err(code) => code,
        Ok(_) if out.is_null() => hipErrorInvalidValue,
        Ok(value) => {
            // SAFETY: not null, hence writable.
            unsafe { out.write(value) };
            hipSuccess
        }
    }
}
