//! Which GPUs to build for.

use std::fs;
use std::process::Command;

/// Every target of current ROCm releases.
const ALL_AMD: &str = "gfx900,gfx906,gfx908,gfx90a,gfx90c,gfx942,gfx950,\
    gfx1010,gfx1011,gfx1012,gfx1030,gfx1031,gfx1032,gfx1033,gfx1034,gfx1035,gfx1036,\
    gfx1100,gfx1101,gfx1102,gfx1103,gfx1150,gfx1151,gfx1152,gfx1153,gfx1200,gfx1201,gfx1250";

const COMMON: &str = "gfx90a,gfx942,gfx1100,gfx1201,sm_90";

pub struct Targets {
    pub names: Vec<String>,
    /// Whether the user asked for them, so that one that cannot be built is an error.
    pub required: bool,
}

impl Targets {
    /// Reads the value of `HIP_TENSOR_TARGETS`, and that of `HSA_OVERRIDE_GFX_VERSION`.
    pub fn choose(setting: Option<String>, gfx_override: Option<String>) -> Result<Self, String> {
        let setting = setting.filter(|text| !text.trim().is_empty());
        let required = setting.is_some();
        let mut names = match setting {
            Some(text) => parse(&text)?,
            None => amd_cards()
                .into_iter()
                .chain(gfx_override.as_deref().and_then(overriding_target))
                .chain(nvidia_cards())
                .collect(),
        };
        if names.is_empty() && !required {
            names = parse(COMMON)?;
        }
        names.sort_by_key(|name| (name.len(), name.clone()));
        names.dedup();
        Ok(Self { names, required })
    }
}

fn parse(list: &str) -> Result<Vec<String>, String> {
    let is_target = |name: &str| {
        let number = name.strip_prefix("gfx").or(name.strip_prefix("sm_"));
        number.is_some_and(|number| !number.is_empty() && number.bytes().all(|b| b.is_ascii_hexdigit()))
    };
    let mut names = Vec::new();
    for name in list.split([',', ';', ' ']).filter(|name| !name.is_empty()) {
        match name {
            "none" => {}
            "all" => names.extend(parse(ALL_AMD)?),
            _ if is_target(name) => names.push(name.to_owned()),
            _ => {
                return Err(format!(
                    "HIP_TENSOR_TARGETS: `{name}` is not a target; use names like gfx942 or sm_90, `all` or `none`"
                ));
            }
        }
    }
    Ok(names)
}

/// The kernel driver lists each card's target as a number: 90402 is gfx942, and 0 is the CPU.
fn amd_cards() -> Vec<String> {
    let nodes = fs::read_dir("/sys/class/kfd/kfd/topology/nodes").into_iter().flatten().flatten();
    nodes
        .filter_map(|node| {
            let properties = fs::read_to_string(node.path().join("properties")).ok()?;
            let number = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?;
            let number = number.parse::<u32>().ok().filter(|&number| number > 0)?;
            Some(format!("gfx{}{:x}{:x}", number / 10000, number / 100 % 100, number % 100))
        })
        .collect()
}

/// The target that the runtime will report in place of the card's own: `10.3.0` is gfx1030.
fn overriding_target(version: &str) -> Option<String> {
    let numbers: Vec<u32> =
        version.trim().split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let [major, minor, stepping] = numbers[..] else { return None };
    Some(format!("gfx{major}{minor:x}{stepping:x}"))
}

fn nvidia_cards() -> Vec<String> {
    let query =
        Command::new("nvidia-smi").args(["--query-gpu=compute_cap", "--format=csv,noheader"]).output();
    let listing = query.map(|output| output.stdout).unwrap_or_default();
    let capabilities = String::from_utf8_lossy(&listing).replace('.', "");
    capabilities
        .lines()
        .filter_map(|line| line.trim().parse::<u32>().ok())
        .map(|n| format!("sm_{n}"))
        .collect()
}
