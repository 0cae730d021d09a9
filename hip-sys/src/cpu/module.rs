//! Modules and launches. A module's handle is its image's address, and a function's is its kernel's.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::slice;

use super::device::{MAX_SHARED_BYTES, MAX_THREADS_PER_BLOCK};
use super::stream;
use super::work::Launch;
use crate::api::reply;
use crate::bindings::*;

/// The first field of every [`Image`]: `HIP_CPU\0` in little-endian bytes.
pub const IMAGE_MAGIC: u64 = 0x0055_5043_5f50_4948;

/// What `hipModuleLoadData` takes on the CPU. As on AMD it is not copied, so it must outlive the module.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Image {
    /// [`IMAGE_MAGIC`].
    pub magic: u64,
    /// The number of kernels.
    pub count: usize,
    /// The first of them.
    pub kernels: *const Kernel,
}

/// A kernel compiled for the host. It takes one struct by value, and its grid and blocks have one dimension.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Kernel {
    /// The name that `hipModuleGetFunction` finds it by.
    pub name: *const c_char,
    /// The size of its argument, whose alignment is 16 at most.
    pub argument_bytes: usize,
    /// Runs the blocks `first_block..end_block`. Other threads run the launch's other blocks meanwhile.
    pub run: unsafe extern "C" fn(
        argument: *const c_void,
        first_block: u32,
        end_block: u32,
        threads: u32,
        shared_bytes: u32,
    ),
}

// SAFETY: both only point at constant data, and following those pointers is unsafe anyway.
unsafe impl Sync for Image {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

impl Image {
    /// The kernel called `name`.
    ///
    /// # Safety
    /// `kernels` must point to `count` kernels, each named by a C string, that live as long as the image.
    pub unsafe fn kernel(&self, name: &CStr) -> Option<&Kernel> {
        if self.count == 0 {
            return None;
        }
        // SAFETY: passed on to the caller.
        unsafe {
            slice::from_raw_parts(self.kernels, self.count)
                .iter()
                .find(|kernel| CStr::from_ptr(kernel.name) == name)
        }
    }
}

pub unsafe extern "C" fn hipModuleLoadData(module: *mut hipModule_t, image: *const c_void) -> hipError_t {
    if image.is_null() {
        return hipErrorInvalidValue;
    }
    // SAFETY: bytes are read only up to the first that differs, so not past the end of a short text.
    let has_magic =
        (0..).zip(IMAGE_MAGIC.to_ne_bytes()).all(|(at, byte)| unsafe { *image.cast::<u8>().add(at) } == byte);
    if !has_magic || !image.cast::<Image>().is_aligned() {
        return hipErrorInvalidImage;
    }
    // SAFETY: HIP's contract makes `module` writable or null.
    unsafe { reply(module, Ok(image.cast_mut().cast())) }
}

pub extern "C" fn hipModuleUnload(module: hipModule_t) -> hipError_t {
    if module.is_null() { hipErrorInvalidHandle } else { hipSuccess }
}

pub unsafe extern "C" fn hipModuleGetFunction(
    function: *mut hipFunction_t,
    module: hipModule_t,
    name: *const c_char,
) -> hipError_t {
    // SAFETY: HIP's contract makes `module` a loaded image, `name` a C string and `function` writable, or
    // null.
    unsafe {
        let Some(image) = module.cast::<Image>().as_ref() else { return hipErrorInvalidHandle };
        if name.is_null() {
            return hipErrorInvalidValue;
        }
        let kernel = image.kernel(CStr::from_ptr(name)).ok_or(hipErrorNotFound);
        reply(function, kernel.map(|kernel| (&raw const *kernel).cast_mut().cast()))
    }
}

pub unsafe extern "C" fn hipModuleLaunchKernel(
    function: hipFunction_t,
    blocks: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    threads: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    shared_bytes: c_uint,
    stream: hipStream_t,
    parameters: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> hipError_t {
    // SAFETY: HIP's contract makes `function` a kernel of a loaded image, or null.
    let Some(&kernel) = (unsafe { function.cast::<Kernel>().as_ref() }) else { return hipErrorInvalidHandle };
    if blocks == 0
        || !(1..=MAX_THREADS_PER_BLOCK).contains(&threads)
        || [grid_y, grid_z, block_y, block_z] != [1; 4]
    {
        return hipErrorInvalidConfiguration;
    }
    if shared_bytes > MAX_SHARED_BYTES || parameters.is_null() || !extra.is_null() {
        return hipErrorInvalidValue;
    }
    // SAFETY: HIP's contract keeps the stream live, and makes the first parameter the kernel's argument.
    unsafe { stream::launch(stream, Launch { kernel, blocks, threads, shared_bytes }, *parameters) }
}
