//! A cache of device memory over `hipMalloc`.
//!
//! `hipFree` waits for the whole device, and `hipMallocAsync` has lost data on several ROCm releases. So
//! freed blocks stay here, each with the record of its last uses. The next tensor's first write then waits for
//! those on the device, as any write would.
//!
//! Blocks are never split, so a tensor that keeps growing leaves a trail of blocks that are too small. Two rules
//! bound that, and still let a loop over many sizes settle on one set of blocks. Both group sizes by *octave*, the
//! range between two powers of two:
//!
//! - While more is cached than was ever in use, a request is rounded up to the largest that its octave has seen.
//! - Before the total would pass [`MOST_TIMES_PEAK`], blocks are freed: first those that their octave has outgrown.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::{Arc, Mutex};

use super::buffer::{Buffer, Owner, Uses};
use super::handle::{Handle, Resource};
use super::timeline::Timeline;
use super::{Device, fetch, hip, lock};
use crate::error::{error, require};
use crate::{ErrorKind, Result};

/// Every block is a multiple of this, so that small tensors share one size.
const SMALLEST_BLOCK: usize = 512;
/// Sizes are rounded up by at most an eighth, and at most this, so that similar requests share blocks.
const LARGEST_ROUNDING: usize = 2 << 20;
/// The allocator holds at most this many times the most that tensors have needed at once.
const MOST_TIMES_PEAK: usize = 4;
/// How many of the last blocks freed are searched for one that needs no wait. Searching all would be quadratic.
const MOST_SEARCHED: usize = 16;

/// What a device's allocator holds, from [`Device::memory_stats`]. Bytes are those of whole blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Held by tensors and graphs.
    pub used_bytes: usize,
    /// The most that `used_bytes` has been.
    pub peak_used_bytes: usize,
    /// Kept for reuse: at most four times the peak.
    pub cached_bytes: usize,
    /// Requests that the cache served.
    pub reuses: u64,
    /// Requests that went to the runtime.
    pub allocations: u64,
}

pub(super) struct Block {
    memory: Handle,
    pub bytes: usize,
    /// What its present user asked for.
    needed_bytes: usize,
}

#[derive(Default)]
pub(super) struct Allocator(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    by_size: BTreeMap<usize, Bin>,
    /// The largest request of each octave, by the power of two that ends the octave.
    largest: BTreeMap<usize, usize>,
    stats: MemoryStats,
    needed_bytes: usize,
    peak_needed_bytes: usize,
}

/// The free blocks of one size, oldest first.
#[derive(Default)]
struct Bin {
    blocks: VecDeque<(Block, Uses)>,
    /// The number of requests that there had been when a block last came back.
    last_used: u64,
}

impl Allocator {
    /// A buffer with unspecified contents, which `timeline` is to write first.
    pub fn allocate(&self, timeline: &Arc<Timeline>, bytes: usize) -> Result<Arc<Buffer>> {
        let (device, info) = (timeline.device, timeline.device.info());
        if bytes == 0 {
            return Ok(Buffer::foreign(device, 0, 0, None));
        }
        let total = info.memory_bytes;
        // An APU may have far more than HIP reports as its total (ROCm/hip#3892).
        require!(
            bytes <= total || info.is_integrated && info.is_amd_gpu(),
            OutOfMemory,
            "allocate",
            "{bytes} bytes are more than the {total} of {device}"
        );
        // A sixteenth of the next power of two is at most an eighth of the size.
        let step = (bytes.next_power_of_two() / 16).clamp(SMALLEST_BLOCK, LARGEST_ROUNDING);
        let (rounded, needed) = (bytes.next_multiple_of(step), bytes.max(SMALLEST_BLOCK));

        let cached = lock(&self.0).reuse(rounded, needed, timeline);
        let (block, uses) = match cached {
            Some(cached) => cached,
            None => (self.fresh_block(device, rounded, needed)?, Uses::default()),
        };
        let address = block.memory.raw::<u8>().expose_provenance() as u64;
        Ok(Buffer::new(device, address, bytes, uses, Owner::Allocator(block)))
    }

    fn fresh_block(&self, device: Device, rounded: usize, needed_bytes: usize) -> Result<Block> {
        let roomy = lock(&self.0).roomy_size(rounded);
        let surplus = lock(&self.0).take_surplus(roomy, needed_bytes);
        self.free(surplus)?;
        let malloc = |bytes| {
            // SAFETY: the call makes a block of memory.
            let memory = unsafe {
                Handle::new(device, Resource::Memory, |block| hip!(device.api(), hipMalloc(block, bytes)))
            };
            memory.map(|memory| Block { memory, bytes, needed_bytes })
        };
        let block = malloc(roomy)
            .or_else(|error| if is_full(&error) && roomy > rounded { malloc(rounded) } else { Err(error) });
        let mut cache = lock(&self.0);
        let block = block.map_err(|cause| match cache.stats.used_bytes {
            used if is_full(&cause) => error!(
                OutOfMemory,
                "allocate", "{device} has no room for {rounded} bytes beside the {used} in use ({cause})"
            ),
            _ => cause,
        })?;
        cache
            .largest
            .entry(rounded.next_power_of_two())
            .and_modify(|size| *size = rounded.max(*size))
            .or_insert(rounded);
        cache.stats.allocations += 1;
        cache.count_as_used(&block);
        Ok(block)
    }

    pub fn recycle(&self, block: Block, uses: Uses) {
        let mut cache = lock(&self.0);
        cache.stats.used_bytes -= block.bytes;
        cache.needed_bytes -= block.needed_bytes;
        cache.put(block, uses);
    }

    /// Frees each block after its last use. One that cannot be waited for goes back to the cache.
    fn free(&self, blocks: impl IntoIterator<Item = (Block, Uses)>) -> Result<()> {
        let mut result = Ok(());
        for (block, uses) in blocks {
            if let Err(error) = uses.wait() {
                lock(&self.0).put(block, uses);
                result = Err(error);
            }
        }
        result
    }

    fn free_cache(&self) -> Result<()> {
        let bins = {
            let mut cache = lock(&self.0);
            cache.stats.cached_bytes = 0;
            cache.largest.clear();
            mem::take(&mut cache.by_size)
        };
        self.free(bins.into_values().flat_map(|bin| bin.blocks))
    }
}

fn is_full(error: &crate::Error) -> bool {
    error.kind() == ErrorKind::OutOfMemory
}

impl Cache {
    fn put(&mut self, block: Block, uses: Uses) {
        self.stats.cached_bytes += block.bytes;
        let bin = self.by_size.entry(block.bytes).or_default();
        bin.last_used = self.stats.reuses + self.stats.allocations;
        bin.blocks.push_back((block, uses));
    }

    /// The smallest block that fits, if it is at most a quarter too large or of the roomy size. Of that size, one
    /// that needs no wait is preferred.
    fn reuse(
        &mut self,
        bytes: usize,
        needed_bytes: usize,
        timeline: &Arc<Timeline>,
    ) -> Option<(Block, Uses)> {
        let most = self.roomy_size(bytes).max(bytes + bytes / 4);
        let mut bins = self.by_size.range_mut(bytes..=most);
        let (&size, Bin { blocks, .. }) = bins.find(|(_, bin)| !bin.blocks.is_empty())?;
        let chosen =
            (0..blocks.len()).rev().take(MOST_SEARCHED).find(|&index| blocks[index].1.is_free_for(timeline));
        let (block, uses) =
            chosen.and_then(|index| blocks.swap_remove_back(index)).or_else(|| blocks.pop_front())?;
        let block = Block { needed_bytes, ..block };
        self.stats.cached_bytes -= size;
        self.stats.reuses += 1;
        self.count_as_used(&block);
        Some((block, uses))
    }

    fn largest_in_octave(&self, bytes: usize) -> usize {
        self.largest.get(&bytes.next_power_of_two()).map_or(bytes, |&largest| largest.max(bytes))
    }

    /// The size of block that a request for `bytes` is to get.
    fn roomy_size(&self, bytes: usize) -> usize {
        if self.stats.cached_bytes > self.peak_needed_bytes { self.largest_in_octave(bytes) } else { bytes }
    }

    /// The blocks that must go before one of `bytes` is added.
    fn take_surplus(&mut self, bytes: usize, needed_bytes: usize) -> Vec<(Block, Uses)> {
        let peak = self.peak_needed_bytes.max(self.needed_bytes.saturating_add(needed_bytes));
        let room =
            peak.saturating_mul(MOST_TIMES_PEAK).saturating_sub(self.stats.used_bytes.saturating_add(bytes));
        let mut surplus = Vec::new();
        while self.stats.cached_bytes > room {
            let is_outgrown = |size: usize| size < self.largest_in_octave(size);
            let stalest = self.by_size.iter().min_by_key(|&(&size, bin)| (!is_outgrown(size), bin.last_used));
            let Some((&size, _)) = stalest else { break };
            let mut bin = self.by_size.remove(&size).unwrap_or_default();
            let count = (self.stats.cached_bytes - room).div_ceil(size).min(bin.blocks.len());
            surplus.extend(bin.blocks.drain(..count));
            self.stats.cached_bytes -= count * size;
            self.by_size.extend((!bin.blocks.is_empty()).then_some((size, bin)));
        }
        surplus
    }

    fn count_as_used(&mut self, block: &Block) {
        self.stats.used_bytes += block.bytes;
        self.stats.peak_used_bytes = self.stats.peak_used_bytes.max(self.stats.used_bytes);
        self.needed_bytes += block.needed_bytes;
        self.peak_needed_bytes = self.peak_needed_bytes.max(self.needed_bytes);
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

    /// Gives the cached memory back to the runtime, after waiting for the work that last used it. So it does with
    /// the streams and pinned buffers that the library keeps for its own use.
    ///
    /// During a capture on the device, the memory goes back only when that ends. There is no need to call this to
    /// make room: the cache is freed whenever this crate finds the device full.
    pub fn trim(self) -> Result<()> {
        self.state().spares.clear();
        self.state().allocator.free_cache()
    }

    /// Calls `allocate`. If that runs out of memory, it frees the cache, even during a capture, and calls it again.
    pub(crate) fn making_room<R>(self, mut allocate: impl FnMut() -> Result<R>) -> Result<R> {
        match allocate() {
            Err(error) if is_full(&error) => {
                self.state().allocator.free_cache()?;
                self.state().captures.interrupt();
                allocate()
            }
            result => result,
        }
    }
}
