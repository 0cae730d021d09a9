//! A cache of device memory over `hipMalloc`.
//!
//! `hipFree` waits for the whole device, and `hipMallocAsync` has lost data on several ROCm releases. So
//! freed blocks stay here with their uses, and whoever writes one next is ordered after those like any other
//! writer.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex};

use super::buffer::{Buffer, Owner, Uses};
use super::handle::{Handle, Resource};
use super::timeline::Timeline;
use super::{Device, fetch, hip, lock};
use crate::error::{error, require};
use crate::{ErrorKind, Result};

const SMALLEST_BLOCK: usize = 512;
/// Sizes are rounded up by at most an eighth, and at most this, so that similar requests share blocks.
const LARGEST_ROUNDING: usize = 2 << 20;

/// What a device's allocator holds, from [`Device::memory_stats`]. Bytes are those of whole blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Held by tensors and graphs.
    pub used_bytes: usize,
    /// The most that `used_bytes` has been.
    pub peak_used_bytes: usize,
    /// Kept for reuse, until [`Device::trim`].
    pub cached_bytes: usize,
    /// Requests that the cache served.
    pub reuses: u64,
    /// Requests that went to the runtime.
    pub allocations: u64,
}

pub(super) struct Block {
    memory: Handle,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Allocator(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    by_size: BTreeMap<usize, Vec<(Block, Uses)>>,
    stats: MemoryStats,
}

impl Allocator {
    /// A buffer with unspecified contents, which `timeline` is to write first.
    pub fn allocate(&self, timeline: &Arc<Timeline>, bytes: usize) -> Result<Arc<Buffer>> {
        let device = timeline.device;
        if bytes == 0 {
            return Ok(Buffer::foreign(device, 0, 0, None));
        }
        let total = device.info().memory_bytes;
        require!(
            bytes <= total,
            OutOfMemory,
            "allocate",
            "{bytes} bytes are more than the {total} of {device}"
        );
        let rounded =
            bytes.next_multiple_of((bytes.next_power_of_two() / 16).clamp(SMALLEST_BLOCK, LARGEST_ROUNDING));

        let cached = lock(&self.0).take(rounded, timeline);
        let (block, uses) = match cached {
            Some(cached) => cached,
            None => (self.fresh_block(device, rounded)?, Uses::default()),
        };
        let address = block.memory.raw::<u8>().expose_provenance() as u64;
        Ok(Buffer::new(device, address, bytes, uses, Owner::Allocator(block)))
    }

    fn fresh_block(&self, device: Device, bytes: usize) -> Result<Block> {
        // SAFETY: the call makes a block of memory.
        let malloc = || unsafe {
            Handle::new(device, Resource::Memory, |block| hip!(device.api(), hipMalloc(block, bytes)))
        };
        let is_full = |error: &crate::Error| error.kind() == ErrorKind::OutOfMemory;
        let memory = malloc().or_else(|error| {
            if is_full(&error) { device.trim().and_then(|()| malloc()) } else { Err(error) }
        });
        let stats = &mut lock(&self.0).stats;
        let memory = memory.map_err(|cause| match stats.used_bytes {
            used if is_full(&cause) => error!(
                OutOfMemory,
                "allocate", "{device} has no room for {bytes} bytes beside the {used} in use ({cause})"
            ),
            _ => cause,
        })?;
        stats.allocations += 1;
        stats.add_used(bytes);
        Ok(Block { memory, bytes })
    }

    pub fn recycle(&self, block: Block, uses: Uses) {
        let mut cache = lock(&self.0);
        cache.stats.used_bytes -= block.bytes;
        cache.put(block, uses);
    }
}

impl Cache {
    fn put(&mut self, block: Block, uses: Uses) {
        self.stats.cached_bytes += block.bytes;
        self.by_size.entry(block.bytes).or_default().push((block, uses));
    }

    /// A block up to a quarter too large; of one size, preferably one that needs no wait.
    fn take(&mut self, bytes: usize, timeline: &Arc<Timeline>) -> Option<(Block, Uses)> {
        let mut sizes = self.by_size.range_mut(bytes..=bytes + bytes / 4);
        let (&size, blocks) = sizes.find(|(_, blocks)| !blocks.is_empty())?;
        let chosen = blocks.iter().rposition(|(_, uses)| uses.is_free_for(timeline)).unwrap_or(0);
        self.stats.cached_bytes -= size;
        self.stats.reuses += 1;
        self.stats.add_used(size);
        Some(blocks.remove(chosen))
    }
}

impl MemoryStats {
    fn add_used(&mut self, bytes: usize) {
        self.used_bytes += bytes;
        self.peak_used_bytes = self.peak_used_bytes.max(self.used_bytes);
    }
}

impl Device {
    /// What this crate's allocator holds.
    pub fn memory_stats(self) -> MemoryStats {
        lock(&self.state().allocator.0).stats
    }

    /// The bytes that the runtime says are free.
    pub fn free_memory(self) -> Result<usize> {
        let _current = self.enter()?;
        // SAFETY: both pointers are places for the results.
        fetch(|free| unsafe { hip!(self.api(), hipMemGetInfo(free, &mut 0)) })
    }

    /// Gives the cached memory back to the runtime, after waiting for the work that last used it.
    ///
    /// This also happens when an allocation finds the device full. During a capture on the device, the memory
    /// goes back only when that ends.
    pub fn trim(self) -> Result<()> {
        let cache = &self.state().allocator.0;
        let cached = {
            let mut cache = lock(cache);
            cache.stats.cached_bytes = 0;
            mem::take(&mut cache.by_size)
        };
        let mut result = Ok(());
        for (block, uses) in cached.into_values().flatten() {
            if let Err(error) = uses.wait() {
                lock(cache).put(block, uses);
                result = Err(error);
            }
        }
        result
    }
}
