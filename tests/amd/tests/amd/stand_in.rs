//! The library on the strict stand-in, through the real loader: each HIP release, and each of HIP's traps.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering;

use hip_stand_in::shared;
use hip_tensor::{
    Argument, DType, Device, ErrorKind, LaunchConfig, Layout, Op, Pinned, Platform, Result, SharedView,
    Stream, f16,
};

use crate::program::{FOLDED_LAUNCHES, Program};
use crate::{NOT_BUILT_IN, embedded};

/// Each release in which something that we use changed, and the newest.
const VERSIONS: [&str; 8] = ["5.2", "5.7", "6.0", "6.3", "6.4", "7.0", "7.2", "7.15"];

/// Asserts that `program` gives `expected` on every release, with these cards.
fn assert_on_every_version(program: &Program, cards: &str, expected: &str) {
    for version in VERSIONS {
        let machine = format!("version={version} {cards}");
        assert_eq!(program.machine(&machine).answer(), expected, "{machine}");
    }
}

/// Uses every family of kernels but the folded, and every kind of handle but graphs, and says what it ran on.
pub fn exercise(device: Device) -> Result<String> {
    const ROWS: u32 = 300;
    const COLUMNS: u32 = 400;
    let (stream, other) = (device.stream()?, device.stream()?);
    let counting: Vec<u32> = (0..ROWS * COLUMNS).collect();
    let matrix = stream.upload(&counting, [ROWS as usize, COLUMNS as usize])?;

    let transposed = other.contiguous(&matrix.transpose(0, 1)?)?;
    let download = stream.download_async(&transposed, Pinned::zeroed(device, counting.len())?)?;
    let expected: Vec<u32> = counting.iter().map(|i| i % ROWS * COLUMNS + i / ROWS).collect();
    assert!(*download.wait()? == expected);

    let small = stream.upload(&[1u8, 2, 3, 4, 5, 6], [2, 3])?;
    assert_eq!(stream.download(&stream.scaled_to::<f16>(&small, 0.5)?)?[1], f16::ONE);
    let rows = stream.upload(&[1, 1], [2])?;
    assert_eq!(stream.download(&stream.index_select(&small, 0, &rows)?)?, [4, 5, 6, 4, 5, 6]);

    assert_eq!(stream.download(&stream.eval(&small * &small + 1)?)?, [2, 5, 10, 17, 26, 37]);
    // A sum of integers has 64 bits, so it takes the wide interpreter.
    assert_eq!(stream.download(&stream.eval(small.sum([1]))?)?, [6, 15]);

    let (mut left, mut right) = (stream.zeros::<u8>([2, 3])?, stream.zeros::<u8>([2, 3])?);
    stream.run_batch(&[Op::copy(&small.flip([1])?, &mut left)?, Op::copy(&small.flip([0])?, &mut right)?])?;
    assert_eq!(other.download(&left)?, [3, 2, 1, 6, 5, 4]);
    assert_eq!(other.download(&right)?, [4, 5, 6, 1, 2, 3]);

    stream.copy_reshaped(&small.transpose(0, 1)?, &mut left.view_mut().flip([0])?)?;
    assert_eq!(stream.download(&left)?, [5, 3, 6, 1, 4, 2]);
    other.record_event()?.synchronize()?;

    drop((matrix, transposed, small, rows, left, right, stream, other));
    device.trim()?;
    assert_eq!(shared::live().allocations, 0);
    Ok(format!("{device:?} {} {:?}", device.info().architecture, device.kernel_origin()))
}

fn best_stream() -> Result<Stream> {
    Device::best()?.stream()
}

#[test]
fn a_runtime_with_no_card_is_not_an_error() {
    let program = Program::on_stand_in(|| Ok(format!("{:?}", Platform::Amd.runtime().devices.clone()?)));
    assert_on_every_version(&program, "no-devices", "[]");
}

#[test]
fn a_card_with_no_kernels_and_no_compiler_is_an_error_that_gives_the_fix() {
    let program = Program::on_stand_in(|| Ok(Device::best()?.to_string()));
    // No installed hiprtc has this major version, so none is found.
    let answer = program.machine(&format!("version=99.0 device={NOT_BUILT_IN}")).answer();
    assert!(answer.contains(&format!("rebuild with HIP_TENSOR_TARGETS={NOT_BUILT_IN}")), "{answer}");
    assert!(answer.ends_with("(DeviceUnavailable)"), "{answer}");
}

/// This covers both layouts of the device's properties, which changed in 6.0.
#[test]
#[ignore = "needs the targets of ci/amd.sh"]
fn every_version_runs_a_card_whose_name_has_features() {
    let program = Program::on_stand_in(|| exercise(Device::best()?));
    assert_on_every_version(&program, "device=gfx942:sramecc+:xnack-", "amd:0 gfx942 Embedded");
    assert_on_every_version(&program, "device=gfx90a:sramecc-:xnack+", "amd:0 gfx90a Embedded");
}

#[test]
#[ignore = "needs the targets of ci/amd.sh"]
fn every_embedded_target_runs_with_its_own_code_object() {
    let program = Program::on_stand_in(|| exercise(Device::best()?));
    for target in crate::code_objects::amd_objects().map(|object| object.target) {
        let answer = program.machine(&format!("device={target}")).answer();
        assert_eq!(answer, format!("amd:0 {target} Embedded"));
    }
}

#[test]
#[ignore = "needs the targets of ci/amd.sh"]
fn a_common_expression_takes_its_folded_kernel() {
    let program = Program::on_stand_in(|| {
        let stream = best_stream()?;
        stream.eval(stream.zeros::<f32>([64, 1024])?.softmax([1]))?;
        stream.synchronize()?;
        Ok(format!("{} folded", FOLDED_LAUNCHES.load(Ordering::Relaxed)))
    });
    assert_on_every_version(&program, "device=gfx942", "1 folded");
}

#[test]
#[ignore = "needs the targets of ci/amd.sh"]
fn an_unusable_integrated_card_does_not_hinder_a_discrete_one() {
    let program = Program::on_stand_in(|| {
        assert_eq!(Device::open(Platform::Amd, 0).unwrap_err().kind(), ErrorKind::DeviceUnavailable);
        exercise(Device::best()?)
    });
    assert_on_every_version(&program, "device=gfx1037,integrated device=gfx1100", "amd:1 gfx1100 Embedded");
}

#[test]
#[ignore = "needs the targets of ci/amd.sh"]
fn another_device_may_be_current_and_stays_so() {
    let program = Program::on_stand_in(|| {
        let api = &hip_tensor::sys::amd::library().unwrap().api;
        let mut answers = Vec::new();
        for (current, used) in [(0, 1), (1, 0)] {
            let mut afterwards: c_int = -1;
            // SAFETY: both ordinals exist.
            unsafe { api.check((api.hipSetDevice)(current)) }.unwrap();
            answers.push(exercise(Device::open(Platform::Amd, used)?)?);
            // SAFETY: the pointer is a place for the result.
            unsafe { api.check((api.hipGetDevice)(&mut afterwards)) }.unwrap();
            assert_eq!(afterwards, current);
        }
        Ok(answers.join(", "))
    });
    let expected = "amd:1 gfx1201 Embedded, amd:0 gfx942 Embedded";
    assert_on_every_version(&program, "device=gfx942 device=gfx1201", expected);
}

#[test]
#[ignore = "needs the targets of ci/amd.sh"]
fn an_unaligned_image_loads() {
    let program = Program::on_stand_in(|| {
        let padded = [&[0], embedded("gfx942").images[0]].concat();
        assert!(!padded[1..].as_ptr().cast::<u64>().is_aligned());
        // SAFETY: the image is whole.
        let module = unsafe { Device::best()?.load_module(&padded[1..]) }?;
        Ok(format!("{:?}", module.function("general")?))
    });
    assert_on_every_version(&program, "device=gfx942", "Function of Module on amd:0");
}

#[test]
#[ignore = "needs the targets of ci/amd.sh"]
fn an_operation_of_more_than_2_to_the_32_threads_is_split() {
    let program = Program::on_stand_in(|| {
        // SAFETY: null is allowed. With no kernels, a launch is judged but touches no memory.
        unsafe { shared::set_kernels(ptr::null()) };
        let stream = best_stream()?;
        let terabyte = |number: usize| {
            let (pointer, layout) =
                (ptr::without_provenance_mut(number << 40), Layout::packed([1 << 20; 2])?);
            // SAFETY: nothing reads or writes it, as above.
            unsafe { SharedView::from_raw_parts(stream.device(), pointer, DType::U8, layout) }
        };
        let (source, mut destination) = (terabyte(1)?, terabyte(2)?);
        stream.set(7, &mut destination)?;
        stream.copy(&source.clone().transpose(0, 1)?, &mut destination)?;
        stream.synchronize()?;
        Ok(format!("split: {}", shared::calls("hipModuleLaunchKernel") > 2))
    });
    assert_on_every_version(&program, "device=gfx942", "split: true");
}

#[test]
#[ignore = "needs the targets of ci/amd.sh"]
fn empty_and_oversized_launches_never_reach_the_runtime() {
    let program = Program::on_stand_in(|| {
        let stream = best_stream()?;
        let mut empty = stream.zeros::<f32>([3, 0])?;
        stream.scale(2.0, &mut empty)?;
        stream.contiguous(&empty.transpose(0, 1)?)?;
        stream.run_batch(&[])?;

        // SAFETY: the image is whole, and neither launch runs.
        unsafe {
            let kernel = stream.device().load_module(embedded("gfx942").images[0])?.function("general")?;
            stream.launch(&kernel, LaunchConfig::for_elements(0), &[])?;
            let one = LaunchConfig::for_elements(1);
            for oversized in [
                stream.launch(&kernel, LaunchConfig::for_elements(1 << 32), &[]),
                stream.launch(&kernel, LaunchConfig { blocks: [1, 1 << 16, 1], ..one }, &[]),
                stream.launch(&kernel, one, &[Argument::value([0u64; 1024])]),
            ] {
                assert_eq!(oversized.unwrap_err().kind(), ErrorKind::Overflow);
            }
        }
        Ok(format!("{} launches", shared::calls("hipModuleLaunchKernel")))
    });
    assert_on_every_version(&program, "device=gfx942", "0 launches");
}

#[test]
#[ignore = "needs the targets of ci/amd.sh"]
fn a_free_waits_for_the_end_of_a_capture() {
    let program = Program::on_stand_in(|| {
        let stream = best_stream()?;
        let mut x = stream.upload(&[1, 2, 3], [3])?;
        let unrelated = (stream.zeros::<u8>([1 << 20])?, Pinned::<u8>::zeroed(stream.device(), 64)?);
        let double = stream.capture(|recorder| {
            drop(unrelated);
            stream.device().trim()?;
            // Before HIP 5.7 the library records the launches itself, so there is no capture for a free to break.
            if shared::calls("hipStreamBeginCapture") > 0 {
                assert_eq!(shared::calls("hipFree") + shared::calls("hipHostFree"), 0);
            }
            recorder.scale(2, &mut x)
        })?;
        assert_eq!((shared::calls("hipFree"), shared::calls("hipHostFree")), (1, 1));
        stream.replay(&double)?;
        stream.replay(&double)?;
        Ok(format!("{:?}", stream.download(&x)?))
    });
    assert_on_every_version(&program, "device=gfx942", "[4, 8, 12]");
}
