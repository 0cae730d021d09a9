//! How many bytes a case must move.

use std::array;

use hip_tensor::{Layout, Result};

use super::{Action, Case, Task};

/// The least that a GPU reads or writes of its memory.
const SECTOR: usize = 32;

impl Case {
    /// Each distinct input element read once; each output element written, and read if the operation reads
    /// it.
    pub fn bytes(&self) -> Result<usize> {
        self.tasks.iter().map(|task| task.traffic(Extent::of_elements)).sum()
    }

    /// What any kernel must move where views leave gaps: whole sectors, and a read of each one partly
    /// written.
    pub fn true_bytes(&self) -> Result<usize> {
        self.tasks.iter().map(|task| task.traffic(Extent::of_sectors)).sum()
    }
}

impl Task {
    fn traffic(&self, extent: fn(&Layout, usize) -> Extent) -> Result<usize> {
        let extents = self.operands().map(|operand| Ok(extent(&operand.layout()?, operand.dtype.size())));
        let extents = extents.collect::<Result<Vec<_>>>()?;
        let (inputs, outputs) = extents.split_at(self.inputs.len());
        let read: usize = inputs.iter().map(|input| input.bytes).sum();
        let written: usize = outputs.iter().map(|output| output.bytes).sum();
        let partly_written: usize = outputs.iter().map(|output| output.partly_used).sum();
        Ok(match self.action {
            // Of the tensor that is indexed, only the rows that move count.
            Action::IndexSelect { .. } => {
                let rows = Extent::of_elements(&self.outputs[0].layout()?, self.outputs[0].dtype.size());
                inputs[0].bytes.min(rows.bytes) + inputs[1].bytes + written + partly_written
            }
            Action::IndexCopy { .. } => read + self.inputs[0].layout()?.len() * self.outputs[0].dtype.size(),
            Action::Scale(_)
            | Action::BinaryInPlace(..)
            | Action::Transform { reads_output: true, .. }
            | Action::Binary { reads_output: true, .. } => read + 2 * written,
            Action::Eval(ref program) => {
                let reread = |(k, output): (usize, &Extent)| {
                    if program.reads_output(k) { output.bytes } else { output.partly_used }
                };
                read + written + outputs.iter().enumerate().map(reread).sum::<usize>()
            }
            _ => read + written + partly_written,
        })
    }
}

/// The memory that a view touches.
#[derive(Debug, PartialEq)]
struct Extent {
    bytes: usize,
    /// The bytes of the sectors that also hold something else.
    partly_used: usize,
}

impl Extent {
    fn of_elements(layout: &Layout, element_bytes: usize) -> Self {
        let count = moving_dims(layout).iter().fold(1, |count: usize, &(_, len)| count.saturating_mul(len));
        Self { bytes: count.min(layout.span().len()) * element_bytes, partly_used: 0 }
    }

    fn of_sectors(layout: &Layout, element_bytes: usize) -> Self {
        let (elements, span) = (Self::of_elements(layout, element_bytes), layout.span());
        if elements.bytes == span.len() * element_bytes {
            return elements;
        }
        let mut block = Block::run(element_bytes);
        for (stride, len) in moving_dims(layout) {
            block = block.repeated(len, stride * element_bytes);
        }
        let start = span.start * element_bytes % SECTOR;
        let (touched, filled) = (block.touched[start], block.filled[start]);
        Self { bytes: touched * SECTOR, partly_used: (touched - filled) * SECTOR }
    }
}

/// The |stride| and length of each dim that reaches other elements, innermost in memory first.
fn moving_dims(layout: &Layout) -> Vec<(usize, usize)> {
    let dims = layout.strides().iter().zip(layout.shape()).map(|(stride, &len)| (stride.unsigned_abs(), len));
    let mut dims: Vec<_> = dims.filter(|&(stride, len)| stride != 0 && len > 1).collect();
    dims.sort_unstable();
    dims
}

/// The inner dims of a view, and their sectors for each place within a sector at which they may start.
struct Block {
    span: usize,
    has_gaps: bool,
    touched: [usize; SECTOR],
    filled: [usize; SECTOR],
}

impl Block {
    fn run(bytes: usize) -> Self {
        Self {
            span: bytes,
            has_gaps: false,
            touched: array::from_fn(|start| (start + bytes).div_ceil(SECTOR)),
            filled: array::from_fn(|start| ((start + bytes) / SECTOR).saturating_sub(start.div_ceil(SECTOR))),
        }
    }

    /// `count` of these, `stride` bytes apart.
    fn repeated(&self, count: usize, stride: usize) -> Self {
        let span = (count - 1) * stride + self.span;
        // Blocks that interleave are taken to fill their span.
        if stride < self.span || (stride == self.span && !self.has_gaps) {
            return Self::run(span);
        }
        // The blocks' places within a sector repeat after `SECTOR` of them.
        let sum = |count: usize, start: usize, each: &dyn Fn(usize) -> usize| -> usize {
            let times = |i: usize| (count - i).div_ceil(SECTOR);
            (0..count.min(SECTOR)).map(|i| times(i) * each((start + i * stride) % SECTOR)).sum()
        };
        let shared_with_next =
            |at: usize| usize::from((at + self.span - 1) / SECTOR == (at + stride) / SECTOR);
        Self {
            span,
            has_gaps: true,
            touched: array::from_fn(|start| {
                sum(count, start, &|at| self.touched[at]) - sum(count - 1, start, &shared_with_next)
            }),
            filled: array::from_fn(|start| sum(count, start, &|at| self.filled[at])),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::case::{read_cases, read_lines};

    #[test]
    fn bytes_agree_with_those_that_the_peers_were_timed_by() -> anyhow::Result<()> {
        let on_h100 = ["small", "middle", "workloads", "ttc57"].map(|suite| ("h100", suite));
        for (card, suite) in on_h100.into_iter().chain([("h200", "workloads"), ("h200", "program-workloads")])
        {
            let results = format!("tests/cases/peers-{card}/{suite}.jsonl");
            let theirs = read_lines(results.as_ref(), |row: serde_json::Value| Ok(row["bytes"].clone()))?;
            let ours = read_cases(suite.as_ref())?.iter().map(Case::bytes).collect::<Result<Vec<_>>>()?;
            assert_eq!(theirs, ours, "{suite} on the {card}");
        }
        Ok(())
    }

    #[test]
    fn sectors_agree_with_a_count_of_each_element() -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let shape = [rng.usize(2..6), rng.usize(2..40), rng.usize(4..50)];
            let window = Layout::packed(shape)?
                .slice_step(1, rng.usize(..2).., rng.usize(1..3))?
                .slice_step(2, rng.usize(1..3)..shape[2] - 1, rng.usize(1..4))?;
            let (layout, size) = (window.flip([1])?.transpose(0, 2)?, 1 << rng.usize(..5));
            if layout.len() == layout.span().len() {
                continue;
            }
            let mut used = HashMap::<usize, usize>::new();
            layout
                .positions()
                .for_each(|position| *used.entry(position * size / SECTOR).or_default() += size);
            let partly_used = used.values().filter(|&&bytes| bytes < SECTOR).count() * SECTOR;
            let counted = Extent { bytes: used.len() * SECTOR, partly_used };
            assert_eq!(Extent::of_sectors(&layout, size), counted, "{layout:?}, {size} bytes each");
        }
        Ok(())
    }
}
