//! The Markdown report that the owner of a card can send in.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::{env, iter};

use anyhow::{Context, Result};
use hip_tensor::{Device, Platform};

use crate::VERSION;
use crate::common::{CommonOptions, kernel_origin};
use crate::info::{describe_device, describe_runtime, describe_targets};

/// The file of `--report`, if one was asked for.
pub struct Report<'a>(Option<(File, &'a Path)>);

impl<'a> Report<'a> {
    /// Opens it before the run, so that a bad path does not cost the results.
    pub fn open(options: &'a CommonOptions) -> Result<Self> {
        let Some(path) = &options.report else { return Ok(Self(None)) };
        let file =
            File::options().create(true).append(true).open(path).with_context(|| cannot_write(path))?;
        Ok(Self(Some((file, path))))
    }

    /// Adds a section: the command, the machine, and `results`.
    pub fn append(self, device: Device, results: &str) -> Result<()> {
        let Some((mut file, path)) = self.0 else { return Ok(()) };
        let arguments = env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
        let command = iter::once("hip-tensor".into()).chain(arguments).collect::<Vec<_>>().join(" ");
        let facts = facts(device).into_iter().map(|(name, value)| format!("- **{name}:** {value}\n"));
        let section =
            format!("## `{command}`\n\n{}\n### Results\n\n{results}\n\n", facts.collect::<String>());
        file.write_all(section.as_bytes()).with_context(|| cannot_write(path))
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn facts(device: Device) -> Vec<(&'static str, String)> {
    let platform = device.info().platform;
    let linux = first_line("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut facts = vec![
        ("Version", VERSION.into()),
        ("Device", describe_device(device.info())),
        ("Runtime", describe_runtime(platform)),
        ("Driver", driver(platform)),
        ("System", format!("{} {} {linux}", env::consts::ARCH, env::consts::OS)),
        ("Build", if cfg!(debug_assertions) { "debug" } else { "release" }.into()),
        ("Kernels", kernel_origin(device).into()),
        ("Embedded targets", describe_targets()),
    ];
    // These change what the results mean.
    for name in ["HIP_TENSOR_TUNING", "HSA_OVERRIDE_GFX_VERSION"] {
        facts.extend(env::var(name).map(|value| (name, value)));
    }
    facts
}

fn driver(platform: Platform) -> String {
    let module = match platform {
        Platform::Amd => "amdgpu",
        Platform::Nvidia => "nvidia",
        _ => return "none".into(),
    };
    // A module that came with the kernel has no version of its own.
    first_line(format!("/sys/module/{module}/version"))
        .map_or_else(|| format!("{module}, version not reported"), |version| format!("{module} {version}"))
}

fn first_line(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok()?.lines().next().map(String::from)
}
