//! Words of pinned memory in which a kernel reports an index out of range.

use std::collections::HashMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::timeline::Timeline;
use super::{Device, Pinned, fetch, hip, lock};
use crate::Result;
use crate::error::require;

const PAGE_WORDS: usize = 1024;

/// The word as the host sees it, and its address on the device.
type Word = (&'static AtomicU32, u64);

#[derive(Default)]
pub(super) struct Flags {
    spare: Mutex<Vec<Word>>,
    /// By stream: a borrowed stream's work outlives each handle to it.
    borrowed: Mutex<HashMap<usize, Arc<Flag>>>,
}

/// No kernel may still have its address when it is dropped.
pub(super) struct Flag {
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
        // SAFETY: the page is never freed, and from now on its words are used only through these.
        let word =
            |index| (unsafe { AtomicU32::from_ptr(host.add(index)) }, (address.addr() + 4 * index) as u64);
        lock(&self.spare).extend((0..PAGE_WORDS).map(word));
        Ok(())
    }

    pub fn take(&self, device: Device) -> Result<Arc<Flag>> {
        loop {
            let spare = lock(&self.spare).pop();
            match spare {
                Some(word) => return Ok(Arc::new(Flag { device, word })),
                None => self.reserve(device)?,
            }
        }
    }

    pub fn of_borrowed(&self, device: Device, stream: usize) -> Result<Arc<Flag>> {
        let mut borrowed = lock(&self.borrowed);
        let flag = borrowed.get(&stream).cloned().map_or_else(|| self.take(device), Ok)?;
        Ok(borrowed.entry(stream).or_insert(flag).clone())
    }
}

impl Flag {
    pub fn device_address(&self) -> u64 {
        self.word.1
    }

    /// Whether it was raised.
    fn lower(&self) -> bool {
        self.word.0.swap(0, Relaxed) != 0
    }
}

impl Drop for Flag {
    fn drop(&mut self) {
        self.lower();
        lock(&self.device.state().flags.spare).push(self.word);
    }
}

/// The flags that a stream's next wait looks at, each with the last submission that may raise it.
#[derive(Default)]
pub(super) struct Watched(Mutex<Vec<(Arc<Flag>, u64)>>);

impl Watched {
    /// The last submission that may raise a stream's own flag.
    pub const ALWAYS: u64 = u64::MAX;

    pub fn add(&self, flag: &Arc<Flag>, until: u64) {
        let mut watched = lock(&self.0);
        match watched.iter_mut().find(|(known, _)| Arc::ptr_eq(known, flag)) {
            Some((_, last)) => *last = until.max(*last),
            None => watched.push((flag.clone(), until)),
        }
    }

    /// A graph's flag is let go once its replay has finished: a later error is that of another stream.
    pub fn report(&self, timeline: &Timeline) -> Result<()> {
        let mut is_raised = false;
        lock(&self.0).retain(|(flag, until)| {
            // Asked first, or a kernel could raise the flag between the two.
            let may_be_raised_later = !timeline.has_completed(*until);
            is_raised |= flag.lower();
            may_be_raised_later
        });
        require!(
            !is_raised,
            IndexOutOfRange,
            "synchronize",
            "an index_select or index_copy met an index out of range, and skipped it"
        );
        Ok(())
    }
}
