//! The library's own kernels on one device.

use std::ffi::c_void;
use std::ptr;

use hip_sys::{hipStream_t, ihipModuleSymbol_t};
use kernels_hip::{CODE_OBJECTS, INCLUDES, Kernel, SOURCE};
use rustc_hash::FxHashMap;

use super::compile::compile;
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

pub(crate) struct Kernels {
    _module: Loaded,
    functions: FxHashMap<Kernel, Raw<ihipModuleSymbol_t>>,
    origin: KernelOrigin,
    api: &'static hip_sys::Api,
    may_overlap: bool,
}

impl Kernels {
    pub(super) fn load(device: Device) -> Result<Self> {
        let target = &device.info().architecture;
        let embedded: Option<*const c_void> = match device.info().platform {
            Platform::Cpu => Some(ptr::from_ref(kernels_hip::cpu_image()).cast()),
            _ => CODE_OBJECTS
                .iter()
                .find(|object| object.target == target)
                .map(|object| object.image.as_ptr().cast()),
        };
        // SAFETY: an embedded image is whole, aligned and static.
        let (why, remedy) = match embedded.map(|image| unsafe { Loaded::from_static(device, image) }) {
            Some(Ok(module)) => return Self::find(device, module, KernelOrigin::Embedded),
            Some(Err(refusal)) if device.info().platform == Platform::Cpu => return Err(refusal),
            Some(Err(refusal)) => (
                format!("refuses the kernels of this build ({refusal})"),
                "rebuild with the compiler of its runtime".into(),
            ),
            None => {
                ("has no kernels in this build".into(), format!("rebuild with HIP_TENSOR_TARGETS={target}"))
            }
        };
        let compiled = compile(device, SOURCE, INCLUDES).and_then(|(image, origin)| {
            // SAFETY: the image is the compiler's output, whole.
            Self::find(device, unsafe { Loaded::from_bytes(device, &image) }?, origin)
        });
        compiled.map_err(|cause| {
            let compiler = if device.info().platform == Platform::Amd { "hiprtc" } else { "NVRTC" };
            error!(DeviceUnavailable, "device", "{device} {why}, and compiling them now failed. Install a {compiler} that knows {target}, {remedy}, or choose another device with HIP_TENSOR_DEVICE. The cause: {cause}")
        })
    }

    fn find(device: Device, module: Loaded, origin: KernelOrigin) -> Result<Self> {
        let functions = Kernel::all()
            .map(|kernel| Ok((kernel, module.function(&kernel.name())?)))
            .collect::<Result<_>>()?;
        let generation =
            device.info().architecture.strip_prefix("sm_").and_then(|number| number.parse::<u32>().ok());
        let may_overlap = generation >= Some(FIRST_OVERLAPPING_SM);
        Ok(Self { _module: module, functions, origin, api: device.api(), may_overlap })
    }

    /// `grid` is the number of blocks, the threads of each, and its bytes of shared memory.
    ///
    /// # Safety
    /// The device must be current, and `arguments` must be the kernel's, and describe memory that is there to
    /// use.
    #[inline]
    pub unsafe fn launch<A: Copy + Storable>(
        &self,
        kernel: Kernel,
        grid: [u32; 3],
        arguments: &A,
        stream: hipStream_t,
    ) -> Result<()> {
        debug_assert_eq!(size_of::<A>(), kernel.argument_bytes());
        let (api, function, [blocks, threads, shared_bytes]) = (self.api, self.functions[&kernel], grid);
        let config = LaunchConfig { blocks: [blocks, 1, 1], threads: [threads, 1, 1], shared_bytes };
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
