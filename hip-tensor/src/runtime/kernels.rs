//! The library's own kernels on one device.

use std::ffi::c_void;
use std::ptr;

use hip_sys::{hipStream_t, ihipModuleSymbol_t};
use kernels_hip::{CODE_OBJECTS, INCLUDES, Kernel, SOURCES};
use rustc_hash::FxHashMap;

use super::compile::compile;
use super::folding::Folding;
use super::handle::Raw;
use super::module::{Loaded, launch};
use super::tape::{self, Storable};
use super::{Device, LaunchConfig, Platform};
use crate::Result;
use crate::error::error;

/// From `sm_90`, a kernel may start while the one before it is ending. Ours then wait for it themselves, before
/// they touch memory.
const FIRST_OVERLAPPING_SM: u32 = 90;

/// Where a device's kernels came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KernelOrigin {
    /// They were compiled with this crate.
    Embedded,
    /// An earlier process compiled them.
    Cached,
    /// This process compiled them.
    Compiled,
}

/// The GPU targets whose kernels are in this build.
pub fn embedded_targets() -> impl ExactSizeIterator<Item = &'static str> {
    CODE_OBJECTS.iter().map(|object| object.target)
}

/// A kernel that is loaded, and stays so.
pub(crate) type Entry = Raw<ihipModuleSymbol_t>;

pub(crate) struct Kernels {
    /// In the order of [`Kernel::part`]. Only embedded GPU code has the last, with the folded expressions.
    modules: Vec<Loaded>,
    functions: FxHashMap<Kernel, Entry>,
    pub(super) folding: Folding,
    origin: KernelOrigin,
    api: &'static hip_sys::Api,
    may_overlap: bool,
    cluster_blocks: u8,
}

impl Kernels {
    pub(super) fn load(device: Device) -> Result<Self> {
        let target = &device.info().architecture;
        let embedded: Option<Vec<*const c_void>> = match device.info().platform {
            Platform::Cpu => Some(vec![ptr::from_ref(kernels_hip::cpu_image()).cast(); SOURCES.len()]),
            _ => CODE_OBJECTS
                .iter()
                .find(|object| object.target == target)
                .map(|object| object.images.map(|image| image.as_ptr().cast()).into()),
        };
        // SAFETY: an embedded image is whole, aligned and static.
        let load = |image| unsafe { Loaded::from_static(device, image) };
        let (why, remedy) = match embedded.map(|images| images.into_iter().map(load).collect()) {
            Some(Ok(modules)) => return Self::find(device, modules, KernelOrigin::Embedded),
            Some(Err(refusal)) if device.info().platform == Platform::Cpu => return Err(refusal),
            Some(Err(refusal)) => (
                format!("refuses the kernels of this build ({refusal})"),
                "rebuild with the compiler of its runtime".into(),
            ),
            None => {
                ("has no kernels in this build".into(), format!("rebuild with HIP_TENSOR_TARGETS={target}"))
            }
        };
        let mut origin = KernelOrigin::Cached;
        let modules = SOURCES.iter().map(|source| {
            let (image, own_origin) = compile(device, source, INCLUDES)?;
            origin = if own_origin == KernelOrigin::Compiled { own_origin } else { origin };
            // SAFETY: the image is the compiler's output, whole.
            unsafe { Loaded::from_bytes(device, &image) }
        });
        let compiled = modules.collect::<Result<_>>().and_then(|modules| Self::find(device, modules, origin));
        compiled.map_err(|cause| {
            let compiler = if device.info().platform == Platform::Amd { "hiprtc" } else { "NVRTC" };
            error!(DeviceUnavailable, "device", "{device} {why}, and compiling them now failed. Install a {compiler} that knows {target}, {remedy}, or choose another device with HIP_TENSOR_DEVICE. The cause: {cause}")
        })
    }

    fn find(device: Device, modules: Vec<Loaded>, origin: KernelOrigin) -> Result<Self> {
        let functions = Kernel::all()
            .filter(|kernel| kernel.part() < modules.len())
            .map(|kernel| Ok((kernel, modules[kernel.part()].function(&kernel.name())?)))
            .collect::<Result<_>>()?;
        let generation =
            device.info().architecture.strip_prefix("sm_").and_then(|number| number.parse::<u32>().ok());
        let may_overlap = generation >= Some(FIRST_OVERLAPPING_SM);
        // The cards and drivers that can overlap launches also have clusters. Only the largest chips pass CUDA's 8.
        let cluster_blocks =
            match generation.filter(|_| may_overlap && device.api().launch_overlapping.is_some()) {
                Some(90 | 100) => 16,
                Some(_) => 8,
                None => 1,
            };
        let (folding, api) = (Folding::default(), device.api());
        Ok(Self { modules, functions, folding, origin, api, may_overlap, cluster_blocks })
    }

    /// Whether it has the kernels of the common expressions.
    #[inline]
    pub fn has_folded(&self) -> bool {
        self.modules.len() > SOURCES.len()
    }

    /// The most blocks in a cluster; 1 if there are no clusters.
    #[inline]
    pub fn cluster_blocks(&self) -> u8 {
        self.cluster_blocks
    }

    #[inline]
    pub fn entry(&self, kernel: Kernel) -> Entry {
        self.functions[&kernel]
    }

    /// The array has the number of blocks, the threads of each, and its bytes of shared memory.
    ///
    /// # Safety
    /// The device must be current, and `arguments` must be the kernel's, and describe memory that is there to
    /// use.
    #[inline]
    pub unsafe fn launch<A: Copy + Storable>(
        &self,
        kernel: Kernel,
        [blocks, threads, shared_bytes]: [u32; 3],
        arguments: &A,
        stream: hipStream_t,
    ) -> Result<()> {
        debug_assert_eq!(size_of::<A>(), kernel.argument_bytes());
        let config = LaunchConfig { blocks: [blocks, 1, 1], threads: [threads, 1, 1], shared_bytes };
        // SAFETY: passed on to the caller.
        unsafe { self.launch_entry(self.entry(kernel), config, arguments, stream) }
    }

    /// Blocks that differ only in their second index are a cluster, of up to [`Kernels::cluster_blocks`].
    ///
    /// # Safety
    /// As for [`Kernels::launch`].
    #[inline]
    pub unsafe fn launch_entry<A: Copy + Storable>(
        &self,
        function: Entry,
        config: LaunchConfig,
        arguments: &A,
        stream: hipStream_t,
    ) -> Result<()> {
        let api = self.api;
        let call = api.launch_overlapping.filter(|_| self.may_overlap).unwrap_or(api.hipModuleLaunchKernel);
        // SAFETY: passed on to the caller.
        tape::issue(stream, arguments, move |arguments, stream| unsafe {
            launch(api, call, function, config, &mut [ptr::from_ref(arguments).cast()], stream)
        })
    }
}

impl Device {
    /// Where its kernels came from.
    pub fn kernel_origin(self) -> KernelOrigin {
        self.kernels().origin
    }
}
