use std::fmt;
use std::sync::{Arc, OnceLock};

use hip_sys::*;
use smallvec::SmallVec;

use super::flag::{Flag, Watched};
use super::graph::Recording;
use super::queue::Queue;
use super::timeline::{Timeline, Use};
use super::{Access, Buffer, Device, Touch, hip};
use crate::Result;
use crate::error::{error, require};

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
    /// Raised by this stream's own index operations.
    pub(super) flag: OnceLock<Arc<Flag>>,
    /// Its own flag, and those of the graphs that it has replayed.
    pub(super) watched: Arc<Watched>,
    pub(super) recording: Option<Recording>,
}

impl Device {
    /// A new stream. It does not wait for the runtime's null stream.
    pub fn stream(self) -> Result<Stream> {
        Queue::new(self).map(Stream::new)
    }
}

impl Stream {
    fn new(queue: Queue) -> Self {
        let (flag, watched, recording) = Default::default();
        Self { timeline: Arc::new(Timeline::new(queue.clone())), queue, flag, watched, recording }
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
        let stream = Self::new(Queue::borrowed(device, raw));
        stream.adopt(device.state().flags.of_borrowed(device, raw.addr())?);
        Ok(stream)
    }

    /// The runtime's handle, which is valid until this is dropped. For work on tensors, use [`Stream::lend`].
    #[inline]
    pub fn as_raw(&self) -> hipStream_t {
        self.queue.raw()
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
        self.watched.report(&self.timeline)
    }

    fn drain(&self) -> Result<()> {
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
        enqueued.and(waited).and_then(|()| self.watched.report(&self.timeline))
    }

    /// A way to wait for the work so far, and no more, that outlives the stream.
    pub(crate) fn completion(&self) -> Completion {
        let last = Use { timeline: self.timeline.clone(), number: self.timeline.submitted() };
        Completion { last, watched: self.watched.clone() }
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
        self.submit_checked(touched, |_| Ok(()), enqueue)
    }

    /// The same, if `check` allows it. That gets the buffers sorted by address, unless they are known to share
    /// no memory.
    #[inline]
    pub(crate) fn submit_checked<R>(
        &self,
        touched: &mut [Touch],
        check: impl FnOnce(&[Touch]) -> Result<()>,
        enqueue: impl FnOnce(hipStream_t) -> Result<R>,
    ) -> Result<R> {
        // The locks are held until the work is enqueued and noted, so that no other stream comes between.
        let mut held = SmallVec::<[_; 4]>::with_capacity(touched.len());
        // Nearly always the buffers are allocations of ours, each used once and by no other thread. Getting
        // every lock without waiting shows that, in less time than sorting takes.
        held.extend(touched.iter().map_while(|&(buffer, access)| Some((buffer.try_lock_own()?, access))));
        if held.len() < touched.len() {
            held.clear();
            touched.sort_unstable_by_key(|(buffer, _)| buffer.lock_order());
            check(touched)?;
        }
        let _current = self.device().enter()?;
        if let Some(recording) = &self.recording {
            drop(held);
            recording.keep(touched);
            return enqueue(self.as_raw());
        }
        if held.is_empty() {
            for same in touched.chunk_by(|a, b| Arc::ptr_eq(a.0, b.0)) {
                let access = same.iter().fold(Access::Read, |strongest, touch| strongest.max(touch.1));
                held.push((same[0].0.lock_uses(), access));
            }
        }
        held.iter().try_for_each(|(uses, access)| uses.order(&self.timeline, self.as_raw(), *access))?;
        // Even a failure may have enqueued something.
        let result = enqueue(self.as_raw());
        let number = self.timeline.advance();
        held.iter_mut().for_each(|(uses, access)| uses.note(&self.timeline, number, *access));
        result
    }

    /// The address at which kernels report an index out of range.
    pub(crate) fn flag_address(&self) -> Result<u64> {
        let flag = match self.flag.get() {
            Some(flag) => flag,
            None => self.adopt(self.device().state().flags.take(self.device())?),
        };
        Ok(flag.device_address())
    }

    /// Makes `flag` its own, unless another thread came first. It is watched before anyone can raise it.
    fn adopt(&self, flag: Arc<Flag>) -> &Arc<Flag> {
        self.flag.get_or_init(|| {
            self.watched.add(&flag, Watched::ALWAYS);
            flag
        })
    }

    #[inline]
    pub(crate) fn require_device(&self, operation: &'static str, touched: &[Touch]) -> Result<()> {
        let stranger =
            touched.iter().map(|(buffer, _)| buffer.device).find(|&device| device != self.device());
        stranger.map_or(Ok(()), |device| {
            Err(error!(
                DeviceMismatch,
                operation,
                "an operand is on {device:?}, the stream on {:?}",
                self.device()
            ))
        })
    }
}

pub(crate) struct Completion {
    last: Use,
    watched: Arc<Watched>,
}

impl Completion {
    /// Records its event now, so that later work on the stream is not waited for.
    pub fn mark(&self) -> Result<()> {
        self.last.timeline.mark(self.last.number).map(drop)
    }

    pub fn wait(&self) -> Result<()> {
        self.last.wait()
    }

    pub fn report(&self) -> Result<()> {
        self.watched.report(&self.last.timeline)
    }

    pub fn is_done(&self) -> Result<bool> {
        self.last.timeline.mark(self.last.number)?.map_or(Ok(true), |mark| mark.event.is_done())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // The flag goes to another stream next, so no kernel may raise it later.
        if self.queue.is_owned() && self.flag.get().is_some() && self.drain().is_err() {
            std::mem::forget(self.flag.take());
        }
        self.timeline.close(&self.queue);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream {:?} on {:?}", self.as_raw(), self.device())
    }
}
