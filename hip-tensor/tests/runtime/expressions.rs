//! Reductions whose rows are long enough to be split over blocks, which takes a workspace.

use std::ptr::null_mut;

use hip_stand_in::Failure;
use hip_tensor::{ErrorKind, Input, Op, Output, Result, Stream, Tensor, sys};
use serial_test::serial;

use crate::{everywhere, fresh_best_device, with_device};

const LEN: usize = 200_000;

/// A row whose sum has other bits in another order.
fn row(stream: &Stream, seed: u64) -> Result<Tensor<f32>> {
    let mut rng = fastrand::Rng::with_seed(seed);
    stream.upload(&(0..LEN).map(|_| rng.f32() - 0.5).collect::<Vec<_>>(), [LEN])
}

/// Fills the memory that the allocator has to give, so that a kernel that kept using any of it would show.
fn litter(stream: &Stream) -> Result<Vec<Tensor<u8>>> {
    (4..14).map(|shift| stream.full([1 << shift], 0xff)).collect()
}

#[test]
#[serial]
fn a_workspace_is_small_and_is_given_back() {
    everywhere(|device| {
        let stream = device.stream()?;
        let (x, mut y) = (row(&stream, 1)?, stream.zeros::<f32>([LEN])?);
        let before = device.memory_stats();
        (0..3).try_for_each(|_| stream.eval_into(x.softmax([0]), &mut y))?;
        let after = device.memory_stats();
        assert_eq!(after.used_bytes, before.used_bytes);
        assert!(after.peak_used_bytes <= before.peak_used_bytes + LEN / 10, "{before:?}, then {after:?}");
        assert!(after.allocations <= before.allocations + 1, "{before:?}, then {after:?}");
        Ok(())
    });
}

#[test]
#[serial]
fn streams_do_not_share_a_workspace() {
    everywhere(|device| {
        let streams = [device.stream()?, device.stream()?];
        let rows = [streams[0].full::<f32>([LEN], 1)?, streams[1].full::<f32>([LEN], 2)?];
        let sums = (0..6).map(|k| streams[k % 2].eval(rows[k % 2].sum([0]))).collect::<Result<Vec<_>>>()?;
        for (k, sum) in sums.iter().enumerate().rev() {
            assert_eq!(streams[k % 2].download(sum)?, [((1 + k % 2) * LEN) as f32]);
        }
        Ok(())
    });
}

#[test]
#[serial]
fn a_graph_keeps_its_workspace() {
    everywhere(|device| {
        let stream = device.stream()?;
        let mut x = row(&stream, 1)?;
        let (graph, (mean, var)) =
            stream.capture_returning(|recorder| recorder.eval((x.mean([0]), x.var([0]))))?;
        device.trim()?;
        let litter = litter(&stream)?;
        for seed in 2..4 {
            stream.copy(&row(&stream, seed)?, &mut x)?;
            stream.replay(&graph)?;
            assert_eq!(stream.download(&mean)?, stream.download(&stream.eval(x.mean([0]))?)?);
            assert_eq!(stream.download(&var)?, stream.download(&stream.eval(x.var([0]))?)?);
        }
        assert!(stream.download(&stream.cat(&litter, 0)?)?.iter().all(|&byte| byte == 0xff));
        Ok(())
    });
}

/// The library never learns when such a graph is destroyed, so the graph must not use memory that was only lent.
#[test]
#[serial]
fn a_long_row_is_reduced_in_a_capture_of_the_callers_own() {
    let test = |device: hip_tensor::Device| {
        let (owner, api) = (device.stream()?, device.api());
        let (mut x, mut weights) = (row(&owner, 1)?, owner.zeros::<f32>([LEN])?);
        let mut sum = owner.zeros::<f32>([1])?;
        let prepared = owner.prepare(&Op::eval(x.sum([0]), &mut sum)?)?;
        let (raw, mut graph, mut executable) = (owner.as_raw(), null_mut(), null_mut());
        owner.synchronize()?;
        // SAFETY: the stream and the tensors outlive the graph, and each pointer is a place for a result.
        unsafe {
            let borrowed = Stream::from_raw(device, raw)?;
            assert_eq!((api.hipStreamBeginCapture)(raw, sys::hipStreamCaptureModeGlobal), sys::hipSuccess);
            borrowed.eval_into(x.softmax([0]), &mut weights)?;
            borrowed.run_prepared(&prepared, &[Input::new(&x)], &[Output::new(&mut sum)])?;
            assert_eq!((api.hipStreamEndCapture)(raw, &mut graph), sys::hipSuccess);
            assert_eq!((api.hipGraphInstantiateWithFlags)(&mut executable, graph, 0), sys::hipSuccess);
        }
        device.trim()?;
        let litter = litter(&owner)?;
        for seed in 2..4 {
            owner.copy(&row(&owner, seed)?, &mut x)?;
            // SAFETY: as above.
            assert_eq!(unsafe { (api.hipGraphLaunch)(executable, raw) }, sys::hipSuccess);
            assert_eq!(owner.download(&sum)?, owner.download(&owner.eval(x.sum([0]))?)?);
            assert!(owner.download(&weights)? == owner.download(&owner.eval(x.softmax([0]))?)?);
        }
        assert!(owner.download(&owner.cat(&litter, 0)?)?.iter().all(|&byte| byte == 0xff));
        // SAFETY: the graph's launches have finished.
        unsafe { ((api.hipGraphExecDestroy)(executable), (api.hipGraphDestroy)(graph)) };
        Ok(())
    };
    with_device(test);
    fresh_best_device().and_then(test).unwrap();
}

#[test]
#[serial]
fn a_failure_to_allocate_the_result_leaves_the_stream_usable() {
    with_device(|device| {
        let stream = device.stream()?;
        let x = stream.full::<f32>([LEN], 1)?;
        hip_stand_in::fail(Failure::of("hipMalloc", 1, sys::hipErrorUnknown));
        assert_eq!(stream.eval(x.sum([0])).unwrap_err().kind(), ErrorKind::Hip(sys::hipErrorUnknown));
        assert_eq!(stream.download(&stream.eval(x.sum([0]))?)?, [LEN as f32]);
        Ok(())
    });
}
