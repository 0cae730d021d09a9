//! The optional features.

use std::ptr::NonNull;

use hip_tensor::{DType, Device, Result, Stream, dlpack};
use ndarray::{ArrayD, s};
use num_complex::Complex;

fn stream() -> Stream {
    Device::best().unwrap().stream().unwrap()
}

fn counting(shape: &[usize]) -> ArrayD<f32> {
    ArrayD::from_shape_vec(shape, (0..shape.iter().product()).map(|i: usize| i as f32 / 4.0).collect())
        .unwrap()
}

#[test]
fn tensors_print_as_arrays_do() -> Result<()> {
    let stream = stream();
    for shape in [
        &[][..],
        &[0, 2],
        &[3],
        &[2, 3],
        &[2, 2, 2, 3],
        &[499],
        &[500],
        &[12, 50],
        &[7, 11, 12],
        &[600, 1, 1],
    ] {
        let array = counting(shape);
        let tensor = stream.upload_array(&array)?;
        assert_eq!(
            format!("{tensor} {tensor:6.1} {tensor:#}"),
            format!("{array} {array:6.1} {array:#}"),
            "{shape:?}"
        );
    }
    let numbers = [Complex::new(1.0f32, -2.5), Complex::new(0.0, 1.0)];
    assert_eq!(stream.upload(&numbers, [2])?.to_string(), ndarray::arr1(&numbers).to_string());
    let debug = format!("{:?}", stream.upload(&[-1i8, 2], [2])?.flip([0])?);
    assert!(debug.starts_with("[2, -1], shape=[2], strides=[-1], dtype=i8"), "{debug}");
    Ok(())
}

#[test]
fn arrays_of_any_layout_go_both_ways() -> Result<()> {
    let (stream, array) = (stream(), counting(&[3, 4, 5]));
    for view in [
        array.view(),
        array.t(),
        array.slice(s![..;-1, .., ..]).into_dyn(),
        array.slice(s![.., 1..;2, 2]).into_dyn(),
    ] {
        assert_eq!(stream.download_array(&stream.upload_array(&view)?)?, view);
    }
    Ok(())
}

#[test]
fn dlpack_shares_the_memory_and_gives_it_back() -> Result<()> {
    let stream = stream();
    for &dtype in DType::ALL {
        let whole = stream.zeros_dyn(dtype, [3, 4])?.into_shared();
        let view = whole.flip([0])?.slice_step(1, 1.., 2)?;
        let exported: NonNull<dlpack::ManagedTensor> = dlpack::export(&stream, view.clone())?;
        // SAFETY: it is ours to give, and only this stream uses it.
        let mut imported = unsafe { dlpack::import(exported) }?;
        assert_eq!(
            (imported.dtype(), imported.shape(), imported.layout().strides()),
            (dtype, &[3, 2][..], &[-4, 2][..])
        );
        stream.set(1, &mut imported.view_mut().select(0, 0)?)?;
        drop(imported);
        let is_set: Vec<bool> = stream
            .download_bytes(&whole)?
            .chunks(dtype.size())
            .map(|bytes| bytes.iter().any(|&b| b != 0))
            .collect();
        assert_eq!(is_set, (0..12).map(|position| position == 9 || position == 11).collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn a_broadcast_array_that_the_host_cannot_pack_is_an_error() {
    let one = counting(&[1]);
    let refusal = stream().upload_array(&one.broadcast(1 << 58).unwrap()).unwrap_err();
    assert_eq!(refusal.kind(), hip_tensor::ErrorKind::OutOfMemory);
}
