//! Streams, and the one path by which work reaches them.

use std::fmt;
use std::sync::Arc;

use hip_sys::*;
use smallvec::SmallVec;

use super::flag::Flag;
use super::ledger::{Ledger, Tracer};
use super::queue::Queue;
use super::recording::Recording;
use super::timeline::{Timeline, Use};
use super::{Access, Buffer, Device, Taint, Touch, hip, lock};
use crate::Result;
use crate::error::require;

/// `hipStreamLegacy` and `hipStreamPerThread`, which CUDA numbers alike.
const LEGACY_STREAM: usize = 1;
const PER_THREAD_STREAM: usize = 2;

/// A queue of work on one device. Every operation is a method of it.
///
/// Operations return once their work is enqueued. A tensor may be used on any stream of its device, from any
/// thread: where two streams conflict over it, the later one waits.
pub struct Stream {
    pub(super) timeline: Arc<Timeline>,
    pub(super) queue: Queue,
    pub(super) ledger: Arc<Ledger>,
    /// Only the private stream of a capture has one.
    pub(super) recording: Option<Box<Recording>>,
}

impl Device {
    /// A new stream. It does not wait for the runtime's null stream.
    pub fn stream(self) -> Result<Stream> {
        Ok(Stream::new(Queue::new(self)?, Arc::default()))
    }
}

impl Stream {
    pub(super) fn new(queue: Queue, ledger: Arc<Ledger>) -> Self {
        Self { timeline: Arc::new(Timeline::new(queue.clone())), queue, ledger, recording: None }
    }

    /// Borrows another library's stream. Null and `hipStreamLegacy` are the device's default stream.
    ///
    /// `hipStreamPerThread` is refused: it names a different stream on each thread that uses a tensor.
    ///
    /// # Safety
    /// - `raw` is a stream of `device`, from the same copy of the runtime, and outlives the result and each
    ///   [`Event`](super::Event) that you record with it.
    /// - If you capture it yourself, you order the graph's replays against other uses of its tensors, and keep
    ///   those alive. Before the capture begins, call [`Stream::synchronize`] on this handle and on any other that
    ///   has used those tensors. During it, only run operations into views that you give.
    pub unsafe fn from_raw(device: Device, raw: hipStream_t) -> Result<Self> {
        require!(
            raw.addr() != PER_THREAD_STREAM,
            InvalidArgument,
            "from_raw",
            "the per-thread stream cannot be shared between threads; create a stream, or pass null"
        );
        // HIP before 6.3.2 crashes on the legacy handle.
        let raw = if raw.addr() == LEGACY_STREAM { std::ptr::null_mut() } else { raw };
        let flag = Flag::new(device)?;
        let mut ledgers = lock(&device.state().borrowed_ledgers);
        let ledger = ledgers.entry(raw.addr()).or_insert_with(|| Arc::new(Ledger::of_borrowed_stream(flag)));
        Ok(Self::new(Queue::borrowed(device, raw), ledger.clone()))
    }

    /// The runtime's handle, which is valid until this is dropped. For work on tensors, use [`Stream::lend`].
    #[inline]
    pub fn as_raw(&self) -> hipStream_t {
        // If this is refused, so is the capture as a whole.
        let _ = self.admit_foreign_work("as_raw");
        self.queue.raw()
    }

    /// The device that it runs on.
    #[inline]
    pub fn device(&self) -> Device {
        self.timeline.device
    }

    /// Blocks until all work so far has finished.
    ///
    /// It fails if an index out of range spoiled work that this thread gave to the stream, or any thread's work on
    /// another library's memory, unless the thread has had that error already.
    pub fn synchronize(&self) -> Result<()> {
        self.require_no_capture("synchronize")?;
        self.drain()?;
        self.ledger.report(self)
    }

    /// Waits, and reports no index error.
    pub(super) fn drain(&self) -> Result<()> {
        let last = self.timeline.submitted();
        let _current = self.device().enter()?;
        // SAFETY: the stream is alive.
        unsafe { hip!(self.device().api(), hipStreamSynchronize(self.queue.raw())) }?;
        self.timeline.complete(last);
        Ok(())
    }

    /// Waits for a copy to or from the caller's own memory. It must not be left in flight, so this waits even if
    /// enqueuing failed, and a second time if the wait fails.
    pub(crate) fn finish_copy<R>(&self, enqueued: Result<R>) -> Result<R> {
        let waited = self.drain().inspect_err(|_| drop(self.drain()));
        enqueued.and_then(|result| waited.map(|()| result))
    }

    /// Fails if an index out of range spoiled a download that has finished. `taint` is that of its source.
    pub(crate) fn report(&self, taint: &Taint) -> Result<()> {
        self.ledger.report_download(taint)
    }

    /// Gives `buffer` the taint of data that reached it through the host. That data's download has finished.
    pub(crate) fn inherit(&self, buffer: &Arc<Buffer>, taint: Taint) -> Result<()> {
        let carrier = Buffer::foreign(self.device(), 0, 0, None);
        carrier.set_taint(taint);
        self.submit(&mut [(&carrier, Access::Read), (buffer, Access::Write)], |_| Ok(()))
    }

    /// A way to wait for the work so far, and no more, that outlives the stream. A download gives its `taint`.
    pub(crate) fn completion(&self, taint: Option<Taint>) -> Completion {
        Completion { last: self.timeline.last(), download: taint.map(|taint| (taint, self.ledger.clone())) }
    }

    /// Whether it is a borrowed stream that its owner is capturing.
    #[inline]
    pub(crate) fn is_captured_by_its_owner(&self) -> Result<bool> {
        Ok(!self.queue.is_lasting() && self.queue.is_captured()?)
    }

    /// Memory with unspecified contents. The caller writes all of it before safe code can see it.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Arc<Buffer>> {
        self.require_outside_own_capture()?;
        match &self.recording {
            Some(recording) if bytes > 0 => recording.allocate(self.device(), bytes),
            _ => self.device().state().allocator.allocate(&self.timeline, bytes),
        }
    }

    /// Runs `enqueue` with the device current, after the work on other streams that conflicts with `touched`.
    /// Its work counts as one operation, with no index.
    #[inline]
    pub(crate) fn submit<R>(
        &self,
        touched: &mut [Touch],
        enqueue: impl FnOnce(hipStream_t) -> Result<R>,
    ) -> Result<R> {
        let trace = |tracer: &mut Tracer, touched: &[Touch]| tracer.operation(touched.iter().copied(), false);
        self.submit_operations(touched, Vec::new(), |_| Ok(()), enqueue, trace)
    }

    /// [`Stream::submit`] for any number of operations, whose indices report in `flags`.
    ///
    /// `check` may refuse them. It gets the buffers sorted by address, and is skipped if they are known to share no
    /// memory. `trace` tells the tracer of each operation, and is skipped if nothing would come of that.
    #[inline]
    pub(crate) fn submit_operations<R>(
        &self,
        touched: &mut [Touch],
        flags: Vec<Flag>,
        check: impl FnOnce(&[Touch]) -> Result<()>,
        enqueue: impl FnOnce(hipStream_t) -> Result<R>,
        trace: impl FnOnce(&mut Tracer, &[Touch]),
    ) -> Result<R> {
        self.require_outside_own_capture()?;
        // The locks are held until the work is enqueued and noted, so that no other stream comes between.
        let mut held = SmallVec::<[_; 4]>::with_capacity(touched.len());
        // Fast path: if every buffer is our own allocation and its lock is free, none is listed twice and none
        // shares memory with another. Otherwise sort them, to check for overlap and to lock without deadlock.
        for &(buffer, access) in touched.iter() {
            let Some(uses) = buffer.try_lock_own() else { break };
            held.push((uses, access));
        }
        if held.len() < touched.len() {
            held.clear();
            touched.sort_unstable_by_key(|(buffer, _)| buffer.lock_order());
            check(touched)?;
        }
        let (_current, raw) = (self.device().enter()?, self.queue.raw());
        let (result, number) = if let Some(recording) = &self.recording {
            held.clear();
            (recording.record(|| enqueue(raw)), 0)
        } else {
            if held.is_empty() {
                for same in touched.chunk_by(|a, b| Arc::ptr_eq(a.0, b.0)) {
                    let access = same.iter().fold(Access::Read, |strongest, touch| strongest.max(touch.1));
                    held.push((same[0].0.lock_uses(), access));
                }
            }
            held.iter().try_for_each(|(uses, access)| uses.order(&self.timeline, raw, *access))?;
            // Even a failure may have enqueued something.
            let (result, number) = (enqueue(raw), self.timeline.advance());
            held.iter_mut().for_each(|(uses, access)| uses.note(&self.timeline, number, *access));
            (result, number)
        };
        if self.recording.is_some()
            || !flags.is_empty()
            || touched.iter().any(|(buffer, _)| buffer.is_tainted())
        {
            trace(
                &mut Tracer { stream: self, number, flags: flags.into_iter(), has_failed: result.is_err() },
                touched,
            );
        }
        result
    }

    #[inline]
    pub(crate) fn require_device(&self, operation: &'static str, touched: &[Touch]) -> Result<()> {
        let here = self.device();
        for there in touched.iter().map(|(buffer, _)| buffer.device) {
            require!(
                there == here,
                DeviceMismatch,
                operation,
                "an operand is on {there:?}, the stream on {here:?}"
            );
        }
        Ok(())
    }
}

/// The end of an asynchronous transfer.
pub(crate) struct Completion {
    last: Use,
    download: Option<(Taint, Arc<Ledger>)>,
}

impl Completion {
    /// Records its event now, so that later work on the stream is not waited for.
    pub fn mark(&self) -> Result<()> {
        self.last.timeline.mark(self.last.number).map(drop)
    }

    pub fn wait(&self) -> Result<()> {
        self.last.wait()
    }

    /// As [`Stream::report`], after the wait.
    pub fn report(&self) -> Result<()> {
        self.download.as_ref().map_or(Ok(()), |(taint, ledger)| ledger.report_download(taint))
    }

    pub fn is_done(&self) -> Result<bool> {
        self.last.timeline.mark(self.last.number)?.map_or(Ok(true), |mark| mark.event.is_done())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // A capture must end before its stream does.
        self.recording = None;
        if self.queue.is_owned() {
            self.ledger.close(self);
        }
        self.timeline.close(&self.queue);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream {:?} on {:?}", self.queue.raw(), self.device())
    }
}
