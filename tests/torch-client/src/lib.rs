//! hip-tensor as a framework's back end would use it: on the framework's memory and streams.

use std::ffi::c_void;
use std::ptr::NonNull;

use hip_tensor::dlpack::{self, ManagedTensor, UnversionedTensor};
use hip_tensor::{DType, Device, Layout, Result, SharedView, Stream, f16, sys};

const CHANNELS_LAST: [isize; 4] = [0, 2, 3, 1];

fn reported<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    work().inspect_err(|error| eprintln!("{error}")).ok()
}

/// Casts the 4-d `x` into `y`, channels last, and says whether that worked.
///
/// # Safety
/// The caller gives up both tensors, and orders its own uses of them on `stream`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn channels_last_into(
    x: NonNull<ManagedTensor>,
    y: NonNull<ManagedTensor>,
    stream: sys::hipStream_t,
) -> bool {
    reported(|| {
        // SAFETY: passed on to the caller.
        let (x, mut y) = unsafe { (dlpack::import(x)?, dlpack::import(y)?) };
        // SAFETY: as above.
        unsafe { Stream::from_raw(x.device(), stream) }?.cast(&x.permute(CHANNELS_LAST)?, &mut y)
    })
    .is_some()
}

/// The same into a new f16 tensor, which the caller then owns; null on failure.
///
/// # Safety
/// As for [`channels_last_into`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn channels_last_f16(
    x: NonNull<ManagedTensor>,
    stream: sys::hipStream_t,
) -> Option<NonNull<ManagedTensor>> {
    reported(|| {
        // SAFETY: passed on to the caller.
        let x = unsafe { dlpack::import(x) }?;
        // SAFETY: as above.
        let stream = unsafe { Stream::from_raw(x.device(), stream) }?;
        dlpack::export(&stream, stream.to::<f16>(&x.permute(CHANNELS_LAST)?)?.into_shared())
    })
}

/// [`channels_last_f16`], with the struct of PyTorch before 2.9. With `flipped`, it tries to give a flipped view.
///
/// # Safety
/// As for [`channels_last_into`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn channels_last_unversioned(
    x: NonNull<UnversionedTensor>,
    stream: sys::hipStream_t,
    flipped: bool,
) -> Option<NonNull<UnversionedTensor>> {
    reported(|| {
        // SAFETY: passed on to the caller.
        let x = unsafe { dlpack::import_unversioned(x) }?;
        // SAFETY: as above.
        let stream = unsafe { Stream::from_raw(Device::best()?, stream) }?;
        // Pinned memory arrives on the CPU device.
        let y = stream.to::<f16>(&stream.fetch(&x)?.permute(CHANNELS_LAST)?)?.into_shared();
        dlpack::export_unversioned(&stream, if flipped { y.flip([0])? } else { y })
    })
}

/// What to pass to `__dlpack__` for a stream of the best device, or -1 on failure.
///
/// # Safety
/// `stream` is one of that device's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stream_number(stream: sys::hipStream_t) -> isize {
    // SAFETY: passed on to the caller.
    let stream = reported(|| unsafe { Stream::from_raw(Device::best()?, stream) });
    stream.as_ref().and_then(dlpack::stream_number).map_or(-1, |number| number as isize)
}

/// Transposes a packed f32 square by raw pointers, which never waits and so can be captured.
///
/// # Safety
/// Both pointers hold `side * side` elements, and the caller orders its own uses of them on `stream`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn transpose_square(
    x: *mut c_void,
    y: *mut c_void,
    side: usize,
    stream: sys::hipStream_t,
) -> bool {
    reported(|| {
        let (device, layout) = (Device::best()?, Layout::packed([side, side])?);
        // SAFETY: passed on to the caller.
        let [x, y] =
            [x, y].map(|pointer| unsafe { SharedView::from_raw_parts(device, pointer, DType::F32, layout) });
        // SAFETY: as above.
        unsafe { Stream::from_raw(device, stream) }?.copy(&x?.transpose(0, 1)?, &mut y?)
    })
    .is_some()
}

/// The blocks that hip-tensor has asked for, and the bytes that it holds in tensors.
#[unsafe(no_mangle)]
pub extern "C" fn memory_use(blocks: &mut u64, bytes: &mut usize) -> bool {
    let stats = reported(|| Ok(Device::best()?.memory_stats()));
    stats.inspect(|stats| (*blocks, *bytes) = (stats.allocations + stats.reuses, stats.used_bytes)).is_some()
}
