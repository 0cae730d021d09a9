//! Capturing work as a graph, and replaying it.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use hip_sys::hipMemcpyDefault;

use super::queue::Queue;
use super::recording::{Recorded, Recording};
use super::tape::Command;
use super::{Access, Buffer, Device, Stream, Touch, hip, pointer};
use crate::Result;
use crate::error::require;

thread_local! {
    /// The streams on which this thread is inside `capture`, by their device and handle.
    static CAPTURING_FROM: RefCell<Vec<(Device, usize)>> = const { RefCell::new(Vec::new()) };
}

/// Work recorded by [`Stream::capture`], which [`Stream::replay`] runs with one call.
///
/// It keeps alive all the memory that it uses. Dropping it waits for its last replay.
pub struct Graph {
    commands: Vec<Command>,
    /// Each buffer once, sorted. One is a guard that owns the runtime's objects. Every replay writes the guard, so
    /// two replays never overlap.
    touched: Vec<(Arc<Buffer>, Access)>,
    /// Where its index operations report, if it has any.
    flag_address: Option<u64>,
    device: Device,
}

impl Stream {
    /// Calls `record` with a private stream that is being captured.
    pub(crate) fn record_graph<R>(&self, record: impl FnOnce(&Stream) -> Result<R>) -> Result<(Graph, R)> {
        self.require_no_capture("capture")?;
        let (device, recorders) = (self.device(), &self.device().state().spares.recorders);
        let mut recorder = Stream::new(recorders.take_or(|| Queue::new(device))?, Arc::default());
        recorder.recording = Some(Box::new(Recording::begin(&recorder.queue)?));
        let value = self.refusing_work(|| record(&recorder))?;
        let recording = recorder.recording.take().expect("it was set above");
        let Recorded { commands, handles, mut touched, flag } = recording.end(device)?;
        // After a capture that failed, HIP may refuse all work on the stream. So only this path keeps it.
        recorders.put(recorder.queue.clone());

        let flag_address = flag.as_ref().map(|flag| flag.address);
        let own = flag.into_iter().chain([Buffer::guarding(device, handles)]);
        touched.extend(own.map(|buffer| (buffer, Access::Overwrite)));
        // A replay would sort them into this order.
        touched.sort_unstable_by_key(|(buffer, _)| buffer.lock_order());
        Ok((Graph { commands, touched, flag_address, device }, value))
    }

    pub(crate) fn launch_graph(&self, graph: &Graph) -> Result<()> {
        self.require_no_capture("replay")?;
        let mut touched: Vec<Touch> =
            graph.touched.iter().map(|(buffer, access)| (buffer, *access)).collect();
        self.require_device("replay", &touched[..1])?;
        let (api, mut flags) = (self.device().api(), Vec::new());
        let own_flag = graph.flag_address.map(|_| self.index_flag(&mut flags)).transpose()?;
        let enqueue = |stream| {
            let run = || graph.commands.iter().try_for_each(|command| command(stream));
            let Some((shared, own)) = graph.flag_address.zip(own_flag) else { return run() };
            // The kernels' arguments are fixed, so every replay raises the same word. A copy tells them apart.
            let (shared, own, bytes) = (pointer(shared), pointer(own), size_of::<u32>());
            // SAFETY: the graph keeps the one word alive, and the ledger the other.
            unsafe {
                hip!(api, hipMemsetAsync(shared, 0, bytes, stream))?;
                run().and(hip!(api, hipMemcpyAsync(own, shared, bytes, hipMemcpyDefault, stream)))
            }
        };
        self.submit_operations(
            &mut touched,
            flags,
            |_| Ok(()),
            enqueue,
            |tracer, touched| tracer.operation(touched.iter().copied(), own_flag.is_some()),
        )
    }

    /// Calls `record`. Work that it gave to this stream would run at once and be missing from the graph.
    fn refusing_work<R>(&self, record: impl FnOnce() -> R) -> R {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                CAPTURING_FROM.with_borrow_mut(Vec::pop);
            }
        }
        CAPTURING_FROM.with_borrow_mut(|streams| streams.push((self.device(), self.queue.raw().addr())));
        let _even_on_panic = Leave;
        record()
    }

    /// Refuses work from a thread that is inside this stream's `capture`. Other threads may go on using it.
    #[inline]
    pub(super) fn require_outside_own_capture(&self) -> Result<()> {
        let this = (self.device(), self.queue.raw().addr());
        require!(
            !CAPTURING_FROM.try_with(|streams| streams.borrow().contains(&this)).unwrap_or(false),
            Capture,
            "capture",
            "the closure used the stream that `capture` was called on; give the work to the closure's argument"
        );
        Ok(())
    }

    pub(crate) fn require_no_capture(&self, operation: &'static str) -> Result<()> {
        require!(
            self.recording.is_none(),
            Capture,
            operation,
            "this cannot be recorded in a graph; do it before or after the capture"
        );
        self.require_outside_own_capture()
    }

    /// To be called before another library enqueues work on the stream.
    pub(crate) fn admit_foreign_work(&self, operation: &'static str) -> Result<()> {
        self.recording.as_ref().map_or(Ok(()), |recording| recording.admit_foreign_work(operation))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph on {:?}", self.device)
    }
}
