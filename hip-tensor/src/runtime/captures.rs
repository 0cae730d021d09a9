//! The runtime's stream captures, and the calls that would break them.
//!
//! A free breaks those on its own device, because it waits for every stream there. HIP's `hipDeviceSynchronize`
//! breaks those on every device. So such calls are refused or put off. When memory runs out and a free cannot be
//! put off, each capture is ended and begun again around it, and its graph then has one more *segment*.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use hip_sys::hipStreamCaptureModeRelaxed;

use super::handle::{Handle, Resource};
use super::queue::Queue;
use super::{Device, Platform, hip, lock};
use crate::error::require;
use crate::{Error, Result};

type PutOff = Box<dyn FnOnce() -> Box<dyn Send> + Send>;

/// The open captures of a device, or of a platform.
#[derive(Default)]
pub(super) struct Captures {
    /// It is held for reading during each call that would break a capture, so that none begins meanwhile.
    open: RwLock<Vec<Arc<Mutex<Segments>>>>,
    put_off: Mutex<Vec<PutOff>>,
}

impl Captures {
    pub fn of(platform: Platform) -> &'static Self {
        static ALL: [Captures; Platform::ALL.len()] =
            [const { Captures { open: RwLock::new(Vec::new()), put_off: Mutex::new(Vec::new()) } };
                Platform::ALL.len()];
        &ALL[platform as usize]
    }

    /// Those that a capture on `device` counts in.
    fn around(device: Device) -> [&'static Self; 2] {
        [&device.state().captures, Self::of(device.info().platform)]
    }

    fn remove(&self, capture: &Arc<Mutex<Segments>>) {
        let _results = {
            let mut open = self.open.write().unwrap_or_else(PoisonError::into_inner);
            open.retain(|other| !Arc::ptr_eq(other, capture));
            open.is_empty().then(|| self.run_put_off())
        };
    }

    /// The results must be dropped with no lock held, since dropping one may free something in turn.
    fn run_put_off(&self) -> Vec<Box<dyn Send>> {
        lock(&self.put_off).drain(..).map(|work| work()).collect()
    }

    /// Does at once what has been put off, between two segments of each open capture.
    pub fn interrupt(&self) {
        let mut results = Vec::new();
        while results.is_empty() && !lock(&self.put_off).is_empty() {
            // A thread that is recording holds its segments, and may then need `open`. So they are locked first.
            let captures = self.open.read().unwrap_or_else(PoisonError::into_inner).clone();
            let mut captured: Vec<_> = captures.iter().map(|capture| lock(capture)).collect();
            let open = self.open.write().unwrap_or_else(PoisonError::into_inner);
            if open.iter().map(Arc::as_ptr).eq(captures.iter().map(Arc::as_ptr)) {
                captured.retain(|segments| segments.is_open);
                captured.iter_mut().for_each(|segments| segments.end());
                results = self.run_put_off();
                captured.iter_mut().for_each(|segments| segments.begin());
            }
        }
    }

    pub fn require_none(&self, operation: &'static str, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        require!(open.is_empty(), Capture, operation, "a graph is being captured, which this would break");
        work()
    }

    /// Does `work` now, or when the last capture ends. Its result is dropped with no lock held.
    pub fn when_none<R: Send + 'static>(&self, work: impl FnOnce() -> R + Send + 'static) {
        let _result = {
            let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
            if !open.is_empty() {
                return lock(&self.put_off).push(Box::new(|| Box::new(work())));
            }
            work()
        };
    }
}

/// The capture of one stream. Dropping it ends the capture, however the caller's closure was left.
pub(super) struct Capture(Arc<Mutex<Segments>>);

pub(super) struct Segments {
    queue: Queue,
    is_open: bool,
    graphs: Vec<Handle>,
    /// Once there is one, the stream is not being captured and work given to it would run.
    failure: Option<Error>,
}

impl Capture {
    pub fn begin(queue: Queue) -> Result<Self> {
        let device = queue.device;
        let capture =
            Self(Arc::new(Mutex::new(Segments { queue, is_open: false, graphs: Vec::new(), failure: None })));
        for captures in Captures::around(device) {
            captures.open.write().unwrap_or_else(PoisonError::into_inner).push(capture.0.clone());
        }
        lock(&capture.0).begin();
        capture.hold().map(drop).map(|()| capture)
    }

    /// Keeps the stream captured, with no interruption, until the result is dropped.
    pub fn hold(&self) -> Result<MutexGuard<'_, Segments>> {
        let segments = lock(&self.0);
        segments.failure.clone().map_or(Ok(segments), Err)
    }

    /// The runtime's graphs, to be run in this order.
    pub fn end(self) -> Result<Vec<Handle>> {
        lock(&self.0).end();
        Ok(std::mem::take(&mut self.hold()?.graphs))
    }
}

impl Segments {
    fn begin(&mut self) {
        let (device, stream) = (self.queue.device, self.queue.raw());
        // SAFETY: the stream is alive. Relaxed mode lets this and other threads go on allocating.
        let begin = |_current| unsafe {
            hip!(device.api(), hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed))
        };
        self.failure = self.failure.take().or_else(|| device.enter().and_then(begin).err());
        self.is_open = self.failure.is_none();
    }

    fn end(&mut self) {
        let (device, stream) = (self.queue.device, self.queue.raw());
        // SAFETY: the stream is being captured, and the call makes a graph.
        let ended = self.is_open.then(|| unsafe {
            Handle::new(device, Resource::Graph, |graph| {
                self.is_open = false;
                hip!(device.api(), hipStreamEndCapture(stream, graph))
            })
        });
        match ended.transpose() {
            Ok(graph) => self.graphs.extend(graph),
            Err(error) => self.failure = Some(error),
        }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        let device = {
            let mut segments = lock(&self.0);
            segments.end();
            segments.queue.device
        };
        Captures::around(device).into_iter().for_each(|captures| captures.remove(&self.0));
    }
}
