//! The runtime's objects, released when they are dropped.

use std::ffi::c_void;

use super::{Device, fetch, hip};
use crate::Result;

/// A pointer that the runtime allows any thread to use. A closure must capture it whole to be `Send`, which
/// `{ raw }.0` makes it do.
pub(crate) struct Raw<T>(pub *mut T);

impl<T> Clone for Raw<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Raw<T> {}

// SAFETY: HIP's handles are not tied to a thread, and what they point to is never read here.
unsafe impl<T> Send for Raw<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Raw<T> {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Resource {
    Memory,
    PinnedMemory,
    Module,
    Stream,
    Event,
    Graph,
    Executable,
}

/// Owns one of the runtime's objects. No work may still need a block or a module when it is dropped.
pub(super) struct Handle {
    device: Device,
    resource: Resource,
    raw: Raw<c_void>,
}

impl Handle {
    /// Makes the device current for `create`. If memory runs out, it frees the cache and tries once more.
    ///
    /// # Safety
    /// If `create` succeeds, it must have written a new object of the kind `resource`.
    pub unsafe fn new<T>(
        device: Device,
        resource: Resource,
        mut create: impl FnMut(&mut *mut T) -> Result<()>,
    ) -> Result<Self> {
        let _current = device.enter()?;
        let raw = match resource {
            // These are made under locks that making room would need, and take no device memory.
            Resource::Event | Resource::Graph => fetch(create),
            _ => device.making_room(|| fetch(&mut create)),
        };
        Ok(Self { device, resource, raw: Raw(raw?.cast()) })
    }

    pub fn raw<T>(&self) -> *mut T {
        self.raw.0.cast()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let (device, resource, raw) = (self.device, self.resource, self.raw);
        let release = move || {
            // Releasing works from any device, so it is still worth trying if this fails.
            let _current = device.enter();
            let (api, raw) = (device.api(), { raw }.0);
            // SAFETY: the object is of this kind, and is released once. Nothing can be done about a failure.
            let _ = unsafe {
                match resource {
                    Resource::Memory => hip!(api, hipFree(raw)),
                    Resource::PinnedMemory => hip!(api, hipHostFree(raw)),
                    Resource::Module => hip!(api, hipModuleUnload(raw.cast())),
                    Resource::Stream => hip!(api, hipStreamDestroy(raw.cast())),
                    Resource::Event => hip!(api, hipEventDestroy(raw.cast())),
                    Resource::Graph => hip!(api, hipGraphDestroy(raw.cast())),
                    Resource::Executable => hip!(api, hipGraphExecDestroy(raw.cast())),
                }
            };
        };
        match resource {
            // These wait for every stream, which would break one that is being captured.
            Resource::Memory | Resource::PinnedMemory | Resource::Module => {
                device.state().captures.when_none(release)
            }
            _ => release(),
        }
    }
}
