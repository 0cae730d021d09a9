//! Sets of buffers that calls take in turn, so that none finds its data still in the cache.
//!
//! An MI300X has 256 MB of cache, which would hold much of a large case from one call to the next.

use hip_tensor::Device;

use crate::case::{Operand, Task};

/// Up to this much traffic, a case stands for data that the last kernel has just written, and so is timed warm.
const MOST_WARM_BYTES: usize = 64 << 20;
/// This many times the cache passes through it before a set comes round again.
const CACHE_FILLINGS: usize = 4;
/// The sets together take at most one part in this many of the device's memory.
const MEMORY_SHARE: usize = 4;

/// How many sets of buffers to time `tasks` on, which together move `bytes`.
pub fn sets_for<'a>(device: Device, tasks: impl Iterator<Item = &'a Task>, bytes: usize) -> usize {
    if bytes <= MOST_WARM_BYTES {
        return 1;
    }
    let held = tasks.flat_map(Task::operands).map(Operand::buffer_bytes).fold(1, usize::saturating_add);
    let room = device.info().memory_bytes / MEMORY_SHARE / held;
    (CACHE_FILLINGS * device.last_level_cache_bytes()).div_ceil(bytes).min(room).max(1)
}

pub struct Rotation<T> {
    sets: Vec<T>,
    current: usize,
}

impl<T> Rotation<T> {
    /// The next set.
    #[inline]
    pub fn turn(&mut self) -> &mut T {
        self.current = if self.current + 1 < self.sets.len() { self.current + 1 } else { 0 };
        &mut self.sets[self.current]
    }
}

impl<T> FromIterator<T> for Rotation<T> {
    fn from_iter<I: IntoIterator<Item = T>>(sets: I) -> Self {
        Self { sets: sets.into_iter().collect(), current: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_set_has_its_turn() {
        let mut rotation: Rotation<_> = (0..3).collect();
        assert_eq!([(); 6].map(|()| *rotation.turn()), [1, 2, 0, 1, 2, 0]);
    }
}
