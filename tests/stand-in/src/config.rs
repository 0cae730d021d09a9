//! What the simulated machine is.

use std::str::FromStr;

use hip_sys::hipError_t;

/// A machine and its HIP release. The default is HIP 6.3 with one MI300X-like card.
///
/// Its text form, for the shared library, is a list of these words, separated by spaces:
///
/// | Word | Sets |
/// |---|---|
/// | `version=7.2` | [`version`](Self::version) |
/// | `device=gfx1036,wave=32,integrated` | the next [`Device`]; its options may be left out |
/// | `no-devices` | an empty list of devices |
/// | `memory=1048576` | [`memory_bytes`](Self::memory_bytes) |
/// | `refuse-first-image`, `free-waits`, `corrupts-peer-copies` | the field of that name |
/// | `fail=hipMalloc,3,2` | a [`Failure`]: the function or `any`, which call, and the code |
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// The release whose behaviour is simulated.
    pub version: Version,
    /// The devices, by ordinal.
    pub devices: Vec<Device>,
    /// The memory of each device.
    pub memory_bytes: usize,
    /// Refuses the first image that is loaded as if it were for another card, with no violation.
    pub refuse_first_image: bool,
    /// Makes freeing and unloading wait for the device, as `hipFree` does on AMD.
    /// Off by default, so that a caller that leans on this is found out.
    pub free_waits: bool,
    /// Loses the second half of each copy between devices and reports success, as some machines with several
    /// Radeons do.
    pub corrupts_peer_copies: bool,
    /// A call to fail.
    pub failure: Option<Failure>,
}

/// A HIP version: major, minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub i32, pub i32);

/// One simulated card.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// The name as the runtime reports it, such as `gfx942:sramecc+:xnack-`.
    pub architecture: String,
    /// The threads in a wave.
    pub wave_size: i32,
    /// Whether it is part of the processor.
    pub integrated: bool,
}

/// A call that is to fail, once.
///
/// A wait, a free, a destruction or the end of a capture still takes effect when it fails, as its caller
/// could do no more. `hipGetErrorName` and `hipGetLastError` cannot fail, and do not count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The function, or `None` for any.
    pub call: Option<String>,
    /// Which of its coming calls; the next one is 1.
    pub nth: usize,
    /// The code that it returns.
    pub code: hipError_t,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            version: Version(6, 3),
            devices: vec![Device::new("gfx942:sramecc+:xnack-")],
            memory_bytes: 4 << 30,
            refuse_first_image: false,
            free_waits: false,
            corrupts_peer_copies: false,
            failure: None,
        }
    }
}

impl Device {
    /// A discrete card with its family's wave size.
    pub fn new(architecture: &str) -> Self {
        let wave_size = if architecture.starts_with("gfx1") { 32 } else { 64 };
        Self { architecture: architecture.into(), wave_size, integrated: false }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(',');
        let mut device = Self::new(parts.next()?);
        for option in parts {
            match option {
                "integrated" => device.integrated = true,
                _ => device.wave_size = option.strip_prefix("wave=")?.parse().ok()?,
            }
        }
        Some(device)
    }
}

impl Failure {
    /// Fails the `nth` call from now, whichever function that is.
    pub fn any(nth: usize, code: hipError_t) -> Self {
        Self { call: None, nth, code }
    }

    /// Fails the `nth` call of the function `call` from now.
    pub fn of(call: &str, nth: usize, code: hipError_t) -> Self {
        Self { call: Some(call.into()), nth, code }
    }

    fn parse(text: &str) -> Option<Self> {
        let [call, nth, code] = text.split(',').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            call: (call != "any").then(|| call.into()),
            nth: nth.parse().ok()?,
            code: code.parse().ok()?,
        })
    }
}

impl FromStr for Config {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut config = Self::default();
        let mut devices: Option<Vec<Device>> = None;
        let mut apply = |word: &str| {
            match word.split_once('=').unwrap_or((word, "")) {
                ("version", version) => {
                    let (major, minor) = version.split_once('.')?;
                    config.version = Version(major.parse().ok()?, minor.parse().ok()?);
                }
                ("device", device) => devices.get_or_insert_default().push(Device::parse(device)?),
                ("no-devices", "") => devices = Some(Vec::new()),
                ("memory", bytes) => config.memory_bytes = bytes.parse().ok()?,
                ("refuse-first-image", "") => config.refuse_first_image = true,
                ("free-waits", "") => config.free_waits = true,
                ("corrupts-peer-copies", "") => config.corrupts_peer_copies = true,
                ("fail", failure) => config.failure = Some(Failure::parse(failure)?),
                _ => return None,
            }
            Some(())
        };
        for word in text.split_whitespace() {
            apply(word).ok_or_else(|| format!("`{word}` is not a setting of the stand-in"))?;
        }
        Ok(Self { devices: devices.unwrap_or(config.devices), ..config })
    }
}
