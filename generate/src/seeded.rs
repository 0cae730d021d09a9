//! Weights that stand in for a checkpoint's, to test and time a model of any size with no download.

use hip_tensor::{DType, Dyn, Expr, Op, Result, Stream, Tensor};

/// Noise in `bf16` that depends only on the name and the shape. It is made on the device.
///
/// A matrix is scaled so that its product with a vector is about as large as that vector. A norm's gain is near 1.
pub fn seeded_weight(stream: &Stream, name: &str, shape: &[usize]) -> Result<Tensor<Dyn>> {
    let seed = name.bytes().fold(0i32, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    // Each round's shift carries the product's well mixed high bits down to the low ones.
    let mut hash = Expr::index(0).to::<i32>() + i64::from(seed);
    for _ in 0..3 {
        hash = (&hash ^ (&hash >> 15)) * 0x2c1b_3c6d;
    }
    let (centre, reach) = match shape {
        [_, columns] => (0.0, (3.0 / *columns as f64).sqrt()),
        _ => (1.0, 0.5),
    };
    let noise = hash * (reach / f64::from(i32::MAX)) + centre;
    let count = shape.iter().fold(1, |count: usize, &len| count.saturating_mul(len));
    stream.run_new(|y| Op::eval(noise, y.with_dtype(DType::BF16).with_shape([count])?))?.into_shape(shape)
}
