//! Allocations and copies. HIP accepts zero bytes and null blocks, so those never reach the driver.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

use super::device::Device;
use super::{code_of, driver};
use crate::api::reply;
use crate::bindings::*;

pub unsafe extern "C" fn hipMalloc(block: *mut *mut c_void, bytes: usize) -> hipError_t {
    // SAFETY: HIP's contract makes `block` writable or null.
    unsafe {
        if bytes == 0 { reply(block, Ok(ptr::null_mut())) } else { (driver().cuMemAlloc_v2)(block, bytes) }
    }
}

pub unsafe extern "C" fn hipFree(block: *mut c_void) -> hipError_t {
    // SAFETY: HIP's contract is the driver's.
    if block.is_null() { hipSuccess } else { unsafe { (driver().cuMemFree_v2)(block) } }
}

pub unsafe extern "C" fn hipHostMalloc(block: *mut *mut c_void, bytes: usize, flags: c_uint) -> hipError_t {
    // On AMD every device can address pinned memory, whatever the flags. These three have CUDA's values.
    let flags = hipHostMallocPortable | hipHostMallocMapped | (flags & hipHostMallocWriteCombined);
    // SAFETY: HIP's contract makes `block` writable or null.
    unsafe {
        if bytes == 0 {
            reply(block, Ok(ptr::null_mut()))
        } else {
            (driver().cuMemHostAlloc)(block, bytes, flags)
        }
    }
}

pub unsafe extern "C" fn hipHostFree(block: *mut c_void) -> hipError_t {
    // SAFETY: HIP's contract is the driver's.
    if block.is_null() { hipSuccess } else { unsafe { (driver().cuMemFreeHost)(block) } }
}

pub unsafe extern "C" fn hipMemcpyAsync(
    dst: *mut c_void,
    src: *const c_void,
    bytes: usize,
    _kind: hipMemcpyKind,
    stream: hipStream_t,
) -> hipError_t {
    // SAFETY: HIP's contract is the driver's, which tells the direction from the addresses.
    if bytes == 0 { hipSuccess } else { unsafe { (driver().cuMemcpyAsync)(dst, src, bytes, stream) } }
}

pub unsafe extern "C" fn hipMemcpyPeerAsync(
    dst: *mut c_void,
    dst_ordinal: c_int,
    src: *const c_void,
    src_ordinal: c_int,
    bytes: usize,
    stream: hipStream_t,
) -> hipError_t {
    if bytes == 0 {
        return hipSuccess;
    }
    code_of(|| {
        let (dst_context, src_context) =
            (Device::at(dst_ordinal)?.context()?, Device::at(src_ordinal)?.context()?);
        // SAFETY: HIP's contract is the driver's, and the contexts are ones that we retain.
        Ok(unsafe { (driver().cuMemcpyPeerAsync)(dst, dst_context, src, src_context, bytes, stream) })
    })
}

pub unsafe extern "C" fn hipMemsetAsync(
    dst: *mut c_void,
    value: c_int,
    bytes: usize,
    stream: hipStream_t,
) -> hipError_t {
    if bytes == 0 {
        return hipSuccess;
    }
    // SAFETY: HIP's contract is the driver's.
    unsafe { (driver().cuMemsetD8Async)(dst, value as u8, bytes, stream) }
}
