//! Finding a compiler that knows a target, and running it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::options::{compile_options, is_nvidia};
use crate::variable;

/// Compiles only if the compiler knows the target. Clang 15 accepts code object 5 and RDNA 3, but its support
/// for both was unfinished.
const PROBE: &str = "#if (defined(HT_CODE_OBJECT_5) || defined(__GFX11__)) && __clang_major__ < 16\n\
    #error this needs clang 16 or ROCm 5.5\n#endif\n\
    extern \"C\" __attribute__((global)) void probe() {}\n";

#[derive(Clone, Copy)]
enum Dialect {
    /// hipcc or clang, with the code object version to write.
    Amd { is_hipcc: bool, code_object: u32 },
    /// From CUDA 12.4, nvcc can make jump tables, which the interpreters are faster for.
    Nvidia { has_jump_tables: bool },
}

#[derive(Clone)]
pub struct Compiler {
    pub program: PathBuf,
    dialect: Dialect,
}

impl Compiler {
    /// The first compiler that knows `target`, or else what each one said.
    pub fn find(target: &str, scratch: &Path) -> Result<Self, String> {
        let probe = scratch.join(format!("probe-{target}.hip"));
        fs::write(&probe, PROBE).map_err(|error| format!("{}: {error}", probe.display()))?;
        let (mut missing, mut refusals) = (Vec::new(), String::new());
        for program in programs(target) {
            if Command::new(&program).arg("--version").output().is_err() {
                missing.push(program.display().to_string());
                continue;
            }
            let mut refusal = String::new();
            for dialect in dialects(target, &program) {
                let compiler = Self { program: program.clone(), dialect };
                match compiler.compile(target, &probe, &probe.with_extension("co")) {
                    Ok(_) => return Ok(compiler),
                    Err(message) => refusal = message,
                }
            }
            refusals += &refusal;
        }
        Err(format!("no compiler can build {target}.\n{refusals}Not found: {}", missing.join(", ")))
    }

    /// Writes one bare ELF file of machine code, and returns the compiler's warnings.
    pub fn compile(&self, target: &str, source: &Path, object: &Path) -> Result<String, String> {
        let mut command = Command::new(&self.program);
        match self.dialect {
            Dialect::Amd { is_hipcc, code_object } => {
                command.env("HIP_PLATFORM", "amd");
                command.arg(if is_hipcc { "--genco" } else { "--cuda-device-only" });
                command.args(["-x", "hip", "-nogpuinc", "-nogpulib", "--no-gpu-bundle-output"]);
                command.args(["-Wall", "-Wextra", "-Wno-unused-command-line-argument"]);
                command.arg(format!("-mcode-object-version={code_object}"));
                command.arg(format!("-DHT_CODE_OBJECT_{code_object}"));
                // An interpreter's accumulator lives through every instruction. By default, merging its copies takes a
                // third of the compiler's time.
                if source.ends_with("interpreters.hip") {
                    command.args(["-mllvm", "-large-interval-freq-threshold=16"]);
                }
            }
            // Not `--genco`, which on NVIDIA gives PTX.
            Dialect::Nvidia { has_jump_tables } => {
                command.env("HIP_PLATFORM", "nvidia").args(["-x", "cu", "-cubin"]);
                // The short switches of the other kernels are better as branches.
                let wants_tables = has_jump_tables && !source.ends_with("kernels.hip");
                command.args(wants_tables.then_some("--jump-table-density=10"));
            }
        }
        command.args(compile_options(target)).arg("-I").args(source.parent());
        command.arg(source).arg("-o").arg(object);

        // Some hipcc versions exit with 0 after a failure, so only a new file counts as success.
        let _ = fs::remove_file(object);
        let name = self.program.display();
        let output = command.output().map_err(|error| format!("{name}: {error}\n"))?;
        let message = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() && fs::read(object).is_ok_and(|bytes| bytes.starts_with(b"\x7fELF")) {
            Ok(message)
        } else {
            Err(format!("{name} failed for {target}:\n{message}\n"))
        }
    }
}

fn dialects(target: &str, program: &Path) -> Vec<Dialect> {
    if is_nvidia(target) {
        return [true, false].map(|has_jump_tables| Dialect::Nvidia { has_jump_tables }).into();
    }
    let is_hipcc = program.file_stem().is_some_and(|name| name == "hipcc");
    [5, 4].map(|code_object| Dialect::Amd { is_hipcc, code_object }).into()
}

/// Where to look, best first.
fn programs(target: &str) -> Vec<PathBuf> {
    let installed = |name: &str, root_variable: &str, usual_root: &str| -> Vec<PathBuf> {
        let under = |root: &str| Path::new(root).join("bin").join(name);
        let chosen = variable(root_variable).map(|root| under(&root));
        chosen.into_iter().chain([name.into(), under(usual_root)]).collect()
    };
    let hipcc = installed("hipcc", "ROCM_PATH", "/opt/rocm");
    if is_nvidia(target) {
        let nvcc = installed("nvcc", "CUDA_PATH", "/usr/local/cuda");
        let prefers_hipcc = variable("HIP_PLATFORM").is_some_and(|platform| platform == "nvidia");
        return if prefers_hipcc { [hipcc, nvcc].concat() } else { nvcc };
    }
    if let Some(program) = variable("HIP_TENSOR_AMD_COMPILER") {
        return vec![program.into()];
    }
    let clang = (15..=24).rev().map(|version| format!("clang-{version}").into());
    hipcc.into_iter().chain(clang).chain(["amdclang".into(), "clang".into()]).collect()
}
