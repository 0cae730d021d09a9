//! Devices, streams and memory. Safe code cannot cause a use after free or a race on a device.
//!
//! Streams number their submissions, and each buffer remembers its last writer and its last reader on each
//! stream. Only a real conflict between two streams records an event and waits.
//!
//! A *submission* is one call of [`Stream::submit`]: some work, with the buffers that it *touches*.

mod allocator;
mod buffer;
mod captures;
mod compile;
mod device;
mod discovery;
mod event;
mod flag;
mod folding;
mod graph;
mod handle;
mod kernels;
mod ledger;
mod module;
mod pinned;
mod queue;
mod recording;
mod spares;
mod staging;
mod stream;
mod taint;
pub(crate) mod tape;
mod timeline;
mod tuning;

pub use allocator::MemoryStats;
pub(crate) use buffer::{Access, Buffer, Touch};
pub use device::Device;
pub use discovery::{DeviceInfo, Platform, Runtime};
pub use event::Event;
pub use folding::Compiling;
pub use graph::Graph;
pub(crate) use kernels::Entry;
pub use kernels::{KernelOrigin, embedded_targets};
pub(crate) use module::Value;
pub use module::{Function, LaunchConfig, Module};
pub use pinned::Pinned;
pub(crate) use stream::Completion;
pub use stream::Stream;
pub(crate) use taint::Taint;
pub(crate) use tape::Storable;

/// Calls a function of a HIP table, and turns a failure into an [`Error`](crate::Error). Needs `unsafe`.
macro_rules! hip {
    ($api:expr, $call:ident($($argument:expr),* $(,)?)) => {{
        let api: &hip_sys::Api = $api;
        $crate::runtime::checked(api, stringify!($call), (api.$call)($($argument),*))
    }};
}
pub(crate) use hip;

#[inline]
pub(crate) fn checked(
    api: &hip_sys::Api,
    call: &'static str,
    code: hip_sys::hipError_t,
) -> crate::Result<()> {
    // SAFETY: the table is one of ours, or `Device::with_api`'s caller vouches for it.
    unsafe { api.check(code) }.map_err(|status| {
        let kind = match code {
            hip_sys::hipErrorOutOfMemory => crate::ErrorKind::OutOfMemory,
            _ => crate::ErrorKind::Hip(code),
        };
        // SAFETY: as above.
        crate::Error::new(kind, call, unsafe { api.error_name(status) })
    })
}

/// A device address, as the runtime takes it.
pub(crate) fn pointer(address: u64) -> *mut std::ffi::c_void {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// The value that a call writes through its out-parameter.
#[inline]
fn fetch<T: Default>(call: impl FnOnce(&mut T) -> crate::Result<()>) -> crate::Result<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// No lock here guards an invariant that a panic could break, so poisoning is ignored.
#[inline]
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
