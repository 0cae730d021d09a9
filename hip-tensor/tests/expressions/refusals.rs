//! A bad expression gives a typed error that names the function and the operand, and writes nothing.

use hip_tensor::ErrorKind::{self, *};
use hip_tensor::{DType, Device, Dyn, Expr, Exprs, Input, IntoExpr, Op, Output, Result, Stream};

use crate::{stream, tunings, values};

#[track_caller]
pub fn refused<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.map(drop).expect_err("it is refused");
    assert!(error.kind() == kind && error.to_string().starts_with(words), "{error:?}");
}

/// It is refused in the same words whether it allocates or is to fill a tensor of shape `[2, 3]`.
#[track_caller]
fn bad<'a>(stream: &Stream, expr: impl IntoExpr<'a>, kind: ErrorKind, words: &str) {
    let (expr, mut y) = (expr.into_expr().into_dyn(), stream.full::<f32>([2, 3], 7).unwrap());
    refused(stream.eval(&expr), kind, words);
    refused(stream.eval_into(expr, &mut y), kind, words);
    assert_eq!(stream.download(&y).unwrap(), [7.0; 6]);
}

#[test]
fn shapes() -> Result<()> {
    let s = &stream();
    let (x, other) = (s.zeros::<f32>([2, 3])?, s.zeros::<f32>([4])?);
    let mismatch = "has shape [4], which does not broadcast with [2, 3]";
    bad(s, (&x + &other).exp().sum([0]), ShapeMismatch, &format!("add: operand 1 {mismatch}"));
    bad(s, x.pow(&other), ShapeMismatch, &format!("pow: operand 1 {mismatch}"));
    bad(s, x.where_cond(0, &other), ShapeMismatch, &format!("where: operand 2 {mismatch}"));
    bad(s, x.clamp(0, &other), ShapeMismatch, &format!("clamp: operand 2 {mismatch}"));
    bad(s, x.rms_norm([1], &other, 0.1), ShapeMismatch, &format!("rms_norm: operand 1 {mismatch}"));
    bad(s, x.layer_norm([1], 1, &other, 0.1), ShapeMismatch, &format!("layer_norm: operand 2 {mismatch}"));
    bad(
        s,
        &x + other.sum([0]),
        ShapeMismatch,
        &format!("add: operand 1 {mismatch}; shapes must agree before"),
    );
    refused(s.eval((&x, &other)), ShapeMismatch, &format!("eval: expression 1 {mismatch}"));
    bad(s, &x.roll_flat(1)? + 1, NeedsContiguous, "eval: ");

    let one = s.zeros::<f32>([1, 1])?;
    let (tall, wide) = (one.broadcast([1 << 40, 1])?, one.broadcast([1, 1 << 40])?);
    bad(s, (&tall * &wide).sum([0, 1]), Overflow, "eval: ");
    refused(s.eval(&tall * &wide), Overflow, "eval: ");
    let empty = one.broadcast([0, 1 << 40, 1 << 40])?;
    bad(s, empty.softmax([0]), Overflow, "eval: ");
    bad(s, empty.softmax([1, 2]), Overflow, "eval: ");
    Ok(())
}

#[test]
fn dims() -> Result<()> {
    let s = &stream();
    let (x, empty) = (s.zeros::<f32>([2, 3])?, s.zeros::<f32>([2, 0])?);
    bad(s, x.sum([2]), InvalidDim, "sum: dim 2 is out of range for 2 dims");
    bad(s, x.mean([-3]), InvalidDim, "mean: dim -3 is out of range for 2 dims");
    bad(s, x.softmax([isize::MIN]), InvalidDim, "softmax: dim -9223372036854775808 is out of range");
    bad(s, x.argmin(u64::MAX), InvalidDim, "argmin: dim ");
    bad(s, (&x + Expr::index(0)).var([2]), InvalidDim, "var: dim 2 is out of range for 2 dims");
    bad(s, &x + Expr::index(2), InvalidDim, "index: dim 2 is out of range for 2 dims");
    bad(s, &x + Expr::index(1000), InvalidDim, "index: dim 1000 is out of range");
    bad(s, x.max([1, -1]), InvalidDim, "max: [1, -1] names dim -1 twice");
    bad(s, (&x + Expr::index(0)).max([1, -1]), InvalidDim, "max: dim 1 is named twice");
    let disagreement = "softmax: it is over dims [1], and an earlier reduction over [0]";
    bad(s, x.sum([0]) + x.softmax([1]), InvalidDim, disagreement);
    bad(s, Expr::call("argmax", [x.into_expr().into_dyn()], [0, 1]), InvalidDim, "argmax: it takes one dim");
    bad(s, empty.min([1]), InvalidArgument, "min: dims [1] of shape [2, 0] have no elements");
    bad(s, empty.argmax(1), InvalidArgument, "argmax: dims [1] of shape [2, 0] have no elements");
    Ok(())
}

#[test]
fn types_and_literals() -> Result<()> {
    let s = &stream();
    let (real, whole, unsigned) = (s.zeros::<f32>([2, 3])?, s.zeros::<i32>([2, 3])?, s.zeros::<u64>([2, 3])?);
    bad(s, &whole & &real, DTypeMismatch, "and: operand 1 is a float");
    bad(s, &whole << 1.0, DTypeMismatch, "shl: operand 1 is a float");
    bad(s, real.bits_as_f32(), DTypeMismatch, "bits_as_f32: operand 0 is a float");
    bad(s, !&real, DTypeMismatch, "not: operand 0 is a float");
    bad(s, &unsigned + &whole, DTypeMismatch, "add: operand 0 is read as u64 and operand 1 as i32");
    bad(
        s,
        real.where_cond(&whole, &unsigned),
        DTypeMismatch,
        "where: operand 1 is read as i32 and operand 2 as u64",
    );
    bad(s, &unsigned * -1, InvalidScalar, "mul: operand 1 is -1, which is not a value of u64");
    bad(s, (1 << 31) - &whole, InvalidScalar, "sub: operand 0 is 2147483648, which is not a value of i32");
    refused(
        s.eval(real.where_cond(1 << 31, 0)),
        InvalidScalar,
        "eval: a literal that is beyond i32 makes result 0 i64",
    );
    assert_eq!(values(s, real.where_cond(0, 1 << 31).to::<i64>()), [1 << 31; 6]);

    let mut complex = s.zeros_dyn(DType::C64, [2, 3])?;
    bad(s, &real + &complex, DTypeMismatch, "eval: there is no arithmetic on c64");
    bad(s, real.to_dtype(DType::C64), DTypeMismatch, "to: there is no arithmetic on c64");
    refused(s.eval_into(&real, &mut complex), DTypeMismatch, "eval: there is no arithmetic on c64");
    Ok(())
}

#[test]
fn names() -> Result<()> {
    let s = &stream();
    let x = s.zeros_dyn(DType::F32, [2, 3])?;
    let call = |name, count| Expr::call(name, vec![x.into_expr(); count], [1]);
    bad(s, call("tan", 1), InvalidArgument, r#"eval: there is no function "tan" of 1 operands"#);
    bad(s, call("exp", 2), InvalidArgument, r#"eval: there is no function "exp" of 2 operands"#);
    bad(s, call("softmax", 0), InvalidArgument, r#"eval: there is no function "softmax" of 0 operands"#);
    bad(s, call("peak", 1), InvalidArgument, r#"eval: there is no function "peak""#);
    Ok(())
}

#[test]
fn outputs() -> Result<()> {
    let s = &stream();
    let x = s.zeros::<f32>([2, 3])?;
    let [mut y, mut rows, mut flat] =
        [&[2, 3][..], &[2, 1], &[2]].map(|shape| s.full::<f32>(shape, 7).unwrap());
    refused(
        s.eval_into(&x + 1, &mut rows),
        ShapeMismatch,
        "eval: input 0 has shape [2, 3], which does not broadcast",
    );
    refused(
        s.eval_into(x.sum([1]), &mut flat),
        ShapeMismatch,
        "eval: result 0 has shape [2, 1], its output [2]; a reduced dim stays",
    );
    let message = "eval: result 1 has shape [2, 3], its output [2, 1]";
    refused(s.eval_into((&x, x.softmax([1])), (&mut y, &mut rows)), ShapeMismatch, message);
    refused(s.eval_into((&x, &x), (&mut y, &mut rows)), ShapeMismatch, message);
    refused(
        s.eval_into(rows.sum([0]), &mut y),
        ShapeMismatch,
        "eval: result 0 has shape [1, 1], its output [2, 3]",
    );
    let message = "eval: output 0 has shape [2], which does not broadcast with [2, 3]";
    refused(s.update(&mut flat, |old| old + x.sum([1])), ShapeMismatch, message);
    refused(s.eval_into((&x, &x), &mut y), InvalidArgument, "eval: 2 expressions have 1 outputs");
    refused(s.eval_into(&x, (&mut y, &mut rows)), InvalidArgument, "eval: 1 expressions have 2 outputs");
    refused(s.eval_into(Expr::output(1), &mut y), InvalidArgument, "eval: the expression reads output 1");
    bad(s, Expr::output(4), InvalidArgument, "eval: there is no output 4");
    refused(s.eval(Expr::output(0) + &x), InvalidArgument, "eval: a new tensor has no old contents");
    refused(s.eval_into(&x, &mut rows.view_mut().broadcast([2, 3])?), OutputOverlaps, "eval: ");
    refused(s.eval_into(&x, &mut y.view_mut().roll([1], [1])?), NeedsContiguous, "eval: ");
    for tensor in [y, rows, flat] {
        assert!(s.download(&tensor)?.iter().all(|&x| x == 7.0));
    }
    Ok(())
}

#[test]
fn operands_that_meet_or_are_elsewhere() -> Result<()> {
    let s = &stream();
    let (y, mut z) = (s.full::<f32>([2, 2], 7)?.into_shared(), s.full::<f32>([2, 2], 7)?);
    refused(s.eval_into(&z + &y, &mut y.clone()), Aliased, "eval: output 0 (");
    refused(s.eval_into((1, 2), (&mut y.clone(), &mut y.transpose(0, 1)?)), Aliased, "eval: output ");
    refused(s.run_batch(&[Op::eval(1, &mut y.clone())?, Op::eval(&y + 1, &mut z)?]), Aliased, "batch: ");

    let best = Device::best()?;
    let elsewhere = best.with_tuning(&best.tuning_table())?.stream()?.zeros::<f32>([2, 3])?;
    bad(s, &elsewhere + 1, DeviceMismatch, "eval: ");
    assert_eq!([s.download(&y)?, s.download(&z)?], [[7.0; 4]; 2]);
    Ok(())
}

#[test]
fn placeholders() -> Result<()> {
    let s = &stream();
    let (x, y) = (s.zeros::<f32>([2])?, Box::leak(Box::new(s.full::<f32>([2], 7)?.into_shared())));
    // The closure's operation may borrow only what outlives any placeholder.
    let other = || Box::leak(Box::new(y.clone()));
    let among = |number| format!("eval: output {number} is a placeholder, which must be the only output");
    refused(s.run_new::<f32>(|new| Op::eval((&x, &x), (new, other()))), InvalidArgument, &among(0));
    refused(
        s.run_new::<f32>(|new| Op::eval((&x, &x), (other(), new.with_shape([2])?))),
        InvalidArgument,
        &among(1),
    );
    refused(
        s.run_new::<f32>(|new| Op::eval((&x, &x), new)),
        InvalidArgument,
        "eval: 2 expressions have 1 outputs",
    );
    refused(
        s.run_new::<f32>(|new| Op::eval(Expr::output(0), new)),
        InvalidArgument,
        "eval: a new tensor has no old",
    );
    let anew = "eval: it must fill the placeholder anew";
    refused(s.run_new::<f32>(|new| Op::eval(Expr::output(0), new.with_shape([2])?)), InvalidArgument, anew);
    refused(s.run_new::<f32>(|_| Op::eval(&x, other())), InvalidArgument, anew);
    let run_early = s.run_new::<f32>(|new| s.eval_into(&x, &mut *new).and_then(|()| Op::eval(&x, new)));
    refused(run_early, InvalidArgument, "eval: only `run_new` can write a placeholder");
    assert_eq!(s.download(y)?, [7.0; 2]);
    Ok(())
}

#[test]
fn prepared_expressions() -> Result<()> {
    let s = &stream();
    let (x, longer, mut y) = (s.zeros::<f32>([4])?, s.zeros::<f32>([5])?, s.full::<f32>([1], 7)?);
    let prepared = s.prepare(&Op::eval((&x * &x).sum([0]), &mut y)?)?;
    let mut run = |inputs: &[Input]| s.run_prepared(&prepared, inputs, &[Output::new(&mut y)]);
    refused(
        run(&[Input::new(&x); 2]),
        InvalidArgument,
        "eval: it was prepared for (1, 1) inputs and outputs",
    );
    refused(run(&[Input::new(&longer)]), ShapeMismatch, "eval: it was prepared for shape [4]");
    refused(run(&[Input::new(&x.reinterpret::<i32>()?)]), DTypeMismatch, "eval: it was prepared for f32");
    refused(run(&[Input::at(&longer, 2)]), OutOfBounds, "eval: ");
    assert_eq!(s.download(&y)?, [7.0]);
    Ok(())
}

/// The size that the manual promises on any views: 8 inputs, 4 outputs and 64 nodes. No two dims of these merge.
#[test]
fn an_expression_may_be_as_large_as_is_promised() -> Result<()> {
    for ((tuning, s), dtype) in tunings::streams().iter().zip([DType::F32, DType::F64].into_iter().cycle()) {
        let whole = s.full_dyn(dtype, [3; 8], 1)?.into_shared();
        let window = (0..8).try_fold(whole, |view, dim| view.slice(dim, ..2))?;
        let inputs: Vec<_> = (0..8).map(|dim| window.roll([1], [dim])).collect::<Result<_>>()?;
        let total = inputs.iter().map(IntoExpr::into_expr).reduce(|a, b| a + b).unwrap();
        let terms = (1..=23).map(|k| &total * k).rev();
        let total = terms.reduce(|later, earlier| earlier + later).unwrap();
        let results = s.eval(vec![&total + 1, &total + 2, &total + 3, total.clone().max([1, 5])])?;
        for (result, added) in results.iter().zip([1.0, 2.0, 3.0, 0.0]) {
            assert!(values(s, result.to::<f64>()).iter().all(|&x| x == 8.0 * 276.0 + added), "{tuning}");
        }
    }
    Ok(())
}

/// Each of a norm's three passes over a long row repeats the steps before it, and mixed types add conversions to those.
#[test]
fn so_may_one_that_passes_over_its_rows_several_times() -> Result<()> {
    use DType::*;
    // On a device that they fill, rows would not otherwise be split among launches.
    let streams = tunings::streams();
    let (_, s) = streams.iter().find(|(tuning, _)| tuning.contains("one unit")).unwrap();
    let input = |dtype| {
        let whole = s.full_dyn(dtype, [2, 2, 2, 2, 2, 2, 128, 257], 1)?.into_shared();
        whole.roll([1; 8], [0, 1, 2, 3, 4, 5, 6, 7])
    };
    let inputs: Vec<_> =
        [F16, BF16, U8, F8E4M3, I16, F64, Bool, I32].map(input).into_iter().collect::<Result<_>>()?;
    let x = |k: usize| (&inputs[k % 8]).into_expr();
    let total = (0..42).fold(x(0), |total, k| match k % 3 {
        0 => total + x(k),
        1 => x(k).where_cond(total, x(k + 1)),
        _ => total.to_dtype([F16, I32, BF16, F64][k % 4]),
    });
    let results = s.eval(vec![total.layer_norm([-1], x(1), 7.0, 1.0), x(2) + 6, x(3) + 6, x(4) + 6])?;
    for result in &results {
        assert!(values(s, result.to::<f64>()).iter().all(|&x| x == 7.0));
    }
    Ok(())
}

#[test]
fn an_expression_past_a_limit_is_refused() -> Result<()> {
    let s = &stream();
    let whole = s.zeros::<f32>([17, 2, 3])?;
    let inputs: Vec<_> = (0..17).map(|k| whole.select(0, k)).collect::<Result<_>>()?;
    let (x, total) =
        (&inputs[0], |count| inputs[..count].iter().map(|x| x + 1).reduce(|a, b| a + b).unwrap());
    assert_eq!(values(s, total(16)), [16.0; 6]);
    bad(s, total(17), Overflow, "eval: the expression has more than 16 inputs");
    let chain = |len| (0..len).fold(x.into_expr(), |x, _| x + 1);
    assert_eq!(values(s, chain(127)), [127.0; 6]);
    bad(s, chain(128), Overflow, "eval: the expression has more than 128 distinct nodes");
    bad(s, chain(127).softmax([1]), Overflow, "eval: the expression has more than 128 distinct nodes");
    let levels = |count| (0..count).fold(x + 1, |x, _| &x + x.clone().max([1]));
    assert_eq!(values(s, levels(20)), [(1 << 20) as f32; 6]);
    bad(s, levels(21), Overflow, "eval: the expression has 21 levels of reductions; the limit is 20");

    fn with_count<'a>(x: Expr<'a, Dyn>, count: usize) -> impl Exprs<'a> {
        vec![x; count]
    }
    for count in [0, 5] {
        refused(
            s.eval(with_count(x.into_expr().into_dyn(), count)),
            InvalidArgument,
            "eval: there must be 1 to 4 outputs",
        );
    }
    Ok(())
}

/// With a small stack, and in time that grows only with the number of calls that build it.
#[test]
fn a_tree_a_million_deep_is_refused() {
    let test = || {
        let s = &stream();
        let x = s.zeros::<f32>([2, 3]).unwrap();
        let steps: [for<'a> fn(Expr<'a, f32>) -> Expr<'a, f32>; 4] =
            [|x| x + 1, |x| 1.0 - x, |x| &x * &x, |x| x.softmax([1])];
        for step in steps {
            let deep = (0..1_000_000).fold(x.into_expr(), |x, _| step(x));
            bad(s, deep, Overflow, "eval: the expression has more than 128 distinct nodes");
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(test).unwrap().join().unwrap();
}
