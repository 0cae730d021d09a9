//! Large uploads on AMD, which pass through pinned buffers.
//!
//! HIP would pin the caller's pages instead. Where those are a mapped file's, that is reported to crawl or hang
//! (ROCm/rocm-systems#10962).

use std::sync::Mutex;
use std::{mem, thread};

use hip_sys::{hipEventDisableTiming, hipMemcpyHostToDevice};

use super::{Event, Pinned, Stream, Touch, fetch, hip, lock, pointer};
use crate::Result;

/// HIP stages uploads of up to this size itself. It is also the size of our chunks: small enough to stay in a
/// core's cache, and large enough to hide the cost of a call.
const CHUNK_BYTES: usize = 1 << 20;
/// From this size, our threads and buffers beat the runtime's own staging. On an H200 they ran at 0.6 of its rate
/// for 4 MiB, 0.9 for 8, 1.4 for 16, and 3 or more from 64.
const LEAST_THREADED_BYTES: usize = 16 << 20;
/// One core copies about 10 GB/s, and PCIe 5 carries 50.
const MOST_THREADS: usize = 8;
/// Copying this much takes several times as long as starting a thread.
const BYTES_PER_THREAD: usize = 4 << 20;

impl Stream {
    pub(crate) fn should_stage(&self, bytes: &[u8]) -> bool {
        let (device, start) = (self.device(), bytes.as_ptr().cast_mut().cast());
        // SAFETY: the call only looks the address up, and the pointer is a place for the result.
        let map = || fetch(|mapped| unsafe { hip!(device.api(), hipHostGetDevicePointer(mapped, start, 0)) });
        let is_pinned = || device.enter().and_then(|_current| map()).is_ok();
        bytes.len() > CHUNK_BYTES && device.info().is_amd_gpu() && !is_pinned()
    }

    /// Copies `bytes` to `address`.
    ///
    /// # Safety
    /// `address` must have room for them, within the buffer that is touched. They must stay as they are until the
    /// stream has been waited for.
    pub(crate) unsafe fn upload_staged(&self, bytes: &[u8], address: u64, touch: Touch) -> Result<()> {
        let (device, spares) = (self.device(), &self.device().state().spares.staging);
        let mut chunks = bytes.chunks(CHUNK_BYTES).zip((address..).step_by(CHUNK_BYTES));
        if bytes.len() < LEAST_THREADED_BYTES {
            // SAFETY: passed on to the caller.
            let send =
                |(chunk, address): (&[u8], u64)| unsafe { self.send(chunk.as_ptr(), chunk.len(), address) };
            return self.submit(&mut [touch], |_| chunks.try_for_each(send));
        }
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = (bytes.len() / BYTES_PER_THREAD).min(MOST_THREADS).min(cores);
        let buffers = (0..threads).map(|_| spares.take_or(|| Pinned::zeroed(device, 2 * CHUNK_BYTES)));
        let buffers = buffers.collect::<Result<Vec<_>>>()?;

        let chunks = Mutex::new(chunks);
        // SAFETY: passed on to the caller. Each thread has a buffer to itself, which is kept until the wait.
        let send = |buffer| unsafe { self.send_through(buffer, || lock(&chunks).next()) };
        let enqueued = self.submit(&mut [touch], |_| {
            thread::scope(|scope| {
                // If a thread cannot be started, the others take its chunks.
                let start = |buffer| thread::Builder::new().spawn_scoped(scope, move || send(buffer)).ok();
                let others: Vec<_> = buffers[1..].iter().filter_map(start).collect();
                let join = |other: thread::ScopedJoinHandle<_>| other.join().expect("sending does not panic");
                send(&buffers[0]).and(others.into_iter().try_for_each(join))
            })
        });
        let waited = self.drain();
        if waited.is_ok() || self.drain().is_ok() {
            buffers.into_iter().for_each(|buffer| spares.put(buffer));
        } else {
            // The device may still be reading them.
            mem::forget(buffers);
        }
        enqueued.and(waited)
    }

    /// Fills one half of `buffer` while the device reads the other, until there is no `next` chunk.
    ///
    /// # Safety
    /// Each address must have room for its chunk. Nothing else may use `buffer` until the stream has been waited for.
    unsafe fn send_through<'a>(
        &self,
        buffer: &Pinned<u8>,
        next: impl Fn() -> Option<(&'a [u8], u64)>,
    ) -> Result<()> {
        let _current = self.device().enter()?;
        let mut sent: [Option<Event>; 2] = [None, None];
        for ((chunk, address), half) in std::iter::from_fn(next).zip((0..2).cycle()) {
            sent[half].take().map_or(Ok(()), |event| event.synchronize())?;
            // SAFETY: the device has finished with this half. The event is dropped before the stream is.
            unsafe {
                let staged = buffer.raw_parts().0.add(half * CHUNK_BYTES);
                staged.copy_from_nonoverlapping(chunk.as_ptr(), chunk.len());
                self.send(staged, chunk.len(), address)?;
                sent[half] = Some(Event::record(&self.queue, hipEventDisableTiming)?);
            }
        }
        Ok(())
    }

    /// # Safety
    /// The device must be current, and both sides must have `bytes` until the stream has been waited for.
    unsafe fn send(&self, from: *const u8, bytes: usize, address: u64) -> Result<()> {
        let (api, stream) = (self.device().api(), self.queue.raw());
        // SAFETY: passed on to the caller.
        unsafe {
            hip!(api, hipMemcpyAsync(pointer(address), from.cast(), bytes, hipMemcpyHostToDevice, stream))
        }
    }
}
