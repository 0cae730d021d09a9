//! A counted reference to a raw stream, so that its events can keep it alive.
//!
//! HIP keeps a bare pointer to an event's stream. Once that stream is destroyed, waiting for the event on the host
//! reads freed memory, and `hipStreamWaitEvent` silently does not wait.

use std::sync::Arc;

use hip_sys::*;

use super::handle::{Handle, Raw, Resource};
use super::{Device, fetch, hip};
use crate::Result;

#[derive(Clone)]
pub(super) struct Queue {
    pub device: Device,
    raw: Raw<ihipStream_t>,
    /// `None` if the stream is borrowed.
    handle: Option<Arc<Handle>>,
}

impl Queue {
    pub fn new(device: Device) -> Result<Self> {
        // SAFETY: the call makes a stream.
        let handle = unsafe {
            Handle::new(device, Resource::Stream, |stream| {
                hip!(device.api(), hipStreamCreateWithFlags(stream, hipStreamNonBlocking))
            })
        }?;
        Ok(Self { device, raw: Raw(handle.raw()), handle: Some(Arc::new(handle)) })
    }

    pub fn borrowed(device: Device, raw: hipStream_t) -> Self {
        Self { device, raw: Raw(raw), handle: None }
    }

    #[inline]
    pub fn raw(&self) -> hipStream_t {
        self.raw.0
    }

    pub fn is_owned(&self) -> bool {
        self.handle.is_some()
    }

    /// Whether the owner of a borrowed stream is capturing it. The null stream cannot be captured.
    pub fn is_captured(&self) -> Result<bool> {
        if self.is_lasting() {
            return Ok(false);
        }
        let _current = self.device.enter()?;
        // SAFETY: the stream is alive, and the pointer is a place for the result.
        let status =
            fetch(|status| unsafe { hip!(self.device.api(), hipStreamIsCapturing(self.raw(), status)) })?;
        Ok(status != hipStreamCaptureStatusNone)
    }

    /// Whether holding this guarantees that the stream exists: it is ours, or it is the null stream.
    pub fn is_lasting(&self) -> bool {
        self.is_owned() || self.raw().is_null()
    }
}
