//! Plans by layout and alignment. Each thread has its own cache, so that a hit takes no lock.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::ptr;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};

use super::{Launch, OperandInfo, Plan, Request, Tuning};
use crate::{Layout, Result};

/// A cache that has grown past this starts again. With the allocator's overhead, a thread keeps under 32 MB.
const CAPACITY_BYTES: usize = 24 << 20;

#[derive(Default)]
pub(crate) struct Cache {
    entries: Vec<Entry>,
    /// Each entry's index, by the hash of what it was planned for. Of two with one hash, the later is found.
    indices: FxHashMap<u64, usize>,
    bytes: usize,
}

/// The arguments of [`Plan::new`], and its result.
struct Entry {
    request: Request,
    operands: Vec<(Layout, u32, u32)>,
    tuning: &'static Tuning,
    plan: Arc<Plan>,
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
        &self.entries[index].plan
    }

    /// The index of the request's plan, which is made if it is new.
    #[inline]
    pub fn find<'a>(
        &mut self,
        request: &Request,
        infos: impl Iterator<Item = OperandInfo<'a>> + Clone,
        tuning: &'static Tuning,
    ) -> Result<usize> {
        let mut hasher = FxHasher::default();
        (request, ptr::from_ref(tuning)).hash(&mut hasher);
        infos.clone().for_each(|info| info.hash(&mut hasher));
        let hash = hasher.finish();
        if let Some(&index) = self.indices.get(&hash) {
            let entry = &self.entries[index];
            let known = entry.operands.iter().map(|&(ref layout, width, alignment)| OperandInfo {
                layout,
                width,
                alignment,
            });
            if entry.request == *request && ptr::eq(entry.tuning, tuning) && known.eq(infos.clone()) {
                return Ok(index);
            }
        }
        self.insert(hash, request, &infos.collect::<Vec<_>>(), tuning)
    }

    #[cold]
    fn insert(
        &mut self,
        hash: u64,
        request: &Request,
        infos: &[OperandInfo],
        tuning: &'static Tuning,
    ) -> Result<usize> {
        let plan = Arc::new(Plan::new(request, infos, tuning)?);
        let operands: Vec<_> = infos.iter().map(|info| (*info.layout, info.width, info.alignment)).collect();
        // A launch holds its arguments at most twice: to run alone, and in a batch.
        let held = |launch: &Launch| size_of::<Launch>() + 2 * launch.kernel().argument_bytes();
        self.bytes +=
            size_of::<Entry>() + size_of_val(&operands[..]) + plan.launches.iter().map(held).sum::<usize>();
        self.indices.insert(hash, self.entries.len());
        self.entries.push(Entry { request: *request, operands, tuning, plan });
        Ok(self.entries.len() - 1)
    }
}

/// The layout's offset is left out, as it is part of the address. A new field does not compile until it is here.
impl PartialEq<OperandInfo<'_>> for OperandInfo<'_> {
    #[inline]
    fn eq(&self, other: &OperandInfo) -> bool {
        let Self { layout, width, alignment } = *self;
        (width, alignment) == (other.width, other.alignment) && layout.is_like(other.layout)
    }
}

impl Hash for OperandInfo<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { layout, width, alignment } = self;
        (width, alignment, layout.flat_shift()).hash(state);
        layout.dims().for_each(|dim| dim.hash(state));
    }
}
