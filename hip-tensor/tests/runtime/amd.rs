//! The ways round what AMD's cards and runtimes are reported to get wrong.

use hip_stand_in::{Config, Failure, Version, calls};
use hip_tensor::{Argument, ErrorKind, LaunchConfig, Loan, Pinned, Result, sys};
use serial_test::serial;

use crate::{with_device, with_devices, with_version};

#[test]
#[serial]
fn a_large_upload_is_staged_unless_it_is_pinned_already() {
    with_device(|device| {
        let (stream, numbers) = (device.stream()?, (0..5_000_001).collect::<Vec<u32>>());
        assert!(stream.download(&stream.upload(&numbers[..700_001], [700_001])?)? == numbers[..700_001]);
        let mut x = stream.upload(&numbers, [numbers.len()])?;
        assert!(stream.download(&x)? == numbers);
        let buffers = calls("hipHostMalloc");
        stream.upload_into(&numbers, &mut x.view_mut().flip([0])?)?;
        assert!(stream.download(&x.flip([0])?)? == numbers);
        assert_eq!(calls("hipHostMalloc"), buffers);

        for call in ["hipMemcpyAsync", "hipEventRecord", "hipEventSynchronize", "hipStreamSynchronize"] {
            hip_stand_in::fail(Failure::of(call, 1, sys::hipErrorUnknown));
            assert_eq!(stream.upload_into(&numbers, &mut x).unwrap_err().operation(), call);
            assert_eq!(hip_stand_in::queued(), 0);
        }

        let pinned = Pinned::from_slice(device, &numbers)?;
        hip_stand_in::take_calls();
        stream.upload_into(&pinned, &mut x)?;
        assert_eq!(calls("hipMemcpyAsync"), 1);
        Ok(())
    });
}

#[test]
#[serial]
fn capturing_fetching_and_printing_reuse_their_streams() {
    with_devices(Config::default(), |[here, there]| {
        let (stream, x) = (here.stream().unwrap(), there.stream().unwrap().zeros::<u8>([2]).unwrap());
        let round = || -> Result<_> {
            hip_stand_in::take_calls();
            let y = stream.fetch(&x.flip([0])?)?;
            stream.capture(|recorder| recorder.contiguous(&y).map(drop))?;
            assert_eq!(y.to_string(), "[0, 0]");
            Ok(calls("hipStreamCreateWithFlags") + calls("hipStreamDestroy"))
        };
        assert_eq!([round().unwrap(), round().unwrap()], [3, 0]);
    });
}

#[test]
#[serial]
fn copies_between_devices_are_tried_once_and_avoided_if_they_corrupt() {
    for corrupts_peer_copies in [false, true] {
        with_devices(Config { corrupts_peer_copies, ..Config::default() }, |[here, there]| {
            let (stream, x) = (here.stream().unwrap(), there.stream().unwrap().upload(&[1, 2], [2]).unwrap());
            for _ in 0..2 {
                hip_stand_in::take_calls();
                assert_eq!(stream.download(&stream.fetch(&x).unwrap()).unwrap(), [1, 2]);
            }
            assert_eq!(calls("hipMemcpyPeerAsync"), usize::from(!corrupts_peer_copies));
            assert_eq!(here.copies_directly_from(there).unwrap(), !corrupts_peer_copies);
        });
    }
}

#[test]
#[serial]
fn where_graphs_are_missing_or_wrong_a_replay_issues_the_launches_again() {
    for (version, graph_launches) in
        [(Version(5, 2), 0), (Version(7, 1), 2), (Version(7, 2), 0), (Version(7, 13), 2)]
    {
        with_version(version, |device| {
            let (stream, one) = (device.stream()?, LaunchConfig::for_elements(1));
            let (mut x, mut y) = (stream.upload(&[1, 2], [2])?, stream.zeros::<i32>([2])?);
            let graph = stream.capture(|recorder| {
                recorder.scale(2, &mut x)?;
                // SAFETY: the stand-in takes any image, and gives it kernels that do nothing.
                unsafe {
                    recorder.launch(
                        &device.load_module(&[1; 64])?.function("kernel")?,
                        one,
                        &[Argument::view(&x)],
                    )
                }?;
                recorder.memcpy(&x, &mut y)
            })?;
            assert_eq!(hip_stand_in::queued(), 1);
            stream.replay(&graph)?;
            stream.replay(&graph)?;
            assert_eq!((hip_stand_in::queued(), calls("hipGraphLaunch")), (7, graph_launches));
            assert_eq!(stream.download(&y)?, [4, 8]);
            Ok(())
        });
    }
}

#[test]
#[serial]
fn another_librarys_work_needs_the_runtimes_graph() {
    for version in [Version(5, 2), Version(7, 2)] {
        with_version(version, |device| {
            let (stream, memset) = (device.stream()?, device.api().hipMemsetAsync);
            let mut x = stream.upload(&[1u8, 1], [2])?;
            let graph = stream.capture(|recorder| {
                // SAFETY: `x` has two bytes, and the closure only enqueues work.
                unsafe { recorder.lend([Loan::write(&mut x)], |raw, [x]| memset(x, 3, 1, raw)) }?;
                recorder.scale(2, &mut x)
            });
            match graph {
                Ok(graph) => stream.replay(&graph)?,
                Err(error) => assert_eq!(error.kind(), ErrorKind::Capture),
            }
            assert_eq!(stream.download(&x)?, if version == Version(5, 2) { [1, 1] } else { [6, 2] });
            Ok(())
        });
    }
}

#[test]
#[serial]
fn polling_leaves_the_last_error_as_the_host_program_had_it() {
    for (version, kept) in [(Version(6, 4), sys::hipSuccess), (Version(7, 0), sys::hipErrorInvalidDevice)] {
        with_version(version, |device| {
            let (stream, api) = (device.stream()?, device.api());
            let (_x, event) = (stream.zeros::<u8>([1])?, stream.record_event()?);
            // SAFETY: any ordinal may be asked for, and the other call has no preconditions.
            unsafe {
                (api.hipSetDevice)(99);
                assert_eq!((event.is_done()?, (api.hipGetLastError)()), (false, kept));
            }
            Ok(())
        });
    }
}

#[test]
#[serial]
fn an_integrated_gpu_is_known_by_name_and_may_exceed_its_reported_memory() {
    let apu = hip_stand_in::Device { integrated: true, ..hip_stand_in::Device::new("gfx1036") };
    hip_stand_in::reset(Config {
        version: Version(6, 0),
        devices: vec![apu],
        memory_bytes: 1 << 20,
        ..Config::default()
    });
    let device = crate::open(0).unwrap();
    assert!(device.info().is_integrated);
    // It is the runtime that gets to refuse.
    assert!(device.stream().unwrap().zeros::<u8>([2 << 20]).is_err() && calls("hipMalloc") > 0);
}
