use std::panic::{AssertUnwindSafe, catch_unwind};

use hip_tensor::{ErrorKind, Pinned};
use serial_test::serial;

use crate::{with_device, with_devices};

#[test]
#[serial]
fn a_graph_keeps_its_buffers_alive() {
    with_device(|device| {
        let stream = device.stream()?;
        let (x, mut y) = (stream.upload(&[1, 2], [2])?, stream.zeros::<i32>([2])?);
        let graph = stream.capture(|recorder| recorder.copy(&x, &mut y))?;
        drop(x);
        let _would_reuse_x = stream.full::<i32>([2], 9)?;
        device.trim()?;
        stream.replay(&graph)?;
        drop(graph);
        assert_eq!(stream.download(&y)?, [1, 2]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_replay_is_ordered_like_any_other_use() {
    with_device(|device| {
        let [writer, replayer, reader] = [device.stream()?, device.stream()?, device.stream()?];
        let (mut x, mut y) = (writer.zeros::<i32>([2])?, writer.zeros::<i32>([2])?);
        let graph = writer.capture(|recorder| recorder.transform(1, &x, 10, &mut y))?;
        for digit in 1..=3 {
            writer.set(digit, &mut x)?;
            replayer.replay(&graph)?;
        }
        assert_eq!(reader.download(&y)?, [123, 123]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_tensor_made_while_recording_holds_zeros_until_the_replay() {
    with_device(|device| {
        let stream = device.stream()?;
        let (graph, made) = stream.capture_returning(|recorder| recorder.full::<i32>([2], 6))?;
        assert_eq!(stream.download(&made)?, [0, 0]);
        stream.replay(&graph)?;
        assert_eq!(stream.download(&made)?, [6, 6]);
        Ok(())
    });
}

#[test]
#[serial]
fn frees_wait_for_the_capture_to_end() {
    with_device(|device| {
        let stream = device.stream()?;
        let (x, host) = (stream.upload(&[1], [1])?, Pinned::<u8>::zeroed(device, 8)?);
        let frees = || hip_stand_in::calls("hipFree") + hip_stand_in::calls("hipHostFree");
        stream.capture(|_| {
            drop((x, host));
            device.trim().inspect(|()| assert_eq!(frees(), 0))
        })?;
        assert_eq!(frees(), 2);
        Ok(())
    });
}

#[test]
#[serial]
fn a_failure_or_a_panic_while_recording_leaves_the_stream_usable() {
    with_device(|device| {
        let stream = device.stream()?;
        let mut x = stream.upload(&[1, 2], [2])?;
        let refused = stream.capture(|recorder| recorder.download(&x).map(drop));
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Capture);
        let panicked = catch_unwind(AssertUnwindSafe(|| {
            stream.capture(|recorder| {
                recorder.set(9, &mut x)?;
                panic!("while recording")
            })
        }));
        assert!(panicked.is_err());
        stream.replay(&stream.capture(|recorder| recorder.scale(2, &mut x))?)?;
        assert_eq!(stream.download(&x)?, [2, 4]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_bad_index_in_a_replay_is_reported_by_the_stream_that_replayed_it() {
    with_device(|device| {
        let (first, second) = (device.stream()?, device.stream()?);
        let (x, mut y, mut index) = (first.zeros::<u8>([1])?, first.zeros([1])?, first.zeros::<u32>([1])?);
        let graph = first.capture(|recorder| recorder.index_copy(&x, 0, &index, &mut y))?;
        first.replay(&graph)?;
        first.synchronize()?;
        second.set(1, &mut index)?;
        second.replay(&graph)?;
        hip_stand_in::finish();
        first.synchronize()?;
        assert_eq!(second.synchronize().unwrap_err().kind(), ErrorKind::IndexOutOfRange);
        Ok(())
    });
}

#[test]
#[serial]
fn waiting_for_another_device_is_refused_rather_than_break_a_capture() {
    with_devices(hip_stand_in::Config::default(), |[capturing, other]| {
        let graph = capturing.stream().unwrap().capture(|_| {
            assert_eq!(other.synchronize().unwrap_err().kind(), ErrorKind::Capture);
            Ok(())
        });
        assert!(graph.is_ok() && other.synchronize().is_ok());
    });
}

#[test]
#[serial]
fn work_given_to_the_outer_stream_while_recording_is_refused() {
    crate::everywhere(|device| {
        let stream = device.stream()?;
        let (mut x, mut y) = (stream.upload(&[1, 2], [2])?, stream.upload(&[1], [1])?);
        let graph = stream.capture(|recorder| recorder.scale(2, &mut x))?;
        let refusals = [
            stream.capture(|_| stream.scale(2, &mut x)),
            stream.capture(|_| stream.contiguous(&x).map(drop)),
            stream.capture(|_| stream.upload_into(&[0, 0], &mut x)),
            stream.capture(|_| stream.replay(&graph)),
            stream.capture(|_| device.stream()?.capture(|_| stream.scale(2, &mut x)).map(drop)),
        ];
        assert_eq!(refusals.map(|refusal| refusal.unwrap_err().kind()), [ErrorKind::Capture; 5]);
        // Another thread's work has nothing to do with the capture.
        stream.capture(|_| {
            std::thread::scope(|scope| scope.spawn(|| stream.scale(3, &mut y)).join().unwrap())
        })?;
        assert_eq!((stream.download(&x)?, stream.download(&y)?), (vec![1, 2], vec![3]));
        Ok(())
    });
}
