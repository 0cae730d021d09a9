//! The runtime's promises, on a function table that holds all work back until someone waits for it.
//!
//! There, a missing wait gives wrong data every time, and touching freed memory is recorded as a violation.

mod calls;
mod faults;
mod graphs;
mod lifetimes;
mod ordering;

use hip_stand_in::Config;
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
    with_devices(Config::default(), |[device]| test(device).unwrap());
}
