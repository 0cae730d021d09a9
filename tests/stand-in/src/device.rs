//! Devices, and what they say about themselves.

use std::ffi::c_int;

use hip_sys::*;

use crate::Version;
use crate::runtime::{Outcome, Runtime};

pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
pub const MAX_SHARED_BYTES: u32 = 64 << 10;

impl Runtime {
    pub fn version_number(&self) -> c_int {
        let Version(major, minor) = self.config.version;
        major * 10_000_000 + minor * 100_000 + 42_134
    }

    pub fn has_r0600(&self) -> bool {
        !self.before(6, 0)
    }

    pub fn init(&self) -> Outcome {
        match self.config.devices.len() {
            0 if self.before(5, 7) => Err(hipErrorInvalidDevice),
            0 => Err(hipErrorNoDevice),
            _ => Ok(()),
        }
    }

    pub fn device(&self, ordinal: c_int) -> Outcome<usize> {
        self.init()?;
        usize::try_from(ordinal)
            .ok()
            .filter(|&index| index < self.config.devices.len())
            .ok_or(hipErrorInvalidDevice)
    }

    pub fn current_device(&mut self) -> Outcome<usize> {
        self.init()?;
        Ok(self.thread().device)
    }

    pub fn device_name(&self, ordinal: c_int) -> Outcome<String> {
        let architecture = &self.config.devices[self.device(ordinal)?].architecture;
        Ok(format!("Stand-in {}", architecture.split(':').next().unwrap_or_default()))
    }

    pub fn attribute(&self, attribute: hipDeviceAttribute_t, ordinal: c_int) -> Outcome<c_int> {
        let device = &self.config.devices[self.device(ordinal)?];
        Ok(match attribute {
            hipDeviceAttributeWarpSize => device.wave_size,
            hipDeviceAttributeIntegrated => (device.integrated && !self.before(6, 2)).into(),
            hipDeviceAttributeMultiprocessorCount => {
                if device.integrated {
                    2
                } else {
                    104
                }
            }
            hipDeviceAttributeMaxThreadsPerBlock => MAX_THREADS_PER_BLOCK as c_int,
            hipDeviceAttributeMaxThreadsPerMultiProcessor => 2048,
            // More than a launch may use, as on real cards.
            hipDeviceAttributeMaxGridDimX | hipDeviceAttributeMaxGridDimY | hipDeviceAttributeMaxGridDimZ => {
                c_int::MAX
            }
            hipDeviceAttributeMaxSharedMemoryPerBlock
            | hipDeviceAttributeMaxSharedMemoryPerMultiprocessor => MAX_SHARED_BYTES as c_int,
            hipDeviceAttributeL2CacheSize => 4 << 20,
            hipDeviceAttributeClockRate => 1_700_000,
            hipDeviceAttributeMemoryClockRate => 1_600_000,
            hipDeviceAttributeMemoryBusWidth => 4096,
            ..hipDeviceAttributeCudaCompatibleEnd => 0,
            _ => return Err(hipErrorInvalidValue),
        })
    }

    /// The bytes of `hipDeviceProp_t`: the architecture's name amid junk, so that a wrong offset shows.
    pub fn properties(&self, layout: PropertiesLayout, ordinal: c_int) -> Outcome<Vec<u8>> {
        // Stated again here, so that they check the library's own.
        let (size, name_offset) = match layout {
            PropertiesLayout::R0000 => (792, 396),
            PropertiesLayout::R0600 => (1472, 1160),
        };
        let name = self.config.devices[self.device(ordinal)?].architecture.bytes().take(255).chain([0]);
        let mut properties = vec![b'?'; size];
        properties[name_offset..].iter_mut().zip(name).for_each(|(slot, byte)| *slot = byte);
        Ok(properties)
    }

    pub fn can_access_peer(&self, ordinal: c_int, peer: c_int) -> Outcome<bool> {
        let pair = [self.device(ordinal)?, self.device(peer)?];
        Ok(ordinal != peer && pair.iter().all(|&device| !self.config.devices[device].integrated))
    }

    pub fn enable_peer_access(&mut self, peer: c_int) -> Outcome {
        let device = self.current_device()?;
        if !self.can_access_peer(device as c_int, peer)? {
            return Err(hipErrorInvalidDevice);
        }
        if self.peers.insert((device, peer as usize)) {
            Ok(())
        } else {
            Err(hipErrorPeerAccessAlreadyEnabled)
        }
    }

    pub fn synchronize_device(&mut self) -> Outcome {
        let device = self.current_device()?;
        // HIP looks at the captures of every device.
        let streams: Vec<_> = self.streams.keys().copied().collect();
        streams.into_iter().try_for_each(|stream| self.forbid_if_capturing(stream))?;
        self.finish(|stream| stream.device == device);
        Ok(())
    }
}
