//! A simulated HIP runtime for tests: as late as a GPU may be, and as strict as any HIP release.
//!
//! It serves in process, as the table that [`api`] returns, and as a shared library that the real loader
//! takes for `libamdhip64` (see [`shared`]). Kernels run on the CPU's table: see [`set_kernels`].
//!
//! - **Work is held back.** Nothing on a stream runs until someone waits for it, and then only what that wait
//!   needs. So a missing wait gives wrong data every time. Polling for long enough counts as waiting.
//! - **Mistakes are recorded.** Where a real runtime would abort, corrupt memory or refuse a call that no
//!   correct program makes, [`violations`] gains a line, which also goes to standard error.
//! - **Memory is poisoned**, with [`FRESH`] when it is allocated and [`FREED`] when it is freed.
//! - **Calls are counted, and can be failed**: see [`calls`] and [`fail`].
//!
//! The state belongs to the process, so tests that use it run one at a time, each starting with [`reset`].

#![allow(non_snake_case, non_upper_case_globals, reason = "HIP's names are kept")]

mod capture;
mod config;
mod device;
mod exports;
mod image;
mod memory;
mod module;
mod runtime;
#[cfg(unix)]
pub mod shared;
mod stream;

use std::collections::BTreeMap;

use hip_sys::{Api, PropertiesLayout, cpu};

pub use config::{Config, Device, Failure, Version};
pub use memory::{FREED, FRESH};
pub use runtime::Live;
use runtime::runtime;

/// Starts afresh as `config` says. Earlier handles become stale; only the kernels are kept.
pub fn reset(config: Config) {
    runtime().reset(config);
}

/// The table, with the device-properties call that the configured version would export.
pub fn api() -> &'static Api {
    static R0000: Api = exports::table(PropertiesLayout::R0000);
    static R0600: Api = exports::table(PropertiesLayout::R0600);
    if runtime().has_r0600() { &R0600 } else { &R0000 }
}

/// Gives the kernels that run, by name, in place of those of whatever image is loaded.
///
/// Without them, a [`cpu::Image`] runs its own kernels, and any other image has kernels of every name that do
/// nothing.
///
/// # Safety
/// `image` must be null, or a valid image for the rest of the process.
pub unsafe fn set_kernels(image: *const cpu::Image) {
    // SAFETY: passed on to the caller.
    runtime().kernels = unsafe { image.as_ref() };
}

/// The mistakes made since [`reset`], each as `call: what was wrong`.
pub fn violations() -> Vec<String> {
    runtime().violations.clone()
}

/// How often the function `name` has been called, since [`reset`] or [`take_calls`].
pub fn calls(name: &str) -> usize {
    runtime().calls.get(name).copied().unwrap_or(0)
}

/// The count of each function that has been called. Counting then starts again from zero.
pub fn take_calls() -> BTreeMap<&'static str, usize> {
    std::mem::take(&mut runtime().calls)
}

/// Fails one later call, in place of any failure still pending.
pub fn fail(failure: Failure) {
    runtime().config.failure = Some(failure);
}

/// Calls off the pending failure, and returns it. `None` means that it has happened.
pub fn cancel_failure() -> Option<Failure> {
    runtime().config.failure.take()
}

/// What has been created and not yet released.
pub fn live() -> Live {
    runtime().live()
}

/// The launches, copies and fills that are being held back.
pub fn queued() -> usize {
    runtime().queued()
}

/// Runs all that is being held back, as a GPU left alone would.
pub fn finish() {
    runtime().finish(|_| true);
}
