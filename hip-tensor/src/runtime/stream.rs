use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use hip_sys::*;
use smallvec::SmallVec;

use super::flag::Flag;
use super::graph::Recording;
use super::handle::{Handle, Raw, Resource};
use super::timeline::{Timeline, Use};
use super::{Access, Buffer, Device, Touch, hip, lock};
use crate::Result;
use crate::error::require;

/// A queue of work on one device. Every operation is a method of it.
///
/// Operations return once their work is enqueued. A tensor may be used on any stream of its device, from any
/// thread: where two streams conflict over it, the later one waits.
pub struct Stream {
    pub(super) timeline: Arc<Timeline>,
    raw: Raw<ihipStream_t>,
    /// `None` if the stream is borrowed.
    handle: Option<Handle>,
    /// Raised by this stream's own index operations.
    pub(super) flag: OnceLock<Arc<Flag>>,
    /// The flags that the next wait looks at: its own, and those of the graphs it has replayed.
    watched: Watched,
    pub(super) recording: Option<Recording>,
}

#[derive(Clone, Default)]
struct Watched(Arc<Mutex<Vec<Arc<Flag>>>>);

impl Device {
    /// A new stream. It does not wait for the runtime's null stream.
    pub fn stream(self) -> Result<Stream> {
        // SAFETY: the call makes a stream.
        let handle = unsafe {
            Handle::new(self, Resource::Stream, |stream| {
                hip!(self.api(), hipStreamCreateWithFlags(stream, hipStreamNonBlocking))
            })
        }?;
        Ok(Stream::new(self, handle.raw(), Some(handle)))
    }
}

impl Stream {
    fn new(device: Device, raw: hipStream_t, handle: Option<Handle>) -> Self {
        let (flag, watched, recording) = Default::default();
        Self {
            timeline: Arc::new(Timeline::new(device, raw)),
            raw: Raw(raw),
            handle,
            flag,
            watched,
            recording,
        }
    }

    /// Borrows another library's stream. Null is the device's default stream.
    ///
    /// # Safety
    /// - `raw` is a stream of `device`, from the same copy of the runtime, and outlives the result.
    /// - If you capture it yourself, you order the graph's replays against other uses of its tensors, and keep
    ///   those alive. Synchronise this handle before the capture begins, and only run operations during it.
    pub unsafe fn from_raw(device: Device, raw: hipStream_t) -> Result<Self> {
        let stream = Self::new(device, raw, None);
        let flag = device.state().flags.of_borrowed(device, raw.addr())?;
        stream.watch(stream.flag.get_or_init(|| flag));
        Ok(stream)
    }

    /// The runtime's handle, which is valid until this is dropped. For work on tensors, use [`Stream::lend`].
    #[inline]
    pub fn as_raw(&self) -> hipStream_t {
        self.raw.0
    }

    /// The device that it runs on.
    #[inline]
    pub fn device(&self) -> Device {
        self.timeline.device
    }

    /// Blocks until all work so far has finished, and reports any index that was out of range.
    pub fn synchronize(&self) -> Result<()> {
        self.require_no_capture("synchronize")?;
        self.drain()?;
        self.watched.report()
    }

    pub(super) fn drain(&self) -> Result<()> {
        let last = self.timeline.submitted();
        let _current = self.device().enter()?;
        // SAFETY: the stream is alive.
        unsafe { hip!(self.device().api(), hipStreamSynchronize(self.as_raw())) }?;
        self.timeline.complete(last);
        Ok(())
    }

    /// Waits for a copy to or from memory that is about to go back to its owner, even if enqueuing it failed.
    pub(crate) fn settle(&self, enqueued: Result<()>) -> Result<()> {
        let waited = self.drain().inspect_err(|_| drop(self.drain()));
        enqueued.and(waited).and_then(|()| self.watched.report())
    }

    /// A way to wait for the work so far, and no more, that outlives the stream.
    pub(crate) fn completion(&self) -> Result<Completion> {
        let last = Use { timeline: self.timeline.clone(), number: self.timeline.submitted() };
        last.timeline.mark(last.number)?;
        Ok(Completion { last, watched: self.watched.clone() })
    }

    /// Memory with unspecified contents. The caller writes all of it before safe code can see it.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Arc<Buffer>> {
        let buffer = self.device().state().allocator.allocate(&self.timeline, bytes)?;
        if let Some(recording) = &self.recording {
            recording.clear(&buffer)?;
        }
        Ok(buffer)
    }

    /// Runs `enqueue` with the device current, after the work on other streams that conflicts with `touched`.
    #[inline]
    pub(crate) fn submit<R>(
        &self,
        touched: &mut [Touch],
        enqueue: impl FnOnce(hipStream_t) -> Result<R>,
    ) -> Result<R> {
        sort_touched(touched);
        self.submit_sorted(touched, enqueue)
    }

    /// The same, after [`sort_touched`].
    #[inline]
    pub(crate) fn submit_sorted<R>(
        &self,
        touched: &[Touch],
        enqueue: impl FnOnce(hipStream_t) -> Result<R>,
    ) -> Result<R> {
        let _current = self.device().enter()?;
        if let Some(recording) = &self.recording {
            recording.keep(touched);
            return enqueue(self.as_raw());
        }
        // The locks are held until the work is enqueued and noted, so that no other stream comes between.
        let mut held = SmallVec::<[_; 4]>::with_capacity(touched.len());
        for same in touched.chunk_by(|a, b| Arc::ptr_eq(a.0, b.0)) {
            let access = same.iter().fold(Access::Read, |strongest, touch| strongest.max(touch.1));
            let uses = same[0].0.lock_uses();
            uses.order(&self.timeline, self.as_raw(), access)?;
            held.push((uses, access));
        }
        // Even a failure may have enqueued something.
        let result = enqueue(self.as_raw());
        let number = self.timeline.advance();
        held.iter_mut().for_each(|(uses, access)| uses.note(&self.timeline, number, *access));
        result
    }

    /// The address at which kernels report an index out of range.
    pub(crate) fn flag_address(&self) -> Result<u64> {
        if self.flag.get().is_none() {
            let flag = self.device().state().flags.take(self.device())?;
            self.watch(self.flag.get_or_init(|| flag));
        }
        Ok(self.flag.get().map_or(0, |flag| flag.device_address()))
    }

    pub(super) fn watch(&self, flag: &Arc<Flag>) {
        let mut watched = lock(&self.watched.0);
        if !watched.iter().any(|known| Arc::ptr_eq(known, flag)) {
            watched.push(flag.clone());
        }
    }
}

/// Puts buffers in the order in which they are locked, which is also that of their addresses.
#[inline]
pub(crate) fn sort_touched(touched: &mut [Touch]) {
    touched.sort_unstable_by_key(|(buffer, _)| (buffer.address, Arc::as_ptr(buffer)));
}

impl Watched {
    fn report(&self) -> Result<()> {
        let mut is_raised = false;
        lock(&self.0).retain(|flag| {
            // Read first: the flag of a graph that is gone can no longer be raised.
            let is_live = Arc::strong_count(flag) > 1;
            is_raised |= flag.lower();
            is_live
        });
        require!(
            !is_raised,
            IndexOutOfRange,
            "synchronize",
            "an index_select or index_copy met an index out of range, and skipped it"
        );
        Ok(())
    }
}

pub(crate) struct Completion {
    last: Use,
    watched: Watched,
}

impl Completion {
    pub fn wait(&self) -> Result<()> {
        self.last.wait()
    }

    pub fn report(&self) -> Result<()> {
        self.watched.report()
    }

    pub fn is_done(&self) -> Result<bool> {
        self.last.timeline.mark(self.last.number)?.map_or(Ok(true), |mark| mark.event.is_done())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // The flag goes to another stream next, so no kernel may raise it later.
        if self.handle.is_some() && self.flag.get().is_some() && self.drain().is_err() {
            std::mem::forget(self.flag.take());
        }
        self.timeline.close(self.as_raw());
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream {:?} on {:?}", self.as_raw(), self.device())
    }
}
