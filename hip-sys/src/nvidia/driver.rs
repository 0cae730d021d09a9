//! The CUDA driver's functions.
//!
//! Handles are spelled as HIP's, and `CUdeviceptr` as a pointer: on 64-bit targets the ABI is the same.
//! Where CUDA has a `_v2`, the bare symbol is an older ABI.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::bindings::*;
use crate::loader::{LoadError, Resolve, function};

pub type CUcontext = *mut c_void;
pub type CUdevice = c_int;

macro_rules! driver {
    ($(fn $call:ident($($name:ident: $type:ty),*);)*) => {
        /// The functions that need adapting. The rest go into the table as they are.
        pub struct Driver {
            $(pub $call: unsafe extern "C" fn($($name: $type),*) -> hipError_t,)*
        }

        impl Driver {
            /// # Safety
            /// `resolve` must look in a CUDA driver that stays loaded.
            pub unsafe fn load(resolve: Resolve) -> Result<Self, LoadError> {
                // SAFETY: the signatures are those of `cuda.h`.
                unsafe { Ok(Self { $($call: function(resolve, stringify!($call))?,)* }) }
            }
        }
    };
}

driver! {
    fn cuInit(flags: c_uint);
    fn cuGetErrorName(error: hipError_t, name: *mut *const c_char);

    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    fn cuDeviceGetName(name: *mut c_char, capacity: c_int, device: CUdevice);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: CUdevice);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    fn cuDeviceCanAccessPeer(can: *mut c_int, device: CUdevice, peer: CUdevice);

    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    fn cuCtxGetCurrent(context: *mut CUcontext);
    fn cuCtxGetDevice(device: *mut CUdevice);
    fn cuCtxSetCurrent(context: CUcontext);
    fn cuCtxEnablePeerAccess(peer: CUcontext, flags: c_uint);

    fn cuMemAlloc_v2(block: *mut *mut c_void, bytes: usize);
    fn cuMemFree_v2(block: *mut c_void);
    fn cuMemHostAlloc(block: *mut *mut c_void, bytes: usize, flags: c_uint);
    fn cuMemFreeHost(block: *mut c_void);
    fn cuMemcpyAsync(dst: *mut c_void, src: *const c_void, bytes: usize, stream: hipStream_t);
    fn cuMemcpyPeerAsync(
        dst: *mut c_void, dst_context: CUcontext, src: *const c_void, src_context: CUcontext,
        bytes: usize, stream: hipStream_t
    );
    fn cuMemsetD8Async(dst: *mut c_void, value: u8, bytes: usize, stream: hipStream_t);

    fn cuModuleGetFunction(kernel: *mut hipFunction_t, module: hipModule_t, name: *const c_char);
    fn cuFuncGetAttribute(value: *mut c_int, attribute: c_uint, kernel: hipFunction_t);
    fn cuFuncSetAttribute(kernel: hipFunction_t, attribute: c_uint, value: c_int);

    fn cuEventCreate(event: *mut hipEvent_t, flags: c_uint);
}

/// The `CUdevice_attribute` that means the same as a HIP attribute, by its number in `cuda.h`.
pub fn attribute(hip: hipDeviceAttribute_t) -> Option<c_uint> {
    Some(match hip {
        hipDeviceAttributeMaxThreadsPerBlock => 1,
        hipDeviceAttributeMaxBlockDimX => 2,
        hipDeviceAttributeMaxBlockDimY => 3,
        hipDeviceAttributeMaxBlockDimZ => 4,
        hipDeviceAttributeMaxGridDimX => 5,
        hipDeviceAttributeMaxGridDimY => 6,
        hipDeviceAttributeMaxGridDimZ => 7,
        hipDeviceAttributeMaxSharedMemoryPerBlock => 8,
        hipDeviceAttributeWarpSize => 10,
        hipDeviceAttributeMaxRegistersPerBlock => 12,
        hipDeviceAttributeClockRate => 13,
        hipDeviceAttributeMultiprocessorCount => 16,
        hipDeviceAttributeIntegrated => 18,
        hipDeviceAttributeCanMapHostMemory => 19,
        hipDeviceAttributePciBusId => 33,
        hipDeviceAttributePciDeviceId => 34,
        hipDeviceAttributeMemoryClockRate => 36,
        hipDeviceAttributeMemoryBusWidth => 37,
        hipDeviceAttributeL2CacheSize => 38,
        hipDeviceAttributeMaxThreadsPerMultiProcessor => 39,
        hipDeviceAttributeUnifiedAddressing => 41,
        hipDeviceAttributeComputeCapabilityMajor => 75,
        hipDeviceAttributeComputeCapabilityMinor => 76,
        hipDeviceAttributeSharedMemPerMultiprocessor | hipDeviceAttributeMaxSharedMemoryPerMultiprocessor => {
            81
        }
        hipDeviceAttributeMaxRegistersPerMultiprocessor => 82,
        hipDeviceAttributeSharedMemPerBlockOptin => 97,
        hipDeviceAttributeMemoryPoolsSupported => 115,
        _ => return None,
    })
}
