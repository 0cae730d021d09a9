//! Spreading a range over all cores.
//!
//! Our callers hold locks, and may be workers of the application's own rayon pool. Had they waited in `join`,
//! `scope` or `install`, rayon would hand them other tasks meanwhile, which could want those same locks. So
//! the helpers are spawned on a private pool, and the caller waits on a plain condition variable.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, LazyLock, Mutex};
use std::{mem, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::lock;

/// Each thread's share is cut into several parts, so that a thread that starts late or is interrupted
/// does not hold up the rest.
const PARTS_PER_THREAD: usize = 8;

/// The threads that work on one range, the caller among them.
pub fn threads() -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    *THREADS
}

/// `None` on one core, or where threads cannot be started.
fn helpers() -> Option<&'static ThreadPool> {
    static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
        let count = NonZero::new(threads() - 1)?;
        ThreadPoolBuilder::new()
            .num_threads(count.get())
            .thread_name(|index| format!("hip-cpu-{index}"))
            .build()
            .ok()
    });
    POOL.as_ref()
}

type Body<'a> = dyn Fn(Range<usize>) + 'a;

/// Calls `body` on parts of `0..length` that cover it once, and returns when all are done.
/// A length of up to `inline_length` stays on this thread.
///
/// # Safety
/// `body` must be safe to call from several threads at once, and must not unwind.
pub unsafe fn spread(length: usize, inline_length: usize, body: &Body) {
    let Some(pool) = (length > inline_length).then(helpers).flatten() else { return body(0..length) };

    let part_length = length.div_ceil(threads() * PARTS_PER_THREAD).max(inline_length.div_ceil(4));
    let parts = length.div_ceil(part_length);
    let job = Arc::new(Job {
        // SAFETY: only the lifetime changes. The body is called for unfinished parts alone, and we outwait
        // those.
        body: unsafe { mem::transmute::<*const Body<'_>, *const Body<'static>>(body) },
        length,
        part_length,
        next_start: AtomicUsize::new(0),
        unfinished: Mutex::new(parts),
        finished: Condvar::new(),
    });
    for _ in 1..threads().min(parts) {
        let job = Arc::clone(&job);
        pool.spawn(move || job.work());
    }
    job.work();
    // This waits for parts, not for helpers: one that is busy elsewhere comes late and finds nothing left.
    drop(job.finished.wait_while(lock(&job.unfinished), |parts| *parts > 0));
}

struct Job {
    body: *const Body<'static>,
    length: usize,
    part_length: usize,
    next_start: AtomicUsize,
    unfinished: Mutex<usize>,
    finished: Condvar,
}

// SAFETY: the caller of `spread` vouches that the body may be called from any thread.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Job {
    fn work(&self) {
        let mut done = 0;
        loop {
            let start = self.next_start.fetch_add(self.part_length, Ordering::Relaxed);
            if start >= self.length {
                break;
            }
            // SAFETY: this part is unfinished, so `spread` has not returned and the body is alive.
            unsafe { (*self.body)(start..self.length.min(start + self.part_length)) };
            done += 1;
        }
        let mut unfinished = lock(&self.unfinished);
        *unfinished -= done;
        if *unfinished == 0 {
            self.finished.notify_one();
        }
    }
}
