//! The simulation's state, and the way into it that every call takes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, mem};

use hip_sys::*;

use crate::capture::{Capture, Graph};
use crate::memory::{Memory, Owner};
use crate::module::{Function, Module};
use crate::stream::{Event, Stream};
use crate::{Config, Version};

/// A handle's value. None is ever used twice, so a stale one is always noticed.
pub type Id = usize;
pub type Outcome<T = ()> = Result<T, hipError_t>;

pub fn new_id() -> Id {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    NEXT.fetch_add(0x10, Ordering::Relaxed)
}

pub fn this_thread() -> Id {
    // Not `thread::current`, which need not work while a thread's locals are being dropped.
    thread_local!(static THREAD: Id = new_id());
    THREAD.with(|id| *id)
}

#[derive(Default)]
pub struct Runtime {
    pub config: Config,
    pub kernels: Option<&'static cpu::Image>,
    pub calls: BTreeMap<&'static str, usize>,
    pub violations: Vec<String>,
    /// The function being served, and whether it is the one to fail.
    call: &'static str,
    pub failing: bool,

    threads: BTreeMap<Id, Thread>,
    /// Each `(device, peer)` whose kernels may address the peer's memory.
    pub peers: BTreeSet<(usize, usize)>,
    pub memory: Memory,
    /// Null streams, by ordinal, and those that were created, by handle.
    pub streams: BTreeMap<Id, Stream>,
    pub events: BTreeMap<Id, Event>,
    pub captures: BTreeMap<Id, Capture>,
    pub graphs: BTreeMap<Id, Graph>,
    pub executables: BTreeMap<Id, Graph>,
    pub modules: BTreeMap<Id, Module>,
    pub functions: BTreeMap<Id, Function>,
}

// SAFETY: the raw pointers in it are to simulated device memory and to kernels, which belong to no thread.
unsafe impl Send for Runtime {}

#[derive(Default)]
pub struct Thread {
    pub device: usize,
    last_error: hipError_t,
}

/// Counts of what has been created and not released. All are zero by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Live {
    /// Blocks of device memory.
    pub allocations: usize,
    /// Blocks of pinned memory.
    pub pinned: usize,
    /// Streams.
    pub streams: usize,
    /// Events.
    pub events: usize,
    /// Modules.
    pub modules: usize,
    /// Graphs, instantiated or not.
    pub graphs: usize,
}

/// The process's runtime. Until the first reset it is configured by `HIP_STAND_IN`.
pub fn runtime() -> MutexGuard<'static, Runtime> {
    static RUNTIME: LazyLock<Mutex<Runtime>> = LazyLock::new(|| {
        let mut runtime = Runtime::default();
        runtime.reset(env::var("HIP_STAND_IN").unwrap_or_default().parse().expect("HIP_STAND_IN"));
        Mutex::new(runtime)
    });
    RUNTIME.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Runtime {
    pub fn reset(&mut self, config: Config) {
        let streams = (0..config.devices.len()).map(|device| (device, Stream::new(device, true))).collect();
        *self = Self { config, streams, kernels: self.kernels, ..Self::default() };
    }

    pub fn count(&mut self, call: &'static str) {
        *self.calls.entry(call).or_default() += 1;
    }

    /// Serves one call of the function `call`.
    pub fn serve(&mut self, call: &'static str, body: impl FnOnce(&mut Self) -> Outcome) -> hipError_t {
        self.count(call);
        let failure = self.due_failure(call);
        (self.call, self.failing) = (call, failure.is_some());

        let acts_anyway =
            ["Synchronize", "Free", "Destroy", "Unload", "EndCapture"].iter().any(|end| call.ends_with(end));
        let outcome = if failure.is_none() || acts_anyway { body(self) } else { Ok(()) };
        let code = failure.or(outcome.err()).unwrap_or(hipSuccess);

        // From HIP 7 a failure stays until it is read. Before, every call overwrites it.
        if self.before(7, 0) || !matches!(code, hipSuccess | hipErrorNotReady) {
            self.thread().last_error = code;
        }
        (self.call, self.failing) = ("later", false);
        code
    }

    fn due_failure(&mut self, call: &str) -> Option<hipError_t> {
        let failure = self.config.failure.as_mut()?;
        if failure.call.as_ref().is_some_and(|name| name != call) {
            return None;
        }
        failure.nth = failure.nth.saturating_sub(1);
        self.config.failure.take_if(|failure| failure.nth == 0).map(|failure| failure.code)
    }

    pub fn take_last_error(&mut self) -> hipError_t {
        mem::take(&mut self.thread().last_error)
    }

    /// Records a mistake in the call being served.
    pub fn violation(&mut self, what: impl Display) {
        let line = format!("{}: {what}", self.call);
        eprintln!("HIP stand-in: {line}");
        self.violations.push(line);
    }

    /// Records a mistake, and fails the call with `code`.
    pub fn refuse<T>(&mut self, code: hipError_t, what: impl Display) -> Outcome<T> {
        self.violation(what);
        Err(code)
    }

    /// Fails the call for naming a `kind` of object that is not, or is no longer, there.
    pub fn stale<T>(&mut self, kind: &str, id: Id) -> Outcome<T> {
        self.refuse(hipErrorInvalidHandle, format!("stale {kind} handle {id:#x}"))
    }

    pub fn thread(&mut self) -> &mut Thread {
        self.threads.entry(this_thread()).or_default()
    }

    pub fn before(&self, major: i32, minor: i32) -> bool {
        self.config.version < Version(major, minor)
    }

    pub fn live(&self) -> Live {
        let pinned = self.memory.live().filter(|block| block.owner == Owner::Host).count();
        Live {
            allocations: self.memory.live().count() - pinned,
            pinned,
            streams: self.streams.values().filter(|stream| !stream.destroyed).count()
                - self.config.devices.len(),
            events: self.events.len(),
            modules: self.modules.len(),
            graphs: self.graphs.len() + self.executables.len(),
        }
    }
}
