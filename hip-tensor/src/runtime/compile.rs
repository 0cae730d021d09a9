//! Compiling at run time, with the results kept in the user's cache folder.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use hip_sys::rtc::Compiler;
use xxhash_rust::xxh3::xxh3_128;

use super::device::setting;
use super::{Device, KernelOrigin, Platform};
use crate::Result;
use crate::error::error;

impl Device {
    /// Whether this is a GPU whose compiler, hiprtc or NVRTC, is installed. [`Device::compile`] and
    /// [`Device::set_compiling`] need that.
    pub fn can_compile(self) -> bool {
        self.compiler().is_ok()
    }

    fn compiler(self) -> Result<&'static Compiler> {
        let compiler = match self.info().platform {
            Platform::Amd => hip_sys::rtc::hiprtc(),
            Platform::Nvidia => hip_sys::rtc::nvrtc(),
            Platform::Cpu => {
                return Err(error!(Compile, "compile", "the CPU device runs only the library's own kernels"));
            }
        };
        compiler.map_err(|cause| error!(Compile, "compile", "{cause}"))
    }
}

/// `headers` has the name and text of each file that `source` may include.
pub(super) fn compile(
    device: Device,
    source: &str,
    headers: &[(&str, &str)],
) -> Result<(Vec<u8>, KernelOrigin)> {
    compile_with(device, source, headers, &[])
}

pub(super) fn compile_with(
    device: Device,
    source: &str,
    headers: &[(&str, &str)],
    users_options: &[&str],
) -> Result<(Vec<u8>, KernelOrigin)> {
    let compiler = device.compiler()?;
    let target = &device.info().architecture;
    let options = merged(kernels_hip::run_time_options(target), users_options);

    let key = xxh3_128(format!("{:?}", (source, headers, &options, compiler.version())).as_bytes());
    // The key cannot tell when a header on disk has changed.
    let folder = cache_folder().filter(|_| !users_options.iter().any(|option| names_headers(option)));
    let entry = folder.map(|folder| folder.join(format!("{target}-{key:032x}")));
    if let Some(image) = entry.as_deref().and_then(read_entry) {
        return Ok((image, KernelOrigin::Cached));
    }
    let options: Vec<&str> = options.iter().map(String::as_str).collect();
    let image = compiler.compile("source.hip", source, headers, &options);
    let image = image.map_err(|cause| error!(Compile, "compile", "{cause}"))?;
    if let Some(entry) = entry {
        // Without a cache the next process compiles again, which is only slower.
        let _ = write_entry(&entry, &image);
    }
    Ok((image, KernelOrigin::Compiled))
}

/// A user's option takes the place of ours of the same name, since NVRTC objects to having both.
fn merged(mut ours: Vec<String>, users: &[&str]) -> Vec<String> {
    let name = |option: &str| option.trim_start_matches('-').split('=').next().map(str::to_owned);
    ours.retain(|own| users.iter().all(|option| name(option) != name(own)));
    ours.extend(users.iter().map(ToString::to_string));
    ours
}

/// The name and text of each header that a user's source may include, and of those that they include.
pub(super) fn users_headers(options: &[&str]) -> Vec<(String, String)> {
    // In a folder of their own, ours cannot hide a user's `block.h` or `maths.h`.
    const FOLDER: &str = "hip_tensor/detail";
    let moved = kernels_hip::INCLUDES.iter().map(|(name, text)| {
        (format!("{FOLDER}/{name}"), text.replace("#include \"", &format!("#include \"{FOLDER}/")))
    });
    let public = [("hip_tensor/descriptor.h", "descriptor.h"), ("hip_tensor/kernel.h", "users.h")];
    let public = public
        .map(|(name, file)| (name.into(), include_without_macros(&format!("{FOLDER}/{file}"), options)));
    moved.chain(public).collect()
}

/// Source that includes `file` with the macros of `options` set aside. A user's `-DWIDTH=8` would otherwise replace
/// our templates' parameters of that name.
fn include_without_macros(file: &str, options: &[&str]) -> String {
    let (mut before, mut after) = (String::new(), String::new());
    // NVRTC has no `push_macro`, so each is defined anew.
    for definition in
        options.iter().filter_map(|option| option.strip_prefix("-D")).filter(|rest| !rest.is_empty())
    {
        let (head, value) = definition.split_once('=').unwrap_or((definition, "1"));
        before += &format!("#undef {}\n", head.split_once('(').map_or(head, |(name, _)| name));
        after += &format!("#define {head} {value}\n");
    }
    format!("{before}#include \"{file}\"\n{after}")
}

/// Whether an option gives the compiler a header, or a folder of them.
fn names_headers(option: &str) -> bool {
    ["-I", "-i", "--include", "--pre-include"].iter().any(|start| option.starts_with(start))
}

fn cache_folder() -> Option<PathBuf> {
    setting("HIP_TENSOR_CACHE_DIR").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("hip-tensor")))
}

/// An entry is the image, then its checksum: the runtimes read past the end of a damaged image.
fn read_entry(path: &Path) -> Option<Vec<u8>> {
    let bytes = fs::read(path).ok()?;
    let (image, checksum) = bytes.split_last_chunk()?;
    (xxh3_128(image).to_le_bytes() == *checksum).then(|| image.to_vec())
}

/// Renames a finished file into place, so that another process sees all of it or none.
fn write_entry(path: &Path, image: &[u8]) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let draft = path.with_extension(format!("{:x}", RandomState::new().hash_one(std::process::id())));
    let written = fs::write(&draft, [image, &xxh3_128(image).to_le_bytes()].concat());
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}
