//! Code objects, and users' own kernels.

use std::ffi::{CString, c_void};
use std::sync::Arc;
use std::{fmt, ptr};

use hip_sys::ihipModuleSymbol_t;
use smallvec::SmallVec;

use super::compile::{Job, compile};
use super::handle::{Handle, Raw, Resource};
use super::{Access, Buffer, Device, Stream, Touch, fetch, hip, tape};
use crate::error::{error, require};
use crate::tensor::Operand;
use crate::{Descriptor, Kind, Result, Storage, StorageMut, TensorBase};

/// A code object on a device.
pub(super) struct Loaded {
    device: Device,
    module: Option<Handle>,
    /// AMD's runtime goes on reading the image, through casts that need it aligned.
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
        // The zeros after it end PTX text.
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
    /// The source may `#include "hip_tensor/descriptor.h"`. Declare its kernels `extern "C"`. The CPU device
    /// gives an error.
    pub fn compile(self, source: &str) -> Result<Module> {
        let headers = &[("hip_tensor/descriptor.h", kernels_hip::DESCRIPTOR_HEADER)];
        let (image, _) = compile(self, &Job { source, headers })?;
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

/// HIP does not check this.
const MOST_ARGUMENT_BYTES: usize = 4096;

/// The grid of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    /// The blocks along x, y and z; along the last two, at most 65,535.
    pub blocks: [u32; 3],
    /// The threads of a block along x, y and z.
    pub threads: [u32; 3],
    /// The dynamic shared memory of a block. NVIDIA's driver refuses more than 48 KB.
    pub shared_bytes: u32,
}

impl LaunchConfig {
    /// Blocks of 256 threads, enough for one thread an element.
    pub fn for_elements(count: usize) -> Self {
        let blocks = u32::try_from(count.div_ceil(256)).unwrap_or(u32::MAX);
        Self { blocks: [blocks, 1, 1], threads: [256, 1, 1], shared_bytes: 0 }
    }
}

/// One argument of a kernel of your own. Passing a tensor orders the launch against its other uses.
pub struct Argument<'a> {
    /// Aligned for any parameter.
    value: SmallVec<[u128; 1]>,
    bytes: usize,
    touched: Option<Touch<'a>>,
    /// The view that it is a bare pointer to, for the launch to check.
    pointee: Option<Operand<'a>>,
}

impl<'a> Argument<'a> {
    /// A number, or a `#[repr(C)]` struct, by value.
    pub fn value<V: bytemuck::NoUninit>(value: V) -> Self {
        let bytes = bytemuck::bytes_of(&value);
        let mut value = SmallVec::from_elem(0, bytes.len().div_ceil(size_of::<u128>()));
        bytemuck::cast_slice_mut(&mut value)[..bytes.len()].copy_from_slice(bytes);
        Self { value, bytes: bytes.len(), touched: None, pointee: None }
    }

    /// An `HtDescriptor` of a view that the kernel reads.
    pub fn view(view: &'a TensorBase<impl Storage, impl Kind>) -> Self {
        Self::of::<Descriptor>(view.operand(), Access::Read, Operand::descriptor)
    }

    /// An `HtDescriptor` of a view that the kernel writes.
    pub fn view_mut(view: &'a mut TensorBase<impl StorageMut, impl Kind>) -> Self {
        Self::of::<Descriptor>(view.operand(), Access::Write, Operand::descriptor)
    }

    /// A `const T*` to the offset of a view that the kernel reads. The launch refuses a rolled view.
    pub fn pointer(view: &'a TensorBase<impl Storage, impl Kind>) -> Self {
        Self { pointee: Some(view.operand()), ..Self::of(view.operand(), Access::Read, Operand::address) }
    }

    /// A `T*` to the offset of a view that the kernel writes. The launch refuses a rolled view.
    pub fn pointer_mut(view: &'a mut TensorBase<impl StorageMut, impl Kind>) -> Self {
        Self { pointee: Some(view.operand()), ..Self::of(view.operand(), Access::Write, Operand::address) }
    }

    fn of<V: bytemuck::NoUninit>(
        operand: Operand<'a>,
        access: Access,
        value: impl FnOnce(&Operand<'a>) -> V,
    ) -> Self {
        Self { touched: Some((operand.buffer, access)), ..Self::value(value(&operand)) }
    }
}

impl Stream {
    /// Launches a kernel of your own. An empty grid does nothing. The arguments may have up to 4 KB.
    ///
    /// # Safety
    /// - `arguments` match the kernel's parameters in number, order and type.
    /// - The kernel touches only the elements of the views passed, and writes only those passed as writable.
    pub unsafe fn launch(
        &self,
        function: &Function,
        config: LaunchConfig,
        arguments: &[Argument],
    ) -> Result<()> {
        let LaunchConfig { blocks: [x, y, z], threads: [tx, ty, tz], shared_bytes } = config;
        let threads =
            [x, y, z, tx, ty, tz].into_iter().fold(1, |total: u64, count| total.saturating_mul(count.into()));
        // Some HIP releases would silently run a part of the grid.
        require!(
            threads <= u32::MAX.into(),
            Overflow,
            "launch",
            "{config:?} has 2^32 threads or more; loop inside the kernel"
        );
        require!(
            y.max(z) <= u16::MAX.into(),
            Overflow,
            "launch",
            "{config:?} has over 65,535 blocks along y or z"
        );
        let bytes: usize = arguments.iter().map(|argument| argument.bytes).sum();
        require!(
            bytes <= MOST_ARGUMENT_BYTES,
            Overflow,
            "launch",
            "the arguments have {bytes} bytes; the limit is {MOST_ARGUMENT_BYTES}"
        );
        arguments
            .iter()
            .flat_map(|argument| argument.pointee)
            .try_for_each(|view| view.require_no_roll("launch"))?;
        let mut touched: SmallVec<[Touch; 8]> =
            arguments.iter().filter_map(|argument| argument.touched).collect();
        touched.push((&function.module.guard, Access::Read));
        self.require_device("launch", &touched)?;
        if threads == 0 {
            return Ok(());
        }
        let values: SmallVec<[_; 8]> = arguments.iter().map(|argument| argument.value.clone()).collect();
        let (api, kernel) = (self.device().api(), function.raw);
        self.submit(&mut touched, |stream| {
            tape::issue(stream, &values[..], move |values, stream| {
                let mut values: SmallVec<[*mut c_void; 8]> =
                    values.iter().map(|value| value.as_ptr().cast_mut().cast()).collect();
                let (kernel, values, extra) = ({ kernel }.0, values.as_mut_ptr(), ptr::null_mut());
                // SAFETY: passed on to the caller. The runtime copies the arguments before it returns.
                unsafe {
                    hip!(
                        api,
                        hipModuleLaunchKernel(
                            kernel,
                            x,
                            y,
                            z,
                            tx,
                            ty,
                            tz,
                            shared_bytes,
                            stream,
                            values,
                            extra
                        )
                    )
                }
            })
        })
    }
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
