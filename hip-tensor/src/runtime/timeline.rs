//! The numbered submissions of one stream, which others can wait for even after the stream is gone.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, Weak};

use hip_sys::*;
use rustc_hash::FxHashMap;

use super::queue::Queue;
use super::{Device, Event, hip, lock};
use crate::Result;

/// Submissions are numbered from 1. Events are recorded only when someone needs to wait for one.
pub(super) struct Timeline {
    pub device: Device,
    submitted: AtomicU64,
    /// The last submission that is known to have finished.
    completed: AtomicU64,
    state: Mutex<State>,
    /// For other streams, the last of their submissions that this one has waited for. The key is the address of
    /// their timeline, which the `Weak` keeps from being reused.
    awaited: Mutex<FxHashMap<usize, (Weak<Timeline>, u64)>>,
}

struct State {
    /// `None` once the stream is gone.
    stream: Option<Queue>,
    /// The last event recorded, which also serves for any earlier submission.
    latest: Option<Mark>,
}

/// An event that comes after all submissions up to `number`.
#[derive(Clone)]
pub(super) struct Mark {
    pub event: Arc<Event>,
    number: u64,
}

/// One submission.
#[derive(Clone)]
pub(super) struct Use {
    pub timeline: Arc<Timeline>,
    pub number: u64,
}

impl Timeline {
    pub fn new(stream: Queue) -> Self {
        let (device, state) = (stream.device, Mutex::new(State { stream: Some(stream), latest: None }));
        Self { device, submitted: 0.into(), completed: 0.into(), state, awaited: Mutex::default() }
    }

    /// Numbers work that has just been enqueued.
    #[inline]
    pub fn advance(&self) -> u64 {
        self.submitted.fetch_add(1, Release) + 1
    }

    pub fn submitted(&self) -> u64 {
        self.submitted.load(Acquire)
    }

    pub fn last(self: &Arc<Self>) -> Use {
        Use { timeline: self.clone(), number: self.submitted() }
    }

    pub fn complete(&self, number: u64) {
        self.completed.fetch_max(number, Release);
    }

    pub fn has_completed(&self, number: u64) -> bool {
        self.completed.load(Acquire) >= number
    }

    /// An event after submission `number`, unless that has finished.
    pub fn mark(&self, number: u64) -> Result<Option<Mark>> {
        let mut state = lock(&self.state);
        if self.has_completed(number) {
            return Ok(None);
        }
        let is_behind = state.latest.as_ref().is_none_or(|mark| mark.number < number);
        if let Some(stream) = state.stream.as_ref().filter(|_| is_behind) {
            let number = self.submitted();
            // SAFETY: the stream lives until `close`, which takes this lock. If it may be destroyed after that, only
            // the relayed event is kept.
            let event = unsafe { Event::record(stream, hipEventDisableTiming) }?;
            let event = if stream.is_lasting() { event } else { event.relayed()? };
            state.latest = Some(Mark { event: Arc::new(event), number });
        }
        Ok(state.latest.clone())
    }

    /// Makes `stream`, which is this timeline's, wait for another's submission. The device must be current.
    #[cold]
    pub fn wait_for(&self, stream: hipStream_t, other: &Use) -> Result<()> {
        let mut awaited = lock(&self.awaited);
        let key = Arc::as_ptr(&other.timeline).addr();
        if awaited.get(&key).is_some_and(|(_, number)| *number >= other.number) {
            return Ok(());
        }
        let Some(mark) = other.timeline.mark(other.number)? else { return Ok(()) };
        // SAFETY: both handles are alive, and belong to one runtime.
        unsafe { hip!(self.device.api(), hipStreamWaitEvent(stream, mark.event.as_raw(), 0)) }?;
        let is_new = awaited.insert(key, (Arc::downgrade(&other.timeline), mark.number)).is_none();
        // Pruning only when the count has doubled keeps this cheap among many streams.
        if is_new && awaited.len().is_power_of_two() {
            awaited.retain(|_, (timeline, _)| timeline.strong_count() > 0);
        }
        Ok(())
    }

    /// Records the last event while the stream is still there. If that fails, it waits instead.
    pub fn close(&self, queue: &Queue) {
        let (api, stream, last) = (self.device.api(), queue.raw(), self.submitted());
        // An event on a stream of ours keeps that stream alive. Treating it as borrowed relays the event instead.
        *lock(&self.state) = State { stream: Some(Queue::borrowed(self.device, stream)), latest: None };
        if !self.has_completed(last) {
            let _current = self.device.enter();
            // If the owner is capturing the stream, our work is in their graph, and they order its replays.
            let is_captured = Queue::borrowed(self.device, stream).is_captured().unwrap_or(false);
            if !is_captured && self.mark(last).is_ok() {
                lock(&self.state).stream = None;
                return;
            } else if !is_captured {
                // SAFETY: the stream is alive. If this fails too, the device has stopped.
                let _ = unsafe { hip!(api, hipStreamSynchronize(stream)) };
            }
            self.complete(last);
        }
        lock(&self.state).stream = None;
    }
}

impl Use {
    /// Blocks the thread until it has finished.
    pub fn wait(&self) -> Result<()> {
        if let Some(mark) = self.timeline.mark(self.number)? {
            mark.event.synchronize()?;
            self.timeline.complete(mark.number);
        }
        Ok(())
    }

    /// Whether it is known to have finished. The runtime is asked only about a stream that is gone, since nobody
    /// will synchronize that one again.
    pub fn is_finished(&self) -> bool {
        let state = lock(&self.timeline.state);
        let last = state.latest.as_ref().filter(|_| state.stream.is_none());
        self.timeline.has_completed(self.number)
            || last.is_some_and(|mark| mark.event.is_done().unwrap_or(false))
    }

    /// The same, with no call to the runtime.
    pub fn is_known_finished(&self) -> bool {
        self.timeline.has_completed(self.number)
    }
}
