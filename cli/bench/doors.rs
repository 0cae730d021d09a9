//! The forms of the API through which a case can be timed.

use anyhow::{Result, bail};
use hip_tensor::{
    DType, Element, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, Input, Output, Prepared, Stream, bf16, f16,
};

use super::plans;
use super::rotation::Rotation;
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
    /// A call that returns a new tensor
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
            (Self::Prepared | Self::Batch, _) if !plans::has_plans(case) => {
                Some("quantize and dequantize have no Op")
            }
            (Self::Dyn | Self::Batch | Self::Graph, _) => None,
            (Self::Typed, [task]) if !case.is_batch => {
                let is_complex = task.outputs.iter().any(|output| output.dtype.is_complex());
                let is_mixed = task.outputs.iter().any(|output| output.dtype != task.outputs[0].dtype);
                let obstacle = is_mixed.then_some("this door takes outputs of one type");
                obstacle
                    .or(is_complex.then_some("complex elements are typed only with the num-complex feature"))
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

    /// Times `calls`, which are the tasks of each copy of a case that meets no obstacle, for each of `sets`.
    pub fn microseconds(
        self,
        stream: &Stream,
        case: &Case,
        mut calls: Vec<Call>,
        sets: usize,
    ) -> Result<f64> {
        let (bytes, is_batch) = (case.bytes()?, case.is_batch);
        let (count, each) = (calls_per_round(bytes, is_batch || self == Self::Batch), calls.len() / sets);
        let mut rotation: Rotation<_> = match each {
            0 => Rotation::from_iter([&mut calls[..]]),
            _ => calls.chunks_mut(each).collect(),
        };
        match self {
            Self::Dyn => microseconds(stream, count, || run_case(stream, rotation.turn(), is_batch)),
            Self::Batch => microseconds(stream, count, || run_batch(stream, rotation.turn())),
            Self::Graph => {
                microseconds_in_graph(stream, count, |recorder| run_case(recorder, rotation.turn(), is_batch))
            }
            Self::Prepared => prepared(stream, count, &stream.prepare(&calls[0].op()?)?, &mut calls),
            Self::Allocating => {
                // Results are kept for a turn each, as the allocator would otherwise hand back the same block.
                let mut results: Rotation<_> = (0..sets).map(|_| Vec::new()).collect();
                microseconds(stream, count, || {
                    let result = results.turn();
                    result.clear();
                    rotation.turn()[0].run_new(stream, result)
                })
            }
            Self::Typed => {
                // After this, the operands are known to be what the operation takes.
                calls[0].run(stream)?;
                with_element!(calls[0].outputs[0].dtype(), typed(stream, count, calls))
            }
        }
    }
}

fn typed<T: Element>(stream: &Stream, count: usize, calls: Vec<Call>) -> Result<f64> {
    let mut calls: Rotation<_> = calls.into_iter().map(Call::into_typed::<T>).collect::<Result<_, _>>()?;
    microseconds(stream, count, || calls.turn().run(stream))
}

/// `calls` are one operation, on each set of buffers.
pub fn prepared(stream: &Stream, count: usize, prepared: &Prepared, calls: &mut [Call]) -> Result<f64> {
    let mut bound: Rotation<_> = calls.iter_mut().map(bind).collect();
    microseconds(stream, count, || {
        let (inputs, outputs) = bound.turn();
        stream.run_prepared(prepared, inputs, outputs)
    })
}

fn bind<'a>(call: &'a mut Call) -> (Vec<Input<'a>>, Vec<Output<'a>>) {
    let inputs = match call.action {
        Action::Eval(program) => {
            program.input_order().into_iter().map(|k| Input::new(&call.others[k])).collect()
        }
        _ => call.sources.iter().chain(&call.others).map(Input::new).collect(),
    };
    (inputs, call.outputs.iter_mut().map(Output::new).collect())
}

fn obstacle_to_allocating(task: &Task) -> Option<&'static str> {
    match task.action {
        Action::IndexCopy { .. }
        | Action::Scale(_)
        | Action::Transform { reads_output: true, .. }
        | Action::Binary { reads_output: true, .. }
        | Action::BinaryInPlace(..) => Some("the operation needs what its output already holds"),
        Action::Eval(ref program)
            if task.inputs.is_empty() || (0..task.outputs.len()).any(|k| program.reads_output(k)) =>
        {
            Some("the expression needs its outputs' shape or contents")
        }
        _ if task.outputs.iter().any(|output| !output.view.is_empty()) => {
            Some("the case writes a view, and a new tensor is packed")
        }
        _ => None,
    }
}
