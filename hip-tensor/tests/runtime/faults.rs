//! Each call to the runtime is failed in turn.

use hip_stand_in::{Config, Failure};
use hip_tensor::{Device, ErrorKind, Format, LaunchConfig, Pinned, Result, sys};
use serial_test::serial;

use crate::{open, with_devices};

/// Makes every kind of call, and checks its results.
fn use_everything([device, peer]: [Device; 2]) -> Result<()> {
    let (first, second, remote) = (device.stream()?, device.stream()?, peer.stream()?);
    let start = first.record_event()?;
    let mut x = first.upload(&[1, 2, 3, 4], [2, 2])?;
    let transposed = second.contiguous(&x.transpose(0, 1)?)?;
    let graph = first.capture(|recorder| recorder.scale(10, &mut x))?;
    second.replay(&graph)?;
    let rows = first.index_select(&x, 0, &first.upload(&[1u32, 0], [2])?)?;
    let host = second.download_async(&rows.flip([1])?, Pinned::zeroed(device, 4)?)?.wait()?;
    assert_eq!(*host, [40, 30, 20, 10]);
    drop(first.upload_async(host, &mut x)?);
    assert_eq!(remote.download(&remote.fetch(&transposed)?)?, [1, 3, 2, 4]);
    // So long a row is split over blocks, which take a workspace.
    let row = first.full::<f32>([100_001], 3)?;
    let (sum_graph, sum) = second.capture_returning(|recorder| recorder.eval(row.sum([0])))?;
    first.replay(&sum_graph)?;
    assert_eq!(first.download(&second.eval(row.sum([0]) - &sum)?)?, [0.0]);
    let (codes, scales) = second.quantize(&row.slice(0, ..33)?, Format::MXFP8)?;
    assert_eq!(first.download(&first.dequantize::<f32>(&codes, &scales, Format::MXFP8)?)?, [3.0; 33]);
    // SAFETY: the stand-in takes any image, and gives it kernels that do nothing.
    unsafe {
        first.launch(&device.load_module(&[1; 64])?.function("kernel")?, LaunchConfig::for_elements(1), &[])
    }?;
    first.record_event()?.elapsed_since(&start)?;
    first.upload(&vec![0u8; 3 << 20], [3 << 20])?;
    device.free_memory()?;
    device.trim()
}

#[test]
#[serial]
fn any_one_failure_is_reported_by_name_and_leaks_nothing() {
    let (mut reported, mut absorbed) = (0, 0);
    for nth in 1.. {
        let mut was_reached = true;
        with_devices(Config::default(), |devices: [Device; 2]| {
            let before = hip_stand_in::live();
            hip_stand_in::fail(Failure::any(nth, sys::hipErrorUnknown));
            let result = use_everything(devices);
            was_reached = hip_stand_in::cancel_failure().is_none();
            match result {
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Hip(sys::hipErrorUnknown), "call {nth}: {error}");
                    assert!(error.to_string().contains("hipErrorUnknown"), "call {nth}: {error}");
                    reported += 1;
                }
                // A failure in a destructor has nobody to tell.
                Ok(()) => absorbed += 1,
            }
            use_everything(devices).unwrap_or_else(|error| panic!("after call {nth} failed: {error}"));
            devices.iter().for_each(|device| device.trim().unwrap());
            assert_eq!(hip_stand_in::live(), before, "call {nth}");
        });
        if !was_reached {
            break;
        }
    }
    assert!(reported > 100 && absorbed > 10, "{reported} reported, {absorbed} absorbed");
}

#[test]
#[serial]
fn any_one_failure_while_opening_a_device_is_reported_by_name() {
    for nth in 1.. {
        hip_stand_in::reset(Config {
            failure: Some(Failure::any(nth, sys::hipErrorUnknown)),
            ..Config::default()
        });
        let opened = open(0);
        assert_eq!(hip_stand_in::violations(), Vec::<String>::new());
        if hip_stand_in::cancel_failure().is_some() {
            assert!(opened.is_ok() && nth > 80);
            break;
        }
        assert!(opened.unwrap_err().to_string().contains("hipErrorUnknown"), "call {nth}");
        assert_eq!(hip_stand_in::live(), hip_stand_in::Live::default(), "call {nth}");
    }
}
