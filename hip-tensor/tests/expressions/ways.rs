//! Each way to run an expression, as the author of a model would write it.

use hip_tensor::{
    Compiling, DType, Device, Dyn, Expr, F8E4M3, Input, IntoExpr, Op, Output, Result, Tensor, View, bf16, f16,
};

use crate::{stream, values};

#[test]
fn a_function_can_take_and_return_expressions() -> Result<()> {
    fn swish<'a>(x: impl IntoExpr<'a, Kind = f32>) -> Expr<'a, f32> {
        let x = x.into_expr();
        &x * x.clone().sigmoid()
    }
    fn centred<'a>(x: &'a View<f32>) -> Expr<'a, f32> {
        x - x.mean([-1])
    }
    let stream = stream();
    let x = stream.upload(&[-100.0f32, 100.0, 300.0], [3])?;
    assert_eq!(values(&stream, swish(centred(&x.view()))), [0.0, 0.0, 200.0]);
    assert_eq!(values(&stream, swish(&x))[1..], [100.0, 300.0]);
    Ok(())
}

#[test]
fn an_expression_can_be_run_again_and_its_borrows_end_at_its_last_use() -> Result<()> {
    let stream = stream();
    let mut x = stream.upload(&[1, 2], [2])?;
    let doubled = &x * 2;
    assert_eq!(values(&stream, &doubled), values(&stream, &doubled));
    stream.set(5, &mut x)?;
    assert_eq!(values(&stream, &x), [5, 5]);
    Ok(())
}

#[test]
fn each_input_and_output_has_a_view_of_its_own() -> Result<()> {
    let stream = stream();
    let x = stream.upload(&[1u8, 2, 3, 4, 5, 6], [2, 3])?;
    let tens = stream.upload(&[10.0, 20.0].map(bf16::from_f32), [2])?.into_shared();
    let mut y = stream.zeros::<i16>([3, 4])?;
    stream.eval_into(
        &x.roll([1], [1])?.transpose(0, 1)? + &tens.flip([0])?,
        &mut y.view_mut().slice_step(1, 1.., 2)?,
    )?;
    assert_eq!(stream.download(&y)?, [0, 23, 0, 16, 0, 21, 0, 14, 0, 22, 0, 15]);
    Ok(())
}

#[test]
fn a_residual_its_norm_and_its_fp8_scale_are_one_call() -> Result<()> {
    let stream = stream();
    let x = stream.upload(&[1.0, -3.0, 0.0, 6.0].map(f16::from_f32), [2, 2])?;
    let (gain, mut residual) = (stream.upload(&[448.0f32, 224.0], [2])?, stream.full::<f16>([2, 2], 1)?);
    let (mut codes, mut scales) = (stream.zeros::<F8E4M3>([2, 2])?, stream.zeros::<f32>([2, 1])?);
    stream.update((&mut residual, &mut codes, &mut scales), |(residual, _, _)| {
        let sum = residual + &x;
        let normed = sum.clone().rms_norm([-1], &gain, 0.0);
        let scale = normed.clone().abs().max([-1]) / 448.0;
        (sum, normed / &scale, scale)
    })?;
    assert_eq!(values(&stream, residual.to::<f32>()), [2.0, -2.0, 1.0, 7.0]);
    assert_eq!(values(&stream, codes.to::<f32>()), [448.0, -224.0, 128.0, 448.0]);
    let scales = stream.download(&scales)?;
    assert!((scales[0] - 1.0).abs() < 1e-6 && (scales[1] - 0.7).abs() < 1e-6, "{scales:?}");
    Ok(())
}

#[test]
fn every_output_is_computed_from_the_old_contents() -> Result<()> {
    let stream = stream();
    let mut x = stream.upload(&[1, 2, 3, 4], [2, 2])?;
    let (mut left, mut right) = x.view_mut().split_at(1, 1)?;
    stream.update((&mut left, &mut right), |(left, right)| (right, left))?;
    assert_eq!(stream.download(&x)?, [2, 1, 4, 3]);

    // A row that is long enough to be shared by several blocks.
    let (mut long, mut total) = (stream.full::<f32>([1 << 18], 2)?, stream.full::<f32>([1], 8)?);
    stream.update((&mut long, &mut total), |(long, total)| (&long * &total, total + long.sum([0])))?;
    assert!(stream.download(&long)?.iter().all(|&x| x == 16.0));
    assert_eq!(stream.download(&total)?, [8.0 + (1 << 19) as f32]);
    Ok(())
}

#[test]
fn expressions_and_outputs_can_be_listed_at_run_time() -> Result<()> {
    let stream = stream();
    let x: Tensor<Dyn> = stream.upload(&[3u8, 200], [2])?.into_dyn();
    let call = |name| Expr::call(name, [x.into_expr()], [0]);
    let mut results = stream.eval(["min", "max", "sum"].map(call).to_vec())?;
    assert_eq!(stream.download_bytes(&results[2])?, 203i64.to_le_bytes());

    stream.update(&mut results, |old| old.into_iter().map(|y| y + 100).collect::<Vec<_>>())?;
    assert_eq!([stream.download_bytes(&results[0])?, stream.download_bytes(&results[1])?], [[103], [44]]);
    stream.eval_into((Expr::output(1), Expr::output(0)), &mut results[..2])?;
    assert_eq!(stream.download_bytes(&results[0])?, [44]);
    Ok(())
}

#[test]
fn a_placeholder_takes_the_results_shape() -> Result<()> {
    let stream = stream();
    let x = stream.upload(&[1, 2, 3, 4], [2, 2])?;
    let sums = stream.run_new::<u8>(|y| Op::eval(x.sum([1]), y))?;
    assert_eq!((sums.shape(), stream.download(&sums)?), (&[2, 1][..], vec![3, 7]));
    let wider =
        stream.run_new::<Dyn>(|y| Op::eval(&x + 1, y.with_dtype(DType::I8).with_shape([2, 2, 2])?))?;
    assert_eq!(stream.download_bytes(&wider)?, [2, 3, 4, 5, 2, 3, 4, 5]);
    Ok(())
}

#[test]
fn a_batch_mixes_expressions_with_other_operations() -> Result<()> {
    let stream = stream();
    let (x, long) = (stream.upload(&[1.0f32, 2.0], [2])?, stream.full::<u8>([300_000], 1)?);
    let mut y = stream.zeros::<f32>([4, 2])?;
    let Ok([mut a, mut b, mut c, d]) = <[_; 4]>::try_from(y.view_mut().split(0, 1)?) else { unreachable!() };
    let (mut d, mut e) = d.reshape([2])?.split_at(0, 1)?;
    stream.run_batch(&[
        Op::eval(&x * &x, &mut a)?,
        Op::set(7, &mut b)?,
        Op::eval(Expr::output(0) - &x, &mut c)?,
        Op::eval(long.sum([0]), &mut d)?,
        Op::eval((&long * 2).sum([0]), &mut e)?,
    ])?;
    assert_eq!(stream.download(&y)?, [1.0, 4.0, 7.0, 7.0, -1.0, -2.0, 300_000.0, 600_000.0]);
    Ok(())
}

#[test]
fn a_graph_reads_its_inputs_at_each_replay() -> Result<()> {
    let stream = stream();
    let (mut x, mut total) = (stream.zeros::<i32>([3])?, stream.zeros::<i64>([1])?);
    let (graph, best) = stream.capture_returning(|recorder| {
        let squares = recorder.eval(&x * &x)?;
        recorder.update(&mut total, |total| total + squares.sum([0]))?;
        recorder.eval(squares.argmax(0))
    })?;
    for (row, wanted) in [([1, -3, 2], (14, 1)), ([0, 0, 6], (50, 2))] {
        stream.upload_into(&row, &mut x)?;
        stream.replay(&graph)?;
        assert_eq!((stream.download(&total)?[0], stream.download(&best)?[0]), wanted);
    }
    Ok(())
}

#[test]
fn a_prepared_expression_takes_each_input_once_in_the_order_of_its_first_use() -> Result<()> {
    let stream = stream();
    let (a, b) = (stream.zeros::<i32>([16])?, stream.zeros::<i32>([16])?);
    let (mut y, mut sums) = (stream.zeros::<i32>([16])?, stream.zeros::<i64>([3])?);
    let exprs = (&b * 100 + &a - &b, a.sum([0]));
    let prepared = stream.prepare(&Op::eval(exprs, (&mut y, &mut sums.view_mut().slice(0, ..1)?))?)?;

    let (ones, counting) = (stream.full::<i32>([16], 1)?, stream.upload(&Vec::from_iter(0..20), [20])?);
    // Only the first of these is as well aligned as what was prepared for.
    for start in 0..3 {
        let inputs = [Input::new(&ones), Input::at(&counting, start)];
        stream.run_prepared(&prepared, &inputs, &[Output::new(&mut y), Output::at(&mut sums, start)])?;
        assert_eq!(stream.download(&y)?, Vec::from_iter((99..115).map(|i| i + start as i32)));
    }
    assert_eq!(stream.download(&sums)?, [120, 136, 152]);
    Ok(())
}

/// One program and one plan serve all the values of its literals.
#[test]
fn literals_can_change_from_call_to_call() -> Result<()> {
    let stream = stream();
    let x = stream.upload(&[1i64], [1])?;
    for (a, b) in [(2, 2), (2, 3), (0, 1), (1 << 40, -1), (2, 2)] {
        assert_eq!(values(&stream, &x * a + &x * b + Expr::index(0) * a), [a + b]);
    }
    Ok(())
}

#[test]
fn compiling_changes_no_bit() -> Result<()> {
    let best = Device::best()?;
    let stream = best.with_tuning(&best.tuning_table())?.stream()?;
    let mut x = stream.zeros::<bf16>([256, 4096])?;
    stream.eval_into((Expr::index(0) * 4096 + Expr::index(1)).sin() * 8.0, &mut x)?;
    let results = [Compiling::Never, Compiling::Large, Compiling::Always].map(|compiling| {
        stream.device().set_compiling(compiling);
        values(&stream, (x.tanh() * &x).layer_norm([-1], 2, 1, 1e-5).to::<f32>())
    });
    assert!(results[0] == results[1] && results[0] == results[2]);
    Ok(())
}

#[test]
fn threads_share_a_stream_and_an_expression() -> Result<()> {
    let stream = stream();
    let x = stream.full::<i32>([100_000], 1)?;
    let total = x.sum([0]);
    std::thread::scope(|scope| {
        for k in 0..4 {
            let (stream, total) = (&stream, &total);
            scope.spawn(move || assert_eq!(values(stream, total + k), [100_000 + k]));
        }
    });
    Ok(())
}
