//! Compiling kernels at run time, with hiprtc or NVRTC. Neither needs a GPU.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{fs, ptr};

use crate::api::Function;
use crate::loader::{Directories, Resolve, Search, function, path_in, python_package, versions_in};
use crate::{LoadError, amd, bindings::*};

/// A compiler library, loaded for the rest of the process.
#[derive(Debug)]
pub struct Compiler {
    flavour: Flavour,
    calls: Calls,
    path: PathBuf,
}

/// Source that did not compile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}{}{log}", if log.is_empty() { "" } else { "\n" })]
pub struct CompileError {
    /// What went wrong, in a line; usually the compiler's name for its error code.
    pub reason: String,
    /// The compiler's diagnostics.
    pub log: String,
}

/// AMD's compiler: the one that belongs to [`amd::library`], unless `HIP_TENSOR_HIPRTC_LIBRARY` names a file.
pub fn hiprtc() -> Result<&'static Compiler, &'static LoadError> {
    static LOADED: OnceLock<Result<Compiler, LoadError>> = OnceLock::new();
    let load = || {
        let candidates = match path_in("HIP_TENSOR_HIPRTC_LIBRARY") {
            Some(path) => vec![path],
            None => hiprtc_candidates(amd::library().map_err(LoadError::clone)?),
        };
        // SAFETY: a file under one of these names, or the user's own choice, is taken to be hiprtc.
        unsafe { Compiler::load(HIPRTC, Search::among(HIPRTC.prefix, candidates)) }
    };
    LOADED.get_or_init(load).as_ref()
}

fn hiprtc_candidates(runtime: &crate::Library) -> Vec<PathBuf> {
    let mut version = 0;
    // SAFETY: `version` is writable. If the call fails it stays 0, and the unversioned names are left.
    let _ = unsafe { runtime.api.check((runtime.api.hipRuntimeGetVersion)(&mut version)) };
    // HIP numbers a version 10^7 * major + 10^5 * minor + patch.
    let (major, minor) = (version / 10_000_000, version / 100_000 % 100);

    let name = if cfg!(windows) {
        format!("hiprtc{major:02}{minor:02}.dll")
    } else {
        format!("libhiprtc.so.{major}")
    };
    let mut candidates = vec![runtime.path.with_file_name(&name)];
    if cfg!(unix) {
        // Python wheels drop the version from the name. Before HIP 7 the runtime has the compiler inside it.
        candidates.push(runtime.path.with_file_name("libhiprtc.so"));
        candidates.extend((major < 7).then(|| runtime.path.clone()));
    }
    candidates.push(PathBuf::from(&name));
    let Directories { chosen, usual } = amd::directories();
    candidates.extend(chosen.iter().chain(&usual).map(|directory| directory.join(&name)));
    candidates
}

/// NVIDIA's compiler. It gives a cubin, so the target must be a real one: `sm_90`, not `compute_90`.
///
/// The file that `HIP_TENSOR_RTC_LIBRARY` names is the only one tried, if that is set. Otherwise the order is
/// a copy that the process has already loaded, `CUDA_PATH`, `CUDA_HOME`, then the newest major version on the
/// system's library path, in `/usr/local/cuda` or `/opt/cuda`, or in the active conda or pip environment.
pub fn nvrtc() -> Result<&'static Compiler, &'static LoadError> {
    const FILE_NAMES: &[&str] = if cfg!(windows) {
        &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll"]
    } else {
        &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"]
    };
    static LOADED: OnceLock<Result<Compiler, LoadError>> = OnceLock::new();
    let load = || {
        let search = Search::standard(NVRTC.prefix, FILE_NAMES, &cuda_directories());
        // SAFETY: a file under one of these names, or the user's own choice, is taken to be NVRTC.
        let compiler =
            unsafe { Compiler::load(NVRTC, search.unless_overridden_by("HIP_TENSOR_RTC_LIBRARY")) }?;
        compiler.preload_nvrtc_builtins();
        Ok(compiler)
    };
    LOADED.get_or_init(load).as_ref()
}

fn cuda_directories() -> Directories {
    let chosen = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(path_in).collect();
    let mut usual = Vec::new();
    if cfg!(unix) {
        usual.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
        usual.extend(versions_in("/usr/local", "cuda-"));
    }
    usual.extend(path_in("CONDA_PREFIX"));
    usual.extend(["nvidia/cu13", "nvidia/cuda_nvrtc"].into_iter().flat_map(python_package));
    Directories::under(chosen, usual, if cfg!(windows) { &["bin", "bin/x64"] } else { &["lib64", "lib"] })
}

impl Compiler {
    /// Loads hiprtc from `path`: `libhiprtc`, or a `libamdhip64` from before HIP 7.
    ///
    /// # Safety
    /// The file's initialisers must be safe to run, and its functions that have hiprtc's names must be
    /// hiprtc's.
    pub unsafe fn open_hiprtc(path: &Path) -> Result<Self, LoadError> {
        // SAFETY: passed on to the caller.
        unsafe { Self::load(HIPRTC, Search::among(HIPRTC.prefix, [path.to_owned()])) }
    }

    /// # Safety
    /// Each candidate must be safe to load, and a compiler of this flavour.
    unsafe fn load(flavour: Flavour, search: Search) -> Result<Self, LoadError> {
        // SAFETY: the caller vouches for the candidates, and the one that is loaded is never closed.
        let (calls, path) = unsafe { search.load(|resolve| Calls::load(flavour, resolve)) }?;
        Ok(Self { flavour, calls, path })
    }

    /// NVRTC opens `libnvrtc-builtins` by its bare name. That fails if its folder is not on the system's library
    /// path, unless it has been loaded already.
    fn preload_nvrtc_builtins(&self) {
        let (major, minor) = self.reported_version();
        let builtins = self.path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
        // SAFETY: NVRTC would load this file itself. If it is not there, compiling says so.
        std::mem::forget(unsafe { libloading::Library::new(builtins) });
    }

    /// The file that was loaded.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Identifies this build of the compiler, closely enough to key a cache.
    ///
    /// The version that the library reports is too coarse (hiprtc says 9.0 in HIP 5 and 6 alike), so its
    /// file's real name and size are added.
    pub fn version(&self) -> String {
        let (major, minor) = self.reported_version();
        let file = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        let bytes = fs::metadata(&file).map_or(0, |metadata| metadata.len());
        let name = file.file_name().unwrap_or_default().display();
        format!("{} {major}.{minor} ({name}, {bytes} bytes)", self.flavour.prefix)
    }

    fn reported_version(&self) -> (c_int, c_int) {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both are writable.
        unsafe { (self.calls.version)(&mut major, &mut minor) };
        (major, minor)
    }

    /// Compiles `source` into an image for `hipModuleLoadData`.
    ///
    /// `name` is the file name in diagnostics. `headers` are the `(name, text)` of what `source` may include.
    /// `options` must name the target, as in `--gpu-architecture=gfx942` or `--gpu-architecture=sm_90`.
    pub fn compile(
        &self,
        name: &str,
        source: &str,
        headers: &[(&str, &str)],
        options: &[&str],
    ) -> Result<Vec<u8>, CompileError> {
        // Older hiprtc is not safe to enter from two threads.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

        let (name, source) = (c_string(name)?, c_string(source)?);
        let mut header_names = CStrings::new(headers.iter().map(|header| header.0))?;
        let mut header_texts = CStrings::new(headers.iter().map(|header| header.1))?;
        let mut options = CStrings::new(options.iter().copied())?;

        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let calls = &self.calls;
        let mut program = Program { calls, handle: ptr::null_mut() };
        // SAFETY: every string outlives the program, and each count is its array's.
        unsafe {
            let code = (calls.create)(
                &mut program.handle,
                source.as_ptr(),
                name.as_ptr(),
                header_names.count(),
                header_texts.as_mut_ptr(),
                header_names.as_mut_ptr(),
            );
            program.check(code)?;
            program.check((calls.compile)(program.handle, options.count(), options.as_mut_ptr()))?;
        }
        match program.read(calls.code_size, calls.code) {
            Ok(image) if image.is_empty() => Err(program.error("the options ask for no machine code".into())),
            Ok(image) => Ok(image),
            Err(code) => Err(program.error(calls.error_name(code))),
        }
    }
}

/// hiprtc copies NVRTC's signatures, so the two differ only in their functions' names.
#[derive(Clone, Copy, Debug)]
struct Flavour {
    prefix: &'static str,
    output: &'static str,
}

const HIPRTC: Flavour = Flavour { prefix: "hiprtc", output: "Code" };
const NVRTC: Flavour = Flavour { prefix: "nvrtc", output: "CUBIN" };

#[derive(Debug)]
struct Calls {
    version: Function<PFN_hiprtcVersion>,
    error_string: Function<PFN_hiprtcGetErrorString>,
    create: Function<PFN_hiprtcCreateProgram>,
    destroy: Function<PFN_hiprtcDestroyProgram>,
    compile: Function<PFN_hiprtcCompileProgram>,
    log_size: Function<PFN_hiprtcGetProgramLogSize>,
    log: Function<PFN_hiprtcGetProgramLog>,
    code_size: Function<PFN_hiprtcGetCodeSize>,
    code: Function<PFN_hiprtcGetCode>,
}

impl Calls {
    /// # Safety
    /// `resolve` must look in a compiler of this flavour that stays loaded.
    unsafe fn load(Flavour { prefix, output }: Flavour, resolve: Resolve) -> Result<Self, LoadError> {
        // SAFETY: the caller vouches that the library is of this flavour.
        unsafe {
            Ok(Self {
                version: function(resolve, format!("{prefix}Version"))?,
                error_string: function(resolve, format!("{prefix}GetErrorString"))?,
                create: function(resolve, format!("{prefix}CreateProgram"))?,
                destroy: function(resolve, format!("{prefix}DestroyProgram"))?,
                compile: function(resolve, format!("{prefix}CompileProgram"))?,
                log_size: function(resolve, format!("{prefix}GetProgramLogSize"))?,
                log: function(resolve, format!("{prefix}GetProgramLog"))?,
                code_size: function(resolve, format!("{prefix}Get{output}Size"))?,
                code: function(resolve, format!("{prefix}Get{output}"))?,
            })
        }
    }

    fn error_name(&self, code: hiprtcResult) -> String {
        // SAFETY: the call takes any code, and gives null or a static C string.
        unsafe {
            let name = (self.error_string)(code);
            if name.is_null() {
                format!("error {code}")
            } else {
                CStr::from_ptr(name).to_string_lossy().into_owned()
            }
        }
    }
}

/// One compilation. The handle is null if it could not be created.
struct Program<'a> {
    calls: &'a Calls,
    handle: hiprtcProgram,
}

impl Program<'_> {
    fn check(&self, code: hiprtcResult) -> Result<(), CompileError> {
        if code == HIPRTC_SUCCESS { Ok(()) } else { Err(self.error(self.calls.error_name(code))) }
    }

    fn error(&self, reason: String) -> CompileError {
        let log = self.read(self.calls.log_size, self.calls.log).unwrap_or_default();
        CompileError { reason, log: String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']).to_owned() }
    }

    /// Reads the log or the code, through the pair of calls that give its size and its bytes.
    fn read(
        &self,
        size: Function<PFN_hiprtcGetCodeSize>,
        copy: Function<PFN_hiprtcGetCode>,
    ) -> Result<Vec<u8>, hiprtcResult> {
        let succeeded = |code| if code == HIPRTC_SUCCESS { Ok(()) } else { Err(code) };
        if self.handle.is_null() {
            return Err(HIPRTC_ERROR_INVALID_PROGRAM);
        }
        let mut length = 0;
        // SAFETY: the program is live, and `length` is writable.
        succeeded(unsafe { size(self.handle, &mut length) })?;
        // One byte over, as the size of a log may or may not count its terminator.
        let mut bytes = vec![0u8; length + 1];
        if length > 0 {
            // SAFETY: the buffer has the size that the library asked for.
            succeeded(unsafe { copy(self.handle, bytes.as_mut_ptr().cast()) })?;
        }
        bytes.truncate(length);
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the program is live, and not used again.
            unsafe { (self.calls.destroy)(&mut self.handle) };
        }
    }
}

/// A `const char **` and the strings behind it.
struct CStrings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl CStrings {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Self, CompileError> {
        let owned = texts.map(c_string).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned })
    }

    fn count(&self) -> c_int {
        c_int::try_from(self.pointers.len()).unwrap_or(c_int::MAX)
    }

    fn as_mut_ptr(&mut self) -> *mut *const c_char {
        if self.pointers.is_empty() { ptr::null_mut() } else { self.pointers.as_mut_ptr() }
    }
}

fn c_string(text: &str) -> Result<CString, CompileError> {
    CString::new(text)
        .map_err(|_| CompileError { reason: "the input holds a NUL byte".into(), log: String::new() })
}
