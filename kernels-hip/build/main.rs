//! Compiles the kernels for the CPU device and for each GPU target, and lists them for embedding.

mod compilers;
#[path = "../src/options.rs"]
mod options;
mod targets;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, process, thread};

use compilers::Compiler;
use targets::Targets;

/// An environment variable that the build depends on.
fn variable(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok()
}

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    if let Err(message) = build() {
        eprintln!("error: {message}");
        process::exit(1);
    }
}

fn build() -> Result<(), String> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let targets = Targets::choose(variable("HIP_TENSOR_TARGETS"), variable("HSA_OVERRIDE_GFX_VERSION"))?;
    let jobs = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1);

    let waiting = Mutex::new(targets.names.iter().enumerate());
    let built = Mutex::new(Vec::new());
    let build_gpus = || {
        let next = || waiting.lock().unwrap().next();
        while let Some((position, target)) = next() {
            let entry = build_gpu(target, targets.required, &out);
            built.lock().unwrap().push((position, entry));
        }
    };
    thread::scope(|scope| {
        for _ in 1..jobs {
            scope.spawn(build_gpus);
        }
        build_cpu().map(|()| build_gpus())
    })?;

    let mut built = built.into_inner().unwrap();
    built.sort();
    let entries = built.into_iter().map(|(_, entry)| entry).collect::<Result<String, _>>()?;
    fs::write(out.join("code_objects.rs"), format!("&[{entries}]")).map_err(|error| error.to_string())
}

/// Returns the target's entry in the list; none if it is optional and no compiler knows it.
fn build_gpu(target: &str, required: bool, out: &Path) -> Result<String, String> {
    let compiler = match Compiler::find(target, out) {
        Ok(compiler) => compiler,
        Err(message) if required => return Err(message),
        Err(_) => return Ok(String::new()),
    };
    let object = out.join(format!("{target}.co"));
    let warnings = compiler.compile(target, Path::new("kernels/kernels.hip"), &object)?;
    if warnings.contains("warning") {
        if denies_warnings() {
            return Err(format!("the kernels have warnings for {target}:\n{warnings}"));
        }
        warnings.lines().for_each(|line| println!("cargo::warning={line}"));
    }
    Ok(format!("code_object!({target:?}, {:?}, {object:?}),", compiler.program))
}

fn denies_warnings() -> bool {
    variable("HIP_TENSOR_DENY_WARNINGS").is_some()
}

/// Optimised in every profile: unoptimised, the kernels are a hundred times slower.
fn build_cpu() -> Result<(), String> {
    let mut build = cc::Build::new();
    if build.cpp(true).try_get_compiler().is_ok_and(|tool| tool.is_like_msvc() && !tool.is_like_clang_cl()) {
        return Err("the CPU device's kernels use GCC's attributes, which MSVC lacks; set CXX=clang++".into());
    }
    build
        .cpp_link_stdlib(None)
        .std("c++17")
        .opt_level(3)
        .debug(false)
        .warnings_into_errors(denies_warnings())
        .flag("-ffp-contract=off")
        .flag("-fno-strict-aliasing")
        .flag("-fno-exceptions")
        .file("kernels/cpu.cpp")
        .try_compile("hip_tensor_cpu_kernels")
        .map_err(|error| format!("the CPU device needs a C++17 compiler: {error}"))
}
