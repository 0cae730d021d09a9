//! What a capture's private stream collects: its work, and the memory that the work uses.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::captures::Capture;
use super::discovery::hip_version;
use super::handle::{Handle, Raw, Resource};
use super::queue::Queue;
use super::tape::{self, Command};
use super::{Access, Buffer, Device, Touch, hip, lock, pointer};
use crate::Result;
use crate::error::require;

/// Before this, HIP runs a module's kernel instead of capturing it.
const FIRST_CAPTURING_VERSION: (i32, i32) = (5, 7);
/// Its graphs are reported to read stale data where the same launches, issued one by one, do not: ROCm/clr#279,
/// ROCm/hip#3887 and ROCm/hip#3902.
const VERSION_WITH_WRONG_GRAPHS: (i32, i32) = (7, 2);
/// Dropped temporaries are looked for once this many bytes have been allocated for each tensor that must be looked
/// at. That keeps a capture's time linear, and wastes at most this much for each tensor.
const BYTES_PER_LOOK: usize = 8;

pub(super) struct Recording {
    /// `None` if the runtime cannot capture.
    capture: Option<Capture>,
    /// `None` if the runtime's graph is to be used.
    tape: Option<Mutex<Vec<Command>>>,
    /// Whether another library may have enqueued work, which only the runtime's graph has.
    has_foreign_work: AtomicBool,
    memory: Mutex<Memory>,
    /// The word of device memory in which the graph's index operations report.
    flag: OnceLock<Arc<Buffer>>,
}

/// Buffers are known by the address of their `Buffer`, so that `used` holds the recording's only reference.
#[derive(Default)]
struct Memory {
    /// Each buffer, with how a whole replay uses it.
    used: FxHashMap<usize, (Arc<Buffer>, Option<Access>)>,
    /// Those allocated while recording, with their capacities, that a tensor may still hold.
    held: Vec<(usize, usize)>,
    /// By capacity, those whose tensor has been dropped. Later recorded work may use them again.
    dropped: BTreeMap<usize, Vec<usize>>,
    bytes_since_look: usize,
}

/// A finished recording.
pub(super) struct Recorded {
    pub commands: Vec<Command>,
    /// The runtime's graphs and executables, which the commands need.
    pub handles: Vec<Handle>,
    pub touched: Vec<(Arc<Buffer>, Access)>,
    pub flag: Option<Arc<Buffer>>,
}

impl Recording {
    pub fn begin(queue: &Queue) -> Result<Self> {
        let version = hip_version(queue.device.api())?;
        let capture =
            (version >= FIRST_CAPTURING_VERSION).then(|| Capture::begin(queue.clone())).transpose()?;
        let tape = (capture.is_none() || version == VERSION_WITH_WRONG_GRAPHS).then(Mutex::default);
        let (has_foreign_work, memory, flag) = Default::default();
        Ok(Self { capture, tape, has_foreign_work, memory, flag })
    }

    /// Records the work of one submission.
    pub fn record<R>(&self, enqueue: impl FnOnce() -> Result<R>) -> Result<R> {
        let _uninterrupted = self.capture.as_ref().map(Capture::hold).transpose()?;
        let Some(tape) = &self.tape else { return enqueue() };
        let (result, commands) = tape::take(self.capture.is_some(), enqueue);
        self.has_foreign_work.fetch_or(result.is_ok() && commands.is_empty(), Relaxed);
        lock(tape).extend(commands);
        result
    }

    /// Notes that another library gets the stream. It is an error if the runtime would run that library's work.
    pub fn admit_foreign_work(&self, operation: &'static str) -> Result<()> {
        self.has_foreign_work.store(true, Relaxed);
        require!(
            self.capture.is_some(),
            Capture,
            operation,
            "HIP before 5.7 cannot capture another library's work"
        );
        Ok(())
    }

    pub fn keep<'a>(&self, touched: impl Iterator<Item = Touch<'a>>) {
        let mut memory = lock(&self.memory);
        for (buffer, access) in touched {
            let (_, whole) =
                memory.used.entry(Arc::as_ptr(buffer).addr()).or_insert_with(|| (buffer.clone(), None));
            // A replay ignores a buffer's old contents only if its first use of the buffer does.
            *whole = Some(whole.map_or(access, |first| first.max(access.min(Access::Write))));
        }
    }

    pub fn flag_address(&self, device: Device) -> Result<u64> {
        if let Some(flag) = self.flag.get() {
            return Ok(flag.address);
        }
        let flag = device.with_helper(|helper| helper.allocate(size_of::<u32>()))?;
        Ok(self.flag.get_or_init(|| flag).address)
    }

    /// A buffer of zeros: the recorded writes of a new tensor have not run when safe code first gets it.
    pub fn allocate(&self, device: Device, bytes: usize) -> Result<Arc<Buffer>> {
        device.with_helper(|helper| {
            let reused = lock(&self.memory).reuse(bytes);
            let buffer = match reused {
                Some(buffer) => buffer,
                None => {
                    let roomy = lock(&self.memory).capacity_for(bytes);
                    let fresh = helper.allocate(roomy).or_else(|_| helper.allocate(bytes))?;
                    lock(&self.memory).add(fresh, bytes)
                }
            };
            // SAFETY: the buffer has that many bytes.
            let clear = |stream| unsafe {
                hip!(device.api(), hipMemsetAsync(pointer(buffer.address), 0, bytes, stream))
            };
            helper.submit(&mut [(&buffer, Access::Overwrite)], clear)?;
            Ok(buffer)
        })
    }

    pub fn end(self, device: Device) -> Result<Recorded> {
        let has_foreign_work = self.has_foreign_work.load(Relaxed);
        if has_foreign_work {
            self.admit_foreign_work("capture")?;
        }
        let graphs = self.capture.map_or(Ok(Vec::new()), Capture::end)?;
        let (commands, handles) = match self.tape {
            Some(tape) if !has_foreign_work => (std::mem::take(&mut *lock(&tape)), Vec::new()),
            _ => instantiate(device, graphs)?,
        };
        let touched = lock(&self.memory)
            .used
            .drain()
            .filter_map(|(_, (buffer, access))| Some((buffer, access?)))
            .collect();
        Ok(Recorded { commands, handles, touched, flag: self.flag.into_inner() })
    }
}

fn instantiate(device: Device, graphs: Vec<Handle>) -> Result<(Vec<Command>, Vec<Handle>)> {
    let (api, mut commands, mut handles) = (device.api(), Vec::<Command>::new(), Vec::new());
    for graph in graphs {
        // SAFETY: the graph is alive, and the call makes an executable.
        let executable = unsafe {
            Handle::new(device, Resource::Executable, |made| {
                hip!(api, hipGraphInstantiateWithFlags(made, graph.raw(), 0))
            })
        }?;
        let raw = Raw(executable.raw());
        // SAFETY: whoever keeps the commands keeps the handles, and the memory that the graph uses.
        commands.push(Box::new(move |stream| unsafe { hip!(api, hipGraphLaunch({ raw }.0, stream)) }));
        handles.extend([executable, graph]);
    }
    Ok((commands, handles))
}

impl Memory {
    /// A dropped temporary of up to twice the size.
    fn reuse(&mut self, bytes: usize) -> Option<Arc<Buffer>> {
        if self.bytes_since_look + bytes >= BYTES_PER_LOOK * self.held.len() {
            self.bytes_since_look = 0;
            for (key, capacity) in
                self.held.extract_if(.., |(key, _)| Arc::strong_count(&self.used[key].0) == 1)
            {
                self.dropped.entry(capacity).or_default().push(key);
            }
        }
        let mut fitting = self.dropped.range_mut(bytes..=bytes.saturating_mul(2));
        let (key, capacity) = fitting.find_map(|(&capacity, keys)| Some((keys.pop()?, capacity)))?;
        self.hand_out(key, capacity, bytes)
    }

    /// A graph can free nothing, so a temporary that keeps outgrowing its buffer gets room to grow, as a `Vec` does.
    fn capacity_for(&self, bytes: usize) -> usize {
        let has_outgrown = self.dropped.range(bytes / 2..bytes).any(|(_, keys)| !keys.is_empty());
        if has_outgrown { bytes + bytes / 2 } else { bytes }
    }

    fn add(&mut self, buffer: Arc<Buffer>, bytes: usize) -> Arc<Buffer> {
        let (key, capacity) = (Arc::as_ptr(&buffer).addr(), buffer.capacity());
        self.bytes_since_look += capacity;
        self.used.insert(key, (buffer, None));
        self.hand_out(key, capacity, bytes).expect("nobody else has a new buffer")
    }

    fn hand_out(&mut self, key: usize, capacity: usize, bytes: usize) -> Option<Arc<Buffer>> {
        let (buffer, _) = self.used.get_mut(&key)?;
        Arc::get_mut(buffer)?.bytes = bytes;
        self.held.push((key, capacity));
        Some(buffer.clone())
    }
}
