//! Modules and launches.

use std::ffi::{CStr, c_void};
use std::{mem, ptr};

use hip_sys::*;

use crate::device::{MAX_SHARED_BYTES, MAX_THREADS_PER_BLOCK};
use crate::image;
use crate::runtime::{Id, Outcome, Runtime, new_id};
use crate::stream::Work;

const MAX_ARGUMENT_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Module {
    device: usize,
    /// The image itself, if it was the CPU's kind.
    own_kernels: Option<&'static cpu::Image>,
}

#[derive(Clone)]
pub struct Function {
    name: String,
    module: Id,
    /// `None` if there are no kernels to run.
    kernel: Option<(cpu::Kernel, hipFunction_t)>,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

#[derive(Clone)]
pub struct Launch {
    function: Function,
    shape: Shape,
    argument: Option<cpu::Argument>,
    /// The words of the argument that pointed into a block, live or freed, when it was launched.
    pointers: Vec<usize>,
}

impl Runtime {
    /// # Safety
    /// `image` must be a whole image that outlives the module.
    pub unsafe fn load_module(&mut self, image: *const c_void) -> Outcome<Id> {
        let device = self.current_device()?;
        self.forbid_during_capture()?;
        if image.is_null() || !image.addr().is_multiple_of(8) {
            return self.refuse(hipErrorInvalidValue, format!("the image at {image:p} is null or unaligned"));
        }
        let no_binary = if self.before(7, 0) { hipErrorNoBinaryForGpu } else { hipErrorInvalidImage };
        if mem::take(&mut self.config.refuse_first_image) {
            return Err(no_binary);
        }
        // SAFETY: passed on to the caller.
        let mismatch = unsafe {
            image::mismatch(image.cast(), &self.config.devices[device].architecture, self.config.version)
        };
        if let Some(why) = mismatch {
            return self.refuse(no_binary, why);
        }
        // SAFETY: the CPU's table accepts only its own kind of image.
        let own_kernels = unsafe {
            ((cpu::api().hipModuleLoadData)(&mut ptr::null_mut(), image) == hipSuccess)
                .then(|| &*image.cast())
        };
        let id = new_id();
        self.modules.insert(id, Module { device, own_kernels });
        Ok(id)
    }

    fn module(&mut self, id: Id) -> Outcome<Module> {
        self.modules.get(&id).copied().map_or_else(|| self.stale("module", id), Ok)
    }

    pub fn unload_module(&mut self, id: Id) -> Outcome {
        let device = self.module(id)?.device;
        if self.config.free_waits {
            self.finish(|stream| stream.device == device);
        }
        self.modules.remove(&id);
        self.functions.retain(|_, function| function.module != id);
        Ok(())
    }

    pub fn get_function(&mut self, module: Id, name: &CStr) -> Outcome<Id> {
        let Module { device, own_kernels } = self.module(module)?;
        if self.current_device()? != device {
            let what = format!("the module's device, {device}, is not current");
            // Until HIP 7 this aborts the process.
            if self.before(7, 0) {
                return self.refuse(hipErrorInvalidDevice, what);
            }
            self.violation(what);
        }
        let kernel = self
            .kernels
            .or(own_kernels)
            .map(|image| find_kernel(image, name).ok_or(hipErrorNotFound))
            .transpose()?;
        let id = new_id();
        self.functions.insert(id, Function { name: name.to_string_lossy().into_owned(), module, kernel });
        Ok(id)
    }

    /// # Safety
    /// `parameters` must be null, or start with a pointer to the kernel's argument.
    pub unsafe fn launch(
        &mut self,
        function: Id,
        shape: Shape,
        stream: Id,
        parameters: *mut *mut c_void,
    ) -> Outcome {
        let Some(function) = self.functions.get(&function).cloned() else {
            return self.stale("function", function);
        };
        let device = self.streams[&stream].device;
        if self.modules[&function.module].device != device {
            return self.refuse(
                hipErrorInvalidHandle,
                format!("the kernel was not loaded on the stream's device, {device}"),
            );
        }
        if self.current_device()? != device {
            self.violation(format!("the stream's device, {device}, is not current"));
            if !self.before(7, 0) {
                return Err(hipErrorInvalidHandle);
            }
        }
        self.check_shape(shape)?;

        let mut launch = Launch { function, shape, argument: None, pointers: Vec::new() };
        if let Some((kernel, _)) = launch.function.kernel {
            if parameters.is_null() || kernel.argument_bytes > MAX_ARGUMENT_BYTES {
                return self.refuse(hipErrorInvalidValue, "the kernel's argument is missing, or over 4 KB");
            }
            // SAFETY: passed on to the caller. The copy is aligned, and its words are only compared.
            unsafe {
                let words = launch
                    .argument
                    .insert(cpu::Argument::copy(&kernel, *parameters))
                    .as_ptr()
                    .cast::<usize>();
                let words = (0..kernel.argument_bytes / size_of::<usize>())
                    .map(|index| words.add(index).read_volatile());
                launch.pointers = words.filter(|&word| self.memory.block_at(word).is_some()).collect();
            }
        }
        if self.streams[&stream].capture.is_some() && self.before(5, 7) {
            self.violation("this release does not capture a launch, but runs it");
            self.submit_uncaptured(stream, Work::Launch(launch));
            return Ok(());
        }
        self.submit(stream, Work::Launch(launch))
    }

    fn check_shape(&mut self, Shape { grid, block, shared_bytes }: Shape) -> Outcome {
        let volume = |lengths: [u32; 3]| lengths.map(u128::from).iter().product::<u128>();
        if volume(grid) == 0 || volume(block) == 0 {
            let code =
                if self.config.version.0 == 6 { hipErrorInvalidConfiguration } else { hipErrorInvalidValue };
            return self.refuse(code, "an empty launch");
        }
        if volume(block) > MAX_THREADS_PER_BLOCK.into() {
            return self.refuse(hipErrorInvalidConfiguration, format!("a block of {block:?} threads"));
        }
        // Some releases of HIP 7 report success here, and run part of the grid.
        if volume(grid) * volume(block) > u32::MAX.into() {
            return self.refuse(
                hipErrorInvalidConfiguration,
                format!("grid {grid:?} times block {block:?} reaches 2^32"),
            );
        }
        if shared_bytes > MAX_SHARED_BYTES {
            return self.refuse(hipErrorInvalidValue, format!("{shared_bytes} bytes of shared memory"));
        }
        Ok(())
    }

    pub fn run_launch(&mut self, launch: &Launch, device: usize) {
        let Launch { function: Function { name, module, kernel }, shape, argument, pointers } = launch;
        if !self.modules.contains_key(module) {
            return self.violation(format!("{name} ran after its module was unloaded"));
        }
        if self.touches_freed(name, pointers) {
            return;
        }
        let mut blocks = pointers.iter().filter_map(|&address| self.memory.block_at(address));
        if blocks.any(|block| !self.reaches(device, block.owner)) {
            self.violation(format!("{name} ran on device {device} with another device's memory"));
        }
        let (Some((_, function)), Some(argument)) = (kernel, argument) else { return };
        let Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes } = *shape;
        let (mut parameter, null_stream, extra) =
            (argument.as_ptr().cast_mut(), ptr::null_mut(), ptr::null_mut());
        // SAFETY: whoever launched the kernel vouched for its argument, and none of its memory has been
        // freed.
        let code = unsafe {
            (cpu::api().hipModuleLaunchKernel)(
                *function,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                shared_bytes,
                null_stream,
                &mut parameter,
                extra,
            )
        };
        if code != hipSuccess {
            self.violation(format!("the CPU cannot run {name}: {}", Status(code)));
        }
    }
}

/// A kernel, and the handle that launches it on the CPU's table.
fn find_kernel(image: &cpu::Image, name: &CStr) -> Option<(cpu::Kernel, hipFunction_t)> {
    let (host, mut module, mut function) = (cpu::api(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: whoever gave us the image vouched for it, and both handles are writable.
    unsafe {
        host.check((host.hipModuleLoadData)(&mut module, ptr::from_ref(image).cast())).ok()?;
        host.check((host.hipModuleGetFunction)(&mut function, module, name.as_ptr())).ok()?;
        Some((*image.kernel(name)?, function))
    }
}
