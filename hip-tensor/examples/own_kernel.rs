//! Compiles a kernel at run time, and has it read and write strided views. It needs a GPU.

use hip_tensor::{Argument, Device, LaunchConfig, Result};

const SOURCE: &str = r#"
#include "hip_tensor/descriptor.h"

extern "C" __global__ void leaky_relu(HtDescriptor x, HtDescriptor y, float slope) {
    const unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= y.count) return;
    const float value = ht_at<float>(x, i);
    ht_at<float>(y, i) = value > 0 ? value : slope * value;
}
"#;

/// It is public so that a test can run it.
pub fn main() -> Result<()> {
    let device = Device::best()?;
    let stream = device.stream()?;
    let leaky_relu = device.compile(SOURCE)?.function("leaky_relu")?;

    let x = stream.upload(&[-1.0f32, 2.0, -3.0, 4.0, -5.0, 6.0], [2, 3])?;
    let turned = x.flip([1])?.transpose(0, 1)?;
    let mut y = stream.zeros::<f32>([3, 2])?;
    let config = LaunchConfig::for_elements(y.len());
    let arguments = [Argument::view(&turned), Argument::view_mut(&mut y), Argument::value(0.5f32)];
    // SAFETY: the arguments match the kernel, which stays within two f32 views of equal length.
    unsafe { stream.launch(&leaky_relu, config, &arguments) }?;

    println!("on {device}:\n{y}");
    assert_eq!(stream.download(&y)?, [-1.5, 6.0, 2.0, -2.5, -0.5, 4.0]);
    Ok(())
}
