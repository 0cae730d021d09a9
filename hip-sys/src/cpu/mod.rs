//! The table on the CPU: one device, whose memory is the host's and whose multiprocessors are its threads.
//!
//! Work is done by the time its call returns, so there is never anything to wait for. While a stream is
//! capturing, its work is recorded instead, and a graph replays it. A module is an [`Image`].
//! `hipRuntimeGetVersion` and `hipDriverGetVersion` say HIP 6.3, whose behaviour this follows.

mod device;
mod memory;
mod module;
mod pool;
mod stream;
mod work;

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::api::{emulated_runtime_version, no_last_error};
use crate::{Api, PropertiesLayout};
pub use module::{IMAGE_MAGIC, Image, Kernel};
pub use work::Argument;

/// The CPU's table.
pub fn api() -> &'static Api {
    &Api {
        hipInit: device::hipInit,
        hipRuntimeGetVersion: emulated_runtime_version,
        hipDriverGetVersion: emulated_runtime_version,
        hipGetErrorName: device::hipGetErrorName,
        hipGetLastError: no_last_error,

        hipGetDeviceCount: device::hipGetDeviceCount,
        hipGetDevice: device::hipGetDevice,
        hipSetDevice: device::hipSetDevice,
        hipDeviceGetName: device::hipDeviceGetName,
        hipDeviceGetAttribute: device::hipDeviceGetAttribute,
        hipDeviceTotalMem: device::hipDeviceTotalMem,
        hipDeviceSynchronize: device::hipDeviceSynchronize,
        hipDeviceCanAccessPeer: device::hipDeviceCanAccessPeer,
        hipDeviceEnablePeerAccess: device::hipDeviceEnablePeerAccess,
        hipGetDeviceProperties: device::hipGetDeviceProperties,
        properties_layout: PropertiesLayout::R0600,
        launch_overlapping: None,

        hipMemGetInfo: memory::hipMemGetInfo,
        hipMalloc: memory::hipMalloc,
        hipFree: memory::hipFree,
        hipHostMalloc: memory::hipHostMalloc,
        hipHostFree: memory::hipFree,
        hipHostGetDevicePointer: memory::hipHostGetDevicePointer,
        hipMemcpyAsync: memory::hipMemcpyAsync,
        hipMemcpyPeerAsync: memory::hipMemcpyPeerAsync,
        hipMemsetAsync: memory::hipMemsetAsync,

        hipStreamCreateWithFlags: stream::hipStreamCreateWithFlags,
        hipStreamDestroy: stream::hipStreamDestroy,
        hipStreamSynchronize: stream::hipStreamSynchronize,
        hipStreamQuery: stream::hipStreamSynchronize,
        hipStreamWaitEvent: stream::hipStreamWaitEvent,
        hipStreamBeginCapture: stream::hipStreamBeginCapture,
        hipStreamEndCapture: stream::hipStreamEndCapture,
        hipStreamIsCapturing: stream::hipStreamIsCapturing,

        hipEventCreateWithFlags: stream::hipEventCreateWithFlags,
        hipEventDestroy: stream::hipEventDestroy,
        hipEventRecord: stream::hipEventRecord,
        hipEventSynchronize: stream::hipEventSynchronize,
        hipEventQuery: stream::hipEventSynchronize,
        hipEventElapsedTime: stream::hipEventElapsedTime,

        hipModuleLoadData: module::hipModuleLoadData,
        hipModuleUnload: module::hipModuleUnload,
        hipModuleGetFunction: module::hipModuleGetFunction,
        hipModuleLaunchKernel: module::hipModuleLaunchKernel,

        hipGraphInstantiateWithFlags: stream::hipGraphInstantiateWithFlags,
        hipGraphLaunch: stream::hipGraphLaunch,
        hipGraphDestroy: stream::hipGraphDestroy,
        hipGraphExecDestroy: stream::hipGraphExecDestroy,
    }
}

/// Every lock here is taken inside an `extern "C"` function, where a panic aborts, so none is ever poisoned.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
