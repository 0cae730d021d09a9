//! The runtime's promises, on a function table that holds all work back until someone waits for it.
//!
//! There, a missing wait gives wrong data every time, and touching freed memory is recorded as a violation.

mod amd;
mod calls;
mod expressions;
mod faults;
mod graphs;
mod growth;
mod index_errors;
mod lifetimes;
mod ordering;

use hip_stand_in::{Config, Version};
use hip_tensor::{Device, Platform};

/// As a CPU, the stand-in is given the kernels that it can run.
fn open(ordinal: usize) -> hip_tensor::Result<Device> {
    // SAFETY: the stand-in keeps HIP's contracts, and takes the CPU's image.
    unsafe { Device::with_api(hip_stand_in::api(), Platform::Cpu, ordinal) }
}

/// Runs `test` on each of the configured devices of a fresh stand-in, and checks that it broke no rule.
fn with_devices<const N: usize>(config: Config, test: impl FnOnce([Device; N])) {
    hip_stand_in::reset(Config { devices: vec![hip_stand_in::Device::new("gfx942"); N], ..config });
    test(std::array::from_fn(|ordinal| open(ordinal).unwrap()));
    hip_stand_in::finish();
    assert_eq!(hip_stand_in::violations(), Vec::<String>::new());
}

fn with_device(test: impl FnOnce(Device) -> hip_tensor::Result<()>) {
    with_version(Config::default().version, test);
}

fn with_version(version: Version, test: impl FnOnce(Device) -> hip_tensor::Result<()>) {
    with_devices(Config { version, ..Config::default() }, |[device]| test(device).unwrap());
}

/// This machine's best device, with an allocator that no other test has used.
fn fresh_best_device() -> hip_tensor::Result<Device> {
    let best = Device::best()?;
    // SAFETY: the table is the device's own.
    unsafe { Device::with_api(best.api(), best.info().platform, best.info().ordinal) }
}

/// Runs `test` on the stand-in, with each way of replaying a graph, and then on this machine's best device.
fn everywhere(test: impl Fn(Device) -> hip_tensor::Result<()>) {
    [Version(5, 2), Version(6, 3), Version(7, 2)]
        .into_iter()
        .for_each(|version| with_version(version, &test));
    fresh_best_device().and_then(test).unwrap();
}
