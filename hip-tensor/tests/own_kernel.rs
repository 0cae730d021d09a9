//! Compiling and launching a user's kernel, on this machine's best device.

#[path = "../examples/own_kernel.rs"]
mod example;

use hip_tensor::{Argument, Device, ErrorKind, LaunchConfig, Platform, Result};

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
