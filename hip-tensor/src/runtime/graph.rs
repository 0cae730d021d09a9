use std::cmp::Reverse;
use std::sync::{Arc, Mutex};
use std::{fmt, mem};

use hip_sys::*;

use super::captures::Captures;
use super::discovery::hip_version;
use super::flag::Flag;
use super::handle::{Handle, Raw, Resource};
use super::{Access, Buffer, Device, Stream, Touch, hip, lock};
use crate::Result;
use crate::error::require;

/// Before this, HIP runs a module's kernel instead of capturing it.
const FIRST_CAPTURING_VERSION: (i32, i32) = (5, 7);

/// Work recorded by [`Stream::capture`], which [`Stream::replay`] runs with one call.
///
/// It keeps alive all the memory that it uses. Dropping it waits for its last replay.
pub struct Graph {
    executable: Raw<hipGraphExec>,
    /// Each buffer once, sorted. One of them owns the executable, which also keeps replays from overlapping.
    touched: Vec<(Arc<Buffer>, Access)>,
    flag: Option<Arc<Flag>>,
    device: Device,
}

impl Stream {
    /// Records the work that `record` gives to a private stream, without running it.
    ///
    /// Operations, batches and users' kernels can be recorded; transfers, events and waits cannot. A tensor
    /// made while recording holds zeros until the first replay.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let mut x = stream.upload(&[1, 2, 3], [3])?;
    /// let double = stream.capture(|recorder| recorder.scale(2, &mut x))?;
    /// stream.replay(&double)?;
    /// stream.replay(&double)?;
    /// assert_eq!(stream.download(&x)?, [4, 8, 12]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn capture(&self, record: impl FnOnce(&Stream) -> Result<()>) -> Result<Graph> {
        self.require_no_capture("capture")?;
        let (device, api) = (self.device(), self.device().api());
        let version @ (major, minor) = hip_version(api)?;
        require!(
            version >= FIRST_CAPTURING_VERSION,
            Capture,
            "capture",
            "HIP {major}.{minor} cannot capture kernels; 5.7 and later can"
        );

        let mut recorder = device.stream()?;
        recorder.recording =
            Some(Recording { touched: Mutex::default(), clearing: Box::new(device.stream()?) });
        let capturing = Capturing::begin(&recorder)?;
        record(&recorder)?;
        let graph = capturing.end()?;
        // SAFETY: the graph is alive, and the call makes an executable.
        let executable = unsafe {
            Handle::new(device, Resource::Executable, |made| {
                hip!(api, hipGraphInstantiateWithFlags(made, graph.raw(), 0))
            })
        }?;

        let (raw, flag) = (Raw(executable.raw()), recorder.flag.get().cloned());
        let mut touched =
            recorder.recording.as_ref().map_or_else(Vec::new, |kept| mem::take(&mut lock(&kept.touched)));
        touched.push((Buffer::guarding(device, (executable, graph, flag.clone())), Access::Write));
        // Each buffer once, with its strongest use, and in the order that a replay sorts them into.
        touched.sort_unstable_by_key(|(buffer, access)| (buffer.lock_order(), Reverse(*access)));
        touched.dedup_by(|a, b| Arc::ptr_eq(&a.0, &b.0));
        Ok(Graph { executable: raw, touched, flag, device })
    }

    /// Runs a graph. It is ordered against other uses of its tensors like any operation.
    ///
    /// An index out of range fails this stream's next wait. If several streams have replayed the graph and
    /// not waited since, the first of them to wait gets the error.
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        self.require_no_capture("replay")?;
        require!(
            graph.device == self.device(),
            DeviceMismatch,
            "replay",
            "the graph is on {:?}, the stream on {:?}",
            graph.device,
            self.device()
        );
        let mut touched: Vec<Touch> =
            graph.touched.iter().map(|(buffer, access)| (buffer, *access)).collect();
        // SAFETY: the graph keeps its executable and its memory alive.
        let launched = self.submit(&mut touched, |stream| unsafe {
            hip!(self.device().api(), hipGraphLaunch(graph.executable.0, stream))
        });
        graph.flag.iter().for_each(|flag| self.watched.add(flag, self.timeline.submitted()));
        launched
    }

    pub(crate) fn require_no_capture(&self, operation: &'static str) -> Result<()> {
        require!(
            self.recording.is_none(),
            Capture,
            operation,
            "this cannot be recorded in a graph; do it before or after the capture"
        );
        Ok(())
    }
}

/// What a private stream collects while it is captured.
pub(super) struct Recording {
    touched: Mutex<Vec<(Arc<Buffer>, Access)>>,
    /// A stream whose work does run.
    clearing: Box<Stream>,
}

impl Recording {
    pub fn keep(&self, touched: &[Touch]) {
        lock(&self.touched).extend(touched.iter().map(|&(buffer, access)| (buffer.clone(), access)));
    }

    /// The recorded writes of a new tensor have not run when safe code first gets it.
    pub fn clear(&self, buffer: &Arc<Buffer>) -> Result<()> {
        let (api, start) =
            (buffer.device.api(), std::ptr::with_exposed_provenance_mut(buffer.address as usize));
        // SAFETY: the buffer has that many bytes.
        let clear = |stream| unsafe { hip!(api, hipMemsetAsync(start, 0, buffer.bytes, stream)) };
        self.clearing.submit(&mut [(buffer, Access::Write)], clear)
    }
}

/// Ends the capture however the closure is left.
struct Capturing<'a> {
    stream: &'a Stream,
    is_open: bool,
}

impl<'a> Capturing<'a> {
    fn begin(stream: &'a Stream) -> Result<Self> {
        let device = stream.device();
        Captures::around(device).into_iter().for_each(Captures::open);
        let mut capturing = Self { stream, is_open: false };
        let _current = device.enter()?;
        // SAFETY: the stream is alive. Relaxed mode lets this and other threads go on allocating.
        unsafe { hip!(device.api(), hipStreamBeginCapture(stream.as_raw(), hipStreamCaptureModeRelaxed)) }?;
        capturing.is_open = true;
        Ok(capturing)
    }

    fn end(mut self) -> Result<Handle> {
        self.close()
    }

    fn close(&mut self) -> Result<Handle> {
        let (device, stream) = (self.stream.device(), self.stream.as_raw());
        // SAFETY: the stream is being captured, and the call makes a graph.
        unsafe {
            Handle::new(device, Resource::Graph, |graph| {
                self.is_open = false;
                hip!(device.api(), hipStreamEndCapture(stream, graph))
            })
        }
    }
}

impl Drop for Capturing<'_> {
    fn drop(&mut self) {
        if self.is_open {
            drop(self.close());
        }
        Captures::around(self.stream.device()).into_iter().for_each(Captures::close);
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph on {:?}", self.device)
    }
}
