//! An open device, and how one is chosen.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fmt, ptr};

use hip_sys::Api;

use super::allocator::Allocator;
use super::captures::Captures;
use super::discovery::{best, preferred};
use super::flag::Flags;
use super::kernels::Kernels;
use super::ledger::Ledger;
use super::queue::Queue;
use super::spares::Spares;
use super::{Buffer, DeviceInfo, Platform, fetch, hip, lock};
use crate::error::error;
use crate::plan::Tuning;
use crate::{Error, Result};

/// A GPU, or the CPU. It is a cheap handle; a device stays open until the process ends.
///
/// It parses from `amd`, `nvidia` or `cpu`, with an optional `:N`.
///
/// ```
/// # use hip_tensor::{Device, Platform};
/// let device: Device = "cpu".parse()?;
/// assert_eq!(device, Device::open(Platform::Cpu, 0)?);
/// # Ok::<(), hip_tensor::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Device(&'static Opened);

struct Opened {
    api: &'static Api,
    info: DeviceInfo,
    tuning: Tuning,
    state: State,
}

/// What an open device has made or learnt.
#[derive(Default)]
pub(super) struct State {
    /// The kernels and the relay need a `Device` to be made, and are set before it is handed out.
    kernels: OnceLock<Kernels>,
    relay: OnceLock<Queue>,
    no_memory: OnceLock<Arc<Buffer>>,
    pub allocator: Allocator,
    pub captures: Captures,
    pub flags: Flags,
    pub spares: Spares,
    /// By raw stream, since a borrowed stream's work may outlive the `Stream` that submitted it.
    pub borrowed_ledgers: Mutex<HashMap<usize, Arc<Ledger>>>,
    /// For other devices, whether a direct copy from there to here proved right.
    peers: Mutex<Vec<(Device, bool)>>,
}

impl Device {
    /// A discrete GPU, else an integrated one, else the CPU. Among GPUs of one kind, AMD comes before NVIDIA.
    ///
    /// `HIP_TENSOR_DEVICE` overrides the choice. A GPU that is there but cannot be used is an error.
    pub fn best() -> Result<Self> {
        if let Some(name) = setting("HIP_TENSOR_DEVICE") {
            return name.parse().map_err(|error: Error| error.within("HIP_TENSOR_DEVICE"));
        }
        let gpus = [Platform::Amd, Platform::Nvidia].into_iter().map(|platform| &platform.runtime().devices);
        best(gpus)?
            .map_or_else(|| Self::open(Platform::Cpu, 0), |info| Self::open(info.platform, info.ordinal))
    }

    /// Opens a device and loads the kernels, compiling them first if this build has none for it.
    pub fn open(platform: Platform, ordinal: usize) -> Result<Self> {
        static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        let runtime = platform.runtime();
        let devices = runtime.devices.as_ref().map_err(Error::clone)?;
        let (Some(api), Some(info)) = (runtime.api, devices.get(ordinal)) else {
            let reason = match &runtime.searched[..] {
                [] => format!("its runtime reports {} devices", devices.len()),
                searched => format!("its runtime is not installed (tried {})", searched.join(", ")),
            };
            return Err(error!(DeviceUnavailable, "device", "there is no {platform}:{ordinal}: {reason}"));
        };
        let mut open = lock(&OPEN);
        if let Some(&device) = open.iter().find(|device| device.info() == info) {
            return Ok(device);
        }
        let device = Self::start(api, info.clone())?;
        open.push(device);
        Ok(device)
    }

    /// Opens a device of a function table of the caller's own, such as a tracer or a test double.
    ///
    /// Each call gives a device that is distinct from all others.
    ///
    /// # Safety
    /// Each function of `api` keeps the contract of its HIP call, and its `hipModuleLoadData` takes the code
    /// objects of `platform`.
    pub unsafe fn with_api(api: &'static Api, platform: Platform, ordinal: usize) -> Result<Self> {
        let info = platform.list(api)?.into_iter().nth(ordinal);
        let missing = || error!(DeviceUnavailable, "device", "the table has no device {ordinal}");
        Self::start(api, info.ok_or_else(missing)?)
    }

    fn start(api: &'static Api, info: DeviceInfo) -> Result<Self> {
        let tuning = super::tuning::choose(api, &info)?;
        Self::start_tuned(api, info, tuning)
    }

    pub(super) fn start_tuned(api: &'static Api, info: DeviceInfo, tuning: Tuning) -> Result<Self> {
        // Never dropped: HIP must not be called while the process exits.
        let device = Self(Box::leak(Box::new(Opened { api, info, tuning, state: State::default() })));
        let (kernels, relay) = (Kernels::load(device)?, Queue::new(device)?);
        // Left until the first index operation, this allocation could fall inside a capture of the caller's.
        device.state().flags.reserve(device)?;
        device.state().kernels.get_or_init(|| kernels);
        device.state().relay.get_or_init(|| relay);
        Ok(device)
    }

    /// Its platform, name and size.
    pub fn info(self) -> &'static DeviceInfo {
        &self.0.info
    }

    /// The function table that serves it, for calls that this crate does not wrap.
    #[inline]
    pub fn api(self) -> &'static Api {
        self.0.api
    }

    /// Blocks until all work on the device has finished, on every stream and from every library.
    ///
    /// It cannot be done while a graph is being captured on any device of its platform.
    pub fn synchronize(self) -> Result<()> {
        Captures::of(self.info().platform).require_none("synchronize", || self.wait_until_idle())
    }

    fn wait_until_idle(self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: the device is current.
        unsafe { hip!(self.api(), hipDeviceSynchronize()) }
    }

    /// Drops `value` once all work on the device has finished. If that cannot be known, it is leaked.
    #[cfg(feature = "dlpack")]
    pub(crate) fn drop_when_idle(self, value: impl Send + 'static) {
        let value = std::mem::ManuallyDrop::new(value);
        let when_idle = move || self.wait_until_idle().map(|()| std::mem::ManuallyDrop::into_inner(value));
        Captures::of(self.info().platform).when_none(when_idle);
    }

    #[inline]
    pub(super) fn state(self) -> &'static State {
        &self.0.state
    }

    #[inline]
    pub(crate) fn tuning(self) -> &'static Tuning {
        &self.0.tuning
    }

    #[inline]
    pub(crate) fn kernels(self) -> &'static Kernels {
        self.state().kernels.get().expect("a device is handed out with its kernels loaded")
    }

    /// A stream that runs no work and is never destroyed. See [`Event::relayed`](super::Event::relayed).
    pub(super) fn relay(self) -> &'static Queue {
        self.state().relay.get().expect("a device is handed out with its relay")
    }

    /// A buffer of no bytes.
    #[inline]
    pub(crate) fn no_memory(self) -> &'static Arc<Buffer> {
        self.state().no_memory.get_or_init(|| Buffer::foreign(self, 0, 0, None))
    }

    /// Whether the two devices' streams can wait for each other.
    pub(crate) fn shares_runtime_with(self, other: Self) -> bool {
        ptr::eq(self.api(), other.api())
    }

    /// Whether direct copies from `peer` can be trusted. `verify` is asked once.
    pub(crate) fn trusts(self, peer: Self, verify: impl FnOnce() -> Result<bool>) -> Result<bool> {
        let mut peers = lock(&self.state().peers);
        if let Some(&(_, is_right)) = peers.iter().find(|(known, _)| *known == peer) {
            return Ok(is_right);
        }
        verify().inspect(|&is_right| peers.push((peer, is_right)))
    }

    /// Makes this the thread's current device, until the result is dropped.
    #[inline]
    pub(super) fn enter(self) -> Result<Current> {
        let (api, ordinal) = (self.api(), self.info().ordinal as i32);
        // SAFETY: the pointer is a place for the result, and any ordinal may be asked for.
        unsafe {
            let previous = fetch(|previous| hip!(api, hipGetDevice(previous)))?;
            if previous == ordinal {
                return Ok(Current { api, previous: None });
            }
            hip!(api, hipSetDevice(ordinal))?;
            Ok(Current { api, previous: Some(previous) })
        }
    }
}

/// Restores the thread's previous current device when it is dropped.
pub(super) struct Current {
    api: &'static Api,
    previous: Option<i32>,
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            // SAFETY: any ordinal may be asked for. Nothing can be done about a failure.
            let _ = unsafe { hip!(self.api, hipSetDevice(previous)) };
        }
    }
}

/// An environment variable, unless it is empty.
pub(super) fn setting(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed =
            || error!(InvalidArgument, "device", "`{text}` is not amd, nvidia or cpu, with an optional :N");
        let (name, ordinal) =
            text.split_once(':').map_or((text, None), |(name, ordinal)| (name, Some(ordinal)));
        let platform =
            Platform::ALL.into_iter().find(|platform| platform.name() == name).ok_or_else(malformed)?;
        let ordinal = match ordinal {
            Some(ordinal) => ordinal.parse().map_err(|_| malformed())?,
            None => {
                platform.runtime().devices.as_deref().ok().and_then(preferred).map_or(0, |info| info.ordinal)
            }
        };
        Self::open(platform, ordinal)
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.info().platform, self.info().ordinal)
    }
}
