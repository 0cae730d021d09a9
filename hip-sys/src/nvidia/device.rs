//! HIP's current device, on top of CUDA's current context.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::driver::{CUcontext, CUdevice};
use super::{code_of, driver, fetch};
use crate::api::reply;
use crate::{PropertiesLayout, bindings::*};

/// The ordinal of a thread whose context is null or someone else's.
const NOT_OURS: c_int = -1;

thread_local! {
    /// The context that [`NOT_OURS`] last stood for. It has no destructor, so other thread-locals' destructors
    /// can still call us.
    static DISPLACED: Cell<CUcontext> = const { Cell::new(ptr::null_mut()) };
}

pub struct Device {
    handle: CUdevice,
    /// Null until the device is used, since a context takes hundreds of megabytes. Never released.
    primary: AtomicPtr<c_void>,
}

impl Device {
    /// Every device. Like HIP, this initialises the driver if nobody has.
    #[inline]
    fn all() -> Result<&'static [Self], hipError_t> {
        static ALL: OnceLock<Result<Vec<Device>, hipError_t>> = OnceLock::new();
        ALL.get_or_init(Self::enumerate).as_deref().map_err(|&code| code)
    }

    fn enumerate() -> Result<Vec<Self>, hipError_t> {
        // SAFETY: cuInit has no preconditions, and the other two calls write their results.
        unsafe {
            match (driver().cuInit)(0) {
                hipSuccess => {}
                code => return Err(code),
            }
            let device = |ordinal| {
                let handle = fetch(|handle| (driver().cuDeviceGet)(handle, ordinal))?;
                Ok(Self { handle, primary: AtomicPtr::default() })
            };
            match fetch(|count| (driver().cuDeviceGetCount)(count))? {
                0 => Err(hipErrorNoDevice),
                count => (0..count).map(device).collect(),
            }
        }
    }

    #[inline]
    pub fn at(ordinal: c_int) -> Result<&'static Self, hipError_t> {
        let all = Self::all()?;
        usize::try_from(ordinal).ok().and_then(|index| all.get(index)).ok_or(hipErrorInvalidDevice)
    }

    #[inline]
    pub fn context(&self) -> Result<CUcontext, hipError_t> {
        let mut context = self.primary.load(Ordering::Acquire);
        if context.is_null() {
            // Threads that race here all get the same context, and an extra reference does no harm.
            // SAFETY: the call writes its result.
            context = unsafe { fetch(|context| (driver().cuDevicePrimaryCtxRetain)(context, self.handle)) }?;
            self.primary.store(context, Ordering::Release);
        }
        Ok(context)
    }

    fn attribute(&self, attribute: hipDeviceAttribute_t) -> Result<c_int, hipError_t> {
        let attribute = driver::attribute(attribute).ok_or(hipErrorInvalidValue)?;
        // SAFETY: the call writes its result.
        unsafe { fetch(|value| (driver().cuDeviceGetAttribute)(value, attribute, self.handle)) }
    }
}

/// The thread's context, and the device whose primary context that is, if any.
#[inline]
fn current() -> Result<(CUcontext, Option<usize>), hipError_t> {
    let devices = Device::all()?;
    // SAFETY: the call writes its result.
    let context = unsafe { fetch(|context| (driver().cuCtxGetCurrent)(context)) }?;
    let owns_it = |device: &Device| !context.is_null() && device.primary.load(Ordering::Acquire) == context;
    Ok((context, devices.iter().position(owns_it)))
}

pub extern "C" fn hipInit(_flags: c_uint) -> hipError_t {
    Device::all().err().unwrap_or(hipSuccess)
}

pub unsafe extern "C" fn hipGetDeviceCount(count: *mut c_int) -> hipError_t {
    let all = Device::all();
    // HIP writes a count of 0 when it fails, too.
    // SAFETY: HIP's contract makes `count` writable or null.
    let written = unsafe { reply(count, Ok(all.map_or(0, |all| all.len() as c_int))) };
    all.err().unwrap_or(written)
}

pub unsafe extern "C" fn hipGetDevice(ordinal: *mut c_int) -> hipError_t {
    let found = current().map(|(context, ours)| match ours {
        Some(index) => index as c_int,
        None => {
            DISPLACED.set(context);
            NOT_OURS
        }
    });
    // SAFETY: HIP's contract makes `ordinal` writable or null.
    unsafe { reply(ordinal, found) }
}

pub extern "C" fn hipSetDevice(ordinal: c_int) -> hipError_t {
    code_of(|| {
        let context = if ordinal == NOT_OURS { DISPLACED.get() } else { Device::at(ordinal)?.context()? };
        // Device 0 is what the CUDA runtime would bind to a thread without a context. Leaving it bound
        // changes nothing for others, and spares our later calls two switches each.
        if context.is_null() && current()?.1 == Some(0) {
            return Ok(hipSuccess);
        }
        // SAFETY: the context is one that we retain, the thread's own earlier one, or null, which unbinds.
        Ok(unsafe { (driver().cuCtxSetCurrent)(context) })
    })
}

pub unsafe extern "C" fn hipDeviceGetName(
    name: *mut c_char,
    capacity: c_int,
    ordinal: hipDevice_t,
) -> hipError_t {
    // SAFETY: HIP's contract is the driver's.
    code_of(|| Ok(unsafe { (driver().cuDeviceGetName)(name, capacity, Device::at(ordinal)?.handle) }))
}

pub unsafe extern "C" fn hipDeviceGetAttribute(
    value: *mut c_int,
    attribute: hipDeviceAttribute_t,
    ordinal: c_int,
) -> hipError_t {
    // SAFETY: HIP's contract makes `value` writable or null.
    unsafe { reply(value, Device::at(ordinal).and_then(|device| device.attribute(attribute))) }
}

pub unsafe extern "C" fn hipDeviceTotalMem(bytes: *mut usize, ordinal: hipDevice_t) -> hipError_t {
    // SAFETY: HIP's contract is the driver's.
    code_of(|| Ok(unsafe { (driver().cuDeviceTotalMem_v2)(bytes, Device::at(ordinal)?.handle) }))
}

pub unsafe extern "C" fn hipGetDeviceProperties(
    properties: *mut hipDeviceProp_t,
    ordinal: c_int,
) -> hipError_t {
    code_of(|| {
        let device = Device::at(ordinal)?;
        let major = device.attribute(hipDeviceAttributeComputeCapabilityMajor)?;
        let minor = device.attribute(hipDeviceAttributeComputeCapabilityMinor)?;
        // SAFETY: the caller's struct has the layout that the table states.
        Ok(unsafe { PropertiesLayout::R0600.write_architecture(properties, &format!("sm_{major}{minor}")) })
    })
}

pub unsafe extern "C" fn hipDeviceCanAccessPeer(can: *mut c_int, ordinal: c_int, peer: c_int) -> hipError_t {
    code_of(|| {
        let (device, peer) = (Device::at(ordinal)?, Device::at(peer)?);
        // SAFETY: HIP's contract is the driver's.
        Ok(unsafe { (driver().cuDeviceCanAccessPeer)(can, device.handle, peer.handle) })
    })
}

pub extern "C" fn hipDeviceEnablePeerAccess(peer: c_int, flags: c_uint) -> hipError_t {
    // SAFETY: the context is one that we retain.
    code_of(|| Ok(unsafe { (driver().cuCtxEnablePeerAccess)(Device::at(peer)?.context()?, flags) }))
}
