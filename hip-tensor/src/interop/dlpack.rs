//! [DLPack](https://dmlc.github.io/dlpack/latest/) 1.x, in both directions and with no copy.
//!
//! DLPack names no stream. The side that takes a tensor names one, and the side that gives it orders its work
//! before that stream's: pass [`Stream::as_raw`] to the other library's `__dlpack__(stream=...)`.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use super::raw::foreign;
use crate::error::{error, require};
use crate::{Access, DType, Device, Dyn, Kind, Layout, MAX_RANK, Platform, Result, SharedView, Stream};

/// `DLManagedTensorVersioned`, which Python carries in a capsule named `dltensor_versioned`.
#[repr(C)]
#[derive(Debug)]
pub struct ManagedTensor {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut ManagedTensor)>,
    flags: u64,
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    /// The code, the bits, and the lanes in two bytes.
    dtype: [u8; 4],
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

const VERSION: [u32; 2] = [1, 1];
const READ_ONLY: u64 = 1;

fn device_type(platform: Platform) -> i32 {
    match platform {
        Platform::Cpu => 1,
        Platform::Nvidia => 2,
        Platform::Amd => 10,
    }
}

fn data_type(dtype: DType) -> [u8; 4] {
    let code = match dtype {
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => 0,
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => 1,
        DType::F16 | DType::F32 | DType::F64 => 2,
        DType::BF16 => 4,
        DType::C32 | DType::C64 | DType::C128 => 5,
        DType::Bool => 6,
        DType::F8E4M3 => 10,
        DType::F8E4M3Fnuz => 11,
        DType::F8E5M2 => 12,
        DType::F8E5M2Fnuz => 13,
    };
    let [low, high] = 1u16.to_ne_bytes();
    [code, 8 * dtype.size() as u8, low, high]
}

/// Takes a tensor from another library. Its deleter runs when the last view of it is dropped, once all work
/// on it has finished; or at once, if it is refused.
///
/// # Safety
/// - `tensor` is a valid `DLManagedTensorVersioned` that the caller owns, whose deleter may run on any thread.
/// - Its memory is initialised from its lowest element to its highest, gaps too, since `strided` can reach those.
/// - You order the other library's uses of that memory against yours.
/// - If the other library marked it read-only, you do not write it: see [`is_read_only`].
pub unsafe fn import(tensor: NonNull<ManagedTensor>) -> Result<SharedView<Dyn>> {
    const NAME: &str = "dlpack";
    let keeper = Imported(tensor);
    // SAFETY: every version begins with the version, the context and the deleter.
    let [major, minor] = unsafe { (*tensor.as_ptr()).version };
    require!(major == VERSION[0], InvalidArgument, NAME, "the tensor is of version {major}.{minor}, not 1.x");
    // SAFETY: the caller vouches for it, and it has this version's fields.
    let tensor = unsafe { tensor.as_ref() };

    let dtype = DType::ALL.iter().copied().find(|&dtype| data_type(dtype) == tensor.dtype);
    let dtype = dtype.ok_or_else(|| {
        error!(DTypeMismatch, NAME, "no type here has the code, bits and lanes {:?}", tensor.dtype)
    })?;
    let platform = Platform::ALL.into_iter().find(|&platform| device_type(platform) == tensor.device_type);
    let platform = platform.ok_or_else(|| {
        error!(DeviceUnavailable, NAME, "device type {} is not the CPU, CUDA or ROCm", tensor.device_type)
    })?;
    let rank = tensor.rank as usize;
    require!(
        rank <= MAX_RANK,
        RankTooHigh,
        NAME,
        "the tensor has {} dims; the limit is {MAX_RANK}",
        tensor.rank
    );

    // SAFETY: each list that is there has a number for each dim.
    let read = |list: *mut i64| (0..rank).map(move |dim| unsafe { *list.add(dim) });
    let shape: Vec<usize> = read(tensor.shape).map(|len| len as usize).collect();
    let layout = if tensor.strides.is_null() {
        Layout::packed(&shape)
    } else {
        let strides: Vec<isize> = read(tensor.strides).map(|stride| stride as isize).collect();
        let reaches = shape
            .iter()
            .zip(&strides)
            .map(|(len, &stride)| len.saturating_sub(1).saturating_mul(stride.min(0).unsigned_abs()));
        Layout::strided(&shape, &strides, reaches.fold(0, usize::saturating_add))
    };
    let layout = layout.map_err(|error| error.within(NAME))?;

    let first = (tensor.data.expose_provenance() as u64).wrapping_add(tensor.byte_offset);
    let lowest = first.wrapping_sub(layout.offset().wrapping_mul(dtype.size()) as u64);
    let device = Device::open(platform, tensor.device_id as usize)?;
    foreign(device, lowest, dtype, layout, Some(Box::new(keeper))).map_err(|error| error.within(NAME))
}

/// Whether the other library has marked a tensor as not to be written.
///
/// # Safety
/// `tensor` is a valid `DLManagedTensorVersioned` of version 1.x.
pub unsafe fn is_read_only(tensor: NonNull<ManagedTensor>) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { tensor.as_ref() }.flags & READ_ONLY != 0
}

struct Imported(NonNull<ManagedTensor>);

// SAFETY: `import` requires a deleter that may run on any thread.
unsafe impl Send for Imported {}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: we own the tensor, and delete it once.
        unsafe { (*self.0.as_ptr()).deleter.inspect(|delete| delete(self.0.as_ptr())) };
    }
}

#[repr(C)]
struct Exported {
    /// First, so that its address is the whole's.
    tensor: ManagedTensor,
    shape: [i64; MAX_RANK],
    strides: [i64; MAX_RANK],
    view: SharedView<Dyn>,
}

/// Gives a view to another library, which will use it on `stream`. The memory lives until its deleter is
/// called.
///
/// `stream` waits for the work that has used the view so far. The other library may use the tensor only on
/// that stream; this crate knows nothing of that work, so the deleter waits for the whole device. During a
/// [`Stream::capture`] on that device, the wait and the release are put off until it ends.
pub fn export<T: Kind>(stream: &Stream, view: SharedView<T>) -> Result<NonNull<ManagedTensor>> {
    let view = view.into_dyn();
    require!(
        !view.layout().is_rolled(),
        NeedsContiguous,
        "dlpack",
        "strides cannot express a roll; make the view contiguous first"
    );
    let mut touched = [(view.operand().buffer, Access::Write)];
    stream.require_no_capture("dlpack")?;
    stream.require_device("dlpack", &touched)?;
    stream.submit(&mut touched, |_| Ok(()))?;

    let (info, layout) = (view.device().info(), *view.layout());
    let tensor = ManagedTensor {
        version: VERSION,
        context: ptr::null_mut(),
        deleter: Some(delete_exported),
        flags: if layout.may_repeat_positions() { READ_ONLY } else { 0 },
        data: view.operand().pointer(),
        device_type: device_type(info.platform),
        device_id: info.ordinal as i32,
        rank: layout.rank() as i32,
        dtype: data_type(view.dtype()),
        shape: ptr::null_mut(),
        strides: ptr::null_mut(),
        byte_offset: 0,
    };
    let packed = view.operand().descriptor();
    let exported = Box::into_raw(Box::new(Exported {
        tensor,
        shape: packed.lens.map(|len| len as i64),
        strides: packed.strides,
        view,
    }));
    // SAFETY: it was just boxed, and stays in place until the deleter runs.
    unsafe {
        (*exported).tensor.shape = (&raw mut (*exported).shape).cast();
        (*exported).tensor.strides = (&raw mut (*exported).strides).cast();
        Ok(NonNull::new_unchecked(exported.cast()))
    }
}

unsafe extern "C" fn delete_exported(tensor: *mut ManagedTensor) {
    // SAFETY: only `export` installs this deleter, and DLPack calls it once.
    let exported = unsafe { Box::from_raw(tensor.cast::<Exported>()) };
    exported.view.device().drop_when_idle(exported.view);
}
