//! An index out of range fails the reads of what it spoiled, and nothing else.

use std::fmt::Debug;
use std::sync::Barrier;
use std::thread;

use hip_stand_in::{Config, Failure};
use hip_tensor::{
    Argument, DType, Device, ErrorKind, LaunchConfig, Layout, Loan, Op, Pinned, Result, SharedView, Stream,
    Tensor, sys,
};
use serial_test::serial;

use crate::{everywhere, with_device, with_devices};

const GOOD: [i32; 2] = [1, 2];
const BAD: [i32; 2] = [1, 99];

/// `[11, 12]` for the good indices, and `[11, 0]` for the bad.
fn select(stream: &Stream, indices: [i32; 2]) -> Result<Tensor<i32>> {
    stream.index_select(&stream.upload(&[10, 11, 12], [3])?, 0, &stream.upload(&indices, [2])?)
}

#[track_caller]
fn assert_spoiled(result: Result<impl Debug>) {
    assert_eq!(result.unwrap_err().kind(), ErrorKind::IndexOutOfRange);
}

fn on_another_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[test]
#[serial]
fn each_transfer_answers_for_its_own_data_and_keeps_its_buffer() {
    everywhere(|device| {
        let stream = device.stream()?;
        let start = |indices| stream.download_async(&select(&stream, indices)?, Pinned::zeroed(device, 2)?);
        let [before, spoiled, after] = [start(GOOD)?, start(BAD)?, start(GOOD)?];
        assert_eq!((&*after.wait()?, &*before.wait()?), (&[11, 12][..], &[11, 12][..]));
        let error = spoiled.wait().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::IndexOutOfRange);
        assert_eq!(*error.take_pinned::<i32>().unwrap(), [11, 0]);
        stream.synchronize()
    });
}

#[test]
#[serial]
fn a_refused_or_failed_transfer_gives_its_buffer_back() {
    with_device(|device| {
        let stream = device.stream()?;
        let (mut x, host) = (stream.zeros::<u8>([2])?, Pinned::from_slice(device, &[1, 2, 3])?);
        let host = stream.upload_async(host, &mut x).unwrap_err().take_pinned().unwrap();
        let mut host = stream.download_async(&x, host).unwrap_err().take_pinned().unwrap();
        let mut x = stream.zeros::<u8>([3])?;
        for call in ["hipMemcpyAsync", "hipEventRecord", "hipEventSynchronize"] {
            hip_stand_in::fail(Failure::of(call, 1, sys::hipErrorUnknown));
            let error = stream.upload_async(host, &mut x).and_then(|upload| upload.wait()).unwrap_err();
            host = error.take_pinned().expect(call);
        }
        assert_eq!(*host, [1, 2, 3]);
        Ok(())
    });
}

#[test]
#[serial]
fn uploads_and_printing_leave_the_error_for_the_download() {
    everywhere(|device| {
        let stream = device.stream()?;
        let mut bad = select(&stream, BAD)?;
        stream.upload(&[1], [1])?;
        stream.upload_async(Pinned::from_slice(device, &[7])?, &mut bad.view_mut().slice(0, ..1)?)?.wait()?;
        assert!(bad.to_string().contains("out of range"));
        assert!(bad.broadcast([1000, 2])?.to_string().contains("out of range"));
        assert_spoiled(stream.download_into(&bad, &mut [0; 2]));
        assert_eq!((stream.download(&bad)?, bad.to_string()), (vec![7, 0], "[7, 0]".into()));
        Ok(())
    });
}

#[test]
#[serial]
fn the_error_follows_the_data_across_operations_and_streams() {
    everywhere(|device| {
        let (first, second) = (device.stream()?, device.stream()?);
        let [early, bad, late] = [select(&first, GOOD)?, select(&first, BAD)?, select(&first, GOOD)?];
        let clean = second.cat(&[early.view(), late.view()], 0)?;
        let mut sum = second.zeros::<i32>([2])?;
        second.add(&bad.flip([0])?, &early, &mut sum)?;
        second.scale(2, &mut sum)?;
        drop((bad, first));
        assert_eq!(second.download(&clean)?, [11, 12, 11, 12]);
        assert_spoiled(device.stream()?.download(&second.to::<f32>(&sum)?.flip([0])?));
        assert_spoiled(on_another_thread(|| second.download_bytes(&sum)));
        Ok(())
    });
}

#[test]
#[serial]
fn being_told_of_one_error_hides_no_other() {
    everywhere(|device| {
        let stream = device.stream()?;
        let bad: Vec<_> = (0..200).map(|_| select(&stream, BAD)).collect::<Result<_>>()?;
        bad.iter().for_each(|tensor| assert_spoiled(stream.download(tensor)));
        Ok(())
    });
}

#[test]
#[serial]
fn work_before_the_index_does_not_fail_even_on_the_same_tensor() {
    everywhere(|device| {
        let stream = device.stream()?;
        let (mut cache, bad) = (stream.upload(&[1, 2], [2])?, stream.upload(&BAD, [2])?);
        let earlier = stream.download_async(&cache, Pinned::zeroed(device, 2)?)?;
        let copy = stream.contiguous(&cache)?;
        stream.index_copy(&copy, 0, &bad, &mut cache)?;
        assert_eq!((stream.download(&copy)?, earlier.wait()?.to_vec()), (vec![1, 2], vec![1, 2]));
        // Only what was read is passed on: the indices and the source stay clean.
        assert_eq!(stream.download(&bad)?, BAD);
        assert_spoiled(stream.download(&cache));
        Ok(())
    });
}

#[test]
#[serial]
fn overwriting_a_whole_tensor_or_reusing_its_block_ends_the_error() {
    everywhere(|device| {
        let stream = device.stream()?;
        let [mut set, mut uploaded, mut accepted, mut partly, freed] =
            [BAD; 5].map(|bad| select(&stream, bad).unwrap());
        drop(freed);
        assert_eq!(stream.download(&stream.full::<i32>([2], 3)?)?, [3, 3]);
        stream.set(1, &mut set)?;
        stream.upload_into(&[5, 6], &mut uploaded.view_mut().flip([0])?)?;
        accepted.clear_index_errors();
        stream.set(1, &mut partly.view_mut().slice(0, ..1)?)?;
        assert_eq!(
            stream.download(&stream.cat(&[set.view(), uploaded.view(), accepted.view()], 0)?)?,
            [1, 1, 6, 5, 11, 0]
        );
        let padded = stream.upload(&[0, -1], [2])?;
        stream.run(&Op::index_select(&set, 0, &padded, &mut partly)?.skip_negative_indices())?;
        assert_spoiled(stream.download(&partly));
        Ok(())
    });
}

#[test]
#[serial]
fn only_the_spoiled_members_of_a_batch_fail() {
    everywhere(|device| {
        let stream = device.stream()?;
        let (table, spoiled) = (stream.upload(&[10, 11, 12], [3])?, select(&stream, BAD)?);
        let (good, bad) = (stream.upload(&GOOD, [2])?, stream.upload(&BAD, [2])?);
        let [mut a, mut b, mut c, mut d] = [(); 4].map(|()| stream.zeros::<i32>([2]).unwrap());
        stream.run_batch(&[
            Op::copy(&spoiled, &mut a)?,
            Op::index_select(&table, 0, &good, &mut b)?,
            Op::index_select(&table, 0, &bad, &mut c)?,
            Op::copy(&good, &mut d)?,
        ])?;
        assert_eq!([stream.download(&b)?, stream.download(&d)?], [[11, 12], GOOD]);
        assert_spoiled(stream.download(&a));
        assert_spoiled(stream.download(&c));
        Ok(())
    });
}

#[test]
#[serial]
fn each_replay_answers_for_itself() {
    everywhere(|device| {
        let stream = device.stream()?;
        let (table, good, bad) =
            (stream.upload(&[10, 11, 12], [3])?, stream.upload(&GOOD, [2])?, stream.upload(&BAD, [2])?);
        let (mut indices, mut y) = (stream.zeros::<i32>([2])?, stream.zeros::<i32>([2])?);
        let graph =
            stream.capture(|recorder| recorder.copy(&recorder.index_select(&table, 0, &indices)?, &mut y))?;
        let mut step = |these: &Tensor<i32>| {
            stream.copy(these, &mut indices)?;
            stream.replay(&graph)?;
            stream.download_async(&y, Pinned::zeroed(device, 2)?)
        };
        let [before, spoiled, after] = [step(&good)?, step(&bad)?, step(&good)?];
        drop(graph);
        assert_eq!([before.wait()?.to_vec(), after.wait()?.to_vec()], [[11, 12]; 2]);
        assert_spoiled(spoiled.wait());

        let spoiled = select(&stream, BAD)?;
        stream.replay(&stream.capture(|recorder| recorder.copy(&spoiled, &mut y))?)?;
        assert_spoiled(stream.download(&y));
        Ok(())
    });
}

#[test]
#[serial]
fn threads_on_one_stream_get_their_own_errors() {
    everywhere(|device| {
        let (stream, turn) = (device.stream()?, Barrier::new(2));
        let failures = |indices| {
            let rounds = (0..50).map(|round| {
                let selected = select(&stream, indices);
                turn.wait();
                selected.and_then(|y| {
                    if round % 2 == 0 { stream.download(&y).map(drop) } else { stream.synchronize() }
                })
            });
            rounds.filter(Result::is_err).count()
        };
        let counts = thread::scope(|scope| {
            [GOOD, BAD]
                .map(|indices| scope.spawn(move || failures(indices)))
                .map(|thread| thread.join().unwrap())
        });
        assert_eq!(counts, [0, 50]);
        Ok(())
    });
}

#[test]
#[serial]
fn a_fetch_carries_the_error_to_the_other_device() {
    for corrupts_peer_copies in [false, true] {
        with_devices(Config { corrupts_peer_copies, ..Config::default() }, |[here, peer]| {
            for there in [here, peer, "cpu".parse::<Device>().unwrap()] {
                let (stream, remote) = (here.stream().unwrap(), there.stream().unwrap());
                let [good, bad] =
                    [GOOD, BAD].map(|indices| remote.fetch(&select(&stream, indices)?.flip([0])?));
                assert_eq!(remote.download(&good.unwrap()).unwrap(), [12, 11]);
                assert_spoiled(remote.download(&bad.unwrap()));
            }
        });
    }
}

#[test]
#[serial]
fn loans_and_users_kernels_pass_the_error_on() {
    with_device(|device| {
        let stream = device.stream()?;
        let (mut lent, mut launched) = (stream.zeros::<i32>([2])?, stream.zeros::<i32>([2])?);
        // SAFETY: the closure enqueues nothing. The stand-in takes any image, and gives it kernels that do nothing.
        unsafe {
            stream.lend([Loan::read(&select(&stream, BAD)?), Loan::write(&mut lent)], |_, _| ())?;
            let (kernel, bad) = (device.load_module(&[1; 64])?.function("kernel")?, select(&stream, BAD)?);
            stream.launch(
                &kernel,
                LaunchConfig::for_elements(1),
                &[Argument::view(&bad), Argument::view_mut(&mut launched)],
            )?;
        }
        assert_spoiled(stream.download(&lent));
        assert_spoiled(stream.download(&launched));
        Ok(())
    });
}

#[test]
#[serial]
fn synchronize_guards_another_librarys_memory_for_any_thread_and_handle() {
    everywhere(|device| {
        let (bad, mut host) = (select(&device.stream()?, BAD)?, Pinned::<i32>::zeroed(device, 2)?);
        // SAFETY: null is the default stream.
        let borrow = || unsafe { Stream::from_raw(device, std::ptr::null_mut()) };
        // SAFETY: the device can use pinned memory, and this outlives the work.
        let mut foreign = unsafe {
            SharedView::from_raw_parts(device, host.as_mut_ptr().cast(), DType::I32, Layout::packed([2])?)
        }?;
        borrow()?.copy(&bad.into_dyn(), &mut foreign)?;
        assert_spoiled(on_another_thread(|| borrow()?.synchronize()));
        assert_spoiled(borrow()?.synchronize());
        borrow()?.synchronize()
    });
}

#[test]
#[serial]
fn an_expression_carries_the_error_to_each_of_its_outputs() {
    everywhere(|device| {
        let stream = device.stream()?;
        let (good, mut bad) = (select(&stream, GOOD)?, select(&stream, BAD)?);
        let (doubled, total) = stream.eval((&good * 2, bad.sum([0])))?;
        assert_spoiled(stream.download(&total));
        assert_eq!(stream.download(&stream.eval(&good + 1)?)?, [12, 13]);
        // Another thread has not been told yet.
        assert_spoiled(on_another_thread(|| stream.download(&doubled)));

        stream.update(&mut bad, |old| old + 1)?;
        assert_spoiled(on_another_thread(|| stream.download(&bad)));
        stream.eval_into(&good + 1, &mut bad)?;
        assert_eq!(on_another_thread(|| stream.download(&bad))?, [12, 13]);
        Ok(())
    });
}

/// The blocks of a long row leave their results in a workspace, whose memory the next such row takes over.
#[test]
#[serial]
fn a_workspace_carries_no_error_to_its_next_user() {
    everywhere(|device| {
        let (stream, shape) = (device.stream()?, [100_000, 2]);
        let [bad, good] = [select(&stream, BAD)?, select(&stream, GOOD)?];
        let spoiled = stream.eval(bad.broadcast(shape)?.sum([0]))?;
        let clean = stream.eval(good.broadcast(shape)?.sum([0]))?;
        assert_eq!(stream.download(&clean)?, [1_100_000, 1_200_000]);
        assert_spoiled(stream.download(&spoiled));
        Ok(())
    });
}

#[test]
#[serial]
fn a_graph_of_the_callers_own_reports_at_its_streams_next_wait() {
    with_device(|device| {
        let (owner, api) = (device.stream()?, device.api());
        let (x, bad, mut y) =
            (owner.upload(&[1, 2], [2])?, owner.upload(&BAD, [2])?, owner.zeros::<i32>([2])?);
        let (raw, mut graph, mut executable) = (owner.as_raw(), std::ptr::null_mut(), std::ptr::null_mut());
        owner.synchronize()?;
        // SAFETY: the stream and the tensors outlive the replays, and each pointer is a place for a result.
        unsafe {
            let stream = Stream::from_raw(device, raw)?;
            (api.hipStreamBeginCapture)(raw, sys::hipStreamCaptureModeGlobal);
            (0..600).try_for_each(|_| stream.index_copy(&x, 0, &bad, &mut y))?;
            (api.hipStreamEndCapture)(raw, &mut graph);
            (api.hipGraphInstantiateWithFlags)(&mut executable, graph, 0);
            stream.synchronize()?;
            (api.hipGraphLaunch)(executable, raw);
            assert_spoiled(stream.synchronize());
            (api.hipGraphLaunch)(executable, raw);
            assert_spoiled(stream.download(&y));
        }
        Ok(())
    });
}
