//! Copies between the host and a device, and between devices.
//!
//! The runtime copies only packed bytes, so any other view passes through a packed tensor on its device.

use std::ffi::c_void;
use std::{fmt, mem};

use hip_sys::{hipMemcpyDeviceToDevice, hipMemcpyDeviceToHost, hipMemcpyHostToDevice};

use super::copy::require_copyable;
use crate::error::require;
use crate::runtime::{Completion, hip};
use crate::tensor::{Operand, byte_count, with_capacity};
use crate::types::{bytes_of, make_valid};
use crate::{
    Access, DType, Dyn, Element, Kind, Layout, Pinned, Result, Storage, StorageMut, Stream, Tensor,
    TensorBase,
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
        self.settle(unsafe { self.start_upload(bytes.as_ptr().cast(), destination) })
    }

    /// The elements of any view, in row-major order. It waits for the stream.
    pub fn download<T: Element>(&self, source: &TensorBase<impl Storage, T>) -> Result<Vec<T>> {
        self.download_as(source)
    }

    /// [`Stream::download`], as little-endian bytes.
    pub fn download_bytes(&self, source: &TensorBase<impl Storage, impl Kind>) -> Result<Vec<u8>> {
        self.download_as(source)
    }

    /// [`Stream::download`], into a slice of the same length.
    pub fn download_into<T: Element>(
        &self,
        source: &TensorBase<impl Storage, T>,
        elements: &mut [T],
    ) -> Result<()> {
        self.check_transfer("download", size_of_val(elements), source.operand())?;
        // SAFETY: the sizes agree, and the slice is borrowed until the copy has been waited for.
        let result = self.settle(unsafe { self.start_download(source, elements.as_mut_ptr().cast()) });
        // SAFETY: the elements are initialised and writable. Even a failed copy may have written some.
        unsafe { make_valid(elements.as_mut_ptr(), elements.len()) };
        result
    }

    /// Starts an upload, and returns at once. [`Transfer::wait`] gives the buffer back.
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
        self.check_destination("upload_async", size_of_val(&*source), destination)?;
        // SAFETY: the sizes agree, and the transfer keeps the buffer until the copy has finished.
        let started = unsafe { self.start_upload(source.as_ptr().cast(), destination) };
        self.transfer_of(source, started)
    }

    /// Starts a download, and returns at once. [`Transfer::wait`] gives the buffer back, filled.
    pub fn download_async<T: Element>(
        &self,
        source: &TensorBase<impl Storage, T>,
        destination: Pinned<T>,
    ) -> Result<Transfer<T>> {
        self.check_transfer("download_async", size_of_val(&*destination), source.operand())?;
        // SAFETY: as for `upload_async`.
        let started = unsafe { self.start_download(source, destination.raw_parts().0.cast()) };
        self.transfer_of(destination, started)
    }

    /// A packed copy, on this stream's device, of a view on any device.
    ///
    /// Between platforms the bytes pass through the host, and the call waits for them.
    ///
    /// ```
    /// # use hip_tensor::Device;
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let cpu = "cpu".parse::<Device>()?.stream()?;
    /// let x = cpu.upload(&[1, 2, 3], [3])?;
    /// assert_eq!(stream.download(&stream.fetch(&x.flip([0])?)?)?, [3, 2, 1]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn fetch<T: Kind>(&self, source: &TensorBase<impl Storage, T>) -> Result<Tensor<T>> {
        if source.device() != self.device() {
            self.require_no_capture("fetch")?;
        }
        let mut tensor = self.unwritten("fetch", source.dtype(), source.shape())?;
        self.fetch_into(source, &mut tensor).map(|()| tensor)
    }

    /// [`Stream::fetch`], into any view of the same shape on this stream's device.
    pub fn fetch_into<T: Kind>(
        &self,
        source: &TensorBase<impl Storage, T>,
        destination: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        let (here, there) = (self.device(), source.device());
        if here == there {
            return self.copy(source, destination);
        }
        require_copyable("fetch", source.operand(), destination.operand())?;
        let bytes = byte_count("fetch", source.len(), source.dtype())?;
        self.check_destination("fetch", bytes, destination)?;
        if !here.shares_runtime_with(there) {
            return self.upload_bytes_into(&there.stream()?.download_bytes(source)?, destination);
        }
        let packed =
            if source.layout().is_contiguous() { None } else { Some(there.stream()?.contiguous(source)?) };
        let from = packed.as_ref().map_or(source.operand(), Tensor::operand);
        let [here_ordinal, there_ordinal] = [here, there].map(|device| device.info().ordinal as i32);
        self.write_packed(destination, |to| {
            // SAFETY: both sides are packed, and have `bytes`.
            self.submit(&mut [(from.buffer, Access::Read), (to.buffer, Access::Write)], |stream| unsafe {
                hip!(
                    here.api(),
                    hipMemcpyPeerAsync(
                        to.pointer(),
                        here_ordinal,
                        from.pointer(),
                        there_ordinal,
                        bytes,
                        stream
                    )
                )
            })
        })
    }

    /// Copies between two contiguous views with the runtime's own `hipMemcpyAsync`: the yardstick of speed.
    pub fn memcpy<T: Kind>(
        &self,
        source: &TensorBase<impl Storage, T>,
        destination: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        require_copyable("memcpy", source.operand(), destination.operand())?;
        let (from, to) = (source.operand(), destination.operand());
        require!(
            from.layout.is_contiguous() && to.layout.is_contiguous(),
            NeedsContiguous,
            "memcpy",
            "both views must be contiguous; `copy` takes any"
        );
        require!(
            !from.footprint().may_overlap(&to.footprint()),
            Aliased,
            "memcpy",
            "the source and the destination overlap"
        );
        let mut touched = [(from.buffer, Access::Read), (to.buffer, Access::Write)];
        self.require_device("memcpy", &touched)?;
        // SAFETY: both sides are packed, disjoint and of one size.
        unsafe { self.copy_bytes(&mut touched, to.pointer(), from.pointer(), from, hipMemcpyDeviceToDevice) }
    }

    fn check_transfer(&self, operation: &'static str, host_bytes: usize, view: Operand) -> Result<()> {
        self.require_no_capture(operation)?;
        self.require_device(operation, &[(view.buffer, Access::Read)])?;
        require_bytes(operation, host_bytes, view.layout, view.dtype)
    }

    /// Also refuses, before anything is copied, a view that [`Stream::write_packed`] could not write.
    fn check_destination<T: Kind>(
        &self,
        operation: &'static str,
        bytes: usize,
        destination: &mut TensorBase<impl StorageMut, T>,
    ) -> Result<()> {
        self.check_transfer(operation, bytes, destination.operand())?;
        destination.layout().require_writable(operation)
    }

    /// `U` is the element type, or `u8`.
    fn download_as<U: Element>(&self, source: &TensorBase<impl Storage, impl Kind>) -> Result<Vec<U>> {
        let bytes = byte_count("download", source.len(), source.dtype())?;
        self.check_transfer("download", bytes, source.operand())?;
        let count = bytes / size_of::<U>();
        let mut elements = with_capacity::<U>("download", count)?;
        // SAFETY: there is room for `bytes`, the copy is waited for, and if it succeeds it has written them
        // all.
        unsafe {
            self.settle(self.start_download(source, elements.as_mut_ptr().cast()))?;
            make_valid(elements.as_mut_ptr(), count);
            elements.set_len(count);
        }
        Ok(elements)
    }

    /// # Safety
    /// `host` must hold the view's bytes until the stream has been waited for.
    unsafe fn start_upload(
        &self,
        host: *const c_void,
        destination: &mut TensorBase<impl StorageMut, impl Kind>,
    ) -> Result<()> {
        // SAFETY: passed on to the caller.
        self.write_packed(destination, |to| unsafe {
            self.copy_bytes(&mut [(to.buffer, Access::Write)], to.pointer(), host, to, hipMemcpyHostToDevice)
        })
    }

    /// # Safety
    /// `host` must have room for the view's bytes until the stream has been waited for.
    unsafe fn start_download(
        &self,
        source: &TensorBase<impl Storage, impl Kind>,
        host: *mut c_void,
    ) -> Result<()> {
        let packed = if source.layout().is_contiguous() { None } else { Some(self.contiguous(source)?) };
        let from = packed.as_ref().map_or(source.operand(), Tensor::operand);
        // SAFETY: passed on to the caller.
        unsafe {
            self.copy_bytes(
                &mut [(from.buffer, Access::Read)],
                host,
                from.pointer(),
                from,
                hipMemcpyDeviceToHost,
            )
        }
    }

    /// Has `write` fill `destination`, as packed bytes.
    fn write_packed<T: Kind>(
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

    /// # Safety
    /// `to` and `from` must each have the bytes of `sized` until the copy has finished.
    unsafe fn copy_bytes(
        &self,
        touched: &mut [crate::runtime::Touch],
        to: *mut c_void,
        from: *const c_void,
        sized: Operand,
        kind: u32,
    ) -> Result<()> {
        match sized.layout.len() * sized.dtype.size() {
            0 => Ok(()),
            // SAFETY: passed on to the caller.
            bytes => self.submit(touched, |stream| unsafe {
                hip!(self.device().api(), hipMemcpyAsync(to, from, bytes, kind, stream))
            }),
        }
    }

    fn transfer_of<T: Element>(&self, buffer: Pinned<T>, started: Result<()>) -> Result<Transfer<T>> {
        // A copy may be in flight even after a failure, so the transfer's `Drop` disposes of the buffer.
        let transfer = Transfer { buffer: Some(buffer), completion: self.completion() };
        started.and_then(|()| transfer.completion.mark()).map(|()| transfer)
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
    /// Like any wait, it reports an index out of range. An error gives up the buffer.
    pub fn wait(mut self) -> Result<Pinned<T>> {
        self.completion.wait()?;
        self.completion.report()?;
        let buffer = self.buffer.take().expect("only this takes the buffer");
        let (elements, count) = buffer.raw_parts();
        // SAFETY: the device is done with the buffer.
        unsafe { make_valid(elements, count) };
        Ok(buffer)
    }

    /// Whether [`Transfer::wait`] would return at once.
    pub fn is_done(&self) -> Result<bool> {
        self.completion.is_done()
    }
}

impl<T: Element> Drop for Transfer<T> {
    fn drop(&mut self) {
        if self.completion.wait().or_else(|_| self.completion.wait()).is_err() {
            // The device may still be using it.
            mem::forget(self.buffer.take());
        }
    }
}

impl<T: Element> fmt::Debug for Transfer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transfer<{}>", T::DTYPE)
    }
}
