use std::ops::{Deref, DerefMut};
use std::{fmt, ptr, slice};

use hip_sys::{hipHostMallocMapped, hipHostMallocPortable};

use super::handle::{Handle, Raw, Resource};
use super::{Device, hip};
use crate::types::byte_count;
use crate::{Element, Error, Result};

/// Page-locked host memory, which a device can copy at full speed while the host goes on. It is a slice.
///
/// See [`Stream::upload_async`](crate::Stream::upload_async).
pub struct Pinned<T: Element> {
    elements: Raw<T>,
    len: usize,
    _memory: Option<Handle>,
}

impl<T: Element> Pinned<T> {
    /// `len` zeros.
    pub fn zeroed(device: Device, len: usize) -> Result<Self> {
        let bytes = byte_count("pinned", len, T::DTYPE)?;
        if bytes == 0 {
            return Ok(Self { elements: Raw(ptr::dangling_mut()), len, _memory: None });
        }
        let flags = hipHostMallocPortable | hipHostMallocMapped;
        // SAFETY: the call makes a block of `bytes`, aligned for any type; zero is a value of every element
        // type.
        unsafe {
            let memory = Handle::new(device, Resource::PinnedMemory, |block| {
                hip!(device.api(), hipHostMalloc(block, bytes, flags))
            })?;
            memory.raw::<T>().write_bytes(0, len);
            Ok(Self { elements: Raw(memory.raw()), len, _memory: Some(memory) })
        }
    }

    /// A copy of `elements`.
    pub fn from_slice(device: Device, elements: &[T]) -> Result<Self> {
        let mut pinned = Self::zeroed(device, elements.len())?;
        pinned.copy_from_slice(elements);
        Ok(pinned)
    }

    /// Its start and length, without a reference to what a device may be writing.
    pub(crate) fn raw_parts(&self) -> (*mut T, usize) {
        (self.elements.0, self.len)
    }
}

impl Error {
    /// The buffer of a transfer that was refused or failed, if it holds `T`. It can be taken once.
    ///
    /// After [`IndexOutOfRange`](crate::ErrorKind::IndexOutOfRange) it holds the spoiled result. There is none only
    /// if the device can no longer be waited for, and so might still write to it.
    pub fn take_pinned<T: Element>(&self) -> Option<Pinned<T>> {
        self.take_returned()
    }
}

impl<T: Element> Deref for Pinned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: it owns these initialised elements. While a device uses them, a `Transfer` hides it.
        unsafe { slice::from_raw_parts(self.elements.0, self.len) }
    }
}

impl<T: Element> DerefMut for Pinned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { slice::from_raw_parts_mut(self.elements.0, self.len) }
    }
}

impl<T: Element> fmt::Debug for Pinned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pinned<{}> of {} elements", T::DTYPE, self.len)
    }
}
