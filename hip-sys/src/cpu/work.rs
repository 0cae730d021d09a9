//! What a stream does, and what a graph keeps to do later.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::{Kernel, pool};

/// Launches of up to this many blocks are over before another thread could wake and help.
const INLINE_BLOCKS: usize = 8;
/// Likewise for copies and fills, in bytes.
const INLINE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub enum Work {
    Copy { dst: *mut u8, src: *const u8, bytes: usize },
    Fill { dst: *mut u8, value: u8, bytes: usize },
    Launch(Launch, Argument),
}

// SAFETY: the pointers are to device memory, which belongs to no thread; only `run` follows them.
unsafe impl Send for Work {}
// SAFETY: as above.
unsafe impl Sync for Work {}

impl Work {
    /// # Safety
    /// All memory that the work touches must be valid, and not in use elsewhere.
    pub unsafe fn run(&self) {
        // SAFETY: the caller vouches for the whole, and the threads take disjoint parts of it.
        unsafe {
            match *self {
                Self::Copy { dst, src, bytes } if dst.addr().abs_diff(src.addr()) < bytes => {
                    dst.copy_from(src, bytes)
                }
                Self::Copy { dst, src, bytes } => pool::spread(bytes, INLINE_BYTES, &|part| {
                    dst.add(part.start).copy_from_nonoverlapping(src.add(part.start), part.len());
                }),
                Self::Fill { dst, value, bytes } => {
                    pool::spread(bytes, INLINE_BYTES, &|part| {
                        dst.add(part.start).write_bytes(value, part.len())
                    });
                }
                Self::Launch(launch, ref argument) => launch.run(argument.as_ptr()),
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub kernel: Kernel,
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
}

impl Launch {
    /// # Safety
    /// `argument` must be the kernel's, and fit for this grid.
    pub unsafe fn run(self, argument: *const c_void) {
        // SAFETY: the blocks of a launch may run at once, and only read its argument.
        unsafe {
            pool::spread(self.blocks as usize, INLINE_BLOCKS, &|blocks| {
                (self.kernel.run)(
                    argument,
                    blocks.start as u32,
                    blocks.end as u32,
                    self.threads,
                    self.shared_bytes,
                );
            });
        }
    }
}

/// A copy of a kernel's argument, aligned to 16 bytes, for a launch that runs after its call has returned.
#[derive(Clone, Debug)]
pub struct Argument(Box<[Chunk]>);

#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
struct Chunk(MaybeUninit<[u8; 16]>);

impl Argument {
    /// Copies the argument of `kernel`.
    ///
    /// # Safety
    /// `argument` must be readable for `kernel.argument_bytes`.
    pub unsafe fn copy(kernel: &Kernel, argument: *const c_void) -> Self {
        let bytes = kernel.argument_bytes;
        let mut chunks = vec![Chunk(MaybeUninit::zeroed()); bytes.div_ceil(size_of::<Chunk>())];
        // SAFETY: the chunks cover `bytes`, and the caller vouches for the source.
        unsafe { chunks.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(argument.cast(), bytes) };
        Self(chunks.into())
    }

    /// The copy's address.
    pub fn as_ptr(&self) -> *const c_void {
        self.0.as_ptr().cast()
    }
}
