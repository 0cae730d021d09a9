//! Streams and pinned buffers that a device keeps for the library's own use.
//!
//! On AMD, creating a stream takes milliseconds and destroying one waits for its work.

use std::mem;
use std::sync::Mutex;

use super::queue::Queue;
use super::{Device, Pinned, Stream, lock};
use crate::Result;

#[derive(Default)]
pub(super) struct Spares {
    helpers: Pool<Stream>,
    /// These never run work, so nobody can need an event of theirs while they are being captured.
    pub recorders: Pool<Queue>,
    pub staging: Pool<Pinned<u8>>,
}

impl Spares {
    pub fn clear(&self) {
        drop((self.helpers.take_all(), self.recorders.take_all(), self.staging.take_all()));
    }
}

/// It grows to the most that have been in use at once.
pub(super) struct Pool<T>(Mutex<Vec<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    pub fn take_or(&self, create: impl FnOnce() -> Result<T>) -> Result<T> {
        let spare = lock(&self.0).pop();
        spare.map_or_else(create, Ok)
    }

    pub fn put(&self, spare: T) {
        lock(&self.0).push(spare);
    }

    fn take_all(&self) -> Vec<T> {
        mem::take(&mut lock(&self.0))
    }
}

impl Device {
    /// Lends a stream for work that the caller gave no stream for. Its work may still be running afterwards.
    pub(crate) fn with_helper<R>(self, work: impl FnOnce(&Stream) -> Result<R>) -> Result<R> {
        let helpers = &self.state().spares.helpers;
        let helper = helpers.take_or(|| self.stream())?;
        let result = work(&helper);
        helpers.put(helper);
        result
    }
}
