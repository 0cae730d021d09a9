//! [DLPack](https://dmlc.github.io/dlpack/latest/), in both directions and with no copy. It comes as 1.x's
//! [`ManagedTensor`], and as the older [`UnversionedTensor`], which is all that PyTorch before 2.9 has.
//!
//! DLPack names no stream. The side that takes a tensor names one, and the side that gives it orders its work
//! before that stream's: pass [`stream_number`] to the other library's `__dlpack__(stream=...)`.

use std::ffi::c_void;
use std::ptr::{self, NonNull};

use super::raw::foreign;
use crate::error::{error, require};
use crate::runtime::Access;
use crate::{DType, Device, Dyn, Kind, Layout, MAX_RANK, Platform, Result, SharedView, Stream};

/// `DLManagedTensorVersioned`, which Python carries in a capsule named `dltensor_versioned`.
#[repr(C)]
#[derive(Debug)]
pub struct ManagedTensor {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut ManagedTensor)>,
    flags: u64,
    description: Description,
}

/// `DLManagedTensor`, which Python carries in a capsule named `dltensor`.
#[repr(C)]
#[derive(Debug)]
pub struct UnversionedTensor {
    description: Description,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut UnversionedTensor)>,
}

/// `DLTensor`, which both hold.
#[repr(C)]
#[derive(Debug)]
struct Description {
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

const NAME: &str = "dlpack";
const VERSION: [u32; 2] = [1, 1];
/// `DLPACK_FLAG_BITMASK_READ_ONLY`.
const READ_ONLY: u64 = 1;

/// Each `DLDeviceType` that can be imported, with the platform that gets it. A platform exports as its first.
const DEVICE_TYPES: [(i32, Platform); 6] = [
    (1, Platform::Cpu),     // kDLCPU
    (2, Platform::Nvidia),  // kDLCUDA
    (10, Platform::Amd),    // kDLROCM
    (3, Platform::Cpu),     // kDLCUDAHost: pinned memory is the host's, as in PyTorch
    (11, Platform::Cpu),    // kDLROCMHost
    (13, Platform::Nvidia), // kDLCUDAManaged
];

/// What Python's `__dlpack__(stream=...)` takes for `stream`: its address, but 0 for the default stream on ROCm, 1
/// for that on CUDA, and `None` on the CPU.
pub fn stream_number(stream: &Stream) -> Option<usize> {
    number_on(stream.device().info().platform, stream.as_raw().addr())
}

fn number_on(platform: Platform, address: usize) -> Option<usize> {
    (platform != Platform::Cpu).then_some(if platform == Platform::Nvidia { address.max(1) } else { address })
}

/// The bytes of a `DLDataType`.
fn data_type(dtype: DType) -> [u8; 4] {
    let (code, bits, lanes) = dtype.dlpack_type();
    let [low, high] = lanes.to_ne_bytes();
    [code, bits, low, high]
}

/// Takes a tensor from another library. Its deleter runs when the last view of it is dropped, once all work
/// on it has finished; or at once, if it is refused. Pinned memory becomes a view on the CPU device, and managed
/// memory one on its GPU.
///
/// # Safety
/// - `tensor` is a valid `DLManagedTensorVersioned` that the caller owns, whose deleter may run on any thread.
/// - Its memory is initialised from its lowest element to its highest, gaps too, since `strided` can reach those.
/// - You order the other library's uses of that memory against yours.
/// - If the other library marked it read-only, you do not write it: see [`is_read_only`].
pub unsafe fn import(tensor: NonNull<ManagedTensor>) -> Result<SharedView<Dyn>> {
    let raw = tensor.as_ptr();
    // SAFETY: every version begins with the version, the context and the deleter.
    let ([major, minor], keeper) = unsafe { ((*raw).version, Imported(raw, (*raw).deleter)) };
    require!(major == VERSION[0], InvalidArgument, NAME, "the tensor is of version {major}.{minor}, not 1.x");
    // SAFETY: the caller vouches for it, and it has this version's fields.
    unsafe { view_of(ptr::read(&raw const (*raw).description), Box::new(keeper)) }
}

/// [`import`], for the older struct.
///
/// # Safety
/// As for [`import`], of a valid `DLManagedTensor`.
pub unsafe fn import_unversioned(tensor: NonNull<UnversionedTensor>) -> Result<SharedView<Dyn>> {
    // SAFETY: passed on to the caller.
    unsafe {
        let UnversionedTensor { description, deleter, .. } = tensor.read();
        view_of(description, Box::new(Imported(tensor.as_ptr(), deleter)))
    }
}

/// # Safety
/// As for [`import`]; `keeper` owns what `tensor` points to.
unsafe fn view_of(tensor: Description, keeper: Box<dyn Send>) -> Result<SharedView<Dyn>> {
    let dtype = DType::ALL.iter().copied().find(|&dtype| data_type(dtype) == tensor.dtype);
    let dtype = dtype.ok_or_else(|| {
        error!(DTypeMismatch, NAME, "no type here has the code, bits and lanes {:?}", tensor.dtype)
    })?;
    let known = DEVICE_TYPES.into_iter().find(|&(code, _)| code == tensor.device_type);
    let (_, platform) = known.ok_or_else(|| {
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
    // For pinned memory, some libraries give the number of the GPU that pinned it.
    let device =
        Device::open(platform, if platform == Platform::Cpu { 0 } else { tensor.device_id as usize })?;
    foreign(device, lowest, dtype, layout, Some(keeper)).map_err(|error| error.within(NAME))
}

/// Whether the other library has marked a tensor as not to be written.
///
/// # Safety
/// `tensor` is a valid `DLManagedTensorVersioned` of version 1.x.
pub unsafe fn is_read_only(tensor: NonNull<ManagedTensor>) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { tensor.as_ref() }.flags & READ_ONLY != 0
}

/// Another library's tensor, with its deleter.
struct Imported<M>(*mut M, Option<unsafe extern "C" fn(*mut M)>);

// SAFETY: `import` requires a deleter that may run on any thread.
unsafe impl<M> Send for Imported<M> {}

impl<M> Drop for Imported<M> {
    fn drop(&mut self) {
        // SAFETY: we own the tensor, and delete it once.
        self.1.inspect(|delete| unsafe { delete(self.0) });
    }
}

#[repr(C)]
struct Exported<M> {
    /// First, so that its address is the whole's.
    tensor: M,
    /// The lengths and then the strides, which `tensor` points to.
    numbers: Vec<i64>,
    view: SharedView<Dyn>,
}

/// Gives a view to another library, which will use it on `stream`. The memory lives until its deleter is
/// called.
///
/// `stream` waits for the work that has used the view so far. The other library may use the tensor only on
/// that stream; this crate knows nothing of that work, so the deleter waits for the whole device. During a
/// [`Stream::capture`] on that device, the wait and the release are put off until it ends.
///
/// A rolled or flipped view is refused: DLPack cannot express the first, and PyTorch aborts on the second.
pub fn export<T: Kind>(stream: &Stream, view: SharedView<T>) -> Result<NonNull<ManagedTensor>> {
    let flags = if view.layout().may_repeat_positions() { READ_ONLY } else { 0 };
    export_as(stream, view.into_dyn(), |description| ManagedTensor {
        version: VERSION,
        context: ptr::null_mut(),
        deleter: Some(delete_exported),
        flags,
        description,
    })
}

/// [`export`], as the older struct. That cannot mark a broadcast as read-only.
pub fn export_unversioned<T: Kind>(
    stream: &Stream,
    view: SharedView<T>,
) -> Result<NonNull<UnversionedTensor>> {
    export_as(stream, view.into_dyn(), |description| UnversionedTensor {
        description,
        context: ptr::null_mut(),
        deleter: Some(delete_exported),
    })
}

fn export_as<M>(
    stream: &Stream,
    view: SharedView<Dyn>,
    wrap: impl FnOnce(Description) -> M,
) -> Result<NonNull<M>> {
    let (info, layout) = (view.device().info(), view.layout());
    view.operand().require_no_roll(NAME)?;
    require!(
        layout.dims().all(|dim| dim.reach() >= 0),
        NeedsContiguous,
        NAME,
        "{layout:?} has a negative stride, on which PyTorch aborts; call `contiguous` first"
    );
    let mut touched = [(view.operand().buffer, Access::Write)];
    stream.require_no_capture(NAME)?;
    stream.require_device(NAME, &touched)?;
    stream.submit(&mut touched, |_| Ok(()))?;

    // A dim of length 1 may still have a negative stride, which moves nothing.
    let strides = layout.strides().iter().map(|stride| stride.saturating_abs() as i64);
    let mut numbers: Vec<i64> = layout.shape().iter().map(|&len| len as i64).chain(strides).collect();
    let shape = numbers.as_mut_ptr();
    let device_type = DEVICE_TYPES.into_iter().find(|&(_, platform)| platform == info.platform);
    let tensor = wrap(Description {
        data: if layout.is_empty() { ptr::null_mut() } else { view.operand().pointer() },
        device_type: device_type.expect("every platform has a type").0,
        device_id: info.ordinal as i32,
        rank: layout.rank() as i32,
        dtype: data_type(view.dtype()),
        shape,
        strides: shape.wrapping_add(layout.rank()),
        byte_offset: 0,
    });
    Ok(NonNull::from(Box::leak(Box::new(Exported { tensor, numbers, view }))).cast())
}

unsafe extern "C" fn delete_exported<M>(tensor: *mut M) {
    // SAFETY: only what `export_as` makes has this deleter, and DLPack calls it once.
    let exported = unsafe { Box::from_raw(tensor.cast::<Exported<M>>()) };
    exported.view.device().drop_when_idle(exported.view);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_platform_has_its_own_number_for_the_default_stream() {
        let numbers = |platform| [0, 0x7000].map(|address| number_on(platform, address));
        assert_eq!(numbers(Platform::Amd), [Some(0), Some(0x7000)]);
        assert_eq!(numbers(Platform::Nvidia), [Some(1), Some(0x7000)]);
        assert_eq!(numbers(Platform::Cpu), [None, None]);
    }
}
