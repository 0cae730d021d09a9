//! Streams and events: work is queued, and runs only when a wait reaches it.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use hip_sys::*;

use crate::module::Launch;
use crate::runtime::{Id, Outcome, Runtime, new_id};

/// Asking this often whether a stream has got somewhere counts as waiting, so that a polling loop ends.
const POLLS_THAT_MAKE_A_WAIT: usize = 100;

#[derive(Clone)]
pub enum Work {
    Copy { dst: *mut u8, src: *const u8, bytes: usize },
    Upload { dst: *mut u8, staged: Vec<u8> },
    Fill { dst: *mut u8, value: u8, bytes: usize },
    Launch(Launch),
}

enum Step {
    Work(Work),
    WaitFor(Point),
    Stamp(Arc<OnceLock<Instant>>),
}

/// The moment when a stream has done its first `steps` steps.
#[derive(Clone, Copy)]
struct Point {
    stream: Id,
    steps: usize,
}

#[derive(Default)]
pub struct Stream {
    pub device: usize,
    /// Whether it is ordered against its device's null stream.
    blocking: bool,
    /// A destroyed stream stays until its work has run.
    pub destroyed: bool,
    /// The capture that its work goes to.
    pub capture: Option<Id>,
    /// Whether a failed capture has left it unusable.
    pub spoilt: bool,
    queue: VecDeque<Step>,
    steps_done: usize,
    polls: usize,
}

#[derive(Clone)]
pub struct Event {
    device: usize,
    timed: bool,
    record: Record,
}

#[derive(Clone)]
enum Record {
    Never,
    At(Point, Arc<OnceLock<Instant>>),
    InCapture(Id),
}

impl Stream {
    pub fn new(device: usize, blocking: bool) -> Self {
        Self { device, blocking, ..Self::default() }
    }
}

impl Runtime {
    pub fn create_stream(&mut self, flags: u32) -> Outcome<Id> {
        let (id, device) = (new_id(), self.current_device()?);
        self.streams.insert(id, Stream::new(device, flags & hipStreamNonBlocking == 0));
        Ok(id)
    }

    /// The stream that `handle` names. The per-thread stream is taken for the null stream.
    pub fn stream(&mut self, handle: hipStream_t) -> Outcome<Id> {
        match handle.addr() {
            1 if self.before(6, 4) => {
                self.refuse(hipErrorInvalidHandle, "the legacy stream's handle can crash this release")
            }
            0..=2 => self.current_device(),
            id if self.streams.get(&id).is_some_and(|stream| !stream.destroyed) => Ok(id),
            id => self.stale("stream", id),
        }
    }

    pub fn stream_mut(&mut self, id: Id) -> &mut Stream {
        self.streams.get_mut(&id).expect("the handle was checked")
    }

    pub fn is_null_stream(&self, id: Id) -> bool {
        id < self.config.devices.len()
    }

    pub fn destroy_stream(&mut self, id: Id) -> Outcome {
        if self.is_null_stream(id) {
            return self.refuse(hipErrorInvalidHandle, "the null stream cannot be destroyed");
        }
        if let Some(capture) = self.streams[&id].capture {
            self.violation("the stream is capturing");
            self.close_capture(capture);
        }
        self.stream_mut(id).destroyed = true;
        self.streams.retain(|_, stream| !stream.destroyed || !stream.queue.is_empty());
        Ok(())
    }

    /// Queues `work`, or records it if the stream is capturing.
    pub fn submit(&mut self, stream: Id, work: Work) -> Outcome {
        match self.streams[&stream] {
            Stream { spoilt: true, .. } => Err(hipErrorStreamCaptureInvalidated),
            Stream { capture: Some(capture), .. } => self.capture(capture, work),
            _ => {
                self.submit_uncaptured(stream, work);
                Ok(())
            }
        }
    }

    pub fn submit_uncaptured(&mut self, stream: Id, work: Work) {
        self.enqueue(stream, Step::Work(work));
    }

    fn enqueue(&mut self, stream: Id, step: Step) {
        self.follow_implicit_order(stream);
        self.stream_mut(stream).queue.push_back(step);
    }

    /// The null stream waits for its device's blocking streams, and they for it.
    fn follow_implicit_order(&mut self, id: Id) {
        let Stream { device, blocking, .. } = self.streams[&id];
        let earlier: Vec<Step> = (self.streams.iter())
            .filter(|(_, other)| {
                blocking && other.blocking && other.device == device && !other.queue.is_empty()
            })
            .filter(|&(&other, _)| self.is_null_stream(id) != self.is_null_stream(other))
            .map(|(&other, _)| Step::WaitFor(self.end_of(other)))
            .collect();
        self.stream_mut(id).queue.extend(earlier);
    }

    fn end_of(&self, id: Id) -> Point {
        let stream = &self.streams[&id];
        Point { stream: id, steps: stream.steps_done + stream.queue.len() }
    }

    /// The stream of `point`, unless it has got there.
    fn short_of(&mut self, point: Point) -> Option<&mut Stream> {
        self.streams.get_mut(&point.stream).filter(|stream| stream.steps_done < point.steps)
    }

    fn run_to(&mut self, point: Point) {
        while let Some(stream) = self.short_of(point) {
            let (device, step) =
                (stream.device, stream.queue.pop_front().expect("a point is never past the queue"));
            stream.steps_done += 1;
            stream.polls = 0;
            match step {
                Step::Work(work) => self.run(&work, device),
                Step::WaitFor(earlier) => self.run_to(earlier),
                Step::Stamp(time) => drop(time.set(Instant::now())),
            }
        }
    }

    fn run(&mut self, work: &Work, device: usize) {
        let (what, addresses) = match work {
            Work::Copy { dst, src, .. } => ("a copy", vec![dst.addr(), src.addr()]),
            Work::Upload { dst, .. } => ("a copy", vec![dst.addr()]),
            Work::Fill { dst, .. } => ("a fill", vec![dst.addr()]),
            Work::Launch(launch) => return self.run_launch(launch, device),
        };
        if self.touches_freed(what, &addresses) {
            return;
        }
        // SAFETY: each range was checked when it was submitted, and has not been freed since.
        unsafe {
            match *work {
                Work::Copy { dst, src, bytes } => dst.copy_from(src, bytes),
                Work::Upload { dst, ref staged } => dst.copy_from(staged.as_ptr(), staged.len()),
                Work::Fill { dst, value, bytes } => dst.write_bytes(value, bytes),
                Work::Launch(_) => {}
            }
        }
    }

    /// Whether any of `addresses` is in a freed block, which is then recorded against `what`.
    pub fn touches_freed(&mut self, what: &str, addresses: &[usize]) -> bool {
        let freed =
            addresses.iter().find(|&&address| self.memory.block_at(address).is_some_and(|block| block.freed));
        freed
            .inspect(|address| self.violation(format!("{what} ran on freed memory at {address:#x}")))
            .is_some()
    }

    /// Runs all the work of the streams that `chosen` picks.
    pub fn finish(&mut self, chosen: impl Fn(&Stream) -> bool) {
        let ends: Vec<Point> = self
            .streams
            .iter()
            .filter(|(_, stream)| chosen(stream))
            .map(|(&id, _)| self.end_of(id))
            .collect();
        ends.into_iter().for_each(|end| self.run_to(end));
    }

    pub fn queued(&self) -> usize {
        self.streams
            .values()
            .flat_map(|stream| &stream.queue)
            .filter(|step| matches!(step, Step::Work(_)))
            .count()
    }

    fn poll(&mut self, point: Point) -> Outcome {
        let Some(stream) = self.short_of(point) else { return Ok(()) };
        stream.polls += 1;
        if stream.polls < POLLS_THAT_MAKE_A_WAIT {
            return Err(hipErrorNotReady);
        }
        self.run_to(point);
        Ok(())
    }

    pub fn synchronize_stream(&mut self, stream: Id) -> Outcome {
        self.forbid_if_capturing(stream)?;
        if self.is_null_stream(stream) {
            self.follow_implicit_order(stream);
        }
        self.run_to(self.end_of(stream));
        Ok(())
    }

    pub fn query_stream(&mut self, stream: Id) -> Outcome {
        self.forbid_if_capturing(stream)?;
        self.poll(self.end_of(stream))
    }

    pub fn create_event(&mut self, flags: u32) -> Outcome<Id> {
        let (id, device) = (new_id(), self.current_device()?);
        self.events
            .insert(id, Event { device, timed: flags & hipEventDisableTiming == 0, record: Record::Never });
        Ok(id)
    }

    fn event(&mut self, id: Id) -> Outcome<Event> {
        self.events.get(&id).cloned().map_or_else(|| self.stale("event", id), Ok)
    }

    /// HIP keeps a bare pointer to the stream that an event was recorded on.
    fn record_of(&mut self, event: Id) -> Outcome<Record> {
        let record = self.event(event)?.record;
        if let Record::At(point, _) = record
            && self.streams.get(&point.stream).is_none_or(|stream| stream.destroyed)
        {
            self.violation("the event's stream has been destroyed");
        }
        Ok(record)
    }

    pub fn destroy_event(&mut self, id: Id) -> Outcome {
        self.events.remove(&id).map_or_else(|| self.stale("event", id), |_| Ok(()))
    }

    pub fn record_event(&mut self, id: Id, stream: Id) -> Outcome {
        let event = self.event(id)?;
        let Stream { device, capture, .. } = self.streams[&stream];
        if event.device != device {
            return self.refuse(hipErrorInvalidHandle, "the event was created with another device current");
        }
        let record = capture.map(Record::InCapture).unwrap_or_else(|| {
            let time = Arc::default();
            self.enqueue(stream, Step::Stamp(Arc::clone(&time)));
            Record::At(self.end_of(stream), time)
        });
        self.events.insert(id, Event { record, ..event });
        Ok(())
    }

    pub fn wait_event(&mut self, stream: Id, event: Id) -> Outcome {
        match (self.record_of(event)?, self.streams[&stream].capture) {
            (Record::Never, _) => {}
            (Record::At(point, _), None) => self.enqueue(stream, Step::WaitFor(point)),
            (Record::At(..), Some(capture)) => {
                return self.invalidate(
                    capture,
                    hipErrorStreamCaptureIsolation,
                    "a capture waits for work outside it",
                );
            }
            (Record::InCapture(capture), _) => self.join_capture(stream, capture)?,
        }
        Ok(())
    }

    /// The point that an event stands for, if it has been recorded.
    fn point_of(&mut self, event: Id) -> Outcome<Option<Point>> {
        match self.record_of(event)? {
            Record::Never => Ok(None),
            Record::At(point, _) => Ok(Some(point)),
            Record::InCapture(capture) => {
                self.invalidate(capture, hipErrorCapturedEvent, "the event was recorded in a capture")
            }
        }
    }

    pub fn synchronize_event(&mut self, event: Id) -> Outcome {
        if let Some(point) = self.point_of(event)? {
            self.run_to(point);
        }
        Ok(())
    }

    pub fn query_event(&mut self, event: Id) -> Outcome {
        if !self.before(7, 0) {
            self.forbid_during_capture()?;
        }
        self.point_of(event)?.map_or(Ok(()), |point| self.poll(point))
    }

    pub fn elapsed_milliseconds(&mut self, start: Id, stop: Id) -> Outcome<f32> {
        let mut time_of = |id| match self.event(id)? {
            Event { timed: true, record: Record::At(_, time), .. } => {
                time.get().copied().ok_or(hipErrorNotReady)
            }
            _ => Err(hipErrorInvalidHandle),
        };
        let (start, stop) = (time_of(start)?, time_of(stop)?);
        Ok((stop - start).as_secs_f32() * 1e3)
    }
}
