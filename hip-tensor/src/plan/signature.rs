//! What the planner knows of the formula that it plans for.

use kernels_hip::*;

use super::tuning::Registers;
use super::{OperandInfo, Request, Tuning};

/// A formula, as far as the choice of a plan depends on it. It may have any number of inputs: each brings its
/// own width, in its [`Operand`](super::problem::Operand).
#[derive(Clone, Copy, Debug)]
pub(super) struct Signature {
    /// Names the kernels that compute it.
    pub formula: Formula,
    /// The elements that a thread computes at a time: a power of two, and at most one vector of the output.
    pub items: usize,
    /// What a thread runs to compute those items, besides moving them.
    pub instructions: f32,
    pub registers: Registers,
    pub reads_output: bool,
    /// Whether it has a kernel that does several operations in one launch.
    pub is_batchable: bool,
}

impl Signature {
    pub fn new(request: &Request, infos: &[OperandInfo], tuning: &Tuning) -> Self {
        let (output, first_input) = (infos[0].width, infos.get(1).unwrap_or(&infos[0]).width);
        let (formula, is_batchable) = match request.operation {
            HT_COPY => return Self::moving(output, tuning),
            HT_SCALE | HT_ADD | HT_MUL | HT_MIN | HT_MAX => (Formula::Blend(output as u8), true),
            // The batched kernels leave out the affine and indexed casts, which keeps the code object small.
            HT_CAST_INTEGER | HT_CAST_SINGLE | HT_CAST_DOUBLE => {
                (Formula::Cast(first_input as u8, output as u8), infos.len() == 2)
            }
            operation => unreachable!("operation {operation} belongs to no formula"),
        };
        let counts = &tuning.instructions;
        let is_slow = request.operation == HT_CAST_DOUBLE
            || request.types.iter().any(|code| tuning.emulated_types.contains(code));
        let per_item = if is_slow { counts.emulated_item } else { counts.computed_item };
        let items = items_per_thread(output, first_input) as usize;
        Self {
            formula,
            items,
            instructions: counts.computed_vector + items as f32 * per_item,
            registers: (tuning.registers)(formula),
            reads_output: request.reads_output,
            is_batchable,
        }
    }

    /// A copy or a fill of elements of `width` bytes.
    pub fn moving(width: u32, tuning: &Tuning) -> Self {
        let (formula, items) = (Formula::Move(width as u8), items_per_thread(width, width) as usize);
        let registers = (tuning.registers)(formula);
        Self { formula, items, instructions: 0.0, registers, reads_output: false, is_batchable: true }
    }

    /// Whether it only copies bits, so that neighbouring elements may be taken as one wider element.
    pub fn is_move(&self) -> bool {
        matches!(self.formula, Formula::Move(_))
    }
}
