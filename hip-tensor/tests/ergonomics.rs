//! What the author of a model writes. Most of each test is that it compiles.

use hip_tensor::{Argument, Cast, Device, Dyn, Input, Loan, Output, Result, SharedView, Stream, Tensor};

fn stream() -> Stream {
    Device::best().unwrap().stream().unwrap()
}

#[test]
fn a_result_can_be_reshaped_and_returned() -> Result<()> {
    fn merge_heads(stream: &Stream, x: &Tensor<i32>) -> Result<Tensor<i32>> {
        stream.contiguous(&x.transpose(0, 1)?)?.into_shape([x.len()])
    }
    fn transposed(x: Tensor<i32>) -> Result<SharedView<i32>> {
        x.into_shared().transpose(0, 1)
    }
    let stream = stream();
    let x = stream.upload(&[1, 2, 3, 4], [2, 2])?;
    let merged = merge_heads(&stream, &x)?;
    assert_eq!((merged.shape(), stream.download(&merged)?), (&[4][..], stream.download(&transposed(x)?)?));
    Ok(())
}

#[test]
fn anything_splits_and_joins_by_dims_of_any_integer_type() -> Result<()> {
    let stream = stream();
    let x = stream.upload(&[1, 2, 3, 4, 5, 6], [2, 3])?;
    let last: usize = x.rank() - 1;
    let (left, right) = x.split_at(last, 1)?;
    let swapped = stream.cat(&[&right, &left], last)?;
    assert_eq!(stream.download(&swapped.select(0, x.shape()[0] - 1)?)?, [5, 6, 4]);
    assert_eq!(stream.download(&stream.cat(&x.flip([1])?.split(-1, 2)?, 1u32)?)?, [3, 2, 1, 6, 5, 4]);
    assert_eq!(stream.stack(&[&x, &swapped], 0)?.shape(), [2, 2, 3]);
    assert!(x.select(u64::MAX, 0).is_err() && x.split(0, 0).is_err() && x.split_at(0, 3).is_err());
    let rows = x.into_shared().split(0, 1)?;
    assert_eq!(stream.download(&stream.cat(&rows, -1)?)?, [1, 2, 3, 4, 5, 6]);
    Ok(())
}

#[test]
fn a_tensor_of_another_type_comes_back() -> Result<()> {
    let stream = stream();
    let x = stream.upload(&[7u8], [1])?.into_dyn().try_into_typed::<f32>().unwrap_err();
    assert_eq!(stream.download(&x.into_typed::<u8>()?)?, [7]);
    Ok(())
}

#[test]
fn affine_to_takes_any_tensors_and_broadcasts_them_all() -> Result<()> {
    let (stream, cast) = (stream(), Cast::default());
    let x = stream.upload(&[1u8, 2], [2])?;
    let (scale, bias) = (stream.upload(&[1.0f32, 10.0], [2, 1])?, stream.upload(&[100.0f32], [])?);
    let typed = stream.affine_to::<i32>(cast, &x, &scale, Some(&bias.view()))?;
    let [scale, bias]: [Tensor<Dyn>; 2] = [scale, bias].map(Tensor::into_dyn);
    for y in [typed, stream.affine_to::<i32>(cast, &x, &scale, &bias)?] {
        assert_eq!(stream.download(&y)?, [101, 102, 110, 120]);
    }
    let error = stream.affine_to::<i32>(cast, &x, &x, None).unwrap_err();
    assert_eq!(error.to_string(), "affine_to: scale has type u8, not f32");
    Ok(())
}

#[test]
fn arguments_can_be_printed() -> Result<()> {
    let (x, mut y) = (stream().zeros::<u8>([3])?, stream().zeros::<u8>([3])?);
    let text = format!("{:?}", (Input::new(&x), Output::new(&mut y), Loan::read(&x), Argument::view(&x)));
    assert_eq!(text.matches("u8 of shape [3]").count(), 4, "{text}");
    Ok(())
}
