//! The optional features.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use hip_tensor::{DType, Device, ErrorKind, Platform, Result, Stream, dlpack};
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
        let view = whole.slice_step(1, 1.., 2)?;
        // SAFETY: each export is ours to give, and only this stream uses it.
        let mut imported = unsafe {
            let view = dlpack::import(dlpack::export(&stream, view)?)?;
            dlpack::import_unversioned(dlpack::export_unversioned(&stream, view)?)
        }?;
        assert_eq!(
            (imported.dtype(), imported.shape(), imported.layout().strides()),
            (dtype, &[3, 2][..], &[4, 2][..])
        );
        stream.set(1, &mut imported.view_mut().select(0, 2)?)?;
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

/// The code, the bits and the lanes.
#[repr(C)]
struct DataType(u8, u8, u16);

/// `DLManagedTensor`, as dlpack.h declares it.
#[repr(C)]
struct Foreign {
    data: *mut i32,
    device: [i32; 2],
    rank: i32,
    dtype: DataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
    context: *const AtomicUsize,
    deleter: unsafe extern "C" fn(*mut Foreign),
}

/// These are `kDLFloat8_e8m0fnu`, and `kDLFloat4_e2m1fn` in pairs, which is how PyTorch gives it.
#[test]
fn dlpack_names_the_types_of_mx() -> Result<()> {
    let stream = stream();
    for (dtype, wanted) in [(DType::F8E8M0, (14, 8, 1)), (DType::F4E2M1x2, (17, 4, 2))] {
        let view = stream.zeros_dyn(dtype, [3])?.into_shared();
        let tensor = dlpack::export_unversioned(&stream, view)?.cast::<Foreign>().as_ptr();
        // SAFETY: it has this layout and one dim, and is deleted once.
        unsafe {
            let DataType(code, bits, lanes) = (*tensor).dtype;
            assert_eq!(((code, bits, lanes), *(*tensor).shape), (wanted, 3));
            ((*tensor).deleter)(tensor);
        }
    }
    Ok(())
}

#[test]
fn dlpack_takes_pinned_memory_and_negative_strides() -> Result<()> {
    unsafe extern "C" fn count(tensor: *mut Foreign) {
        // SAFETY: the tensor and its counter outlive the import.
        unsafe { (*(*tensor).context).fetch_add(1, Ordering::Relaxed) };
    }
    let (cpu, deleted, mut numbers) =
        (Device::open(Platform::Cpu, 0)?.stream()?, AtomicUsize::new(0), [1, 2, 3]);
    // The host's memory, that pinned by CUDA and by ROCm, and OpenCL's.
    for (device, is_taken) in [([1, 0], true), ([3, 0], true), ([11, 1], true), ([4, 0], false)] {
        let mut tensor = Foreign {
            data: numbers.as_mut_ptr(),
            device,
            rank: 1,
            dtype: DataType(0, 32, 1),
            shape: &3,
            strides: &-1,
            byte_offset: 8,
            context: &deleted,
            deleter: count,
        };
        // SAFETY: it is a whole tensor, which nothing else uses.
        let view = unsafe { dlpack::import_unversioned(NonNull::from(&mut tensor).cast()) };
        assert_eq!(
            view.and_then(|view| cpu.download(&view.into_typed::<i32>()?)).ok(),
            is_taken.then(|| vec![3, 2, 1])
        );
        assert_eq!(deleted.swap(0, Ordering::Relaxed), 1);
    }
    assert_eq!(dlpack::stream_number(&cpu), None);
    Ok(())
}

#[test]
fn dlpack_exports_nothing_that_pytorch_aborts_on() -> Result<()> {
    let stream = stream();
    let x = stream.zeros::<i32>([2, 3])?.into_shared();
    for view in [x.flip([0])?, x.roll([1], [1])?] {
        for error in [
            dlpack::export(&stream, view.clone()).unwrap_err(),
            dlpack::export_unversioned(&stream, view).unwrap_err(),
        ] {
            assert!(error.kind() == ErrorKind::NeedsContiguous && error.to_string().contains("contiguous"));
        }
    }
    for (view, stride) in [(x.flip([0])?.slice(0, ..1)?, 3), (x.slice(0, ..0)?, 0)] {
        let tensor = dlpack::export_unversioned(&stream, view.clone())?.cast::<Foreign>().as_ptr();
        // SAFETY: it has this layout and two dims, and is deleted once.
        unsafe {
            assert_eq!((*(*tensor).strides, (*tensor).data.is_null()), (stride, view.is_empty()));
            ((*tensor).deleter)(tensor);
        }
    }
    Ok(())
}
