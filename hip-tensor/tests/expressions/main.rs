//! Expressions and reductions on the best device. The fuzzer tries random ones; these are the named promises.

mod accuracy;
mod broadcasts;
mod formats;
#[path = "../reference/maths.rs"]
mod maths;
mod order;
mod refusals;
mod rules;
#[path = "../reference/tunings.rs"]
mod tunings;
mod ways;

use hip_tensor::{Device, Element, Exprs, Stream, Tensor};

fn stream() -> Stream {
    Device::best().unwrap().stream().unwrap()
}

/// The elements of an expression's result.
#[track_caller]
fn values<'a, T: Element>(stream: &Stream, expr: impl Exprs<'a, Tensors = Tensor<T>>) -> Vec<T> {
    stream.download(&stream.eval(expr).unwrap()).unwrap()
}
