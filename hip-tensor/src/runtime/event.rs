use std::ffi::c_uint;
use std::time::Duration;

use hip_sys::*;

use super::handle::{Handle, Resource};
use super::queue::Queue;
use super::{Device, Stream, fetch, hip};
use crate::error::require;
use crate::{ErrorKind, Result};

/// A point in a stream's work, made by [`Stream::record_event`].
///
/// ```
/// # let stream = hip_tensor::Device::best()?.stream()?;
/// let start = stream.record_event()?;
/// let ones = stream.full::<f32>([1024, 1024], 1.0)?;
/// println!("{:?}", stream.record_event()?.elapsed_since(&start)?);
/// # Ok::<(), hip_tensor::Error>(())
/// ```
pub struct Event {
    handle: Handle,
    /// Keeps the stream alive. Fields drop in order, so the event goes first.
    queue: Queue,
}

impl Event {
    /// # Safety
    /// A borrowed stream must outlive every use of the result.
    pub(super) unsafe fn record(queue: &Queue, flags: c_uint) -> Result<Self> {
        let device = queue.device;
        let _current = device.enter()?;
        // SAFETY: the call makes an event, and the stream is alive.
        unsafe {
            let handle = Handle::new(device, Resource::Event, |event| {
                hip!(device.api(), hipEventCreateWithFlags(event, flags))
            })?;
            hip!(device.api(), hipEventRecord(handle.raw(), queue.raw()))?;
            Ok(Self { handle, queue: queue.clone() })
        }
    }

    /// A stand-in for this event that stays valid once this one's stream is destroyed. The device's relay stream
    /// waits for this event, and the new one is recorded there.
    pub(super) fn relayed(&self) -> Result<Self> {
        let (device, relay) = (self.device(), self.device().relay());
        let _current = device.enter()?;
        // SAFETY: both handles are alive, and the relay is never destroyed.
        unsafe {
            hip!(device.api(), hipStreamWaitEvent(relay.raw(), self.as_raw(), 0))?;
            Self::record(relay, hipEventDisableTiming)
        }
    }

    fn device(&self) -> Device {
        self.queue.device
    }

    /// Blocks until the work before it has finished.
    pub fn synchronize(&self) -> Result<()> {
        let _current = self.device().enter()?;
        // SAFETY: the event is alive.
        unsafe { hip!(self.device().api(), hipEventSynchronize(self.as_raw())) }
    }

    /// Whether the work before it has finished.
    pub fn is_done(&self) -> Result<bool> {
        let _current = self.device().enter()?;
        // SAFETY: the event is alive.
        match unsafe { hip!(self.device().api(), hipEventQuery(self.as_raw())) } {
            Err(error) if error.kind() == ErrorKind::Hip(hipErrorNotReady) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// The device's time from `earlier` to this event, or zero if that came later. It waits for both.
    pub fn elapsed_since(&self, earlier: &Self) -> Result<Duration> {
        let (start, end) = (earlier.device(), self.device());
        require!(start == end, DeviceMismatch, "elapsed_since", "the events are on {start:?} and {end:?}");
        earlier.synchronize()?;
        self.synchronize()?;
        let _current = self.device().enter()?;
        // SAFETY: both events are alive, and the pointer is a place for the result.
        let milliseconds = fetch(|time| unsafe {
            hip!(self.device().api(), hipEventElapsedTime(time, earlier.as_raw(), self.as_raw()))
        })?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())
    }

    /// The runtime's handle, which is valid until this is dropped.
    pub fn as_raw(&self) -> hipEvent_t {
        self.handle.raw()
    }
}

impl Stream {
    /// Marks the end of the work so far, for timing or waiting.
    pub fn record_event(&self) -> Result<Event> {
        self.require_no_capture("record_event")?;
        // SAFETY: `from_raw` asks that of its caller.
        unsafe { Event::record(&self.queue, hipEventDefault) }
    }

    /// Makes later work wait for `event`. Tensors need no such call: their uses are ordered for you.
    ///
    /// An event of another platform is waited for by the calling thread.
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        self.require_no_capture("wait_event")?;
        if !self.device().shares_runtime_with(event.device()) {
            return event.synchronize();
        }
        // SAFETY: both handles are alive, and belong to one runtime.
        self.submit(&mut [], |stream| unsafe {
            hip!(self.device().api(), hipStreamWaitEvent(stream, event.as_raw(), 0))
        })
    }
}

impl std::fmt::Debug for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Event on {:?}", self.device())
    }
}
