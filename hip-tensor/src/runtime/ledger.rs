//! A stream's tainted work, from its submission until `synchronize` has reported it. [`taint`](super::taint)
//! explains the whole scheme.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::{mem, vec};

use super::flag::Flag;
use super::taint::{Faults, Taint, require_in_range};
use super::timeline::Use;
use super::{Access, Event, Stream, Touch, lock};
use crate::Result;

/// The device is asked how far it has got once in this many tainted operations, which spreads the microseconds
/// that an event costs.
const POLL_INTERVAL: usize = 256;
/// Faults are kept for the `synchronize` of this many threads. Threads may end without ever calling it.
const MOST_THREADS: usize = 1024;

#[derive(Default)]
pub(super) struct Ledger {
    state: Mutex<State>,
    /// Raised by index operations in a graph that the stream's owner captured, whose replays we never see.
    foreign_graphs: Option<Flag>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    pending: VecDeque<Entry>,
    /// By the thread whose work met them. Those under `None` go to the first thread that synchronizes.
    unreported: VecDeque<(Option<ThreadId>, Faults)>,
    /// An event, and the last submission before it.
    probe: Option<(Arc<Event>, Use)>,
    operations: usize,
}

struct Entry {
    taint: Taint,
    submission: Use,
    thread: ThreadId,
    /// Whether it wrote another library's memory, which any thread may read with no download.
    is_exposed: bool,
}

impl Ledger {
    pub fn of_borrowed_stream(foreign_graphs: Flag) -> Self {
        Self { state: Mutex::default(), foreign_graphs: Some(foreign_graphs) }
    }

    /// Tells this thread of the faults in its own finished work, and in any that is exposed.
    pub fn report(&self, stream: &Stream) -> Result<()> {
        let mut state = lock(&self.state);
        state.retire_all(stream)?;
        let mut is_news = false;
        state.unreported.retain_mut(|(thread, faults)| {
            let is_ours = thread.is_none_or(|thread| thread == thread::current().id());
            is_news |= is_ours && mem::take(faults).untold(*thread).tell();
            !is_ours
        });
        self.report_foreign_graphs("synchronize").and(require_in_range("synchronize", !is_news))
    }

    pub fn report_download(&self, taint: &Taint) -> Result<()> {
        self.report_foreign_graphs("download").and(taint.report("download"))
    }

    fn report_foreign_graphs(&self, operation: &'static str) -> Result<()> {
        require_in_range(operation, !self.foreign_graphs.as_ref().is_some_and(Flag::lower))
    }

    /// Settles everything before the stream goes, so that its flags can be reused.
    pub fn close(&self, stream: &Stream) {
        let mut state = lock(&self.state);
        if !state.pending.is_empty() && stream.drain().and_then(|()| state.retire_all(stream)).is_err() {
            // Kernels may yet raise these flags.
            state.pending.drain(..).for_each(|entry| mem::forget(entry.taint));
        }
        state.probe = None;
    }

    fn add(&self, stream: &Stream, entry: Entry) {
        let mut state = lock(&self.state);
        let is_repeat = |last: &Entry| {
            last.taint.is_same(&entry.taint)
                && (last.thread, last.is_exposed) == (entry.thread, entry.is_exposed)
        };
        if !state.pending.back().is_some_and(is_repeat) {
            state.pending.push_back(entry);
        }
        state.operations += 1;
        if state.operations.is_multiple_of(POLL_INTERVAL) && stream.queue.is_captured().is_ok_and(|is| !is) {
            // A failure only leaves the entries for the next poll, and the next wait will meet it too.
            let _ = state.poll();
        }
    }
}

impl State {
    /// Retires the oldest entries, as far as their faults can be known without waiting.
    fn poll(&mut self) -> Result<()> {
        if let Some((event, last)) = &self.probe {
            if !event.is_done()? {
                return Ok(());
            }
            last.timeline.complete(last.number);
            self.probe = None;
        }
        while let Some(entry) = self.pending.pop_front() {
            let Entry { taint, submission, .. } = &entry;
            match taint.known_faults().or_else(|| submission.is_finished().then(|| taint.settle())) {
                Some(faults) => self.file(&entry, faults),
                None => {
                    let last = submission.timeline.last();
                    self.pending.push_front(entry);
                    self.probe = last.timeline.mark(last.number)?.map(|mark| (mark.event, last));
                    break;
                }
            }
        }
        Ok(())
    }

    /// Retires all that has finished, just after `stream` was waited for.
    fn retire_all(&mut self, stream: &Stream) -> Result<()> {
        // A borrowed stream may have had other handles, which number their submissions apart.
        let mut others =
            self.pending.iter().filter(|entry| !Arc::ptr_eq(&entry.submission.timeline, &stream.timeline));
        others.try_for_each(|entry| entry.submission.wait())?;
        for _ in 0..self.pending.len() {
            match self.pending.pop_front() {
                Some(entry) if entry.submission.is_known_finished() => {
                    self.file(&entry, entry.taint.settle())
                }
                unfinished => self.pending.extend(unfinished),
            }
        }
        Ok(())
    }

    fn file(&mut self, entry: &Entry, faults: Faults) {
        if faults.is_empty() {
            return;
        }
        for thread in [Some(entry.thread)].into_iter().chain(entry.is_exposed.then_some(None)) {
            let index = self.unreported.iter().position(|(known, _)| *known == thread);
            let earlier = index.and_then(|index| self.unreported.remove(index));
            let mut all = earlier.map_or_else(Faults::default, |(_, faults)| faults.untold(thread));
            all.extend(faults.clone().untold(thread));
            self.unreported.extend((!all.is_empty()).then_some((thread, all)));
        }
        self.unreported.drain(..self.unreported.len().saturating_sub(MOST_THREADS));
    }
}

impl Stream {
    /// The address at which one index operation's kernels are to report. Pass `flags` on to its submission.
    pub(crate) fn index_flag(&self, flags: &mut Vec<Flag>) -> Result<u64> {
        if let Some(recording) = &self.recording {
            return recording.flag_address(self.device());
        }
        if let Some(flag) = &self.ledger.foreign_graphs
            && self.queue.is_captured()?
        {
            return Ok(flag.device_address());
        }
        flags.push(Flag::new(self.device())?);
        Ok(flags[flags.len() - 1].device_address())
    }
}

/// Takes note of what each operation of one submission reads and writes.
pub(crate) struct Tracer<'a> {
    pub(super) stream: &'a Stream,
    pub(super) number: u64,
    /// Those of the index operations, in order.
    pub(super) flags: vec::IntoIter<Flag>,
    /// A submission that failed may have left its outputs as they were.
    pub(super) has_failed: bool,
}

impl Tracer<'_> {
    pub fn operation<'a>(&mut self, touched: impl Iterator<Item = Touch<'a>> + Clone, is_indexed: bool) {
        let (stream, has_failed) = (self.stream, self.has_failed);
        if let Some(recording) = &stream.recording {
            return recording.keep(touched);
        }
        let read = touched.clone().filter(|(_, access)| *access != Access::Overwrite || has_failed);
        let flag = if is_indexed { self.flags.next() } else { None };
        let taint = Taint::derive(read.map(|(buffer, _)| buffer.taint()), flag);
        let mut is_exposed = false;
        for (buffer, _) in touched.filter(|(_, access)| *access != Access::Read) {
            buffer.set_taint(taint.clone());
            is_exposed |= buffer.is_foreign();
        }
        if !taint.is_none() {
            let submission = Use { timeline: stream.timeline.clone(), number: self.number };
            stream
                .ledger
                .add(stream, Entry { taint, submission, thread: thread::current().id(), is_exposed });
        }
    }
}
