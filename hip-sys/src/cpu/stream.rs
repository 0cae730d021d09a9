//! Streams, events and graphs. Each handle is the address of a box.

use std::ffi::{c_uint, c_ulonglong, c_void};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Instant;

use super::lock;
use super::work::{Argument, Launch, Work};
use crate::api::reply;
use crate::bindings::*;

/// Work in the order it was issued, which also respects every event between the streams that issued it.
type Graph = Vec<Work>;

/// A stream is locked while its work runs, so that two threads' work on it cannot overlap.
struct Stream {
    /// The capture that this stream began. Dropping it ends the capture for the streams that joined, too.
    began: Option<Arc<Mutex<Graph>>>,
    /// The capture that its work goes to: its own, or one that it joined by waiting for an event.
    capture: Weak<Mutex<Graph>>,
}

struct Event {
    timed: bool,
    recorded_at: Option<Instant>,
    /// The capture in which it was last recorded.
    capture: Weak<Mutex<Graph>>,
}

impl Stream {
    const fn new() -> Mutex<Self> {
        Mutex::new(Self { began: None, capture: Weak::new() })
    }

    /// Whether `handle` is the null (0), the legacy (1) or the per-thread stream (2), which are all one here.
    fn is_default(handle: hipStream_t) -> bool {
        handle.addr() <= 2
    }

    /// # Safety
    /// `handle` must be a default stream, or stay live while the guard does.
    unsafe fn lock<'a>(handle: hipStream_t) -> MutexGuard<'a, Self> {
        static DEFAULT: Mutex<Stream> = Stream::new();
        // SAFETY: passed on to the caller.
        lock(if Self::is_default(handle) { &DEFAULT } else { unsafe { &*handle.cast() } })
    }
}

impl Event {
    /// # Safety
    /// `handle` must be null, or stay live while the guard does.
    unsafe fn lock<'a>(handle: hipEvent_t) -> Option<MutexGuard<'a, Self>> {
        // SAFETY: passed on to the caller.
        unsafe { handle.cast::<Mutex<Self>>().as_ref() }.map(lock)
    }
}

/// Boxes `object`, and writes its address to `out`.
///
/// # Safety
/// `out` must be writable or null.
unsafe fn create<T, H>(out: *mut *mut H, object: T) -> hipError_t {
    if out.is_null() {
        return hipErrorInvalidValue;
    }
    // SAFETY: passed on to the caller.
    unsafe { reply(out, Ok(Box::into_raw(Box::new(object)).cast())) }
}

/// # Safety
/// `handle` must be null, or a `T` from [`create`] that is not used again.
unsafe fn destroy<T>(handle: *mut T) -> hipError_t {
    if handle.is_null() {
        return hipErrorInvalidHandle;
    }
    // SAFETY: passed on to the caller.
    drop(unsafe { Box::from_raw(handle) });
    hipSuccess
}

/// Runs `work` now, or records it if the stream is capturing.
///
/// # Safety
/// The stream must be live, and the work valid whenever it runs.
pub unsafe fn submit(stream: hipStream_t, work: Work) -> hipError_t {
    // SAFETY: passed on to the caller.
    unsafe {
        let stream = Stream::lock(stream);
        match stream.capture.upgrade() {
            Some(graph) => lock(&graph).push(work),
            None => work.run(),
        }
    }
    hipSuccess
}

/// [`submit`] for a launch, whose argument is copied only if it has to be kept.
///
/// # Safety
/// As for [`submit`], and `argument` must be the kernel's.
pub unsafe fn launch(stream: hipStream_t, launch: Launch, argument: *const c_void) -> hipError_t {
    // SAFETY: passed on to the caller.
    unsafe {
        let stream = Stream::lock(stream);
        match stream.capture.upgrade() {
            Some(graph) => lock(&graph).push(Work::Launch(launch, Argument::copy(&launch.kernel, argument))),
            None => launch.run(argument),
        }
    }
    hipSuccess
}

pub unsafe extern "C" fn hipStreamCreateWithFlags(stream: *mut hipStream_t, _flags: c_uint) -> hipError_t {
    // SAFETY: HIP's contract makes `stream` writable or null.
    unsafe { create(stream, Stream::new()) }
}

pub unsafe extern "C" fn hipStreamDestroy(stream: hipStream_t) -> hipError_t {
    if Stream::is_default(stream) {
        return hipErrorInvalidHandle;
    }
    // SAFETY: HIP's contract makes this the stream's last use.
    unsafe { destroy(stream.cast::<Mutex<Stream>>()) }
}

pub unsafe extern "C" fn hipStreamSynchronize(stream: hipStream_t) -> hipError_t {
    // SAFETY: HIP's contract keeps the stream live.
    let stream = unsafe { Stream::lock(stream) };
    if stream.capture.strong_count() > 0 { hipErrorStreamCaptureUnsupported } else { hipSuccess }
}

pub unsafe extern "C" fn hipStreamWaitEvent(
    stream: hipStream_t,
    event: hipEvent_t,
    _flags: c_uint,
) -> hipError_t {
    // SAFETY: HIP's contract keeps both live.
    let (mut stream, event) = unsafe { (Stream::lock(stream), Event::lock(event)) };
    let Some(event) = event else { return hipErrorInvalidHandle };
    if event.capture.strong_count() > 0 {
        if stream.capture.strong_count() > 0 && !stream.capture.ptr_eq(&event.capture) {
            return hipErrorStreamCaptureMerge;
        }
        stream.capture = event.capture.clone();
    }
    hipSuccess
}

pub unsafe extern "C" fn hipStreamBeginCapture(
    stream: hipStream_t,
    _mode: hipStreamCaptureMode,
) -> hipError_t {
    if Stream::is_default(stream) {
        return hipErrorStreamCaptureUnsupported;
    }
    // SAFETY: HIP's contract keeps the stream live.
    let mut stream = unsafe { Stream::lock(stream) };
    if stream.capture.strong_count() > 0 {
        return hipErrorIllegalState;
    }
    stream.capture = Arc::downgrade(stream.began.insert(Arc::default()));
    hipSuccess
}

pub unsafe extern "C" fn hipStreamEndCapture(stream: hipStream_t, graph: *mut hipGraph_t) -> hipError_t {
    // SAFETY: HIP's contract keeps the stream live, and makes `graph` writable or null.
    unsafe {
        let Some(capture) = Stream::lock(stream).began.take() else { return hipErrorIllegalState };
        create::<Graph, _>(graph, mem::take(&mut lock(&capture)))
    }
}

pub unsafe extern "C" fn hipStreamIsCapturing(
    stream: hipStream_t,
    status: *mut hipStreamCaptureStatus,
) -> hipError_t {
    // SAFETY: HIP's contract keeps the stream live, and makes `status` writable or null.
    unsafe {
        let capturing = Stream::lock(stream).capture.strong_count() > 0;
        reply(status, Ok(if capturing { hipStreamCaptureStatusActive } else { hipStreamCaptureStatusNone }))
    }
}

pub unsafe extern "C" fn hipEventCreateWithFlags(event: *mut hipEvent_t, flags: c_uint) -> hipError_t {
    let timed = flags & hipEventDisableTiming == 0;
    // SAFETY: HIP's contract makes `event` writable or null.
    unsafe { create(event, Mutex::new(Event { timed, recorded_at: None, capture: Weak::new() })) }
}

pub unsafe extern "C" fn hipEventDestroy(event: hipEvent_t) -> hipError_t {
    // SAFETY: HIP's contract makes this the event's last use.
    unsafe { destroy(event.cast::<Mutex<Event>>()) }
}

pub unsafe extern "C" fn hipEventRecord(event: hipEvent_t, stream: hipStream_t) -> hipError_t {
    // SAFETY: HIP's contract keeps both live.
    let (stream, event) = unsafe { (Stream::lock(stream), Event::lock(event)) };
    let Some(mut event) = event else { return hipErrorInvalidHandle };
    event.capture = stream.capture.clone();
    event.recorded_at = (event.timed && stream.capture.strong_count() == 0).then(Instant::now);
    hipSuccess
}

pub unsafe extern "C" fn hipEventSynchronize(event: hipEvent_t) -> hipError_t {
    // SAFETY: HIP's contract keeps the event live.
    match unsafe { Event::lock(event) } {
        None => hipErrorInvalidHandle,
        Some(event) if event.capture.strong_count() > 0 => hipErrorCapturedEvent,
        Some(_) => hipSuccess,
    }
}

pub unsafe extern "C" fn hipEventElapsedTime(
    milliseconds: *mut f32,
    start: hipEvent_t,
    stop: hipEvent_t,
) -> hipError_t {
    // SAFETY: HIP's contract keeps both events live, and makes `milliseconds` writable or null.
    unsafe {
        let [Some(start), Some(stop)] = [start, stop].map(|event| Event::lock(event)?.recorded_at) else {
            return hipErrorInvalidHandle;
        };
        // Each difference saturates at zero, so together they give the signed one.
        let seconds = (stop - start).as_secs_f32() - (start - stop).as_secs_f32();
        reply(milliseconds, Ok(seconds * 1e3))
    }
}

pub unsafe extern "C" fn hipGraphInstantiateWithFlags(
    executable: *mut hipGraphExec_t,
    graph: hipGraph_t,
    _flags: c_ulonglong,
) -> hipError_t {
    // SAFETY: HIP's contract keeps the graph live, and makes `executable` writable or null.
    unsafe {
        graph.cast::<Graph>().as_ref().map_or(hipErrorInvalidValue, |graph| create(executable, graph.clone()))
    }
}

pub unsafe extern "C" fn hipGraphLaunch(executable: hipGraphExec_t, stream: hipStream_t) -> hipError_t {
    // SAFETY: HIP's contract keeps the graph, the stream and all that the graph touches live.
    unsafe {
        let Some(graph) = executable.cast::<Graph>().as_ref() else { return hipErrorInvalidValue };
        let stream = Stream::lock(stream);
        match stream.capture.upgrade() {
            Some(outer) => lock(&outer).extend_from_slice(graph),
            None => graph.iter().for_each(|work| work.run()),
        }
    }
    hipSuccess
}

pub unsafe extern "C" fn hipGraphDestroy(graph: hipGraph_t) -> hipError_t {
    // SAFETY: HIP's contract makes this the graph's last use.
    unsafe { destroy(graph.cast::<Graph>()) }
}

pub unsafe extern "C" fn hipGraphExecDestroy(executable: hipGraphExec_t) -> hipError_t {
    // SAFETY: HIP's contract makes this the graph's last use.
    unsafe { destroy(executable.cast::<Graph>()) }
}
