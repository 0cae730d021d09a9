//! Finding and opening shared libraries.

use std::ffi::{CStr, CString, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::{env, fs, ptr};

/// Why a library cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// It is not installed.
    #[error("{library} was not found (tried {})", searched.join(", "))]
    NotFound {
        /// What was looked for.
        library: &'static str,
        /// The names and paths that were tried, in order.
        searched: Vec<String>,
    },
    /// It is there, but the system's loader refuses it: it is damaged, say, or one of its own libraries is
    /// missing.
    #[error("{} cannot be loaded: {reason}", path.display())]
    Broken {
        /// The file.
        path: PathBuf,
        /// The loader's message.
        reason: String,
    },
    /// It loads, but lacks a function that we call.
    #[error("{} has no function {symbol}", path.as_deref().unwrap_or(Path::new("the library")).display())]
    MissingSymbol {
        /// The file, unless the functions came from [`Api::load`](crate::Api::load)'s closure.
        path: Option<PathBuf>,
        /// The function's name.
        symbol: String,
    },
}

/// Maps a function's name to its address, or to null.
pub(crate) type Resolve<'a> = &'a mut dyn FnMut(&CStr) -> *const c_void;

/// Looks up the function `name`.
///
/// # Safety
/// `F` must be that function's pointer type.
pub(crate) unsafe fn function<F: Copy>(resolve: Resolve, name: impl AsRef<[u8]>) -> Result<F, LoadError> {
    const { assert!(size_of::<F>() == size_of::<*const c_void>()) };
    let name = name.as_ref();
    let address = CString::new(name).map_or(ptr::null(), |name| resolve(&name));
    if address.is_null() {
        return Err(LoadError::MissingSymbol {
            path: None,
            symbol: String::from_utf8_lossy(name).into_owned(),
        });
    }
    // SAFETY: the address is not null, and the caller vouches for its type.
    Ok(unsafe { std::mem::transmute_copy(&address) })
}

/// Folders to search, besides the system's path.
#[derive(Default)]
pub(crate) struct Directories {
    /// Those that the user chose, through a variable such as `ROCM_PATH`.
    pub chosen: Vec<PathBuf>,
    /// Those that installers use.
    pub usual: Vec<PathBuf>,
}

impl Directories {
    /// The `folders` of each installation.
    pub fn under(chosen: Vec<PathBuf>, usual: Vec<PathBuf>, folders: &[&str]) -> Self {
        let [chosen, usual] = [chosen, usual].map(|roots| {
            roots.iter().flat_map(|root| folders.iter().map(|folder| root.join(folder))).collect()
        });
        Self { chosen, usual }
    }
}

/// The places where a library may be, best first.
pub(crate) struct Search {
    library: &'static str,
    candidates: Vec<PathBuf>,
}

impl Search {
    /// Tries exactly these. A bare file name is left to the system's loader to find.
    pub fn among(library: &'static str, candidates: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { library, candidates: candidates.into_iter().collect() }
    }

    /// Tries a copy that the process has loaded, then the chosen directories, then each of `names` in turn on
    /// the system's path and in the usual directories.
    ///
    /// The loaded copy comes first because each copy of a runtime knows only its own pointers and streams.
    /// With `names` newest first, a distribution's old package does not hide a newer install.
    pub fn standard(library: &'static str, names: &[&str], directories: &Directories) -> Self {
        let mut candidates = os::loaded(names);
        for directory in &directories.chosen {
            candidates.extend(names.iter().map(|name| directory.join(name)));
        }
        for name in names {
            candidates.push(name.into());
            candidates.extend(directories.usual.iter().map(|directory| directory.join(name)));
        }
        Self { library, candidates }
    }

    /// Tries only the file that `variable` names, if it is set.
    pub fn unless_overridden_by(self, variable: &str) -> Self {
        match path_in(variable) {
            Some(path) => Self::among(self.library, [path]),
            None => self,
        }
    }

    /// Returns the table that `fill` makes of the first candidate that works, and that candidate's full path.
    ///
    /// If none works, the first that was there but unusable is the error.
    ///
    /// # Safety
    /// Each candidate's initialisers must be safe to run.
    pub unsafe fn load<T>(
        self,
        fill: impl Fn(Resolve) -> Result<T, LoadError>,
    ) -> Result<(T, PathBuf), LoadError> {
        let mut first_failure = None;
        for candidate in &self.candidates {
            // SAFETY: passed on to the caller.
            let failure = match unsafe { libloading::Library::new(candidate) } {
                Ok(library) => match read_table(library, candidate, &fill) {
                    Ok(loaded) => return Ok(loaded),
                    Err(failure) => failure,
                },
                Err(error) if is_absent(candidate, &error.to_string()) => continue,
                Err(error) => LoadError::Broken { path: candidate.clone(), reason: error.to_string() },
            };
            first_failure.get_or_insert(failure);
        }
        Err(first_failure.unwrap_or_else(|| LoadError::NotFound {
            library: self.library,
            searched: self.candidates.iter().map(|path| path.display().to_string()).collect(),
        }))
    }
}

fn read_table<T>(
    library: libloading::Library,
    opened_as: &Path,
    fill: impl Fn(Resolve) -> Result<T, LoadError>,
) -> Result<(T, PathBuf), LoadError> {
    // Never closed, even if it proves useless: GPU runtimes crash when they are unloaded.
    let library = ManuallyDrop::new(library);
    let mut file = None;
    let table = fill(&mut |name| {
        // SAFETY: the symbol is only read as an address.
        let symbol = unsafe { library.get::<*const c_void>(name.to_bytes_with_nul()) };
        let address = symbol.map_or(ptr::null(), |symbol| *symbol);
        file = file.take().or_else(|| os::file_containing(address));
        address
    });
    let path = file.unwrap_or_else(|| opened_as.to_owned());
    match table {
        Ok(table) => Ok((table, path)),
        Err(LoadError::MissingSymbol { symbol, .. }) => {
            Err(LoadError::MissingSymbol { path: Some(path), symbol })
        }
        Err(other) => Err(other),
    }
}

/// Whether `candidate` failed to load because it is not there, rather than because it is broken.
fn is_absent(candidate: &Path, message: &str) -> bool {
    if candidate.parent() != Some(Path::new("")) {
        return !candidate.exists();
    }
    // Only the message tells for a bare name. glibc's starts with the file at fault: the name as we gave it
    // if nothing was found, else a full path or a dependency's name.
    !cfg!(all(target_os = "linux", target_env = "gnu"))
        || message.starts_with(&format!("{}:", candidate.display()))
}

/// The path in an environment variable, unless that is unset or empty.
pub(crate) fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The entries of `directory` whose names start with `prefix`, highest version first.
pub(crate) fn versions_in(directory: impl AsRef<Path>, prefix: &str) -> Vec<PathBuf> {
    let mut found: Vec<(Vec<u32>, PathBuf)> = (fs::read_dir(directory).into_iter().flatten().flatten())
        .filter_map(|entry| {
            let name = entry.file_name();
            let numbers =
                name.to_str()?.strip_prefix(prefix)?.split('.').filter_map(|part| part.parse().ok());
            Some((numbers.collect(), entry.path()))
        })
        .collect();
    found.sort();
    found.into_iter().rev().map(|(_, path)| path).collect()
}

/// Where pip puts `package` in the active virtual or conda environment.
pub(crate) fn python_package(package: &str) -> Vec<PathBuf> {
    (["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(path_in))
        .flat_map(|root| {
            if cfg!(windows) { vec![root.join("Lib")] } else { versions_in(root.join("lib"), "python") }
        })
        .map(|python| python.join("site-packages").join(package))
        .filter(|directory| directory.is_dir())
        .collect()
}

#[cfg(target_os = "linux")]
mod os {
    use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
    use std::mem::MaybeUninit;
    use std::os::unix::ffi::OsStrExt;
    use std::path::PathBuf;

    /// The libraries in this process whose file names start with one of `names`.
    pub fn loaded(names: &[&str]) -> Vec<PathBuf> {
        unsafe extern "C" fn collect(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
            // SAFETY: `info` is the loader's, and `paths` is the vector below.
            unsafe { (*paths.cast::<Vec<PathBuf>>()).extend(path((*info).dlpi_name)) };
            0
        }
        let mut paths = Vec::<PathBuf>::new();
        // SAFETY: the vector outlives the walk.
        unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut paths).cast()) };
        paths.retain(|path| {
            path.file_name()
                .is_some_and(|file| names.iter().any(|name| file.as_bytes().starts_with(name.as_bytes())))
        });
        paths
    }

    /// The library that `address` lies in.
    pub fn file_containing(address: *const c_void) -> Option<PathBuf> {
        let mut info = MaybeUninit::uninit();
        // SAFETY: dladdr takes any address, and has filled `info` if it returns other than 0.
        unsafe {
            (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| path(info.assume_init().dli_fname))?
        }
    }

    unsafe fn path(name: *const c_char) -> Option<PathBuf> {
        // SAFETY: the loader's names are C strings.
        (!name.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).into())
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use std::ffi::c_void;
    use std::path::PathBuf;

    /// Those of `names` that this process has loaded.
    pub fn loaded(names: &[&str]) -> Vec<PathBuf> {
        #[cfg(windows)]
        let is_loaded = |name: &&&str| libloading::os::windows::Library::open_already_loaded(name).is_ok();
        #[cfg(not(windows))]
        let is_loaded = |_: &&&str| false;
        names.iter().filter(is_loaded).map(PathBuf::from).collect()
    }

    pub fn file_containing(_: *const c_void) -> Option<PathBuf> {
        None
    }
}
