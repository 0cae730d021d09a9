//! Code objects and their kernels.

use std::ffi::{CString, c_void};
use std::sync::Arc;
use std::{fmt, ptr};

use hip_sys::{Api, PFN_hipModuleLaunchKernel, hipStream_t, ihipModuleSymbol_t};
use smallvec::SmallVec;

use super::compile::{compile_with, users_headers};
use super::handle::{Handle, Raw, Resource};
use super::{Buffer, Device, checked, fetch, hip, tape};
use crate::Result;
use crate::error::error;

/// A code object on a device.
pub(super) struct Loaded {
    device: Device,
    module: Option<Handle>,
    /// AMD's runtime does not copy the image, and reads its headers in place. `u128` aligns it for that.
    image: Vec<u128>,
}

impl Loaded {
    /// # Safety
    /// `image` must be a whole, aligned code object that outlives the result.
    pub unsafe fn from_static(device: Device, image: *const c_void) -> Result<Self> {
        // SAFETY: the call makes a module; the image is the caller's duty.
        let module = unsafe {
            Handle::new(device, Resource::Module, |module| {
                hip!(device.api(), hipModuleLoadData(module, image))
            })
        }?;
        Ok(Self { device, module: Some(module), image: Vec::new() })
    }

    /// # Safety
    /// `bytes` must be a whole code object.
    pub unsafe fn from_bytes(device: Device, bytes: &[u8]) -> Result<Self> {
        // PTX is text and needs a terminating NUL, so there is always at least one byte to spare.
        let mut image = vec![0u128; bytes.len() / size_of::<u128>() + 1];
        bytemuck::cast_slice_mut(&mut image)[..bytes.len()].copy_from_slice(bytes);
        // SAFETY: the result keeps the image.
        let mut loaded = unsafe { Self::from_static(device, image.as_ptr().cast()) }?;
        loaded.image = image;
        Ok(loaded)
    }

    pub fn function(&self, name: &str) -> Result<Raw<ihipModuleSymbol_t>> {
        let symbol =
            CString::new(name).map_err(|_| error!(InvalidArgument, "function", "{name:?} has a NUL byte"))?;
        let module = self.module.as_ref().map_or(ptr::null_mut(), Handle::raw);
        let _current = self.device.enter()?;
        // SAFETY: the module is alive, and its device is current.
        fetch(|function| unsafe {
            hip!(self.device.api(), hipModuleGetFunction(function, module, symbol.as_ptr()))
        })
        .map(Raw)
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // Unloading may be put off by a capture, and the image must outlast it.
        drop(self.module.take());
        let image = std::mem::take(&mut self.image);
        self.device.state().captures.when_none(move || drop(image));
    }
}

/// Kernels of your own, on one device. It stays loaded until its last launch has finished.
#[derive(Clone)]
pub struct Module {
    loaded: Arc<Loaded>,
    guard: Arc<Buffer>,
}

/// One kernel of a [`Module`].
#[derive(Clone)]
pub struct Function {
    module: Module,
    raw: Raw<ihipModuleSymbol_t>,
}

impl Device {
    /// Loads a code object: an ELF file or a bundle on AMD, a cubin or PTX on NVIDIA.
    ///
    /// # Safety
    /// `image` must be whole and well formed. The runtimes trust its headers, and read past a truncated one.
    /// A bundle must have an entry for this device: without one, HIP before 5.6 aborts the process.
    pub unsafe fn load_module(self, image: &[u8]) -> Result<Module> {
        // SAFETY: passed on to the caller.
        let loaded = Arc::new(unsafe { Loaded::from_bytes(self, image) }?);
        Ok(Module { guard: Buffer::guarding(self, loaded.clone()), loaded })
    }

    /// Compiles HIP source for this GPU, with hiprtc or NVRTC, and loads it. The result is cached on disk.
    ///
    /// Declare its kernels `extern "C"`. It may include `"hip_tensor/descriptor.h"`, to index views, or
    /// `"hip_tensor/kernel.h"`, which adds the library's float types, its functions and block reductions. The
    /// manual's page `docs/kernels.md` describes both. The CPU device gives an error.
    pub fn compile(self, source: &str) -> Result<Module> {
        self.compile_with(source, &[])
    }

    /// [`Device::compile`], with more options for the compiler, such as `-DWIDTH=128`.
    ///
    /// One that has the name of a default option, such as `-std=c++20`, replaces it. If one names headers on disk,
    /// as `-I` does, the result is not cached.
    pub fn compile_with(self, source: &str, options: &[&str]) -> Result<Module> {
        let headers = users_headers(options);
        let headers: Vec<_> = headers.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
        let (image, _) = compile_with(self, source, &headers, options)?;
        // SAFETY: the image is the compiler's output, whole.
        unsafe { self.load_module(&image) }
    }
}

impl Module {
    /// The kernel with this symbol.
    pub fn function(&self, name: &str) -> Result<Function> {
        let missing = |cause: crate::Error| {
            crate::Error::new(cause.kind(), "function", format!("no kernel `{name}`: {cause}"))
        };
        Ok(Function { raw: self.loaded.function(name).map_err(missing)?, module: self.clone() })
    }
}

/// The grid of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    /// The blocks along x, y and z; along the last two, at most 65,535.
    pub blocks: [u32; 3],
    /// The threads of a block along x, y and z.
    pub threads: [u32; 3],
    /// The dynamic shared memory of a block.
    pub shared_bytes: u32,
}

impl LaunchConfig {
    /// Blocks of 256 threads, enough for one thread an element.
    pub fn for_elements(count: usize) -> Self {
        const THREADS: u32 = 256;
        let blocks = u32::try_from(count.div_ceil(THREADS as usize)).unwrap_or(u32::MAX);
        Self { blocks: [blocks, 1, 1], threads: [THREADS, 1, 1], shared_bytes: 0 }
    }
}

impl Function {
    /// A buffer that keeps the module loaded until the work that touches it has finished.
    pub(crate) fn guard(&self) -> &Arc<Buffer> {
        &self.module.guard
    }

    /// # Safety
    /// The device must be current and own `stream`. `values` must be the kernel's arguments, and fit for the grid.
    pub(crate) unsafe fn launch(
        &self,
        config: LaunchConfig,
        values: &[Value],
        stream: hipStream_t,
    ) -> Result<()> {
        let (api, raw) = (self.module.loaded.device.api(), self.raw);
        tape::issue(stream, values, move |values, stream| {
            let mut pointers: SmallVec<[_; 8]> = values.iter().map(|value| value.as_ptr().cast()).collect();
            // SAFETY: passed on to the caller.
            unsafe { launch(api, api.hipModuleLaunchKernel, raw, config, &mut pointers, stream) }
        })
    }
}

/// The bytes of one argument, aligned for any parameter.
pub(crate) type Value = SmallVec<[u128; 1]>;

/// # Safety
/// As for [`Function::launch`], with a pointer to each argument. The runtime copies them before it returns.
#[inline]
pub(super) unsafe fn launch(
    api: &Api,
    call: hip_sys::Function<PFN_hipModuleLaunchKernel>,
    kernel: Raw<ihipModuleSymbol_t>,
    LaunchConfig { blocks: [x, y, z], threads: [tx, ty, tz], shared_bytes }: LaunchConfig,
    arguments: &mut [*const c_void],
    stream: hipStream_t,
) -> Result<()> {
    let (arguments, extra) = (arguments.as_mut_ptr().cast(), ptr::null_mut());
    // SAFETY: passed on to the caller.
    let code = unsafe { call(kernel.0, x, y, z, tx, ty, tz, shared_bytes, stream, arguments, extra) };
    checked(api, "hipModuleLaunchKernel", code)
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module on {:?}", self.loaded.device)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function of {:?}", self.module)
    }
}
