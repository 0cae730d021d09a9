//! The forms of the API through which a case can be timed.

use anyhow::{Result, bail};
use hip_tensor::{
    Cast, DType, Element, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, Input, Output, Stream, View, bf16, f16,
};

use super::timing::{calls_per_round, microseconds, microseconds_in_graph};
use crate::call::{Call, run_batch, run_case};
use crate::case::{Action, Case, Operand, Task};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Door {
    /// The stream's methods, on tensors typed at run time
    Dyn,
    /// The stream's methods, on tensors typed at compile time
    Typed,
    /// A prepared operation
    Prepared,
    /// One of a batch of copies of the call, each on buffers of its own
    Batch,
    /// One of many copies of the call in a replayed graph
    Graph,
    /// The method that returns a new tensor
    Allocating,
}

/// Calls a generic function with the Rust type of a dtype.
macro_rules! with_element {
    ($dtype:expr, $function:ident $arguments:tt) => {
        with_element!(@match $dtype, $function $arguments;
            Bool bool, U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64,
            F8E4M3 F8E4M3, F8E5M2 F8E5M2, F8E4M3Fnuz F8E4M3Fnuz, F8E5M2Fnuz F8E5M2Fnuz,
            F16 f16, BF16 bf16, F32 f32, F64 f64)
    };
    (@match $dtype:expr, $function:ident $arguments:tt; $($variant:ident $type:ty),*) => {
        match $dtype {
            $(DType::$variant => $function::<$type> $arguments,)*
            other => bail!("{other} has no Rust type in this build"),
        }
    };
}

impl Door {
    /// Why it cannot take the case, if it cannot.
    pub fn obstacle(self, case: &Case) -> Option<&'static str> {
        match (self, &case.tasks[..]) {
            (Self::Dyn | Self::Batch | Self::Graph, _) => None,
            (Self::Typed, [task]) if !case.is_batch => {
                let is_complex = task.outputs.iter().any(|output| output.dtype.is_complex());
                is_complex.then_some("complex elements are typed only with the num-complex feature")
            }
            (Self::Prepared, _) if !case.is_batch => None,
            (Self::Allocating, [task]) if !case.is_batch => obstacle_to_allocating(task),
            _ => Some("this door takes one operation, not a batch"),
        }
    }

    /// How many times over it needs the case's buffers. One timed call then does the case that many times.
    pub fn copies(self, case: &Case) -> usize {
        match (self, &case.tasks[..]) {
            (Self::Batch, [task]) if !case.is_batch => {
                let bytes = task.operands().map(Operand::buffer_bytes).fold(1, usize::saturating_add);
                ((16 << 20) / bytes).clamp(2, 64)
            }
            _ => 1,
        }
    }

    /// Times `calls`, which are the tasks of each copy of a case that meets no obstacle.
    pub fn microseconds(self, stream: &Stream, case: &Case, mut calls: Vec<Call>) -> Result<f64> {
        let (bytes, is_batch) = (case.bytes()?, case.is_batch);
        let count = calls_per_round(bytes, is_batch || self == Self::Batch);
        match self {
            Self::Dyn => microseconds(stream, count, || run_case(stream, &mut calls, is_batch)),
            Self::Batch => microseconds(stream, count, || run_batch(stream, &mut calls)),
            Self::Graph => {
                microseconds_in_graph(stream, count, |recorder| run_case(recorder, &mut calls, is_batch))
            }
            Self::Prepared => prepared(stream, count, &mut calls[0]),
            Self::Typed | Self::Allocating => {
                // After this, the operands are known to be what the operation takes.
                let mut call = calls.remove(0);
                call.run(stream)?;
                let dtype = call.outputs[0].dtype();
                match (self, call.action) {
                    (Self::Typed, _) => with_element!(dtype, typed(stream, count, call)),
                    (_, Action::Affine(cast)) => {
                        with_element!(dtype, allocating_affine(stream, count, *cast, &call))
                    }
                    _ => allocating(stream, count, &call),
                }
            }
        }
    }
}

fn typed<T: Element>(stream: &Stream, count: usize, call: Call) -> Result<f64> {
    let mut call = call.into_typed::<T>()?;
    microseconds(stream, count, || call.run(stream))
}

fn prepared(stream: &Stream, count: usize, call: &mut Call) -> Result<f64> {
    let prepared = stream.prepare(&call.op()?)?;
    let inputs: Vec<_> = call.sources.iter().chain(&call.others).map(Input::new).collect();
    let outputs: Vec<_> = call.outputs.iter_mut().map(Output::new).collect();
    microseconds(stream, count, || stream.run_prepared(&prepared, &inputs, &outputs))
}

fn obstacle_to_allocating(task: &Task) -> Option<&'static str> {
    match task.action {
        Action::IndexCopy(_)
        | Action::Scale(_)
        | Action::Transform { .. }
        | Action::Binary { .. }
        | Action::BinaryInPlace(..) => Some("the operation has no allocating form"),
        _ if task.outputs.iter().any(|output| !output.view.is_empty()) => {
            Some("the case writes a view, and a new tensor is packed")
        }
        _ => None,
    }
}

/// Each result is dropped at once, so its memory comes from the allocator's cache, as in a steady loop.
fn allocating(stream: &Stream, count: usize, call: &Call) -> Result<f64> {
    let Call { action, sources: x, others, outputs, reshapes } = call;
    let (dtype, shape) = (outputs[0].dtype(), outputs[0].shape());
    macro_rules! time {
        ($call:expr) => {
            microseconds(stream, count, || $call.map(drop))
        };
    }
    match **action {
        Action::Copy if *reshapes => time!(stream.reshaped(&x[0], shape)),
        Action::Copy => time!(stream.contiguous(&x[0])),
        Action::Meshgrid(indexing) => time!(stream.meshgrid(x, indexing)),
        Action::Cat(dim) => time!(stream.cat(x, dim)),
        Action::Stack(dim) => time!(stream.stack(x, dim)),
        Action::Pad(ref widths, value) => time!(stream.pad(&x[0], widths, value)),
        Action::Repeat(ref counts) => time!(stream.repeat(&x[0], counts)),
        Action::IndexSelect(dim) => time!(stream.index_select(&x[0], dim, &others[0])),
        Action::Set(value) => time!(stream.full_dyn(dtype, shape, value)),
        Action::Cast(cast) => {
            let x = others[0].broadcast(shape)?;
            time!(stream.to_dtype(cast, &x, dtype))
        }
        _ => bail!("the operation has no allocating form"),
    }
}

fn allocating_affine<T: Element>(stream: &Stream, count: usize, cast: Cast, call: &Call) -> Result<f64> {
    let x = call.others[0].broadcast(call.outputs[0].shape())?;
    let factors = call.others[1..].iter().map(|factor| factor.into_typed());
    let factors: Vec<View<f32>> = factors.collect::<Result<_, _>>()?;
    microseconds(stream, count, || stream.affine_to::<T>(cast, &x, &factors[0], factors.get(1)).map(drop))
}
