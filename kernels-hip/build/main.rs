//! Compiles the kernels for the CPU device and for each GPU target, and lists them for embedding.

mod compilers;
#[path = "../src/options.rs"]
mod options;
mod targets;

use std::path::{self, Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, io, iter, process, thread};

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

/// The sources of a target's code objects, in the order of `CodeObject::images`. They are compiled side by side.
const PARTS: [&str; 3] = ["kernels", "interpreters", "folded"];

type Job<'a> = Box<dyn FnOnce() -> Result<(), String> + Send + 'a>;

fn build() -> Result<(), String> {
    let out = &PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let targets = Targets::choose(variable("HIP_TENSOR_TARGETS"), variable("HSA_OVERRIDE_GFX_VERSION"))?;
    let mut found = Vec::new();
    for target in &targets.names {
        match Compiler::find(target, out) {
            Ok(compiler) => found.push((target, compiler)),
            Err(message) if targets.required => return Err(message),
            Err(_) => {}
        }
    }

    let (mut jobs, mut entries) = (Vec::<Job>::new(), String::new());
    for (target, compiler) in &found {
        let objects = PARTS.map(|part| out.join(format!("{target}-{part}.co")));
        entries += &format!("code_object!({target:?}, {:?}, {objects:?}),", compiler.program);
        for (part, object) in PARTS.into_iter().zip(objects) {
            jobs.push(Box::new(move || build_gpu(compiler, target, part, &object)));
        }
    }
    jobs.push(Box::new(|| build_cpu("kernels", "kernels/cpu.cpp", &[])));
    let interpreters = |name, flags| Box::new(move || build_cpu(name, "kernels/cpu_interpreters.cpp", flags));
    if env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|architecture| architecture == "x86_64") {
        jobs.push(interpreters(
            "interpreters_with_fma",
            &["-Dht=ht_with_fma", "-mavx2", "-mfma", "-mf16c"][..],
        ));
        // Few hosts lack FMA, and there the C library's `fma` takes most of the time.
        jobs.push(interpreters("interpreters", &["-O1"]));
    } else {
        jobs.push(interpreters("interpreters", &[]));
    }
    run_all(jobs)?;

    let write = |name: &str, list: String| fs::write(out.join(name), format!("&[{list}]"));
    write("code_objects.rs", entries)
        .and_then(|()| write("includes.rs", includes(Path::new("kernels"))?))
        .map_err(|error| error.to_string())
}

/// Runs the jobs on as many threads as cargo allows, and stops at the first failure.
fn run_all(jobs: Vec<Job>) -> Result<(), String> {
    let threads = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1);
    let waiting = Mutex::new(jobs.into_iter());
    let work = || {
        let result = iter::from_fn(|| waiting.lock().unwrap().next()).try_for_each(|job| job());
        result.inspect_err(|_| waiting.lock().unwrap().by_ref().for_each(drop))
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().unwrap())
    })
}

/// An entry with the name and text of each file under `folder`, for compiling at run time.
fn includes(folder: &Path) -> io::Result<String> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let entry = |path: &PathBuf| {
        if path.is_dir() {
            return includes(path);
        }
        let name: Vec<_> = path.iter().skip(1).map(|part| part.to_string_lossy()).collect();
        Ok(format!("({:?}, include_str!({:?})),", name.join("/"), path::absolute(path)?))
    };
    paths.iter().map(entry).collect()
}

fn build_gpu(compiler: &Compiler, target: &str, part: &str, object: &Path) -> Result<(), String> {
    let warnings = compiler.compile(target, Path::new(&format!("kernels/{part}.hip")), object)?;
    if warnings.contains("warning") {
        if denies_warnings() {
            return Err(format!("the kernels have warnings for {target}:\n{warnings}"));
        }
        warnings.lines().for_each(|line| println!("cargo::warning={line}"));
    }
    Ok(())
}

fn denies_warnings() -> bool {
    variable("HIP_TENSOR_DENY_WARNINGS").is_some()
}

/// Optimised in every profile: unoptimised, the kernels are a hundred times slower.
fn build_cpu(name: &str, source: &str, flags: &[&str]) -> Result<(), String> {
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
        // Neither changes a result, and without them the maths functions are not vectorised.
        .flags(["-fno-trapping-math", "-fno-math-errno"])
        .flags(flags)
        .include("kernels")
        .file(source)
        .out_dir(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join(name))
        .try_compile(&format!("hip_tensor_cpu_{name}"))
        .map_err(|error| format!("the CPU device needs a C++17 compiler: {error}"))
}
