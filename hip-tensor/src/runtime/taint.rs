//! How an index out of range reaches the caller whose result it spoiled.
//!
//! Only the device sees an index, long after the call has returned. So the error follows the data:
//!
//! 1. Each index operation gets a [`Flag`] of its own, for its kernel to raise.
//! 2. A buffer carries a [`Taint`], which names the flags that its contents depend on. An operation gives its
//!    outputs the taints of all that it reads, and its own flag. Overwriting a whole buffer drops the old taint.
//! 3. Once the work has finished, a taint is *settled*: its flags are read and reused, and each raised one becomes
//!    a [`Fault`]. Nearly always there is none, and buffers forget the taint at their next use.
//! 4. A download takes its source's taint as it is enqueued, and settles it after the wait. It fails if there is a
//!    fault of which the calling thread has not been *told*, and that failure tells the thread.
//!
//! For example, after `a = index_select(x, good)`, `b = index_select(x, bad)` and `c = cat(a, b)`, the taint of `a`
//! is flag 1, that of `b` flag 2, and that of `c` points to those two. Downloading `a` succeeds on any stream.
//! Downloading `b` or `c` fails once for each thread.
//!
//! Each stream lists the taints of its unfinished work in a [`Ledger`](super::ledger::Ledger). That is how
//! `synchronize` finds faults, and how taints get settled in a program that never waits. An operation with no
//! index and no tainted operand pays one load for each operand.

use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::flag::Flag;
use super::lock;
use crate::Result;
use crate::error::require;

/// More faults than this are merged into one, so that a loop of bad indices takes bounded memory. A thread may
/// then be told twice of a fault, but never not at all.
const MOST_FAULTS: usize = 64;

/// The index operations that some data depends on. The default is none.
#[derive(Clone, Default)]
pub(crate) struct Taint(Option<Arc<Node>>);

struct Node(Mutex<Evidence>);

/// Settling turns the flag and the inputs into faults.
struct Evidence {
    flag: Option<Flag>,
    inputs: SmallVec<[Arc<Node>; 2]>,
    faults: Faults,
}

/// An operation that met an index out of range. It holds the threads that have been told.
struct Fault(Mutex<FxHashSet<ThreadId>>);

#[derive(Clone, Default)]
pub(super) struct Faults(Vec<Arc<Fault>>);

impl Taint {
    /// The taint of what an operation writes, from those of what it reads.
    pub(super) fn derive(inputs: impl Iterator<Item = Self>, flag: Option<Flag>) -> Self {
        let mut inputs: SmallVec<[_; 2]> = inputs.filter_map(|taint| taint.0).collect();
        inputs.sort_unstable_by_key(Arc::as_ptr);
        inputs.dedup_by_key(|node| Arc::as_ptr(node));
        if flag.is_none() && inputs.len() <= 1 {
            return Self(inputs.pop());
        }
        Self(Some(Arc::new(Node(Mutex::new(Evidence { flag, inputs, faults: Faults::default() })))))
    }

    pub(super) fn is_none(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// Its faults, if they are known without reading a flag.
    pub(super) fn known_faults(&self) -> Option<Faults> {
        let Some(node) = &self.0 else { return Some(Faults::default()) };
        node.absorb_inputs();
        node.settled_faults()
    }

    /// Its faults. The work that wrote the data must have finished, and so then has all that led to it.
    pub(super) fn settle(&self) -> Faults {
        // Chains may be thousands long, which is too deep for recursion.
        let mut unsettled: SmallVec<[Arc<Node>; 4]> = self.0.iter().cloned().collect();
        while let Some(node) = unsettled.pop() {
            match node.absorb_inputs() {
                Some(input) => unsettled.extend([node, input]),
                None => node.read_flag(),
            }
        }
        self.known_faults().unwrap_or_default()
    }

    /// Fails if the data is spoiled and this thread has not been told. It does not tell the thread, so it suits
    /// an error that the program will not see. The work that wrote the data must have finished.
    pub fn peek(&self, operation: &'static str) -> Result<()> {
        require_in_range(
            operation,
            self.is_none() || self.settle().untold(Some(thread::current().id())).is_empty(),
        )
    }

    /// The same, and tells the thread.
    pub(super) fn report(&self, operation: &'static str) -> Result<()> {
        require_in_range(operation, self.is_none() || !self.settle().tell())
    }
}

impl Node {
    fn settled_faults(&self) -> Option<Faults> {
        let evidence = lock(&self.0);
        (evidence.flag.is_none() && evidence.inputs.is_empty()).then(|| evidence.faults.clone())
    }

    /// Replaces settled inputs by their faults. It stops at an unsettled one, and returns that.
    fn absorb_inputs(&self) -> Option<Arc<Self>> {
        let mut evidence = lock(&self.0);
        while let Some(input) = evidence.inputs.last() {
            let Some(faults) = input.settled_faults() else { return Some(input.clone()) };
            evidence.faults.extend(faults);
            evidence.inputs.pop();
        }
        None
    }

    fn read_flag(&self) {
        let mut evidence = lock(&self.0);
        if evidence.flag.take().is_some_and(|flag| flag.lower()) {
            evidence.faults.extend(Faults(vec![Arc::new(Fault(Mutex::default()))]));
        }
    }
}

impl Faults {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, mut more: Self) {
        more.0.retain(|new| !self.0.iter().any(|known| Arc::ptr_eq(known, new)));
        self.0.append(&mut more.0);
        if self.0.len() > MOST_FAULTS {
            let told = self.0.iter().map(|fault| lock(&fault.0).clone());
            let told_of_all = told.reduce(|a, b| &a & &b).unwrap_or_default();
            self.0 = vec![Arc::new(Fault(Mutex::new(told_of_all)))];
        }
    }

    /// Those of which `thread` has not been told; with `None`, of which no thread has.
    pub fn untold(mut self, thread: Option<ThreadId>) -> Self {
        self.0.retain(|fault| {
            let told = lock(&fault.0);
            thread.map_or(told.is_empty(), |thread| !told.contains(&thread))
        });
        self
    }

    /// Tells this thread of them all, and returns whether any was news to it.
    pub fn tell(&self) -> bool {
        self.0.iter().filter(|fault| lock(&fault.0).insert(thread::current().id())).count() > 0
    }
}

pub(super) fn require_in_range(operation: &'static str, is_in_range: bool) -> Result<()> {
    require!(
        is_in_range,
        IndexOutOfRange,
        operation,
        "an index_select or index_copy that this depends on met an index out of range, and skipped it"
    );
    Ok(())
}
