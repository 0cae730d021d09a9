//! The vendors' own libraries, on a machine with no GPU: Debian's HIP 5.2, HIP 6.3.3, and NVRTC.

use hip_tensor::sys::amd;
use hip_tensor::sys::rtc::{self, Compiler};
use hip_tensor::{DESCRIPTOR_HEADER, Device, Platform, Result};
use kernels_hip::{INCLUDES, Kernel, SOURCES, run_time_options};
use object::{Object, ObjectSymbol};

use crate::program::{Program, toolchain};
use crate::{NOT_BUILT_IN, folded_definitions, folded_kernels};

const USERS_KERNEL: &str = r#"
    #include "hip_tensor/descriptor.h"
    extern "C" __global__ void negate(HtDescriptor x, HtDescriptor y) {
        const unsigned long long i = blockIdx.x * (unsigned long long)blockDim.x + threadIdx.x;
        if (i < y.count) ht_at<float>(y, i) = -ht_at<float>(x, i);
    }"#;

/// Loading resolves every function of the table, so a runtime that is described lacks none.
fn describe_runtime() -> Result<String> {
    let runtime = Platform::Amd.runtime();
    let devices = runtime.devices.clone()?;
    let layout = amd::library().unwrap().api.properties_layout;
    let version = runtime.version.as_deref().unwrap();
    Ok(format!("{version}, {layout:?}, {devices:?}, best is {:?}", Device::best()?))
}

/// Compiles the library's `sources`, an expression and a user's kernel for `target`, as the library would, and names
/// the compiler.
fn compile_all(compiler: &Compiler, target: &str, sources: &[&str]) -> Result<String> {
    let options = run_time_options(target);
    let options: Vec<&str> = options.iter().map(String::as_str).collect();
    let assert_defines = |source: &str, headers, kernels: Vec<String>| {
        let image = compiler.compile("source.hip", source, headers, &options);
        let image = image.unwrap_or_else(|error| panic!("{error}"));
        let file = object::File::parse(&*image).unwrap();
        for kernel in kernels {
            assert!(file.symbol_by_name(&kernel).is_some_and(|symbol| !symbol.is_undefined()), "{kernel}");
        }
    };
    for (part, source) in sources.iter().enumerate() {
        let kernels = Kernel::all().filter(|kernel| kernel.part() == part);
        assert_defines(source, INCLUDES, kernels.map(Kernel::name).collect());
    }
    let softmax = format!("#include \"expression/expression.hip\"\n{}\n", folded_definitions("softmax")[0]);
    assert_defines(&softmax, INCLUDES, vec![folded_kernels("softmax")[0].name()]);
    assert_defines(USERS_KERNEL, &[("hip_tensor/descriptor.h", DESCRIPTOR_HEADER)], vec!["negate".into()]);
    let header_test = include_str!("../../../../hip-tensor/tests/own_kernel.hip");
    let header_test = header_test.replace("hip_tensor/kernel.h\"", "users.h\"\n#define COUNT 8");
    assert_defines(&header_test, INCLUDES, vec!["to_f16".into(), "reductions_f64".into()]);

    let mistake = compiler.compile("source.hip", "int x = misspelt;", &[], &options).unwrap_err();
    assert!(mistake.log.contains("misspelt"), "{mistake}");
    Ok(compiler.path().file_name().unwrap().display().to_string())
}

#[test]
#[ignore = "needs HIP 5.2"]
fn hip_5_2_is_found_on_the_system_path_and_has_no_device() {
    assert_eq!(Program::new(describe_runtime).answer(), "HIP 5.2, R0000, [], best is cpu:0");
}

#[test]
#[ignore = "needs HIP 5.2 and 6.3"]
fn hip_6_3_is_preferred_wherever_it_is_installed_and_has_no_device() {
    let program = Program::new(describe_runtime);
    let root = toolchain("HIP_6_ROOT");
    for (variable, value) in [
        ("ROCM_PATH", root.clone()),
        ("CONDA_PREFIX", root.clone()),
        ("LD_LIBRARY_PATH", root.join("lib")),
        ("HIP_TENSOR_HIP_LIBRARY", root.join("lib/libamdhip64.so")),
    ] {
        assert_eq!(program.with(variable, value).answer(), "HIP 6.3, R0600, [], best is cpu:0", "{variable}");
    }
}

#[test]
#[ignore = "needs HIP 5.2 and 6.3"]
fn a_runtime_that_the_process_has_loaded_is_shared() {
    let program = Program::new(describe_runtime).with("ROCM_PATH", toolchain("HIP_6_ROOT"));
    assert_eq!(program.with("LD_PRELOAD", "libamdhip64.so.5").answer(), "HIP 5.2, R0000, [], best is cpu:0");
}

#[test]
#[ignore = "needs HIP 5.2"]
fn hiprtc_5_2_compiles_the_kernels() {
    let program = Program::new(|| compile_all(rtc::hiprtc().unwrap(), NOT_BUILT_IN, &SOURCES));
    assert_eq!(program.answer(), "libamdhip64.so.5");
}

#[test]
#[ignore = "needs HIP 6.3"]
fn hiprtc_6_3_compiles_an_expression_and_a_users_kernel() {
    // The library's own sources take minutes, and `kernel_cache` compiles and checks them with this hiprtc.
    let program = Program::new(|| compile_all(rtc::hiprtc().unwrap(), NOT_BUILT_IN, &[]));
    assert_eq!(program.with("ROCM_PATH", toolchain("HIP_6_ROOT")).answer(), "libhiprtc.so.6");
}

#[test]
#[ignore = "needs CUDA 13"]
fn nvrtc_compiles_the_kernels() {
    // An older card than the one built in, so that the prelude's other branches compile too.
    let program = Program::new(|| compile_all(rtc::nvrtc().unwrap(), "sm_75", &SOURCES));
    assert_eq!(program.with("CUDA_PATH", toolchain("CUDA_ROOT")).answer(), "libnvrtc.so.13");
}
