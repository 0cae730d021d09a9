//! Which of the planner's tables a device uses.

use std::fs;

use hip_sys::*;

use super::device::setting;
use super::{Device, DeviceInfo, Platform, fetch, hip};
use crate::Result;
use crate::error::error;
use crate::plan::Tuning;

const VARIABLE: &str = "HIP_TENSOR_TUNING";

fn attribute(api: &Api, info: &DeviceInfo, which: hipDeviceAttribute_t) -> Result<usize> {
    // SAFETY: the pointer is a place for the result.
    fetch(|value| unsafe { hip!(api, hipDeviceGetAttribute(value, which, info.ordinal as i32)) })
        .map(|value| value as usize)
}

/// The device's table, with the limit that holds under any table.
pub(super) fn choose(api: &Api, info: &DeviceInfo) -> Result<Tuning> {
    let limit = match info.platform {
        Platform::Nvidia => hipDeviceAttributeSharedMemPerBlockOptin,
        _ => hipDeviceAttributeMaxSharedMemoryPerBlock,
    };
    Ok(Tuning { block_shared_bytes: attribute(api, info, limit)?, ..table(api, info)? })
}

/// The family or the file that the user named, as it is; or else the device's own family.
fn table(api: &Api, info: &DeviceInfo) -> Result<Tuning> {
    let Some(name) = setting(VARIABLE) else {
        let units = attribute(api, info, hipDeviceAttributeMultiprocessorCount)?;
        return Ok(Tuning::for_device(&info.architecture, units));
    };
    let from_file = || {
        let names = Tuning::ALL.map(|tuning| tuning.name).join(", ");
        let text = fs::read_to_string(&name)
            .map_err(|cause| format!("it is not one of {names}, nor a file ({cause})"))?;
        Tuning::from_text(&text)
    };
    Tuning::named(&name)
        .map_or_else(from_file, Ok)
        .map_err(|cause| error!(InvalidArgument, VARIABLE, "`{name}`: {cause}"))
}

impl Device {
    /// The size of its last-level cache, as the planner takes it to be. Data must be several times larger for a
    /// benchmark to time the memory.
    pub fn last_level_cache_bytes(self) -> usize {
        self.tuning().cache_bytes
    }

    /// The numbers that its plans are costed with, as the text of a file that `HIP_TENSOR_TUNING` can name.
    pub fn tuning_table(self) -> String {
        self.tuning().to_text()
    }

    /// Opens the same hardware again, to plan with another table, in the form that [`Device::tuning_table`] gives.
    /// This lets one process compare tables. Results are the same under all of them.
    ///
    /// Each call gives a device that is distinct from all others, with tensors of its own, and that stays open.
    ///
    /// ```
    /// let device = hip_tensor::Device::best()?.with_tuning("family = rdna\nunits = 48")?;
    /// assert!(device.tuning_table().starts_with("family = rdna\nunits = 48\n"));
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn with_tuning(self, table: &str) -> Result<Self> {
        let tuning =
            Tuning::from_text(table).map_err(|cause| error!(InvalidArgument, "with_tuning", "{cause}"))?;
        let tuning = Tuning { block_shared_bytes: self.tuning().block_shared_bytes, ..tuning };
        Self::start_tuned(self.api(), self.info().clone(), tuning)
    }
}
