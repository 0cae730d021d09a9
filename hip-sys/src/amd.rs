//! The table on AMD: `libamdhip64` itself.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::loader::{Directories, Search, path_in, python_package, versions_in};
use crate::{Api, Library, LoadError};

const LIBRARY: &str = "the HIP runtime";

const FILE_NAMES: &[&str] = if cfg!(windows) {
    &["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"]
} else {
    &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"]
};

/// The HIP runtime, loaded on the first call and never closed. It loads with no GPU present, too.
///
/// The file that `HIP_TENSOR_HIP_LIBRARY` names is the only one tried, if that is set. Otherwise the order
/// is:
/// 1. a copy that the process has already loaded, so that pointers and streams can be shared with its user;
/// 2. `ROCM_PATH`, `ROCM_HOME` and `HIP_PATH`;
/// 3. the newest major version on the system's library path, in `/opt/rocm`, or in the active conda or pip
///    environment.
pub fn library() -> Result<&'static Library, &'static LoadError> {
    static LOADED: OnceLock<Result<Library, LoadError>> = OnceLock::new();
    let search = || {
        Search::standard(LIBRARY, FILE_NAMES, &directories()).unless_overridden_by("HIP_TENSOR_HIP_LIBRARY")
    };
    // SAFETY: a file under one of these names, or the user's own choice, is taken to be a HIP runtime.
    LOADED.get_or_init(|| unsafe { load(search()) }).as_ref()
}

/// Loads the HIP runtime in `path`, for the rest of the process.
///
/// # Safety
/// The file's initialisers must be safe to run, and those of its functions that have HIP's names must be
/// HIP's.
pub unsafe fn open(path: &Path) -> Result<Library, LoadError> {
    // SAFETY: passed on to the caller.
    unsafe { load(Search::among(LIBRARY, [path.to_owned()])) }
}

/// # Safety
/// As for [`open`], of each candidate.
unsafe fn load(search: Search) -> Result<Library, LoadError> {
    // SAFETY: the caller vouches for the candidates, and the one that is loaded is never closed.
    let (api, path) = unsafe { search.load(|resolve| Api::load(resolve)) }?;
    Ok(Library { api, path })
}

/// Where ROCm's libraries are installed, off the system's path.
pub(crate) fn directories() -> Directories {
    let chosen = ["ROCM_PATH", "ROCM_HOME", "HIP_PATH"].into_iter().filter_map(path_in).collect();
    let mut usual = Vec::new();
    if cfg!(unix) {
        usual.extend(["/opt/rocm", "/opt/rocm/core", "/opt/rocm/hip"].map(PathBuf::from));
        usual.extend(versions_in("/opt/rocm", "core-"));
        usual.extend(versions_in("/opt", "rocm-"));
    }
    usual.extend(path_in("CONDA_PREFIX"));
    usual.extend(python_package("_rocm_sdk_core"));
    Directories::under(chosen, usual, if cfg!(windows) { &["bin"] } else { &["lib"] })
}
