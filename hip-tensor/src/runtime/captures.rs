//! Calls that wait for a whole device would break a capture on it, so they are refused or put off.

use std::sync::Mutex;

use super::lock;
use crate::Result;
use crate::error::require;

/// A device's open captures. It is locked during each such call, so that none begins meanwhile.
#[derive(Default)]
pub(super) struct Captures(Mutex<State>);

#[derive(Default)]
struct State {
    open: usize,
    put_off: Vec<Box<dyn FnOnce() -> Box<dyn Send> + Send>>,
}

impl Captures {
    pub fn open(&self) {
        lock(&self.0).open += 1;
    }

    pub fn close(&self) {
        let _results: Vec<_> = {
            let mut state = lock(&self.0);
            state.open -= 1;
            if state.open > 0 {
                return;
            }
            state.put_off.drain(..).map(|work| work()).collect()
        };
    }

    pub fn require_none(&self, operation: &'static str, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let state = lock(&self.0);
        require!(state.open == 0, Capture, operation, "a graph is being captured on this device");
        work()
    }

    /// Does `work` now, or when the last capture ends. Its result is dropped unlocked, and so may come back
    /// here.
    pub fn when_none<R: Send + 'static>(&self, work: impl FnOnce() -> R + Send + 'static) {
        let _result = {
            let mut state = lock(&self.0);
            if state.open > 0 {
                return state.put_off.push(Box::new(|| Box::new(work())));
            }
            work()
        };
    }
}
