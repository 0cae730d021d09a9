//! Calls that wait for a whole device would break a capture, so they are refused or put off.
//!
//! A free breaks those on its own device. HIP's `hipDeviceSynchronize` breaks those on every device.

use std::sync::{Mutex, PoisonError, RwLock};

use super::{Device, Platform, lock};
use crate::Result;
use crate::error::require;

type PutOff = Box<dyn FnOnce() -> Box<dyn Send> + Send>;

/// The open captures of a device, or of a platform.
#[derive(Default)]
pub(super) struct Captures {
    /// It is held for reading during each such call, so that none begins meanwhile.
    open: RwLock<usize>,
    put_off: Mutex<Vec<PutOff>>,
}

impl Captures {
    pub fn of(platform: Platform) -> &'static Self {
        static ALL: [Captures; Platform::ALL.len()] =
            [const { Captures { open: RwLock::new(0), put_off: Mutex::new(Vec::new()) } };
                Platform::ALL.len()];
        &ALL[platform as usize]
    }

    /// Those that a capture on `device` counts in.
    pub fn around(device: Device) -> [&'static Self; 2] {
        [&device.state().captures, Self::of(device.info().platform)]
    }

    pub fn open(&self) {
        *self.open.write().unwrap_or_else(PoisonError::into_inner) += 1;
    }

    pub fn close(&self) {
        let _results: Vec<_> = {
            let mut open = self.open.write().unwrap_or_else(PoisonError::into_inner);
            *open -= 1;
            if *open > 0 {
                return;
            }
            lock(&self.put_off).drain(..).map(|work| work()).collect()
        };
    }

    pub fn require_none(&self, operation: &'static str, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        require!(*open == 0, Capture, operation, "a graph is being captured, which this would break");
        work()
    }

    /// Does `work` now, or when the last capture ends. Its result is dropped unlocked, and so may come back
    /// here.
    pub fn when_none<R: Send + 'static>(&self, work: impl FnOnce() -> R + Send + 'static) {
        let _result = {
            let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
            if *open > 0 {
                return lock(&self.put_off).push(Box::new(|| Box::new(work())));
            }
            work()
        };
    }
}
