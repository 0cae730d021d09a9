//! Capture and graphs, and what may not be done while a capture is open.

use hip_sys::*;

use crate::runtime::{Id, Outcome, Runtime, new_id, this_thread};
use crate::stream::Work;

/// The device memory that must be free for a graph to be instantiated, for its kernels' arguments.
const EXECUTABLE_BYTES: usize = 128 << 10;

/// Work in the order it was issued.
pub type Graph = Vec<Work>;

pub struct Capture {
    origin: Id,
    thread: Id,
    mode: hipStreamCaptureMode,
    invalidated: bool,
    graph: Graph,
}

impl Runtime {
    pub fn begin_capture(&mut self, stream: Id, mode: hipStreamCaptureMode) -> Outcome {
        if self.is_null_stream(stream) {
            return self.refuse(hipErrorStreamCaptureUnsupported, "the null stream cannot capture");
        }
        if self.streams[&stream].capture.is_some() {
            return self.refuse(hipErrorIllegalState, "the stream is already capturing");
        }
        let id = new_id();
        self.captures.insert(
            id,
            Capture { origin: stream, thread: this_thread(), mode, invalidated: false, graph: Graph::new() },
        );
        self.stream_mut(stream).capture = Some(id);
        Ok(())
    }

    /// Makes `stream` part of a capture, as waiting for one of its events does.
    pub fn join_capture(&mut self, stream: Id, capture: Id) -> Outcome {
        if !self.captures.contains_key(&capture) {
            return self.refuse(hipErrorCapturedEvent, "the event was recorded in a capture that has ended");
        }
        match *self.stream_mut(stream).capture.get_or_insert(capture) {
            own if own == capture => Ok(()),
            own => self.invalidate(own, hipErrorStreamCaptureMerge, "two captures would merge"),
        }
    }

    pub fn capture(&mut self, capture: Id, work: Work) -> Outcome {
        let capture = self.captures.get_mut(&capture).filter(|capture| !capture.invalidated);
        capture.map(|capture| capture.graph.push(work)).ok_or(hipErrorStreamCaptureInvalidated)
    }

    pub fn capture_status(&self, stream: Id) -> hipStreamCaptureStatus {
        match self.streams[&stream].capture {
            None => hipStreamCaptureStatusNone,
            Some(id) if self.captures[&id].invalidated => hipStreamCaptureStatusInvalidated,
            Some(_) => hipStreamCaptureStatusActive,
        }
    }

    pub fn close_capture(&mut self, id: Id) -> Capture {
        for stream in self.streams.values_mut() {
            stream.capture.take_if(|capture| *capture == id);
        }
        self.captures.remove(&id).expect("a stream's capture is open")
    }

    pub fn end_capture(&mut self, stream: Id) -> Outcome<Id> {
        let Some(id) = self.streams[&stream].capture.filter(|id| self.captures[id].origin == stream) else {
            return self.refuse(hipErrorIllegalState, "the stream did not begin a capture");
        };
        let Capture { mode, thread, .. } = self.captures[&id];
        if mode != hipStreamCaptureModeRelaxed && thread != this_thread() {
            return self.refuse(hipErrorStreamCaptureWrongThread, "another thread began the capture");
        }
        let capture = self.close_capture(id);
        if capture.invalidated {
            self.stream_mut(stream).spoilt = self.before(7, 14);
        }
        if capture.invalidated || self.failing {
            return Err(hipErrorStreamCaptureInvalidated);
        }
        self.graphs.insert(id, capture.graph);
        Ok(id)
    }

    /// Fails the call, and with it the capture, if that is still open.
    pub fn invalidate<T>(&mut self, capture: Id, code: hipError_t, what: &str) -> Outcome<T> {
        self.captures.entry(capture).and_modify(|capture| capture.invalidated = true);
        self.refuse(code, what)
    }

    /// For calls that wait for `stream`: no mode allows those.
    pub fn forbid_if_capturing(&mut self, stream: Id) -> Outcome {
        let Some(capture) = self.streams[&stream].capture else { return Ok(()) };
        self.invalidate(capture, hipErrorStreamCaptureUnsupported, "a capturing stream is waited for")
    }

    /// For calls that only the relaxed mode allows. The global mode forbids them on every thread.
    pub fn forbid_during_capture(&mut self) -> Outcome {
        let forbids = |capture: &Capture| match capture.mode {
            hipStreamCaptureModeRelaxed => false,
            hipStreamCaptureModeThreadLocal => capture.thread == this_thread(),
            _ => true,
        };
        let Some((&capture, _)) = self.captures.iter().find(|(_, capture)| forbids(capture)) else {
            return Ok(());
        };
        self.invalidate(capture, hipErrorStreamCaptureUnsupported, "called during a capture")
    }

    pub fn instantiate(&mut self, graph: Id) -> Outcome<Id> {
        let Some(work) = self.graphs.get(&graph).cloned() else { return self.stale("graph", graph) };
        let device = self.current_device()?;
        if self.free_bytes(device) < EXECUTABLE_BYTES {
            return Err(hipErrorOutOfMemory);
        }
        let id = new_id();
        self.executables.insert(id, work);
        Ok(id)
    }

    pub fn launch_graph(&mut self, executable: Id, stream: Id) -> Outcome {
        let Some(graph) = self.executables.get(&executable).cloned() else {
            return self.stale("graph", executable);
        };
        graph.into_iter().try_for_each(|work| self.submit(stream, work))
    }

    pub fn destroy_graph(&mut self, id: Id) -> Outcome {
        self.graphs.remove(&id).map_or_else(|| self.stale("graph", id), |_| Ok(()))
    }

    pub fn destroy_executable(&mut self, id: Id) -> Outcome {
        self.executables.remove(&id).map_or_else(|| self.stale("graph", id), |_| Ok(()))
    }
}
