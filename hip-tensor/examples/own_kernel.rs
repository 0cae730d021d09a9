//! Compiles two kernels at run time, and has them read and write strided views. It needs a GPU.

use hip_tensor::{Argument, Device, LaunchConfig, Result, bf16};

/// It is public so that a test can run it.
pub fn main() -> Result<()> {
    const ITEMS: usize = 8;
    let device = Device::best()?;
    let stream = device.stream()?;
    let module = device.compile_with(include_str!("own_kernel.hip"), &[&format!("-DITEMS={ITEMS}")])?;

    let x = stream.upload(&[-1.0, 2.0, -3.0, 4.0, -5.0, 6.0].map(bf16::from_f32), [2, 3])?;
    let turned = x.flip([1])?.transpose(0, 1)?;
    let mut y = stream.zeros::<f32>([3, 2])?;
    let config = LaunchConfig::for_elements(y.len().div_ceil(ITEMS));
    let arguments = [Argument::view(&turned), Argument::view_mut(&mut y), Argument::value(0.5f32)];
    // SAFETY: the arguments match the kernel, which stays within its two views.
    unsafe { stream.launch(&module.function("leaky_relu")?, config, &Argument::flatten(arguments)) }?;
    println!("leaky_relu on {device}:\n{y}");
    assert_eq!(stream.download(&y)?, [-1.5, 6.0, 2.0, -2.5, -0.5, 4.0]);

    let mut weights = stream.zeros::<f32>([3, 2])?;
    let config = LaunchConfig { blocks: [3, 1, 1], threads: [2, 1, 1], shared_bytes: 0 };
    let arguments = [Argument::view(&y), Argument::view_mut(&mut weights)];
    // SAFETY: the arguments match the kernel, and each view has an element for each thread.
    unsafe { stream.launch(&module.function("softmax")?, config, &Argument::flatten(arguments)) }?;
    println!("softmax of each row:\n{weights}");
    assert_eq!(stream.download(&weights)?, stream.download(&stream.eval(y.softmax([1]))?)?);
    Ok(())
}
