//! How many bytes a case must move.

use hip_tensor::{Layout, Result};

use super::{Action, Case, Operand, Task};

impl Case {
    /// Each distinct input element read once; each output element written, and read if the operation reads it.
    pub fn bytes(&self) -> Result<usize> {
        self.tasks.iter().map(Task::bytes).sum()
    }
}

impl Task {
    fn bytes(&self) -> Result<usize> {
        let each = self.operands().map(distinct_bytes).collect::<Result<Vec<_>>>()?;
        let (inputs, outputs) = each.split_at(self.inputs.len());
        let (read, written): (usize, usize) = (inputs.iter().sum(), outputs.iter().sum());
        Ok(match self.action {
            Action::IndexSelect(_) => inputs[0].min(written) + inputs[1] + written,
            Action::IndexCopy(_) => read + inputs[0].min(written),
            Action::Scale(_)
            | Action::BinaryInPlace(..)
            | Action::Transform { reads_output: true, .. }
            | Action::Binary { reads_output: true, .. } => read + 2 * written,
            _ => read + written,
        })
    }
}

fn distinct_bytes(operand: &Operand) -> Result<usize> {
    let layout: Layout = operand.layout()?;
    let moving = layout.shape().iter().zip(layout.strides()).filter(|&(_, &stride)| stride != 0);
    let count = moving.map(|(len, _)| len).product::<usize>().min(layout.span().len());
    Ok(count * operand.dtype.size())
}
