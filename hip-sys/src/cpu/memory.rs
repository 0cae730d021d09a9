//! Allocations and copies. Device memory and pinned memory are both the heap.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use std::sync::{LazyLock, Mutex};

use super::work::Work;
use super::{device, lock, stream};
use crate::api::reply;
use crate::bindings::*;

/// What `hipMalloc` guarantees on a GPU.
const ALIGNMENT: usize = 256;

struct Heap {
    /// Each live block, by address.
    blocks: BTreeMap<usize, Layout>,
    bytes_in_use: usize,
}

static HEAP: Mutex<Heap> = Mutex::new(Heap { blocks: BTreeMap::new(), bytes_in_use: 0 });

/// The memory that this process can have.
pub fn capacity() -> usize {
    static CAPACITY: LazyLock<usize> = LazyLock::new(|| os::memory_limit().unwrap_or(isize::MAX as usize));
    *CAPACITY
}

fn allocate(bytes: usize) -> Result<*mut c_void, hipError_t> {
    if bytes == 0 {
        return Ok(ptr::null_mut());
    }
    let mut heap = lock(&HEAP);
    // The system may grant more than it has, and kill the process when the pages are touched.
    if bytes > capacity() - heap.bytes_in_use {
        return Err(hipErrorOutOfMemory);
    }
    // The size is not rounded up, so that a sanitizer sees an overrun of even one byte.
    let layout = Layout::from_size_align(bytes, ALIGNMENT).map_err(|_| hipErrorOutOfMemory)?;
    // SAFETY: the size is not zero.
    let block = unsafe { alloc::alloc(layout) };
    if block.is_null() {
        return Err(hipErrorOutOfMemory);
    }
    os::prefer_huge_pages(block, bytes);
    heap.blocks.insert(block.addr(), layout);
    heap.bytes_in_use += bytes;
    Ok(block.cast())
}

pub unsafe extern "C" fn hipMalloc(block: *mut *mut c_void, bytes: usize) -> hipError_t {
    // SAFETY: HIP's contract makes `block` writable or null.
    if block.is_null() { hipErrorInvalidValue } else { unsafe { reply(block, allocate(bytes)) } }
}

pub unsafe extern "C" fn hipHostMalloc(block: *mut *mut c_void, bytes: usize, _flags: c_uint) -> hipError_t {
    // SAFETY: the contract is the same.
    unsafe { hipMalloc(block, bytes) }
}

pub unsafe extern "C" fn hipFree(block: *mut c_void) -> hipError_t {
    if block.is_null() {
        return hipSuccess;
    }
    let mut heap = lock(&HEAP);
    let Some(layout) = heap.blocks.remove(&block.addr()) else { return hipErrorInvalidValue };
    heap.bytes_in_use -= layout.size();
    drop(heap);
    // SAFETY: the block was live, and allocated with this layout.
    unsafe { alloc::dealloc(block.cast(), layout) };
    hipSuccess
}

pub unsafe extern "C" fn hipMemGetInfo(free: *mut usize, total: *mut usize) -> hipError_t {
    let in_use = lock(&HEAP).bytes_in_use;
    // SAFETY: HIP's contract makes both writable or null.
    unsafe {
        match reply(free, Ok(capacity() - in_use)) {
            hipSuccess => reply(total, Ok(capacity())),
            code => code,
        }
    }
}

pub unsafe extern "C" fn hipHostGetDevicePointer(
    mapped: *mut *mut c_void,
    host: *mut c_void,
    _flags: c_uint,
) -> hipError_t {
    // SAFETY: HIP's contract makes `mapped` writable or null.
    unsafe { reply(mapped, Ok(host)) }
}

pub unsafe extern "C" fn hipMemcpyAsync(
    dst: *mut c_void,
    src: *const c_void,
    bytes: usize,
    _kind: hipMemcpyKind,
    stream: hipStream_t,
) -> hipError_t {
    match bytes {
        0 => hipSuccess,
        _ if dst.is_null() || src.is_null() => hipErrorInvalidValue,
        // SAFETY: HIP's contract keeps the stream live, and both ranges valid until the copy has run.
        _ => unsafe { stream::submit(stream, Work::Copy { dst: dst.cast(), src: src.cast(), bytes }) },
    }
}

pub unsafe extern "C" fn hipMemcpyPeerAsync(
    dst: *mut c_void,
    dst_ordinal: c_int,
    src: *const c_void,
    src_ordinal: c_int,
    bytes: usize,
    stream: hipStream_t,
) -> hipError_t {
    match device::check(dst_ordinal).and(device::check(src_ordinal)) {
        // SAFETY: the contract is the same.
        Ok(()) => unsafe { hipMemcpyAsync(dst, src, bytes, hipMemcpyDeviceToDevice, stream) },
        Err(code) => code,
    }
}

pub unsafe extern "C" fn hipMemsetAsync(
    dst: *mut c_void,
    value: c_int,
    bytes: usize,
    stream: hipStream_t,
) -> hipError_t {
    match bytes {
        0 => hipSuccess,
        _ if dst.is_null() => hipErrorInvalidValue,
        // SAFETY: HIP's contract keeps the stream live, and the range valid until it has been filled.
        _ => unsafe { stream::submit(stream, Work::Fill { dst: dst.cast(), value: value as u8, bytes }) },
    }
}

#[cfg(target_os = "linux")]
mod os {
    use std::fs;

    /// The machine's memory, or the container's share of it.
    pub fn memory_limit() -> Option<usize> {
        // SAFETY: sysconf has no preconditions.
        let (pages, page_bytes) =
            unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
        let physical = usize::try_from(pages).ok()?.checked_mul(usize::try_from(page_bytes).ok()?)?;
        let cgroup_limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
            .into_iter()
            .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok());
        Some(cgroup_limits.fold(physical, usize::min))
    }

    /// With small pages, a strided walk over a large block misses the TLB at every step.
    pub fn prefer_huge_pages(block: *mut u8, bytes: usize) {
        const HUGE_PAGE: usize = 2 << 20;
        let lead = block.addr().next_multiple_of(HUGE_PAGE) - block.addr();
        let whole_pages = bytes.saturating_sub(lead) / HUGE_PAGE;
        if whole_pages > 0 {
            // SAFETY: the range lies inside the block, and the advice changes no contents. It may be refused.
            unsafe { libc::madvise(block.add(lead).cast(), whole_pages * HUGE_PAGE, libc::MADV_HUGEPAGE) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    pub fn memory_limit() -> Option<usize> {
        None
    }

    pub fn prefer_huge_pages(_block: *mut u8, _bytes: usize) {}
}
