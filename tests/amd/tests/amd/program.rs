//! Running part of a test as a program of its own, since a process loads its HIP library only once.

use std::ffi::{CString, OsStr, c_void};
use std::path::PathBuf;
use std::process::{self, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, slice, thread};

use hip_stand_in::shared;
use hip_tensor::Result;
use hip_tensor::sys::cpu;
use kernels_hip::{Folded, Kernel};

const IS_PROGRAM: &str = "HIP_TENSOR_TEST_IS_PROGRAM";
const ANSWER: &str = "The program answers: ";

/// A function of the running test, with the environment to run it in.
#[derive(Clone)]
pub struct Program {
    test: String,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Program {
    /// Call this once, first thing in a test: the program is the same test run again, which stops here.
    pub fn new(main: impl FnOnce() -> Result<String>) -> Self {
        if env::var_os(IS_PROGRAM).is_some() {
            println!("{ANSWER}{}", main().unwrap_or_else(|error| format!("{error:?}")));
            process::exit(0);
        }
        Self { test: thread::current().name().expect("a test's thread").into(), variables: Vec::new() }
    }

    /// A program whose `libamdhip64` is the stand-in, and which fails if it breaks one of HIP's rules.
    pub fn on_stand_in(main: impl FnOnce() -> Result<String>) -> Self {
        let watched = || {
            // SAFETY: the image is static.
            unsafe { shared::set_kernels(gpu_kernels_on_the_cpu()) };
            let answer = main();
            assert_eq!(shared::violations(), [""; 0]);
            answer
        };
        Self::new(watched).with("HIP_TENSOR_HIP_LIBRARY", shared::path())
    }

    /// Sets the stand-in's machine, in the text form of [`hip_stand_in::Config`].
    pub fn machine(&self, config: &str) -> Self {
        self.with("HIP_STAND_IN", config)
    }

    pub fn with(&self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut program = self.clone();
        program.variables.push((variable, value.as_ref().into()));
        program
    }

    /// Runs it, and gives what `main` returned, or its error.
    pub fn answer(&self) -> String {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([&self.test, "--exact", "--include-ignored", "--nocapture"]);
        // The user's own settings must not reach it.
        command.env_clear().env(IS_PROGRAM, "1").envs(env::var_os("PATH").map(|path| ("PATH", path)));
        let output = command.envs(self.variables.clone()).output().unwrap();
        let [printed, complaints] =
            [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        match printed.split_once(ANSWER) {
            Some((_, answer)) if output.status.success() => answer.trim_end().into(),
            _ => panic!("{} with {:?}\n{complaints}", output.status, self.variables),
        }
    }
}

/// How many launches of folded kernels the stand-in has run.
pub static FOLDED_LAUNCHES: AtomicUsize = AtomicUsize::new(0);

/// Every kernel of a GPU's code object. The folded ones have no CPU code, so they only count their launches.
fn gpu_kernels_on_the_cpu() -> &'static cpu::Image {
    extern "C" fn count(_: *const c_void, first_block: u32, _: u32, _: u32, _: u32) {
        FOLDED_LAUNCHES.fetch_add(usize::from(first_block == 0), Ordering::Relaxed);
    }
    let folded = Folded::embedded().map(Kernel::Folded).map(|kernel| cpu::Kernel {
        name: CString::new(kernel.name()).unwrap().into_raw(),
        argument_bytes: kernel.argument_bytes(),
        run: count,
    });
    let image = kernels_hip::cpu_image();
    // SAFETY: the image lists `count` kernels.
    let others = unsafe { slice::from_raw_parts(image.kernels, image.count) };
    let all = others.iter().copied().chain(folded).collect::<Vec<_>>().leak();
    Box::leak(Box::new(cpu::Image { magic: image.magic, count: all.len(), kernels: all.as_ptr() }))
}

/// The root of a toolchain that `ci/install.sh` installs and `ci/toolchains.sh` names.
pub fn toolchain(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; run ci/amd.sh")).into()
}
