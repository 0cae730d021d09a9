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
    /// Those over 2^20 elements or more. A smaller one could save only a few microseconds.
    Large,
    /// All. That pays where many small ones run again and again, as in a graph.
    Always,
}

pub(super) struct Folding {
    least_elements: AtomicUsize,
    /// A module stays loaded, since graphs and work in flight may use it.
    modules: Mutex<Vec<Loaded>>,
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
    /// Each is compiled when it is first run or prepared, and is kept in the kernel cache for later processes.
    /// That serves all shapes and scalars, except that one with a reduction has a kernel for each of a few kinds of
    /// layout. If the compiler is missing, that call fails. The CPU device compiles nothing.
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

    /// `program` gives the program as a C++ type.
    pub fn compiled(
        &self,
        device: Device,
        kernel: Folded,
        program: impl FnOnce() -> String,
    ) -> Result<Entry> {
        let known = || lock(&self.folding.entries).get(&kernel).copied();
        if let Some(entry) = known() {
            return Ok(entry);
        }
        // Threads that need one kernel at once compile it once, while those that have theirs go on.
        let mut modules = lock(&self.folding.modules);
        if let Some(entry) = known() {
            return Ok(entry);
        }
        // With no reduction there are only three kernels. With one there are many, of which a program seldom meets two.
        let kernels = match kernel.thread_rows {
            0 => Folded::of_map(kernel.id).into(),
            _ => vec![kernel],
        };
        let program = program();
        let definitions: String = kernels.iter().map(|kernel| kernel.definition(&program)).collect();
        let (image, _) =
            compile(device, &format!("#include \"expression/expression.hip\"\n{definitions}"), INCLUDES)?;
        // SAFETY: the image is the compiler's output, whole.
        let module = unsafe { Loaded::from_bytes(device, &image) }?;
        let find = |&kernel: &Folded| Ok((kernel, module.function(&Kernel::Folded(kernel).name())?));
        let entries = kernels.iter().map(find).collect::<Result<Vec<_>>>()?;
        modules.push(module);
        lock(&self.folding.entries).extend(entries);
        Ok(known().expect("it has just been compiled"))
    }
}
