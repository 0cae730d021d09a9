//! The manual's rules for types, shapes and reductions, on values that can be checked by eye.

use hip_tensor::{DType, Expr, F8E4M3, IntoExpr, Op, Result, Scalar, bf16, f16};

use crate::{stream, values};

const INFINITY: f32 = f32::INFINITY;

/// `eval` fails where Rust's type for a result is not the one that the library gives a `Dyn` result.
#[test]
fn typed_and_dyn_results_have_the_same_types() -> Result<()> {
    let stream = stream();
    macro_rules! table {
        ($($a:ty, $b:ty => $result:ty;)*) => {$(
            let (a, b) = (stream.zeros::<$a>([1])?, stream.zeros::<$b>([1])?);
            let _: hip_tensor::Tensor<$result> = stream.eval(&a + &b)?;
            let _: hip_tensor::Tensor<$result> = stream.eval(a.gt(0).where_cond(&b, &a))?;
            stream.eval((a.exp(), a.relu(), &a * 2, &a * 0.5))?;
            stream.eval((a.sum([0]), a.max([0]), a.var([0]), a.layer_norm([0], &b, &a, 1e-6)))?;
        )*};
    }
    table! {
        bool, bool => bool;
        bool, u8 => i32;
        u8, u8 => u8;
        i16, u32 => i64;
        u64, bool => u64;
        i64, f16 => f32;
        bf16, bf16 => bf16;
        F8E4M3, bf16 => f32;
        f32, f64 => f64;
    }
    let (byte, half) = (stream.zeros_dyn(DType::U8, [1])?, stream.zeros::<f16>([1])?);
    let results = stream.eval(vec![&byte + 1, &byte + 0.5, &byte * &half, byte.sum([0])])?;
    let dtypes: Vec<_> = results.iter().map(|result| result.dtype()).collect();
    assert_eq!(dtypes, [DType::U8, DType::F32, DType::F32, DType::I64]);
    Ok(())
}

#[test]
fn values_are_rounded_only_where_they_are_stored_or_converted() -> Result<()> {
    let stream = stream();
    let (bytes, halves) = (stream.upload(&[200u8], [1])?, stream.upload(&[f16::MAX], [1])?);
    assert_eq!(values(&stream, (&bytes + &bytes) / 2), [200]);
    assert_eq!(values(&stream, (&bytes + &bytes).to::<u8>() / 2), [72]);
    assert_eq!(values(&stream, &halves * 4 / 8), [f16::from_f32(32752.0)]);
    assert_eq!(values(&stream, (&halves * 4).to::<f16>() / 8), [f16::INFINITY]);
    Ok(())
}

#[test]
fn integers_wrap_and_never_trap() -> Result<()> {
    let stream = stream();
    let (x, y) = (stream.upload(&[-7, 7, i32::MIN], [3])?, stream.upload(&[2, 0, -1], [3])?);
    assert_eq!(values(&stream, &x / &y), [-3, 0, i32::MIN]);
    assert_eq!(values(&stream, &x % &y), [-1, 7, 0]);
    assert_eq!(values(&stream, x.abs()), [7, 7, i32::MIN]);
    assert_eq!((values(&stream, &x << 32), values(&stream, &x >> 32)), (vec![0; 3], vec![-1, 0, -1]));
    assert_eq!(values(&stream, (!&x & 6 | 1) ^ 2), [5, 3, 5]);
    assert_eq!(values(&stream, 1 - x.maximum(0) + -&y), [-1, -6, 2]);
    let large = stream.upload(&[u64::MAX - 1], [1])?;
    assert_eq!(values(&stream, large.lt(Scalar::from(u64::MAX))), [true]);
    Ok(())
}

#[test]
fn floats_and_their_bits() -> Result<()> {
    let stream = stream();
    let (x, bits) = ([1.5f32, -0.0, 1e-45], [0x3fc0_0000, i32::MIN, 1]);
    let (singles, doubles) = (stream.upload(&x, [3])?, stream.upload(&x.map(f64::from), [3])?);
    assert_eq!([values(&stream, singles.f32_bits()), values(&stream, doubles.f32_bits())], [bits; 2]);
    assert_eq!(values(&stream, singles.f32_bits().to::<i64>()), bits.map(i64::from));
    assert_eq!(values(&stream, singles.max([0]).f32_bits()), [bits[0]]);
    let doubled = (singles.f32_bits() + (1 << 23)).bits_as_f32();
    assert_eq!(values(&stream, &doubled - &singles), [1.5, -f32::MIN_POSITIVE, f32::MIN_POSITIVE]);
    assert_eq!(values(&stream, stream.upload(&[0xbf80_0000u32], [1])?.bits_as_f32()), [-1.0]);
    let named = Expr::call("bits_as_f32", [Scalar::from(0xbf80_0000u32).into_expr()], []);
    assert_eq!(values(&stream, named.to::<f32>()), [-1.0]);
    assert_eq!(values(&stream, stream.upload(&[2u8], [1])?.f32_bits()), [0x4000_0000]);
    Ok(())
}

#[test]
fn parts_are_merged_only_if_their_literals_and_inputs_are_equal() -> Result<()> {
    let stream = stream();
    let x = stream.upload(&[1.0f32], [1])?;
    assert_eq!(values(&stream, (&x + 1) * (&x + 2) * (&x + 1) - (&x + 2) * (2 + &x)), [3.0]);
    assert_eq!(values(&stream, x.where_cond(2, 3) * x.where_cond(3, 2) * x.where_cond(2, 5)), [12]);
    let y = stream.upload(&[4.0f32], [1])?;
    assert_eq!(values(&stream, (&x + 1) - (&y + 1).abs()), [-3.0]);
    assert_eq!(values(&stream, (&x * 0.0).recip() - (&x * -0.0).recip()), [INFINITY]);
    Ok(())
}

#[test]
fn a_literal_keeps_all_its_bits_beside_an_f64() -> Result<()> {
    let stream = stream();
    assert_eq!(values(&stream, &stream.full::<f64>([1], 1)? * 0.1), [0.1]);
    assert_eq!(values(&stream, (&stream.full::<f32>([1], 1)? * 0.1).to::<f64>()), [f64::from(0.1f32)]);
    assert_eq!(
        values(&stream, Expr::<f64>::constant(0.1).gt(0).where_cond(Expr::<f64>::constant(0.1), 0.2)),
        [0.1]
    );
    Ok(())
}

#[test]
fn reduced_dims_are_kept_and_can_be_used_again() -> Result<()> {
    let stream = stream();
    let x = stream.upload(&[1i32, 2, 3, 4, 5, 6, 7, 8], [2, 2, 2])?;
    let (sums, less) = stream.eval((x.sum([0, 2]), &x - x.min([-1, 0])))?;
    assert_eq!((sums.shape(), stream.download(&sums)?), (&[1, 2, 1][..], vec![14, 22]));
    assert_eq!((less.shape(), stream.download(&less)?), (x.shape(), vec![0, 1, 0, 1, 4, 5, 4, 5]));
    assert_eq!(values(&stream, x.sum([])), [1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(values(&stream, x.argmax(x.rank() - 1)), [1; 4]);
    Ok(())
}

#[test]
fn a_dim_counts_in_its_operand_and_a_reduction_spans_the_whole_shape() -> Result<()> {
    let stream = stream();
    let (row, column) = (stream.upload(&[1i32, 2, 3], [3])?, stream.upload(&[10i32, 20], [2, 1])?);
    assert_eq!(values(&stream, &column + row.sum([0])), [16, 26]);
    assert_eq!(values(&stream, row.sum([0]) + column.sum([1])), [36, 66]);
    Ok(())
}

#[test]
fn nan_wins_and_then_the_first_index() -> Result<()> {
    let stream = stream();
    let x = stream
        .upload(&[1.0, f32::NAN, INFINITY, f32::NAN, -0.0, 0.0, 0.0, -0.0, 2.0, 7.0, 7.0, 2.0], [3, 4])?;
    let (max, min, argmax, argmin) = stream.eval((x.max([1]), x.min([1]), x.argmax(1), x.argmin(1)))?;
    assert_eq!(
        format!("{:?}", [stream.download(&max)?, stream.download(&min)?]),
        "[[NaN, 0.0, 7.0], [NaN, -0.0, 2.0]]"
    );
    assert_eq!([stream.download(&argmax)?, stream.download(&argmin)?], [[1, 0, 1], [1, 0, 0]]);
    Ok(())
}

#[test]
fn reductions_of_nothing_have_their_usual_values() -> Result<()> {
    let stream = stream();
    let x = stream.zeros::<f32>([1, 0])?;
    let results =
        [x.sum([1]), x.prod([1]), x.mean([1]), x.var([1]), x.logsumexp([1])].map(|y| values(&stream, y)[0]);
    assert_eq!(format!("{results:?}"), "[0.0, 1.0, NaN, NaN, -inf]");
    assert_eq!([values(&stream, x.any([1])), values(&stream, x.all([1]))], [[false], [true]]);
    assert_eq!(stream.eval(x.softmax([1]))?.shape(), [1, 0]);
    assert_eq!(stream.eval(x.max([0]))?.shape(), [1, 0]);
    Ok(())
}

#[test]
fn sums_do_not_stall_overflow_or_cancel() -> Result<()> {
    let (stream, len) = (stream(), 100_000);
    assert_eq!(values(&stream, stream.full::<f16>([len], 1)?.sum([0]).to::<f32>()), [len as f32]);
    assert_eq!(
        values(&stream, stream.full::<i32>([len], i32::MAX)?.sum([0])),
        [i64::from(i32::MAX) * len as i64]
    );
    let far_from_zero = stream.upload(&[1e6f32 - 1.0, 1e6 + 1.0].repeat(512), [1024])?;
    assert_eq!(values(&stream, far_from_zero.var([0])), [1.0]);
    Ok(())
}

#[test]
fn softmax_gives_0_for_minus_infinity_however_long_the_stretch() -> Result<()> {
    let stream = stream();
    for len in [3, 5000, 100_000] {
        let mut row = vec![-INFINITY; len];
        let masked = stream.upload(&row, [len])?;
        assert!(values(&stream, masked.softmax([0])).iter().all(|weight| weight.is_nan()));
        assert_eq!(values(&stream, masked.logsumexp([0])), [-INFINITY]);

        row[len - 2..].fill(1e30);
        let weights = values(&stream, stream.upload(&row, [len])?.softmax([0]));
        assert!(
            weights[..len - 2].iter().all(|&weight| weight == 0.0) && weights[len - 2..] == [0.5; 2],
            "{len}"
        );
    }
    Ok(())
}

#[test]
fn an_expression_with_no_inputs_takes_its_outputs_shape() -> Result<()> {
    let stream = stream();
    let mut y = stream.zeros::<u8>([2, 3])?;
    stream.eval_into(10 * Expr::index(0) + Expr::index(-1), &mut y)?;
    assert_eq!(stream.download(&y)?, [0, 1, 2, 10, 11, 12]);
    stream.eval_into(2.75, &mut y)?;
    assert_eq!(stream.download(&y)?, [2; 6]);
    let scalar = stream.eval(3.into_expr())?;
    assert_eq!((scalar.rank(), stream.download(&scalar)?), (0, vec![3]));
    Ok(())
}

#[test]
fn a_mask_of_indices_below_i32_lengths_needs_no_64_bits() -> Result<()> {
    let stream = stream();
    let lengths = stream.upload(&[i32::MIN, 1, 2, i32::MAX], [4, 1])?;
    let mut mask = stream.zeros::<u8>([4, 3])?;
    let plan = stream.prepare(&Op::eval(Expr::index(-1).lt(&lengths), &mut mask)?)?.to_string();
    assert!(plan.starts_with("interpreted"), "{plan}");
    stream.eval_into(Expr::index(-1).lt(&lengths), &mut mask)?;
    assert_eq!(stream.download(&mask)?, [0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1]);
    stream.eval_into((Expr::index(-1) + &lengths).gt(i64::from(i32::MAX)), &mut mask)?;
    assert_eq!(stream.download(&mask)?, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1]);
    Ok(())
}
