//! Allocations, copies and fills.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::{ptr, slice};

use hip_sys::*;

use crate::runtime::{Id, Outcome, Runtime};
use crate::stream::{Stream, Work};

/// Every byte of a new block.
pub const FRESH: u8 = 0xcd;
/// Every byte of a freed block.
pub const FREED: u8 = 0xdd;

/// Freed blocks are kept, so that their addresses are not used again, until they add up to this.
const QUARANTINE_BYTES: usize = 256 << 20;

/// HIP pins a larger pageable source in place.
const MOST_STAGED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Device(usize),
    /// Pinned memory, which every device can address.
    Host,
}

#[derive(Clone, Copy)]
pub struct Block {
    start: *mut u8,
    bytes: usize,
    pub owner: Owner,
    pub freed: bool,
}

/// Blocks that are live at a reset are leaked, since their holder may still read them.
#[derive(Default)]
pub struct Memory {
    blocks: BTreeMap<usize, Block>,
    /// The addresses of freed blocks, oldest first.
    quarantine: VecDeque<usize>,
    quarantined_bytes: usize,
}

impl Memory {
    pub fn live(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values().filter(|block| !block.freed)
    }

    /// The block, live or freed, that `address` lies in.
    pub fn block_at(&self, address: usize) -> Option<Block> {
        let (start, &block) = self.blocks.range(..=address).next_back()?;
        (address - start < block.bytes).then_some(block)
    }

    fn shrink_quarantine_to(&mut self, bytes: usize) {
        while self.quarantined_bytes > bytes {
            let Some(block) = self.quarantine.pop_front().and_then(|start| self.blocks.remove(&start)) else {
                break;
            };
            self.quarantined_bytes -= block.bytes;
            // SAFETY: the block came from this table, and is now forgotten.
            unsafe { (cpu::api().hipFree)(block.start.cast()) };
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.shrink_quarantine_to(0);
    }
}

impl Runtime {
    pub fn free_bytes(&self, device: usize) -> usize {
        let on_device = self.memory.live().filter(|block| block.owner == Owner::Device(device));
        self.config.memory_bytes - on_device.map(|block| block.bytes).sum::<usize>()
    }

    pub fn allocate(&mut self, owner: Owner, bytes: usize) -> Outcome<*mut c_void> {
        self.forbid_during_capture()?;
        if bytes == 0 {
            return Ok(ptr::null_mut());
        }
        if matches!(owner, Owner::Device(device) if bytes > self.free_bytes(device)) {
            return Err(hipErrorOutOfMemory);
        }
        let (host, mut start) = (cpu::api(), ptr::null_mut());
        // SAFETY: `start` is writable, and then points to `bytes` bytes.
        unsafe {
            host.check((host.hipMalloc)(&mut start, bytes)).map_err(|Status(code)| code)?;
            start.cast::<u8>().write_bytes(FRESH, bytes);
        }
        self.memory.blocks.insert(start.addr(), Block { start: start.cast(), bytes, owner, freed: false });
        Ok(start)
    }

    pub fn free(&mut self, start: *mut c_void, pinned: bool) -> Outcome {
        if start.is_null() {
            return Ok(());
        }
        self.forbid_during_capture()?;
        let block = match self.memory.blocks.get(&start.addr()) {
            Some(block) if block.freed => {
                return self.refuse(hipErrorInvalidValue, format!("{start:p} is freed twice"));
            }
            Some(&block) if (block.owner == Owner::Host) == pinned => block,
            _ => return self.refuse(hipErrorInvalidValue, format!("{start:p} is not a block of this kind")),
        };
        let is_broken =
            |stream: &Stream| stream.capture.is_some() && block.owner == Owner::Device(stream.device);
        if self.config.free_waits && self.streams.values().any(is_broken) {
            self.violation("a free waits for every stream of its device, and one is being captured");
        }
        if self.config.free_waits {
            self.finish(|stream| pinned || block.owner == Owner::Device(stream.device));
        }
        // SAFETY: the block is still ours.
        unsafe { block.start.write_bytes(FREED, block.bytes) };
        self.memory.blocks.insert(start.addr(), Block { freed: true, ..block });
        self.memory.quarantine.push_back(start.addr());
        self.memory.quarantined_bytes += block.bytes;

        // A block that some work might still name has to stay known, or its use would go unnoticed.
        if self.queued() == 0 && self.captures.is_empty() && self.live().graphs == 0 {
            self.memory.shrink_quarantine_to(QUARANTINE_BYTES);
        }
        Ok(())
    }

    pub fn mapped(&self, host: *mut c_void) -> Outcome<*mut c_void> {
        let block =
            self.memory.block_at(host.addr()).filter(|block| block.owner == Owner::Host && !block.freed);
        block.map(|_| host).ok_or(hipErrorInvalidValue)
    }

    /// Whose memory a range is; `None` for pageable memory.
    fn owner_of(&mut self, start: *const u8, bytes: usize) -> Outcome<Option<Owner>> {
        match self.memory.block_at(start.addr()) {
            None if start.is_null() => self.refuse(hipErrorInvalidValue, "a null pointer"),
            None => Ok(None),
            Some(block) if block.freed => {
                self.refuse(hipErrorInvalidValue, format!("{start:p} is freed memory"))
            }
            Some(block) if bytes > block.bytes - (start.addr() - block.start.addr()) => self
                .refuse(hipErrorInvalidValue, format!("{bytes} bytes at {start:p} run past the block's end")),
            Some(block) => Ok(Some(block.owner)),
        }
    }

    /// Whether work on `device` may address the memory of `owner`.
    pub fn reaches(&self, device: usize, owner: Owner) -> bool {
        match owner {
            Owner::Device(other) => other == device || self.peers.contains(&(device, other)),
            Owner::Host => true,
        }
    }

    /// # Safety
    /// A range that is not the stand-in's own memory must be valid during the call.
    pub unsafe fn copy(
        &mut self,
        dst: *mut u8,
        src: *const u8,
        bytes: usize,
        kind: hipMemcpyKind,
        stream: Id,
    ) -> Outcome {
        if bytes == 0 {
            return Ok(());
        }
        let (to, from) = (self.owner_of(dst, bytes)?, self.owner_of(src, bytes)?);
        if (to.is_none() && matches!(kind, hipMemcpyHostToDevice | hipMemcpyDeviceToDevice))
            || (from.is_none() && matches!(kind, hipMemcpyDeviceToHost | hipMemcpyDeviceToDevice))
        {
            return self.refuse(hipErrorInvalidValue, "pageable memory is given as device memory");
        }
        let device = self.streams[&stream].device;
        let on_devices: Vec<Owner> =
            [to, from].into_iter().flatten().filter(|&owner| owner != Owner::Host).collect();
        if !on_devices.is_empty() && !on_devices.iter().any(|&owner| self.reaches(device, owner)) {
            self.violation(format!("a copy on device {device} involves only another device's memory"));
        }
        if (to.is_none() || from.is_none()) && self.streams[&stream].capture.is_some() {
            return self.refuse(hipErrorInvalidValue, "a graph would keep a pointer to pageable memory");
        }
        if from.is_none() && bytes > MOST_STAGED_BYTES {
            self.violation(
                "a large pageable source is pinned in place, which can hang if it is a mapped file",
            );
        }

        // A pageable source is reusable on return, though the stream may be busy. A pageable destination
        // waits.
        let work = match from {
            // SAFETY: passed on to the caller.
            None => Work::Upload { dst, staged: unsafe { slice::from_raw_parts(src, bytes) }.into() },
            Some(_) => Work::Copy { dst, src, bytes },
        };
        self.submit(stream, work)?;
        if to.is_none() { self.synchronize_stream(stream) } else { Ok(()) }
    }

    pub fn fill(&mut self, dst: *mut u8, value: u8, bytes: usize, stream: Id) -> Outcome {
        if bytes == 0 {
            return Ok(());
        }
        let device = self.streams[&stream].device;
        match self.owner_of(dst, bytes)? {
            Some(owner) if self.reaches(device, owner) => {
                self.submit(stream, Work::Fill { dst, value, bytes })
            }
            Some(_) => self.refuse(hipErrorInvalidValue, format!("{dst:p} is another device's memory")),
            None => self.refuse(hipErrorInvalidValue, "pageable memory is given as device memory"),
        }
    }
}
