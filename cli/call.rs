//! A task bound to views of its buffers, so that calling it costs only what the library does.

use std::slice;

use hip_tensor::{
    Dyn, Element, Kind, Layout, Op, Result, StorageMut, Stream, Tensor, TensorBase, View, ViewMut,
};

use crate::buffers::Buffers;
use crate::case::{Action, Operand, Task};

pub struct Call<'a, T: Kind = Dyn> {
    pub action: &'a Action,
    /// The inputs that must have the outputs' type.
    pub sources: Vec<View<'a, T>>,
    /// The inputs after those, of any type: indices, and what a cast reads.
    pub others: Vec<View<'a, Dyn>>,
    pub outputs: Vec<ViewMut<'a, T>>,
}

impl<'a> Call<'a> {
    /// One call for each task.
    pub fn of(tasks: impl Iterator<Item = &'a Task>, buffers: &'a mut [Buffers]) -> Result<Vec<Self>> {
        tasks.zip(buffers).map(|(task, buffers)| Self::new(task, buffers)).collect()
    }

    fn new(task: &'a Task, buffers: &'a mut Buffers) -> Result<Self> {
        let mut sources = Vec::new();
        for (operand, tensor) in task.inputs.iter().zip(&buffers.inputs) {
            sources.push(tensor.with_layout(checked_layout(operand, tensor)?)?);
        }
        let mut outputs = Vec::new();
        for (operand, tensor) in task.outputs.iter().zip(&mut buffers.outputs) {
            let layout = checked_layout(operand, tensor)?;
            outputs.push(tensor.view_mut().with_layout(layout)?);
        }
        let others = sources.split_off(match task.action {
            Action::Cast(_)
            | Action::Affine(_)
            | Action::Eval(_)
            | Action::Quantize(_)
            | Action::Dequantize(_)
            | Action::IndexCopy { cast: Some(_), .. } => 0,
            Action::IndexSelect { .. } | Action::IndexCopy { .. } => 1,
            _ => sources.len(),
        });
        Ok(Self { action: &task.action, sources, others, outputs })
    }

    /// The same call, with the outputs' type known to the compiler.
    pub fn into_typed<T: Element>(self) -> Result<Call<'a, T>> {
        let Self { action, sources, others, outputs } = self;
        let sources = sources.into_iter().map(View::into_typed).collect::<Result<_>>()?;
        let outputs = outputs.into_iter().map(ViewMut::into_typed).collect::<Result<_>>()?;
        Ok(Call { action, sources, others, outputs })
    }
}

/// Each step has to stay within the buffer, not only the last.
fn checked_layout(operand: &Operand, tensor: &Tensor<Dyn>) -> Result<Layout> {
    let mut steps = operand.view.iter();
    let view = steps.try_fold(tensor.view(), |view, step| view.with_layout(step.apply(view.layout())?))?;
    Ok(*view.layout())
}

impl<T: Kind> Call<'_, T> {
    /// What the stream's method for the operation does.
    #[inline]
    pub fn run(&mut self, stream: &Stream) -> Result<()> {
        match (self.action, &self.others[..], &mut self.outputs[..]) {
            (&Action::Quantize(format), [x], [codes, scales]) => {
                stream.quantize_into(x, format, codes, scales)
            }
            (&Action::Dequantize(format), [codes, scales], [y]) => {
                stream.dequantize_into(codes, scales, format, y)
            }
            (action, others, outputs) => stream.run(&action.op(&self.sources, others, outputs)?),
        }
    }

    /// The operation as a value, to prepare.
    pub fn op(&mut self) -> anyhow::Result<Op<'_>> {
        anyhow::ensure!(
            self.action.is_op(),
            "`quantize` and `dequantize` cannot be prepared, and so show no plan"
        );
        Ok(self.action.op(&self.sources, &self.others, &mut self.outputs)?)
    }
}

impl Call<'_> {
    /// Runs it into new tensors like its outputs, which are added to `results`.
    pub fn run_new(&self, stream: &Stream, results: &mut Vec<Tensor<Dyn>>) -> Result<()> {
        let Self { action, sources, others, outputs } = self;
        if let Action::Meshgrid(indexing) = action {
            return stream.meshgrid(sources, *indexing).map(|grids| results.extend(grids));
        }
        if let Action::Eval(program) = action {
            let exprs = program.exprs(others, 0).into_iter().zip(outputs);
            return stream
                .eval(exprs.map(|(expr, output)| expr.to_dtype(output.dtype())).collect::<Vec<_>>())
                .map(|tensors| results.extend(tensors));
        }
        if let Action::Quantize(format) = **action {
            return stream
                .quantize(&others[0], format)
                .map(|(codes, scales)| results.extend([codes, scales]));
        }
        let (dtype, shape) = (outputs[0].dtype(), outputs[0].shape());
        if let Action::Dequantize(format) = **action {
            // SAFETY: the call writes every element, or else the tensor is dropped.
            let mut y = unsafe { stream.uninitialized(dtype, shape) }?;
            return stream.dequantize_into(&others[0], &others[1], format, &mut y).map(|()| results.push(y));
        }
        stream
            .run_new(|y| action.op(sources, others, slice::from_mut(y.with_dtype(dtype).with_shape(shape)?)))
            .map(|tensor| results.push(tensor))
    }
}

impl Action {
    /// The command's one list of the library's operations.
    #[inline]
    fn op<'a, T: Kind>(
        &self,
        x: &'a [View<T>],
        others: &'a [View<Dyn>],
        y: &'a mut [TensorBase<impl StorageMut, T>],
    ) -> Result<Op<'a>> {
        match *self {
            Action::Copy if x[0].shape() == y[0].shape() => Op::copy(&x[0], &mut y[0]),
            Action::Copy => Op::copy_reshaped(&x[0], &mut y[0]),
            Action::Meshgrid(indexing) => Op::meshgrid(x, indexing, y),
            Action::Cat(dim) => Op::cat(x, dim, &mut y[0]),
            Action::Stack(dim) => Op::stack(x, dim, &mut y[0]),
            Action::Pad(ref widths, padding) => Op::pad(&x[0], widths, padding, &mut y[0]),
            Action::Repeat(ref counts) => Op::repeat(&x[0], counts, &mut y[0]),
            Action::IndexSelect { dim, skips_negative } => {
                skipping(skips_negative, Op::index_select(&x[0], dim, &others[0], &mut y[0]))
            }
            Action::IndexCopy { dim, skips_negative, cast: None } => {
                skipping(skips_negative, Op::index_copy(&x[0], dim, &others[0], &mut y[0]))
            }
            Action::IndexCopy { dim, skips_negative, cast: Some(cast) } => {
                skipping(skips_negative, Op::index_copy_cast(cast, &others[0], dim, &others[1], &mut y[0]))
            }
            Action::Set(value) => Op::set(value, &mut y[0]),
            Action::Scale(alpha) => Op::scale(alpha, &mut y[0]),
            Action::Transform { alpha, beta, .. } => Op::transform(alpha, &x[0], beta, &mut y[0]),
            Action::Binary { op, factors, .. } => Op::op_tensor(op, factors, &x[0], &x[1], &mut y[0]),
            Action::BinaryInPlace(op, factors) => Op::op_tensor_in_place(op, factors, &x[0], &mut y[0]),
            Action::Eval(ref program) => {
                Op::eval(program.exprs(others, y.first().map_or(0, TensorBase::rank)), y)
            }
            Action::Cast(cast) => Op::cast(cast, &others[0], &mut y[0]),
            Action::Affine(cast) => Op::affine_cast(cast, &others[0], &others[1], others.get(2), &mut y[0]),
            Action::Quantize(_) | Action::Dequantize(_) => unreachable!("callers ask `is_op` first"),
        }
    }
}

fn skipping(skips_negative: bool, op: Result<Op>) -> Result<Op> {
    if skips_negative { op.map(Op::skip_negative_indices) } else { op }
}

/// Runs a case: its one call, or its batch.
#[inline]
pub fn run_case(stream: &Stream, calls: &mut [Call], is_batch: bool) -> Result<()> {
    if is_batch { run_batch(stream, calls) } else { calls[0].run(stream) }
}

/// Submits the calls together, building the list of operations anew as a user would.
pub fn run_batch(stream: &Stream, calls: &mut [Call]) -> Result<()> {
    let mut ops = Vec::with_capacity(calls.len());
    for call in calls {
        ops.push(call.action.op(&call.sources, &call.others, &mut call.outputs)?);
    }
    stream.run_batch(&ops)
}

#[cfg(test)]
mod tests {
    use anyhow::Context;
    use hip_tensor::{Device, Platform};

    use super::*;
    use crate::case::{Case, random_lines, read_cases};

    /// They are too large to run here, but memory that is never touched costs the CPU device nothing.
    #[test]
    fn the_library_can_plan_every_large_case() -> anyhow::Result<()> {
        let stream = Device::open(Platform::Cpu, 0)?.stream()?;
        let mut cases = random_lines(1).take(300).map(Case::try_from).collect::<anyhow::Result<Vec<_>>>()?;
        for suite in ["middle", "workloads", "composed-workloads", "program-workloads", "models", "ttc57"] {
            cases.extend(read_cases(suite.as_ref())?);
        }
        let untouched = |operands: &[Operand]| -> Result<Vec<_>> {
            // SAFETY: nothing is run, so nothing is read.
            operands
                .iter()
                .map(|operand| unsafe { stream.uninitialized(operand.dtype, &operand.shape) })
                .collect()
        };
        for Case { id, tasks, .. } in &cases {
            let task = &tasks[0];
            let mut buffers =
                Buffers { inputs: untouched(&task.inputs)?, outputs: untouched(&task.outputs)? };
            let plan = stream.prepare(&Call::new(task, &mut buffers)?.op().with_context(|| id.clone())?);
            assert!(plan.is_ok(), "{id}: {plan:?}");
            stream.device().trim()?;
        }
        Ok(())
    }
}
