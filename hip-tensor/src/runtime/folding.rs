//! Kernels that are folded at run time, each for one expression.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use kernels_hip::{Folded, INCLUDES, Kernel};
use rustc_hash::FxHashMap;

use super::compile::compile;
use super::kernels::{Entry, Kernels};
use super::module::Loaded;
use super::{Device, Platform, lock};
use crate::Result;

/// Which expressions a device compiles a kernel for: see [`Device::set_compiling`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compiling {
    /// None. All run from the kernels that the device was opened with.
    #[default]
    Never,
    /// Those over 2^20 elements or more. Smaller ones take little longer than their launch.
    Large,
    /// All, which is for testing.
    Always,
}

pub(super) struct Folding {
    least_elements: AtomicUsize,
    /// By the program's id. A module stays loaded, since graphs and work in flight may use it.
    modules: Mutex<FxHashMap<u128, Loaded>>,
    entries: Mutex<FxHashMap<Folded, Entry>>,
}

impl Default for Folding {
    fn default() -> Self {
        Self { least_elements: usize::MAX.into(), modules: Mutex::default(), entries: Mutex::default() }
    }
}

impl Device {
    /// Has expressions compiled by hiprtc or NVRTC, which makes long ones faster and changes no bit of any result.
    ///
    /// Each is compiled when it is first run or prepared, once for all shapes and scalars, and is kept in the kernel
    /// cache for later processes. If the compiler is missing, that call fails. The CPU device compiles nothing.
    pub fn set_compiling(self, compiling: Compiling) {
        let least_elements = match compiling {
            _ if self.info().platform == Platform::Cpu => usize::MAX,
            Compiling::Never => usize::MAX,
            Compiling::Large => 1 << 20,
            Compiling::Always => 0,
        };
        self.kernels().folding.least_elements.store(least_elements, Relaxed);
    }
}

impl Kernels {
    /// Whether an expression over so many elements is to be compiled.
    #[inline]
    pub fn compiles(&self, elements: usize) -> bool {
        elements >= self.folding.least_elements.load(Relaxed)
    }

    /// `definitions` gives the lines that define all the kernels of the program.
    pub fn compiled(
        &self,
        device: Device,
        kernel: Folded,
        definitions: impl FnOnce() -> String,
    ) -> Result<Entry> {
        if let Some(&entry) = lock(&self.folding.entries).get(&kernel) {
            return Ok(entry);
        }
        // Threads that need one program at once compile it once, while those that have theirs go on.
        let mut modules = lock(&self.folding.modules);
        let module = match modules.entry(kernel.id) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(place) => {
                let source = format!("#include \"expression/expression.hip\"\n{}", definitions());
                let (image, _) = compile(device, &source, INCLUDES)?;
                // SAFETY: the image is the compiler's output, whole.
                place.insert(unsafe { Loaded::from_bytes(device, &image) }?)
            }
        };
        let entry = module.function(&Kernel::Folded(kernel).name())?;
        lock(&self.folding.entries).insert(kernel, entry);
        Ok(entry)
    }
}
