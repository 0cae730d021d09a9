//! Words of pinned memory that a kernel sets when it meets an index out of range.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::{Device, Pinned, fetch, hip, lock};
use crate::Result;

/// Flags are allocated this many at a time: more than a driver lets a stream have in flight.
const PAGE_WORDS: usize = 4096;

/// The word as the host sees it, and its address on the device.
type Word = (&'static AtomicU32, u64);

/// A device's flags that are not in use. All are lowered.
#[derive(Default)]
pub(super) struct Flags(Mutex<Vec<Word>>);

/// Dropping it lets another operation have it, so no kernel that is still to run may have its address.
pub(crate) struct Flag {
    device: Device,
    word: Word,
}

impl Flags {
    pub fn reserve(&self, device: Device) -> Result<()> {
        let mut page = Pinned::<u32>::zeroed(device, PAGE_WORDS)?;
        let host = page.as_mut_ptr();
        let _current = device.enter()?;
        // SAFETY: the page is pinned and mapped, and the pointer is a place for the result.
        let address =
            fetch(|mapped| unsafe { hip!(device.api(), hipHostGetDevicePointer(mapped, host.cast(), 0)) })?;
        std::mem::forget(page);
        let word = |index| {
            // SAFETY: the page is never freed, and from now on its words are used only through these.
            let on_host = unsafe { AtomicU32::from_ptr(host.add(index)) };
            (on_host, (address.expose_provenance() + index * size_of::<u32>()) as u64)
        };
        lock(&self.0).extend((0..PAGE_WORDS).map(word));
        Ok(())
    }
}

impl Flag {
    pub(super) fn new(device: Device) -> Result<Self> {
        let flags = &device.state().flags;
        loop {
            let spare = lock(&flags.0).pop();
            match spare {
                Some(word) => return Ok(Self { device, word }),
                None => flags.reserve(device)?,
            }
        }
    }

    pub(super) fn device_address(&self) -> u64 {
        self.word.1
    }

    /// Lowers it, and returns whether it was raised.
    pub(super) fn lower(&self) -> bool {
        self.word.0.swap(0, Relaxed) != 0
    }
}

impl Drop for Flag {
    fn drop(&mut self) {
        self.lower();
        lock(&self.device.state().flags.0).push(self.word);
    }
}
