//! What the one device says about itself.

use std::ffi::{c_char, c_int, c_uint};
use std::fs;

use super::{memory, pool};
use crate::api::reply;
use crate::properties::write_c_string;
use crate::{PropertiesLayout, Status, bindings::*};

// The limits are those of AMD's cards, so that a launch that fits here fits there.
pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
pub const MAX_SHARED_BYTES: u32 = 64 * 1024;

pub fn check(ordinal: c_int) -> Result<(), hipError_t> {
    if ordinal == 0 { Ok(()) } else { Err(hipErrorInvalidDevice) }
}

fn attribute(attribute: hipDeviceAttribute_t) -> Result<c_int, hipError_t> {
    Ok(match attribute {
        hipDeviceAttributeMultiprocessorCount => pool::threads() as c_int,
        hipDeviceAttributeMaxThreadsPerBlock
        | hipDeviceAttributeMaxThreadsPerMultiProcessor
        | hipDeviceAttributeMaxBlockDimX => MAX_THREADS_PER_BLOCK as c_int,
        hipDeviceAttributeMaxSharedMemoryPerBlock
        | hipDeviceAttributeSharedMemPerBlockOptin
        | hipDeviceAttributeSharedMemPerMultiprocessor
        | hipDeviceAttributeMaxSharedMemoryPerMultiprocessor => MAX_SHARED_BYTES as c_int,
        hipDeviceAttributeMaxGridDimX => c_int::MAX,
        hipDeviceAttributeMaxGridDimY
        | hipDeviceAttributeMaxGridDimZ
        | hipDeviceAttributeMaxBlockDimY
        | hipDeviceAttributeMaxBlockDimZ => 1,
        // Nominal: no threads run in lockstep here, but callers size their blocks by it.
        hipDeviceAttributeWarpSize => 32,
        hipDeviceAttributeIntegrated
        | hipDeviceAttributeCanMapHostMemory
        | hipDeviceAttributeUnifiedAddressing => 1,
        // Any other capability is absent, and any other figure unknown.
        ..hipDeviceAttributeCudaCompatibleEnd => 0,
        _ => return Err(hipErrorInvalidValue),
    })
}

fn processor_model() -> Option<String> {
    let info = fs::read_to_string("/proc/cpuinfo").ok()?;
    let (_, model) = info.lines().find(|line| line.starts_with("model name"))?.split_once(':')?;
    Some(model.trim().to_owned()).filter(|model| !model.is_empty())
}

pub extern "C" fn hipInit(_flags: c_uint) -> hipError_t {
    hipSuccess
}

pub extern "C" fn hipGetErrorName(code: hipError_t) -> *const c_char {
    Status(code).name().unwrap_or(c"hipErrorUnknown").as_ptr()
}

pub unsafe extern "C" fn hipGetDeviceCount(count: *mut c_int) -> hipError_t {
    // SAFETY: HIP's contract makes `count` writable or null.
    unsafe { reply(count, Ok(1)) }
}

pub unsafe extern "C" fn hipGetDevice(ordinal: *mut c_int) -> hipError_t {
    // SAFETY: HIP's contract makes `ordinal` writable or null.
    unsafe { reply(ordinal, Ok(0)) }
}

pub extern "C" fn hipSetDevice(ordinal: c_int) -> hipError_t {
    check(ordinal).err().unwrap_or(hipSuccess)
}

pub unsafe extern "C" fn hipDeviceGetName(
    name: *mut c_char,
    capacity: c_int,
    ordinal: hipDevice_t,
) -> hipError_t {
    check(ordinal).err().unwrap_or_else(|| {
        let model = processor_model().unwrap_or_else(|| "CPU".into());
        // SAFETY: HIP's contract makes `name` writable for `capacity` bytes.
        unsafe { write_c_string(&model, name.cast(), capacity.try_into().unwrap_or(0)) }
    })
}

pub unsafe extern "C" fn hipDeviceGetAttribute(
    value: *mut c_int,
    which: hipDeviceAttribute_t,
    ordinal: c_int,
) -> hipError_t {
    // SAFETY: HIP's contract makes `value` writable or null.
    unsafe { reply(value, check(ordinal).and(attribute(which))) }
}

pub unsafe extern "C" fn hipDeviceTotalMem(bytes: *mut usize, ordinal: hipDevice_t) -> hipError_t {
    // SAFETY: HIP's contract makes `bytes` writable or null.
    unsafe { reply(bytes, check(ordinal).map(|()| memory::capacity())) }
}

pub unsafe extern "C" fn hipGetDeviceProperties(
    properties: *mut hipDeviceProp_t,
    ordinal: c_int,
) -> hipError_t {
    // SAFETY: the caller's struct has the layout that the table states.
    check(ordinal)
        .err()
        .unwrap_or_else(|| unsafe { PropertiesLayout::R0600.write_architecture(properties, "cpu") })
}

pub extern "C" fn hipDeviceSynchronize() -> hipError_t {
    hipSuccess
}

pub unsafe extern "C" fn hipDeviceCanAccessPeer(can: *mut c_int, ordinal: c_int, peer: c_int) -> hipError_t {
    // SAFETY: HIP's contract makes `can` writable or null.
    unsafe { reply(can, check(ordinal).and(check(peer)).map(|()| 0)) }
}

pub extern "C" fn hipDeviceEnablePeerAccess(_peer: c_int, _flags: c_uint) -> hipError_t {
    hipErrorInvalidDevice
}
