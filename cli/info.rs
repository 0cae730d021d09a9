//! `hip-tensor info`: what is installed and what is built in. It opens no device, so it works where that
//! fails.

use std::process::ExitCode;

use anyhow::Result;
use hip_tensor::{DeviceInfo, Platform, embedded_targets};
use serde_json::{Value, json};

use crate::{VERSION, print};

#[derive(clap::Args)]
pub struct Options {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    print(if options.json { as_json().to_string() } else { as_text() })?;
    Ok(ExitCode::SUCCESS)
}

fn devices(platform: Platform) -> &'static [DeviceInfo] {
    platform.runtime().devices.as_deref().unwrap_or_default()
}

fn as_json() -> Value {
    let runtime = |platform: Platform| {
        let runtime = platform.runtime();
        json!({
            "platform": platform.name(),
            "library": runtime.library.as_ref().map(|path| path.to_string_lossy()),
            "searched": runtime.searched,
            "version": runtime.version,
            "error": runtime.devices.as_ref().err().map(ToString::to_string),
        })
    };
    let device = |device: &DeviceInfo| {
        json!({
            "platform": device.platform.name(),
            "ordinal": device.ordinal,
            "name": device.name,
            "architecture": device.architecture,
            "memory_bytes": device.memory_bytes,
            "integrated": device.is_integrated,
        })
    };
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "revision": env!("HIP_TENSOR_REVISION"),
        "runtimes": Platform::ALL.map(runtime),
        "devices": Platform::ALL.into_iter().flat_map(devices).map(device).collect::<Vec<_>>(),
        "targets": embedded_targets().collect::<Vec<_>>(),
    })
}

fn as_text() -> String {
    let mut lines = vec![format!("hip-tensor {VERSION}"), "\nRuntimes".into()];
    for platform in [Platform::Amd, Platform::Nvidia] {
        lines.push(format!("  {platform:<8}{}", describe_runtime(platform)));
        lines.extend(platform.runtime().searched.iter().map(|place| format!("{:10}tried {place}", "")));
    }
    lines.push("\nDevices".into());
    lines.extend(
        Platform::ALL.into_iter().flat_map(devices).map(|device| format!("  {}", describe_device(device))),
    );
    lines.push(format!("\nEmbedded GPU targets\n  {}", describe_targets()));
    lines.join("\n")
}

pub fn describe_runtime(platform: Platform) -> String {
    let runtime = platform.runtime();
    let version = runtime.version.as_deref().unwrap_or("version unknown");
    match (&runtime.library, &runtime.devices) {
        (Some(path), Ok(_)) => format!("{} ({version})", path.display()),
        (Some(path), Err(error)) => format!("{} ({version}); {error}", path.display()),
        (None, Err(error)) => error.to_string(),
        (None, Ok(_)) if platform == Platform::Cpu => "built in".into(),
        (None, Ok(_)) => "not installed".into(),
    }
}

pub fn describe_device(device: &DeviceInfo) -> String {
    let gibibytes = device.memory_bytes as f64 / f64::from(1 << 30);
    format!("{device}, {gibibytes:.1} GiB{}", if device.is_integrated { ", integrated" } else { "" })
}

pub fn describe_targets() -> String {
    match embedded_targets().collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "none; a GPU's kernels are compiled at first use".into(),
        targets => targets,
    }
}
