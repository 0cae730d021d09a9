//! The host memory that a thread's plans keep. It has the process to itself, as it counts every allocation.

use std::alloc::System;

use cap::Cap;
use hip_tensor::{Device, Platform, Result};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// A server that packs requests joins slices of new lengths in every call, so no plan is used twice.
#[test]
fn plans_that_are_never_used_again_stay_within_32_mb() -> Result<()> {
    const SLICES: usize = 256;
    const LONGEST: usize = 64;
    let stream = Device::open(Platform::Cpu, 0)?.stream()?;
    let (source, mut output) = (stream.full::<u8>([LONGEST], 7)?, stream.zeros::<u8>([SLICES * LONGEST])?);
    let (mut rng, before, mut most) = (fastrand::Rng::with_seed(1), HEAP.allocated(), 0);
    for _ in 0..500 {
        let slices =
            (0..SLICES).map(|_| source.slice(0, ..rng.usize(1..=LONGEST))).collect::<Result<Vec<_>>>()?;
        let total: usize = slices.iter().map(|slice| slice.len()).sum();
        stream.cat_into(&slices, 0, &mut output.view_mut().slice(0, ..total)?)?;
        stream.synchronize()?;
        most = most.max(HEAP.allocated().saturating_sub(before));
    }
    println!("the thread kept at most {most} bytes");
    // Unbounded, these plans would take over 100 MB. The lower bound shows that they were cached at all.
    assert!((8_000_000..32_000_000).contains(&most), "{most} bytes");
    Ok(())
}
