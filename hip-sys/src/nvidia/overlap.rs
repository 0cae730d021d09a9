//! Launches that may overlap the end of the kernel before them, and may have clusters of blocks.

use std::ffi::{c_uint, c_void};
use std::sync::OnceLock;

use crate::api::Function;
use crate::bindings::*;
use crate::loader::{Resolve, function};

/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`.
const PROGRAMMATIC_SERIALIZATION: c_uint = 6;

/// `CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION`.
const CLUSTER_DIMENSION: c_uint = 4;

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
struct Attribute {
    id: c_uint,
    padding: c_uint,
    value: [c_uint; 16],
}

impl Attribute {
    fn new(id: c_uint, start: [c_uint; 3]) -> Self {
        Self { id, padding: 0, value: std::array::from_fn(|k| start.get(k).copied().unwrap_or(0)) }
    }
}

/// `CUlaunchConfig`.
#[repr(C)]
struct Config {
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    stream: hipStream_t,
    attributes: *mut Attribute,
    attribute_count: c_uint,
}

type LaunchEx =
    unsafe extern "C" fn(*const Config, hipFunction_t, *mut *mut c_void, *mut *mut c_void) -> hipError_t;

static LAUNCH_EX: OnceLock<LaunchEx> = OnceLock::new();

/// `None` for drivers before CUDA 11.8.
///
/// # Safety
/// `resolve` must look in a CUDA driver that stays loaded.
pub(super) unsafe fn load(resolve: Resolve) -> Option<Function<PFN_hipModuleLaunchKernel>> {
    // SAFETY: `LaunchEx` is the signature in `cuda.h`.
    let launch_ex = unsafe { function(resolve, "cuLaunchKernelEx") }.ok()?;
    LAUNCH_EX.get_or_init(|| launch_ex);
    Some(launch)
}

unsafe extern "C" fn launch(
    kernel: hipFunction_t,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    shared_bytes: c_uint,
    stream: hipStream_t,
    parameters: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> hipError_t {
    let Some(launch_ex) = LAUNCH_EX.get() else { return hipErrorNotInitialized };
    let mut attributes = [
        Attribute::new(PROGRAMMATIC_SERIALIZATION, [1, 0, 0]),
        Attribute::new(CLUSTER_DIMENSION, [1, grid_y, 1]),
    ];
    let config = Config {
        grid: [grid_x, grid_y, grid_z],
        block: [block_x, block_y, block_z],
        shared_bytes,
        stream,
        attributes: attributes.as_mut_ptr(),
        attribute_count: if grid_y > 1 { 2 } else { 1 },
    };
    // SAFETY: HIP's contract is the driver's, and `config` outlives the call.
    unsafe { launch_ex(&config, kernel, parameters, extra) }
}
