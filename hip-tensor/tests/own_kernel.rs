//! Compiling and launching a user's kernel, on this machine's best device.

#[path = "../examples/own_kernel.rs"]
mod example;
#[path = "../examples/matrix_product.rs"]
mod matrix_product;

use std::sync::OnceLock;

use hip_tensor::{
    Argument, Cast, DType, Device, Dyn, ErrorKind, Expr, IntoExpr, LaunchConfig, Module, Platform, Result,
    Stream, View, ViewMut,
};

/// With no GPU, what there is to check is the refusal.
fn assert_runs_on_a_gpu(result: Result<()>) {
    let has_gpu = Device::best().unwrap().info().platform != Platform::Cpu;
    assert_eq!(
        result.as_ref().err().map(|error| error.kind()),
        (!has_gpu).then_some(ErrorKind::Compile),
        "{result:?}"
    );
}

#[test]
fn the_example_runs_on_a_gpu_and_is_refused_by_the_cpu() {
    assert_runs_on_a_gpu(example::main());
}

#[test]
fn a_compiled_kernel_takes_pointers_and_replays() {
    assert_runs_on_a_gpu(Device::best().and_then(|device| {
        let source = r#"extern "C" __global__ void add(int* x, int step) { x[threadIdx.x] += step; }"#;
        let (add, stream) = (device.compile(source)?.function("add")?, device.stream()?);
        let mistake = device.compile("int x = misspelt;").unwrap_err();
        assert!(
            mistake.kind() == ErrorKind::Compile && mistake.to_string().contains("misspelt"),
            "{mistake}"
        );

        let (mut x, config) = (stream.zeros::<i32>([256])?, LaunchConfig::for_elements(256));
        // SAFETY: the arguments match the kernel, and `x` has an element for each thread.
        let graph = stream.capture(|recorder| unsafe {
            recorder.launch(&add, config, &[Argument::pointer_mut(&mut x), Argument::value(3)])
        })?;
        stream.replay(&graph)?;
        stream.replay(&graph)?;
        assert_eq!(stream.download(&x)?, [6; 256]);
        Ok(())
    }));
}

/// Runs a kernel that takes a view to read and one to write.
fn run(module: &Module, name: &str, config: LaunchConfig, x: &View<Dyn>, y: &mut ViewMut<Dyn>) -> Result<()> {
    let (stream, arguments) =
        (x.device().stream()?, Argument::flatten([Argument::view(x), Argument::view_mut(y)]));
    // SAFETY: each kernel of `own_kernel.hip` has these parameters, and its callers give it views of its types.
    unsafe { stream.launch(&module.function(name)?, config, &arguments) }
}

/// The stream and the kernels of `own_kernel.hip`, compiled once.
fn header_kernels() -> Result<(Stream, Module)> {
    static MODULE: OnceLock<Result<Module>> = OnceLock::new();
    let device = Device::best()?;
    Ok((
        device.stream()?,
        MODULE.get_or_init(|| device.compile_with(include_str!("own_kernel.hip"), &["-DCOUNT=8"])).clone()?,
    ))
}

/// The bits of each element, with every NaN alike.
fn bits(stream: &Stream, x: &View<Dyn>) -> Result<Vec<Option<u64>>> {
    let values = stream.download(&stream.to::<f64>(x)?)?;
    Ok(values.into_iter().map(|value| (!value.is_nan()).then(|| value.to_bits())).collect())
}

#[test]
fn the_header_converts_any_view_as_cast_does() {
    assert_runs_on_a_gpu(header_kernels().and_then(|(stream, module)| {
        // Each sign and exponent with a few mantissas, then a ragged end.
        let floats: Vec<_> = (0..2052u32).map(|i| f32::from_bits(i << 21 | (i % 3) << 15)).collect();
        let floats = stream.upload(&floats, [floats.len()])?.into_dyn();
        let rows = floats.slice(0, ..2048)?.reshape([64, 32])?;
        let views = [
            floats.view(),
            floats.slice(0, 1..)?,
            floats.roll([3], [0])?,
            floats.select(0, 500)?,
            rows.slice(1, 8..24)?,
            rows.slice(1, ..12)?,
            rows.roll([8], [1])?,
            rows.roll_flat(8)?,
            rows.transpose(0, 1)?,
        ];
        for dtype in ["f16", "bf16", "f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"] {
            for x in &views {
                let config = LaunchConfig::for_elements(x.len().div_ceil(8));
                let (mut narrow, mut back) = (
                    stream.zeros_dyn(dtype.parse()?, [x.len() + 1])?,
                    stream.zeros_dyn(DType::F32, x.shape())?,
                );
                // With one element less the view is misaligned, and the first shows that nothing strays.
                for start in [1, 0] {
                    let mut y = narrow.view_mut().slice(0, start..start + x.len())?;
                    run(&module, &format!("to_{dtype}"), config, x, &mut y)?;
                    run(&module, &format!("from_{dtype}"), config, &y.view(), &mut back.view_mut())?;
                    let cast = stream.to_dtype(Cast::default(), &stream.contiguous(x)?, dtype.parse()?)?;
                    let wanted = bits(&stream, &cast.view())?;
                    assert!(bits(&stream, &y.view())? == wanted, "to {dtype}, of {:?}", x.layout());
                    assert!(bits(&stream, &back.view())? == wanted, "from {dtype}, of {:?}", x.layout());
                    let spare = narrow.select(0, if start == 1 { 0 } else { x.len() })?;
                    assert_eq!(bits(&stream, &spare)?, [Some(0)]);
                    stream.set(0, &mut narrow)?;
                }
            }
        }
        Ok(())
    }));
}

#[test]
fn the_headers_functions_have_the_bits_of_expressions() {
    const UNARY: &str = "abs floor ceil trunc round sqrt rsqrt recip exp exp2 expm1 log log2 log1p sin cos tanh erf \
                         sigmoid silu gelu gelu_tanh softplus";
    const BINARY: &str = "div rem pow minimum maximum";
    assert_runs_on_a_gpu(header_kernels().and_then(|(stream, module)| {
        let functions =
            [(UNARY, 1), (BINARY, 2)].map(|(names, count)| names.split(' ').map(move |name| (name, count)));
        let functions: Vec<_> = functions.into_iter().flatten().collect();
        let values: Vec<f64> = (-32..32).map(|i| f64::from(i) * 0.37).collect();
        for dtype in [DType::F32, DType::F64] {
            let x = stream.to_dtype(Cast::default(), &stream.upload(&values, [64])?, dtype)?;
            let mut y = stream.zeros_dyn(dtype, [functions.len(), 64])?;
            let config = LaunchConfig { blocks: [1; 3], threads: [64, 1, 1], shared_bytes: 0 };
            run(&module, &format!("functions_{dtype}"), config, &x.view(), &mut y.view_mut())?;
            let reversed = x.flip([0])?;
            for (row, &(name, count)) in functions.iter().enumerate() {
                let operands = [x.into_expr(), reversed.into_expr()].into_iter().take(count);
                let wanted = stream.eval(Expr::call(name, operands, []))?;
                assert_eq!(
                    bits(&stream, &y.select(0, row)?)?,
                    bits(&stream, &wanted.view())?,
                    "{name} of {dtype}"
                );
            }
        }
        Ok(())
    }));
}

#[test]
fn a_block_of_any_shape_reduces_as_a_row_does() {
    assert_runs_on_a_gpu(header_kernels().and_then(|(stream, module)| {
        for threads in [[1, 1, 1], [31, 1, 1], [33, 1, 1], [7, 5, 3], [256, 1, 1], [1000, 1, 1], [32, 32, 1]]
        {
            let count = threads.iter().product::<u32>() as usize;
            let values: Vec<f64> = (1..=count).map(|i| (i as f64).sin() / i as f64).collect();
            for dtype in [DType::F32, DType::F64] {
                let x = stream.to_dtype(Cast::default(), &stream.upload(&values, [count])?, dtype)?;
                let mut y = stream.zeros_dyn(dtype, [3, count])?;
                let config = LaunchConfig { blocks: [1; 3], threads, shared_bytes: 0 };
                run(&module, &format!("reductions_{dtype}"), config, &x.view(), &mut y.view_mut())?;
                let wanted = stream.cat(&stream.eval(vec![x.sum([0]), x.max([0]), x.min([0])])?, 0)?;
                let wanted = wanted.unsqueeze(1)?.broadcast([3, count])?;
                assert!(bits(&stream, &y.view())? == bits(&stream, &wanted)?, "{threads:?} of {dtype}");
            }
        }
        Ok(())
    }));
}

#[test]
fn options_replace_the_defaults_and_a_header_on_disk_is_read_anew() {
    assert_runs_on_a_gpu(Device::best().and_then(|device| {
        let (stream, folder) = (device.stream()?, tempfile::tempdir().unwrap());
        let source = r#"
            #include "block.h"
            extern "C" __global__ void answer(int* x) { x[threadIdx.x] = ANSWER + (__cplusplus > 201703); }"#;
        for answer in [10, 20] {
            std::fs::write(folder.path().join("block.h"), format!("#define ANSWER {answer}\n")).unwrap();
            let module =
                device.compile_with(source, &["-std=c++20", &format!("-I{}", folder.path().display())])?;
            let (mut x, config) = (stream.zeros::<i32>([256])?, LaunchConfig::for_elements(256));
            // SAFETY: the argument matches the kernel, and `x` has an element for each thread.
            unsafe { stream.launch(&module.function("answer")?, config, &[Argument::pointer_mut(&mut x)]) }?;
            assert_eq!(stream.download(&x)?, [answer + 1; 256]);
        }
        assert_eq!(device.compile_with("", &["--no-such-option"]).unwrap_err().kind(), ErrorKind::Compile);
        Ok(())
    }));
}

#[test]
#[ignore = "needs a GPU, and rocBLAS or cuBLAS"]
fn a_blas_product_is_ordered_and_captured() {
    matrix_product::main().unwrap();
}
