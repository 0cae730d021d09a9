//! Device memory, and the record of who last used it.

use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use hip_sys::hipStream_t;
use smallvec::SmallVec;

use super::allocator::Block;
use super::timeline::{Timeline, Use};
use super::{Device, Taint, lock};
use crate::Result;

/// How a piece of work uses a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    /// It only reads.
    Read,
    /// It writes, and may read.
    Write,
    /// It writes every byte of the buffer, and does not depend on what was there.
    Overwrite,
}

/// A buffer that a submission uses.
pub(crate) type Touch<'a> = (&'a Arc<Buffer>, Access);

pub(crate) struct Buffer {
    pub device: Device,
    pub address: u64,
    pub bytes: usize,
    uses: Mutex<Uses>,
    /// It changes only while `uses` is locked, and so in the order of the submissions.
    taint: Mutex<Taint>,
    /// Whether there is a taint, for operations to check without a second lock.
    is_tainted: AtomicBool,
    owner: Owner,
}

pub(super) enum Owner {
    /// Nothing is to be released: the memory is borrowed, or there is none.
    Nobody,
    Allocator(Block),
    /// A value that is dropped once all work on the buffer has finished.
    Keeper(Mutex<Box<dyn Send>>),
}

impl Buffer {
    pub(super) fn new(device: Device, address: u64, bytes: usize, uses: Uses, owner: Owner) -> Arc<Self> {
        let (taint, is_tainted) = Default::default();
        Arc::new(Self { device, address, bytes, uses: Mutex::new(uses), taint, is_tainted, owner })
    }

    /// Memory that is not ours. `keeper` is dropped when the buffer is, once all work on it has finished.
    pub fn foreign(device: Device, address: u64, bytes: usize, keeper: Option<Box<dyn Send>>) -> Arc<Self> {
        let owner = keeper.map_or(Owner::Nobody, |keeper| Owner::Keeper(Mutex::new(keeper)));
        Self::new(device, address, bytes, Uses::default(), owner)
    }

    /// A guard: a buffer of no bytes that owns `keeper`, such as a module. Work that needs the keeper touches the
    /// guard, and so the keeper outlives that work.
    pub fn guarding(device: Device, keeper: impl Send + 'static) -> Arc<Self> {
        Self::foreign(device, 0, 0, Some(Box::new(keeper)))
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.address + self.bytes as u64
    }

    /// The size of its block, which may be more than was asked for.
    pub(super) fn capacity(&self) -> usize {
        if let Owner::Allocator(block) = &self.owner { block.bytes } else { self.bytes }
    }

    pub(super) fn is_foreign(&self) -> bool {
        self.bytes > 0 && !matches!(self.owner, Owner::Allocator(_))
    }

    #[inline]
    pub(super) fn is_tainted(&self) -> bool {
        self.is_tainted.load(Relaxed)
    }

    /// The taint of its contents. Call it within a submission that touches the buffer.
    pub fn taint(&self) -> Taint {
        let taint = if self.is_tainted() { lock(&self.taint).clone() } else { return Taint::default() };
        if taint.known_faults().is_some_and(|faults| faults.is_empty()) {
            self.set_taint(Taint::default());
            return Taint::default();
        }
        taint
    }

    pub(super) fn set_taint(&self, taint: Taint) {
        self.is_tainted.store(!taint.is_none(), Relaxed);
        *lock(&self.taint) = taint;
    }

    pub fn clear_taint(&self) {
        let _between_submissions = self.lock_uses();
        self.set_taint(Taint::default());
    }

    /// Several buffers are always locked in this order, which rules out deadlock. It is also their order in memory.
    #[inline]
    pub(super) fn lock_order(&self) -> (u64, *const Self) {
        (self.address, self)
    }

    #[inline]
    pub(super) fn lock_uses(&self) -> MutexGuard<'_, Uses> {
        lock(&self.uses)
    }

    /// `None` if the lock is taken, or if other buffers may share the memory because it is not the allocator's.
    #[inline]
    pub(super) fn try_lock_own(&self) -> Option<MutexGuard<'_, Uses>> {
        matches!(self.owner, Owner::Allocator(_)).then(|| self.uses.try_lock().ok())?
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let uses = mem::take(&mut *self.lock_uses());
        match mem::replace(&mut self.owner, Owner::Nobody) {
            Owner::Nobody => {}
            Owner::Allocator(block) => self.device.state().allocator.recycle(block, uses),
            Owner::Keeper(keeper) => uses.release(keeper),
        }
    }
}

/// The submissions that later ones may have to wait for.
#[derive(Default)]
pub(super) struct Uses {
    write: Option<Use>,
    /// The last read on each stream since that write.
    reads: SmallVec<[Use; 1]>,
}

impl Uses {
    /// At this many readers and at each doubling, finished ones are pruned, so that short-lived streams do not pile up.
    const MANY_READERS: usize = 8;

    #[inline]
    fn conflicts(&self, access: Access) -> impl Iterator<Item = &Use> {
        self.write.iter().chain(if access != Access::Read { &self.reads[..] } else { &[] })
    }

    /// Makes `stream`, which is that of `timeline`, wait for the conflicting uses on other streams.
    #[inline]
    pub fn order(&self, timeline: &Arc<Timeline>, stream: hipStream_t, access: Access) -> Result<()> {
        let mut others = self.conflicts(access).filter(|earlier| !Arc::ptr_eq(&earlier.timeline, timeline));
        others.try_for_each(|earlier| timeline.wait_for(stream, earlier))
    }

    /// Notes a submission that [`Uses::order`] has put after its conflicts.
    #[inline(always)]
    pub fn note(&mut self, timeline: &Arc<Timeline>, number: u64, access: Access) {
        let is_own = |earlier: &&mut Use| Arc::ptr_eq(&earlier.timeline, timeline);
        if access != Access::Read {
            self.reads.clear();
            match self.write.as_mut().filter(is_own) {
                Some(own) => own.number = number,
                None => self.write = Some(Use { timeline: timeline.clone(), number }),
            }
        } else if let Some(own) = self.reads.iter_mut().find(is_own) {
            own.number = number;
        } else {
            self.add_reader(Use { timeline: timeline.clone(), number });
        }
    }

    #[inline(never)]
    fn add_reader(&mut self, reader: Use) {
        if self.reads.len() >= Self::MANY_READERS && self.reads.len().is_power_of_two() {
            self.reads.retain(|earlier| !earlier.is_finished());
        }
        self.reads.push(reader);
    }

    /// Whether a write on `timeline` would wait for no other stream.
    pub fn is_free_for(&self, timeline: &Arc<Timeline>) -> bool {
        self.conflicts(Access::Write)
            .all(|earlier| Arc::ptr_eq(&earlier.timeline, timeline) || earlier.is_known_finished())
    }

    pub fn wait(&self) -> Result<()> {
        self.conflicts(Access::Write).try_for_each(Use::wait)
    }

    /// Drops `value` once all uses have finished. If that cannot be known, it is leaked: the device may need
    /// it.
    pub fn release<T>(&self, value: T) {
        if self.wait().or_else(|_| self.wait()).is_err() {
            mem::forget(value);
        }
    }
}
