//! Plans by layout and alignment. Each thread has its own cache, so that a hit takes no lock.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};

use super::{Expression, Launch, OperandInfo, Plan, Request, Tuning};
use crate::Result;

/// A cache that has grown past this starts again. With the allocator's overhead, a thread keeps under 32 MB.
const CAPACITY_BYTES: usize = 24 << 20;

#[derive(Default)]
pub(crate) struct Cache {
    plans: Vec<Arc<Plan>>,
    indices: FxHashMap<Box<[u8]>, usize>,
    /// The first plan of each [kind](super::precedent), by the kind's hash. Any plan would give the right result.
    precedents: FxHashMap<u64, usize>,
    /// The key of the last search, kept for its memory.
    key: Key,
    bytes: usize,
}

/// All that `Hash` says of some values. Unequal values say different things, so this serves as their key, and a
/// new field of a type that derives `Hash` joins it unasked.
#[derive(Default)]
struct Key(Vec<u8>);

impl Hasher for Key {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is compared whole")
    }
}

pub(crate) fn with_cache<R>(mut work: impl FnMut(&mut Cache) -> R) -> R {
    thread_local!(static CACHE: RefCell<Cache> = RefCell::default());
    let cached = CACHE.try_with(|cache| {
        let mut cache = cache.borrow_mut();
        let result = work(&mut cache);
        if cache.bytes > CAPACITY_BYTES {
            *cache = Cache::default();
        }
        result
    });
    // The cache is gone if another thread-local's destructor is calling.
    cached.unwrap_or_else(|_| work(&mut Cache::default()))
}

impl Cache {
    #[inline]
    pub fn plan(&self, index: usize) -> &Arc<Plan> {
        &self.plans[index]
    }

    /// The index of the request's plan, which is made if it is new.
    #[inline]
    pub fn find<'a>(
        &mut self,
        request: &Request,
        expression: Option<Expression>,
        infos: impl Iterator<Item = OperandInfo<'a>> + Clone,
        tuning: &'static Tuning,
    ) -> Result<usize> {
        let key = &mut self.key;
        key.0.clear();
        (request.unnamed(), std::ptr::from_ref(tuning)).hash(key);
        expression.map(|Expression { program, domain, allowed }| (program.id, domain, allowed)).hash(key);
        for OperandInfo { layout, width, alignment } in infos.clone() {
            Hash::hash_slice(&[width, alignment], key);
            // The offset is part of the address.
            layout.hash_without_offset(key);
        }
        match self.indices.get(&key.0[..]) {
            Some(&index) => Ok(index),
            None => self.add(request, expression, &infos.collect::<Vec<_>>(), tuning),
        }
    }

    /// Makes a plan, and keeps it under the key of the last search.
    #[cold]
    fn add(
        &mut self,
        request: &Request,
        expression: Option<Expression>,
        infos: &[OperandInfo],
        tuning: &'static Tuning,
    ) -> Result<usize> {
        let mut kind = FxHasher::default();
        (request.unnamed(), std::ptr::from_ref(tuning)).hash(&mut kind);
        infos.iter().for_each(|info| info.hash_kind(&mut kind));
        let precedent = self.precedents.get(&kind.finish()).map(|&index| &*self.plans[index]);
        let plan = Plan::new(request, expression, infos, precedent, tuning)?;
        self.precedents.entry(kind.finish()).or_insert(self.plans.len());

        // A launch holds its arguments at most twice: to run alone, and in a batch.
        let held = |launch: &Launch| size_of::<Launch>() + 2 * launch.kernel().argument_bytes();
        // An empty plan still takes a slot in each collection, and an allocation.
        const ENTRY_BYTES: usize = 160;
        self.bytes += ENTRY_BYTES + self.key.0.len() + plan.launches.iter().map(held).sum::<usize>();
        self.bytes += plan.expression.as_ref().map_or(0, |plan| plan.bytes());
        self.indices.insert(self.key.0[..].into(), self.plans.len());
        self.plans.push(Arc::new(plan));
        Ok(self.plans.len() - 1)
    }
}
