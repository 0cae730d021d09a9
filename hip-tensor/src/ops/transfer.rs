//! Copies between the host and a device.
//!
//! The runtime copies only packed bytes, so any other view passes through a packed tensor on its device.

use std::ffi::c_void;
use std::fmt;
use std::mem::ManuallyDrop;

use hip_sys::{hipMemcpyDeviceToHost, hipMemcpyHostToDevice};

use crate::error::require;
use crate::runtime::{Access, Completion, Taint, hip};
use crate::tensor::{Operand, with_capacity};
use crate::types::{byte_count, bytes_of, make_valid};
use crate::{
    DType, Dyn, Element, Error, Kind, Layout, Pinned, Result, Storage, StorageMut, Stream, Tensor, TensorBase,
};

impl Stream {
    /// A new tensor with the row-major `elements`. The slice is done with when this returns.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;
    /// assert_eq!(stream.download(&x.transpose(0, 1)?)?, [1, 4, 2, 5, 3, 6]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn upload<T: Element>(&self, elements: &[T], shape: impl AsRef<[usize]>) -> Result<Tensor<T>> {
        self.upload_bytes(bytes_of(elements), T::DTYPE, shape)?.into_typed()
    }

    /// [`Stream::upload`], from little-endian bytes with a run-time element type.
    pub fn upload_bytes(
        &self,
        bytes: &[u8],
        dtype: DType,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor<Dyn>> {
        let layout = Layout::packed(shape).map_err(|error| error.within("upload"))?;
        require_bytes("upload", bytes.len(), &layout, dtype)?;
        self.require_no_capture("upload")?;
        let mut tensor = self.unwritten("upload", dtype, layout.shape())?;
        self.upload_bytes_into(bytes, &mut tensor).map(|()| tensor)
    }

    /// Writes the row-major `elements` into any view.
    ///
    /// ```
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let mut x = stream.zeros::<i32>([2, 2])?;
    /// stream.upload_into(&[7, 8], &mut x.view_mut().select(1, 0)?)?;
    /// assert_eq!(stream.download(&x)?, [7, 0, 8, 0]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn upload_into<T: Element>(
        &self,
        elements: &[T],
        destination: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        self.upload_bytes_into(bytes_of(elements), destination)
    }

    /// [`Stream::upload_into`], from little-endian bytes.
    pub fn upload_bytes_into(
        &self,
        bytes: &[u8],
        destination: &mut TensorBase<impl StorageMut, impl Kind>,
    ) -> Result<()> {
        self.check_destination("upload", bytes.len(), destination)?;
        // SAFETY: the sizes agree, and the slice is borrowed until the copy has been waited for.
        self.finish_copy(unsafe {
            match self.should_stage(bytes) {
                true => {
                    self.write_packed(destination, |to| self.upload_staged(bytes, to.address(), to.filled()))
                }
                false => self.start_upload(bytes.as_ptr().cast(), destination),
            }
        })
    }

    /// The elements of any view, in row-major order. It waits for the stream.
    ///
    /// If an index out of range spoiled the view's tensor, each thread's first download of it fails.
    pub fn download<T: Element>(&self, source: &TensorBase<impl Storage, T>) -> Result<Vec<T>> {
        self.download_as(source).and_then(|(elements, taint)| self.report(&taint).map(|()| elements))
    }

    /// [`Stream::download`], as little-endian bytes.
    pub fn download_bytes(&self, source: &TensorBase<impl Storage, impl Kind>) -> Result<Vec<u8>> {
        self.download_as(source).and_then(|(elements, taint)| self.report(&taint).map(|()| elements))
    }

    /// [`Stream::download`], into a slice of the same length.
    pub fn download_into<T: Element>(
        &self,
        source: &TensorBase<impl Storage, T>,
        elements: &mut [T],
    ) -> Result<()> {
        self.check_transfer("download", size_of_val(elements), source.operand())?;
        // SAFETY: the sizes agree, and the slice is borrowed until the copy has been waited for.
        let result = self.finish_copy(unsafe { self.start_download(source, elements.as_mut_ptr().cast()) });
        // SAFETY: the elements are initialised and writable. Even a failed copy may have written some.
        unsafe { make_valid(elements.as_mut_ptr(), elements.len()) };
        self.report(&result?)
    }

    /// Starts an upload, and returns at once. [`Transfer::wait`] gives the buffer back, and after any error
    /// [`Error::take_pinned`] does.
    ///
    /// ```
    /// # use hip_tensor::{Device, Pinned};
    /// # let stream = Device::best()?.stream()?;
    /// let mut x = stream.zeros::<f32>([3])?;
    /// let host = Pinned::from_slice(stream.device(), &[1.0, 2.0, 3.0])?;
    /// let upload = stream.upload_async(host, &mut x)?;
    /// let download = stream.download_async(&x.flip([0])?, upload.wait()?)?;
    /// assert_eq!(*download.wait()?, [3.0, 2.0, 1.0]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn upload_async<T: Element>(
        &self,
        source: Pinned<T>,
        destination: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<Transfer<T>> {
        if let Err(refusal) = self.check_destination("upload_async", size_of_val(&*source), destination) {
            return Err(refusal.returning(source));
        }
        // SAFETY: the sizes agree, and the transfer keeps the buffer until the copy has finished.
        let started = unsafe { self.start_upload(source.as_ptr().cast(), destination) };
        self.transfer_of(source, started.map(|()| None))
    }

    /// Starts a download, and returns at once. [`Transfer::wait`] gives the buffer back, filled.
    pub fn download_async<T: Element>(
        &self,
        source: &TensorBase<impl Storage, T>,
        destination: Pinned<T>,
    ) -> Result<Transfer<T>> {
        if let Err(refusal) =
            self.check_transfer("download_async", size_of_val(&*destination), source.operand())
        {
            return Err(refusal.returning(destination));
        }
        // SAFETY: as for `upload_async`.
        let started = unsafe { self.start_download(source, destination.raw_parts().0.cast()) };
        self.transfer_of(destination, started.map(Some))
    }

    fn check_transfer(&self, operation: &'static str, host_bytes: usize, view: Operand) -> Result<()> {
        self.require_no_capture(operation)?;
        self.require_device(operation, &[(view.buffer, Access::Read)])?;
        require_bytes(operation, host_bytes, view.layout, view.dtype)
    }

    /// Also refuses, before anything is copied, a view that [`Stream::write_packed`] could not write.
    pub(super) fn check_destination<T: Kind>(
        &self,
        operation: &'static str,
        bytes: usize,
        destination: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        self.check_transfer(operation, bytes, destination.operand())?;
        destination.layout().require_writable(operation)
    }

    /// The elements, and their taint, which is the caller's to report. `U` is the element type, or `u8`.
    pub(super) fn download_as<U: Element>(
        &self,
        source: &TensorBase<impl Storage, impl Kind>,
    ) -> Result<(Vec<U>, Taint)> {
        let bytes = byte_count("download", source.len(), source.dtype())?;
        self.check_transfer("download", bytes, source.operand())?;
        let count = bytes / size_of::<U>();
        // The cache of a CPU or an integrated GPU is host memory too.
        let mut elements = self.device().making_room(|| with_capacity::<U>("download", count))?;
        // SAFETY: there is room for `bytes`, the copy is waited for, and if it succeeds it has written them
        // all.
        unsafe {
            let taint = self.finish_copy(self.start_download(source, elements.as_mut_ptr().cast()))?;
            make_valid(elements.as_mut_ptr(), count);
            elements.set_len(count);
            Ok((elements, taint))
        }
    }

    /// # Safety
    /// `host` must hold the view's bytes until the stream has been waited for.
    unsafe fn start_upload(
        &self,
        host: *const c_void,
        destination: &mut TensorBase<impl StorageMut, impl Kind>,
    ) -> Result<()> {
        self.write_packed(destination, |to| {
            // SAFETY: passed on to the caller.
            self.submit(&mut [to.filled()], |stream| unsafe {
                hip!(
                    self.device().api(),
                    hipMemcpyAsync(to.pointer(), host, to.bytes(), hipMemcpyHostToDevice, stream)
                )
            })
        })
    }

    /// Returns the taint that the source has at this point of the stream.
    ///
    /// # Safety
    /// `host` must have room for the view's bytes until the stream has been waited for.
    unsafe fn start_download(
        &self,
        source: &TensorBase<impl Storage, impl Kind>,
        host: *mut c_void,
    ) -> Result<Taint> {
        if source.is_empty() {
            return Ok(Taint::default());
        }
        let packed = if source.layout().is_contiguous() { None } else { Some(self.contiguous(source)?) };
        let (api, from) = (self.device().api(), packed.as_ref().map_or(source.operand(), Tensor::operand));
        self.submit(&mut [(from.buffer, Access::Read)], |stream| {
            // SAFETY: passed on to the caller.
            unsafe {
                hip!(api, hipMemcpyAsync(host, from.pointer(), from.bytes(), hipMemcpyDeviceToHost, stream))
            }?;
            Ok(from.buffer.taint())
        })
    }

    /// Has `write` fill `destination`, as packed bytes.
    pub(super) fn write_packed<T: Kind>(
        &self,
        destination: &mut TensorBase<impl StorageMut, T>,
        write: impl FnOnce(Operand) -> Result<()>,
    ) -> Result<()> {
        if destination.is_empty() {
            Ok(())
        } else if destination.layout().is_contiguous() {
            write(destination.operand())
        } else {
            let packed = self.unwritten("upload", destination.dtype(), destination.shape())?;
            write(packed.operand())?;
            self.copy(&packed, destination)
        }
    }

    /// `started` has the taint of a download.
    fn transfer_of<T: Element>(
        &self,
        buffer: Pinned<T>,
        started: Result<Option<Taint>>,
    ) -> Result<Transfer<T>> {
        let completion = self.completion(started.clone().unwrap_or_default());
        let mut transfer = Transfer { buffer: Some(buffer), completion };
        match started.and_then(|_| transfer.completion.mark()) {
            Ok(()) => Ok(transfer),
            // A copy may be in flight even after a failure.
            Err(error) => Err(transfer.fail(error)),
        }
    }
}

fn require_bytes(operation: &'static str, host_bytes: usize, layout: &Layout, dtype: DType) -> Result<()> {
    let bytes = byte_count(operation, layout.len(), dtype)?;
    require!(
        host_bytes == bytes,
        ShapeMismatch,
        operation,
        "shape {:?} of {dtype} has {bytes} bytes, the host's data {host_bytes}",
        layout.shape()
    );
    Ok(())
}

/// A copy in flight, which holds its pinned buffer. Dropping it waits; forgetting it leaks the buffer.
#[must_use = "dropping a transfer waits for it"]
pub struct Transfer<T: Element> {
    buffer: Option<Pinned<T>>,
    completion: Completion,
}

impl<T: Element> Transfer<T> {
    /// Blocks until the copy has finished, and gives the buffer back.
    ///
    /// A download fails as [`Stream::download`] does. [`Error::take_pinned`] then gives the buffer back.
    pub fn wait(mut self) -> Result<Pinned<T>> {
        match self.completion.wait().and_then(|()| self.completion.report()) {
            Ok(()) => Ok(self.take_buffer().expect("the copy has finished")),
            Err(error) => Err(self.fail(error)),
        }
    }

    fn fail(&mut self, error: Error) -> Error {
        self.take_buffer().into_iter().fold(error, Error::returning)
    }

    /// Waits for the buffer. If that fails twice it is leaked, since the device may still be using it.
    fn take_buffer(&mut self) -> Option<Pinned<T>> {
        let buffer = ManuallyDrop::new(self.buffer.take()?);
        self.completion.wait().or_else(|_| self.completion.wait()).ok()?;
        let (elements, count) = buffer.raw_parts();
        // SAFETY: the device is done with the buffer.
        unsafe { make_valid(elements, count) };
        Some(ManuallyDrop::into_inner(buffer))
    }

    /// Whether [`Transfer::wait`] would return at once.
    pub fn is_done(&self) -> Result<bool> {
        self.completion.is_done()
    }
}

impl<T: Element> Drop for Transfer<T> {
    fn drop(&mut self) {
        drop(self.take_buffer());
    }
}

impl<T: Element> fmt::Debug for Transfer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transfer<{}>", T::DTYPE)
    }
}
