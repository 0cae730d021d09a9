//! What an operation costs in calls to the runtime.

use std::collections::BTreeMap;

use hip_tensor::{Cast, DType, Device, Indexing, Op, Result, Tensor, f16};
use serial_test::serial;

use crate::with_device;

/// The calls that `work` makes, but for asking which device is current.
fn calls_of(work: impl FnOnce() -> Result<()>) -> BTreeMap<&'static str, usize> {
    hip_stand_in::take_calls();
    work().unwrap();
    hip_stand_in::take_calls().into_iter().filter(|(name, _)| *name != "hipGetDevice").collect()
}

fn launches(count: usize) -> BTreeMap<&'static str, usize> {
    [("hipModuleLaunchKernel", count)].into()
}

#[test]
#[serial]
fn on_one_stream_an_operation_is_one_launch_with_no_event_and_no_allocation() {
    with_device(|device| {
        let stream = device.stream()?;
        let (x, indices) = (stream.zeros::<f32>([300, 300])?, stream.zeros::<u32>([300])?);
        let (mut y, mut halves) = (stream.zeros::<f32>([300, 300])?, stream.zeros::<f16>([300, 300])?);
        let turned = x.roll([7, -2], [0, 1])?.flip([0])?.transpose(0, 1)?;
        let parts = [x.slice(1, ..7)?, x.slice(1, 7..)?];
        let inner = x.slice(0, 2..)?.slice(1, 2..)?;

        assert_eq!(calls_of(|| stream.copy(&turned, &mut y)), launches(1));
        assert_eq!(calls_of(|| stream.add(&turned, &x.select(0, 0)?, &mut y)), launches(1));
        assert_eq!(calls_of(|| stream.cast(&turned, &mut halves)), launches(1));
        assert_eq!(calls_of(|| stream.cat_into(&parts, 1, &mut y)), launches(1));
        assert_eq!(calls_of(|| stream.pad_into(&inner, [(1, 1), (1, 1)], 0, &mut y)), launches(1));
        assert_eq!(calls_of(|| stream.index_select_into(&x, 0, &indices, &mut y)), launches(1));
        drop(y);
        assert_eq!(calls_of(|| stream.contiguous(&turned).map(drop)), launches(1));
        Ok(())
    });
}

#[test]
#[serial]
fn a_meshgrid_is_one_launch() {
    with_device(|device| {
        let stream = device.stream()?;
        for (count, len) in [(2, 500), (5, 11), (8, 5)] {
            let axis = stream.zeros::<f32>([len])?;
            let inputs = vec![axis.view(); count];
            let mut grids = stream.meshgrid(&inputs, Indexing::Ij)?;
            assert_eq!(calls_of(|| stream.meshgrid_into(&inputs, Indexing::Xy, &mut grids)), launches(1));
        }
        Ok(())
    });
}

#[test]
#[serial]
fn a_batch_is_a_few_launches() {
    with_device(|device| {
        let stream = device.stream()?;
        let pair = |number: usize| Ok((stream.zeros([8 + number % 4])?, stream.zeros([8 + number % 4])?));
        let mut pairs: Vec<(Tensor<f32>, Tensor<f16>)> = (0..200).map(pair).collect::<Result<_>>()?;
        let ops: Vec<Op> =
            pairs.iter_mut().map(|(x, y)| Op::cast(Cast::default(), x, y)).collect::<Result<_>>()?;
        assert_eq!(calls_of(|| stream.run_batch(&ops)), launches(2));
        Ok(())
    });
}

#[test]
#[serial]
fn only_a_real_conflict_between_streams_waits() {
    with_device(|device| {
        let (first, second) = (device.stream()?, device.stream()?);
        let (x, mut y) = (first.zeros::<u8>([4])?, second.zeros::<u8>([4])?);
        assert_eq!(calls_of(|| second.copy(&x, &mut y)).get("hipStreamWaitEvent"), Some(&1));
        drop(first.contiguous(&x)?);
        assert_eq!(calls_of(|| second.copy(&x, &mut y)), launches(1));
        Ok(())
    });
}

#[test]
#[serial]
fn a_refusal_makes_no_call() {
    with_device(|device| {
        let (stream, cast) = (device.stream()?, Cast::default());
        let (mut x, indices) = (stream.zeros::<f32>([2, 2])?, stream.zeros::<u32>([1])?);
        let stranger = "cpu".parse::<Device>()?.stream()?.zeros::<f32>([2, 2])?;
        let (rolled, mixed) = (x.roll_flat(1)?, [x.view().into_dyn(), x.reinterpret_dyn(DType::I32)?]);
        macro_rules! refused {
            ($($call:expr),* $(,)?) => {$(
                let calls = calls_of(|| {
                    assert!($call.is_err(), stringify!($call));
                    Ok(())
                });
                assert_eq!(calls, [].into(), stringify!($call));
            )*};
        }
        refused!(
            stream.full::<i32>([2], 0.5),
            stream.contiguous(&stranger),
            stream.reshaped(&x, [5]),
            stream.to_dtype(cast, &x, DType::C64),
            stream.affine_to::<u8>(cast, &indices, &rolled, None),
            stream.cat(&mixed, 0),
            stream.stack(&mixed, 0),
            stream.meshgrid(&mixed, Indexing::Ij),
            stream.meshgrid(&[stranger.view()], Indexing::Ij),
            stream.pad(&indices, [(1, 1)], -1),
            stream.repeat(&rolled, [1, 1]),
            stream.index_select(&rolled, 0, &indices),
            stream.upload_into(&[0.0; 8], &mut x.view_mut().broadcast([2, 2, 2])?),
            stream.fetch_into(&stranger, &mut x.view_mut().roll([1], [0])?),
        );
        stream.capture(|recorder| {
            refused!(recorder.upload(&[1], [1]), recorder.fetch(&stranger));
            Ok(())
        })?;
        Ok(())
    });
}

#[test]
#[serial]
fn printing_a_huge_view_is_one_small_gather() {
    with_device(|device| {
        let x = device.stream()?.upload(&[1, 2, 3], [3])?;
        let huge = x.broadcast([1 << 20, 1 << 20, 1 << 20, 3])?.roll_flat(1)?;
        let calls = calls_of(|| {
            assert!(huge.to_string().starts_with("[[[[3, 1, 2],\n"));
            Ok(())
        });
        assert_eq!((calls["hipModuleLaunchKernel"], calls["hipMemcpyAsync"]), (1, 2));
        Ok(())
    });
}

#[test]
#[serial]
fn members_that_differ_in_one_respect_do_not_share_a_plan() {
    with_device(|device| {
        let stream = device.stream()?;
        let numbers: Vec<i32> = (0..65).collect();
        let (line, halves) = (stream.upload(&numbers, [65])?, stream.full::<f16>([8, 8], 0.5)?);
        let square = line.slice(0, ..64)?.reshape([8, 8])?;
        let misaligned = line.slice(0, 1..)?.reshape([8, 8])?;
        let inputs =
            [square, square.transpose(0, 1)?, square.roll([3], [1])?, square.roll([2], [1])?, misaligned];
        let inputs: Vec<_> =
            inputs.map(|x| x.into_dyn()).into_iter().chain([halves.view().into_dyn()]).collect();

        let mut outputs = inputs.iter().map(|_| stream.zeros::<f32>([8, 8])).collect::<Result<Vec<_>>>()?;
        let casts = inputs.iter().zip(&mut outputs).map(|(x, y)| Op::cast(Cast::default(), x, y));
        stream.run_batch(&casts.collect::<Result<Vec<_>>>()?)?;
        for (x, y) in inputs.iter().zip(&outputs) {
            assert_eq!(stream.download(y)?, stream.download(&stream.to::<f32>(x)?)?, "{:?}", x.layout());
        }
        Ok(())
    });
}
