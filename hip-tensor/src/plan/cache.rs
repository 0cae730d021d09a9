//! Plans by layout and alignment. Each thread has its own cache, so that a hit takes no lock.

use std::cell::RefCell;
use std::sync::Arc;

use kernels_hip::Kernel;
use rustc_hash::FxHashMap;

use super::{OpKind, OperandInfo, Plan, Request, Tuning};
use crate::Result;

/// A few megabytes. A full cache starts again.
const CAPACITY: usize = 4096;

#[derive(Default)]
pub(crate) struct Cache {
    plans: Vec<Arc<Plan>>,
    indices: FxHashMap<Box<[usize]>, usize>,
    key: Vec<usize>,
}

pub(crate) fn with_cache<R>(mut work: impl FnMut(&mut Cache) -> R) -> R {
    thread_local!(static CACHE: RefCell<Cache> = RefCell::default());
    let cached = CACHE.try_with(|cache| {
        let mut cache = cache.borrow_mut();
        if cache.plans.len() >= CAPACITY {
            *cache = Cache::default();
        }
        work(&mut cache)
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
        operands: impl Iterator<Item = OperandInfo<'a>> + Clone,
        tuning: &'static Tuning,
    ) -> Result<usize> {
        self.write_key(request, operands.clone(), tuning);
        if let Some(&index) = self.indices.get(self.key.as_slice()) {
            return Ok(index);
        }
        self.plans.push(Arc::new(Plan::new(request, &operands.collect::<Vec<_>>(), tuning)?));
        self.indices.insert(self.key.as_slice().into(), self.plans.len() - 1);
        Ok(self.plans.len() - 1)
    }

    #[inline]
    fn write_key<'a>(
        &mut self,
        request: &Request,
        operands: impl Iterator<Item = OperandInfo<'a>>,
        tuning: &'static Tuning,
    ) {
        let (kind, parameter) = match request.kind {
            OpKind::Elementwise => (0, 0),
            OpKind::Sequence => (1, 0),
            OpKind::Meshgrid(is_swapped) => (2, is_swapped.into()),
            OpKind::Cat(dim) => (3, dim),
            OpKind::Stack(dim) => (4, dim),
            OpKind::Pad(_) => (5, 0),
            OpKind::Repeat => (6, 0),
            OpKind::IndexSelect(dim) => (7, dim),
            OpKind::IndexCopy(dim) => (8, dim),
        };
        let key = &mut self.key;
        key.clear();
        key.push(std::ptr::from_ref(tuning).addr());
        key.push(
            kind | parameter << 8
                | Kernel::Direct(request.compute).number() << 16
                | usize::from(request.reads_output) << 24
                | usize::from(request.is_laborious) << 25,
        );
        if let OpKind::Pad(before) = &request.kind {
            key.extend(before);
        }
        for OperandInfo { layout, element_bytes, alignment } in operands {
            let sizes = (element_bytes << 8 | alignment << 16) as usize;
            key.push(layout.rank() | sizes | usize::from(layout.is_rolled()) << 24);
            for dim in layout.dims() {
                key.extend([dim.len, dim.stride as usize]);
            }
            if layout.is_rolled() {
                key.extend(layout.shifts());
                key.push(layout.flat_shift());
            }
        }
    }
}
