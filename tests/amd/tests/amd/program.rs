//! Running part of a test as a program of its own, since a process loads its HIP library only once.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{self, Command};
use std::{env, thread};

use hip_stand_in::shared;
use hip_tensor::Result;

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
            unsafe { shared::set_kernels(kernels_hip::cpu_image()) };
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

/// The root of a toolchain that `ci/install.sh` installs and `ci/toolchains.sh` names.
pub fn toolchain(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; run ci/amd.sh")).into()
}
