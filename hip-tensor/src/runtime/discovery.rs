//! Which runtimes are installed, and which devices they report.

use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fmt};

use hip_sys::*;

use super::{fetch, hip};
use crate::error::error;
use crate::{ErrorKind, Result};

/// CUDA's code for the stub that its toolkit installs in place of a driver.
const CUDA_STUB_LIBRARY: hipError_t = 34;
/// HIP says whether a device is integrated only from 6.2, so these are also known by name.
const INTEGRATED_ARCHITECTURES: [&str; 12] = [
    "gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx1150",
    "gfx1151", "gfx1152", "gfx1153",
];
const LIBRARY_VARIABLE: &str = "HIP_TENSOR_HIP_LIBRARY";

/// A kind of device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Platform {
    /// AMD GPUs, through `libamdhip64`.
    Amd,
    /// NVIDIA GPUs, through `libcuda`.
    Nvidia,
    /// The host's processor, which runs the same kernels.
    Cpu,
}

/// What was found of one platform.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Runtime {
    /// The library that was loaded. The CPU needs none.
    pub library: Option<PathBuf>,
    /// If no library was found, where it was looked for.
    pub searched: Vec<String>,
    /// The version of HIP, or of the CUDA driver.
    pub version: Option<String>,
    /// Its devices, or why a library that is there cannot be used.
    pub devices: Result<Vec<DeviceInfo>>,
    pub(super) api: Option<&'static Api>,
}

/// What a runtime says of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its kind.
    pub platform: Platform,
    /// Its number within the platform.
    pub ordinal: usize,
    /// Its product name.
    pub name: String,
    /// `gfx942`, `sm_90`, `cpu` and so on.
    pub architecture: String,
    /// Its memory, in bytes.
    pub memory_bytes: usize,
    /// Whether it is part of the processor.
    pub is_integrated: bool,
}

impl DeviceInfo {
    /// The architecture decides, so that a test double's cards count whichever kernels they are given.
    pub(super) fn is_amd_gpu(&self) -> bool {
        self.architecture.starts_with("gfx")
    }
}

impl Platform {
    /// Best first.
    pub const ALL: [Self; 3] = [Self::Amd, Self::Nvidia, Self::Cpu];

    /// `amd`, `nvidia` or `cpu`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd => "amd",
            Self::Nvidia => "nvidia",
            Self::Cpu => "cpu",
        }
    }

    /// Loads the platform's library, once, and lists its devices without opening them.
    pub fn runtime(self) -> &'static Runtime {
        static FOUND: [OnceLock<Runtime>; 3] = [const { OnceLock::new() }; 3];
        FOUND[self as usize].get_or_init(|| match self {
            Self::Amd => self.loaded(amd::library()),
            Self::Nvidia => self.loaded(nvidia::library()),
            Self::Cpu => self.served_by(cpu::api(), None),
        })
    }

    fn loaded(self, library: Result<&'static Library, &LoadError>) -> Runtime {
        let missing =
            |searched, devices| Runtime { library: None, searched, version: None, devices, api: None };
        // A library that the user named must not quietly give way to the CPU.
        let is_named =
            self == Self::Amd && env::var_os(LIBRARY_VARIABLE).is_some_and(|path| !path.is_empty());
        match library {
            Ok(library) => self.served_by(&library.api, Some(library.path.clone())),
            Err(LoadError::NotFound { searched, .. }) if !is_named => {
                missing(searched.clone(), Ok(Vec::new()))
            }
            Err(cause) => missing(Vec::new(), Err(self.unusable(cause))),
        }
    }

    fn served_by(self, api: &'static Api, library: Option<PathBuf>) -> Runtime {
        let version = match self {
            Self::Amd => hip_version(api).ok().map(|(major, minor)| format!("HIP {major}.{minor}")),
            // SAFETY: the pointer is a place for the result.
            Self::Nvidia => fetch(|version| unsafe { hip!(api, hipDriverGetVersion(version)) })
                .ok()
                // CUDA numbers a version 1000 * major + 10 * minor.
                .map(|version| format!("CUDA {}.{}", version / 1000, version % 1000 / 10)),
            Self::Cpu => None,
        };
        let devices = self.list(api).map_err(|cause| self.unusable(&cause));
        Runtime { library, searched: Vec::new(), version, devices, api: Some(api) }
    }

    fn unusable(self, cause: &dyn fmt::Display) -> crate::Error {
        let repair = match self {
            Self::Amd => format!("repair ROCm or name a working libamdhip64 in {LIBRARY_VARIABLE}"),
            _ => "repair the driver".into(),
        };
        error!(
            DeviceUnavailable,
            "device",
            "the {self} runtime cannot be used ({cause}); {repair}, or choose another device with HIP_TENSOR_DEVICE"
        )
    }

    pub(super) fn list(self, api: &Api) -> Result<Vec<DeviceInfo>> {
        // SAFETY: the pointer is a place for the result.
        let count = fetch(|count| unsafe {
            hip!(api, hipInit(0)).and_then(|()| hip!(api, hipGetDeviceCount(count)))
        });
        let means_none = [hipErrorNoDevice, hipErrorInvalidDevice, CUDA_STUB_LIBRARY].map(ErrorKind::Hip);
        match count {
            Err(error) if means_none.contains(&error.kind()) => Ok(Vec::new()),
            count => (0..count?).map(|ordinal| self.describe(api, ordinal)).collect(),
        }
    }

    fn describe(self, api: &Api, ordinal: i32) -> Result<DeviceInfo> {
        // The size of the name in `hipDeviceProp_t`.
        let mut name = [0u8; 256];
        // SAFETY: each pointer is a place for the result; the name's last byte stays 0.
        let (memory_bytes, integrated) = unsafe {
            hip!(api, hipDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, ordinal))?;
            (
                fetch(|bytes| hip!(api, hipDeviceTotalMem(bytes, ordinal)))?,
                fetch(|flag| hip!(api, hipDeviceGetAttribute(flag, hipDeviceAttributeIntegrated, ordinal)))?,
            )
        };
        // SAFETY: a device's table is a runtime's own, or one that its caller vouched for.
        let architecture = unsafe { api.architecture(ordinal) }.or_else(|Status(code)| {
            super::checked(api, "hipGetDeviceProperties", code).map(|()| String::new())
        })?;
        Ok(DeviceInfo {
            platform: self,
            ordinal: ordinal as usize,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
            is_integrated: integrated != 0 || INTEGRATED_ARCHITECTURES.contains(&architecture.as_str()),
            architecture,
            memory_bytes,
        })
    }
}

/// The major and minor version, which HIP gives as 10^7 * major + 10^5 * minor + patch.
pub(super) fn hip_version(api: &Api) -> Result<(i32, i32)> {
    // SAFETY: the pointer is a place for the result.
    let version = fetch(|version| unsafe { hip!(api, hipRuntimeGetVersion(version)) })?;
    Ok((version / 10_000_000, version / 100_000 % 100))
}

/// The first discrete device, else the first.
pub(super) fn preferred(devices: &[DeviceInfo]) -> Option<&DeviceInfo> {
    devices.iter().min_by_key(|device| device.is_integrated)
}

/// The first discrete device of any platform, else the first. Platforms after that one are not loaded.
pub(super) fn best<'a>(
    platforms: impl Iterator<Item = &'a Result<Vec<DeviceInfo>>>,
) -> Result<Option<&'a DeviceInfo>> {
    let mut integrated = None;
    for devices in platforms {
        match preferred(devices.as_ref().map_err(Clone::clone)?) {
            Some(device) if !device.is_integrated => return Ok(Some(device)),
            device => integrated = integrated.or(device),
        }
    }
    Ok(integrated)
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} ({}, {})", self.platform, self.ordinal, self.name, self.architecture)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discrete_card_of_either_vendor_comes_before_an_integrated_one() {
        let cards = |platform, integrated: &[bool]| {
            let card = |(ordinal, &is_integrated)| {
                let (name, architecture) = Default::default();
                DeviceInfo { platform, ordinal, name, architecture, memory_bytes: 0, is_integrated }
            };
            Ok(integrated.iter().enumerate().map(card).collect())
        };
        let chosen = |amd, nvidia| {
            let platforms = [cards(Platform::Amd, amd), cards(Platform::Nvidia, nvidia)];
            best(platforms.iter()).unwrap().map(|card| (card.platform, card.ordinal))
        };
        assert_eq!(chosen(&[true], &[false]), Some((Platform::Nvidia, 0)));
        assert_eq!(chosen(&[true, false], &[false]), Some((Platform::Amd, 1)));
        assert_eq!(chosen(&[true], &[]), Some((Platform::Amd, 0)));
        assert_eq!(chosen(&[], &[]), None);
    }
}
