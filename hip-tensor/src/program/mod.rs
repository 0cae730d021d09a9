//! Expressions as programs for the kernels' accumulator machine. Nothing here knows of shapes or devices.
//!
//! The [`Node`]s of an expression get their types (`typing`), are put in passes (`schedule`), and become steps
//! (`steps`). The values of literals stay outside, so one [`Program`] serves every shape and every scalar.

mod constant;
mod function;
mod node;
mod schedule;
mod steps;
mod typing;

use std::fmt::Write;

use constant::Constant;
pub(crate) use function::{Function, Rule, for_functions};
use kernels_hip::*;
pub(crate) use node::*;
pub(crate) use schedule::SECTIONS_PER_PASS;
use smallvec::SmallVec;
pub(crate) use typing::{later_type, real_type, total_type};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::require;
use crate::{DType, Result};

/// A launch has one bit for each section.
const MAX_PASSES: usize = (u64::BITS as usize - 2) / SECTIONS_PER_PASS;

/// All that a program depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub nodes: SmallVec<[Node<LiteralKind>; 12]>,
    pub outputs: SmallVec<[Output; MAX_OUTPUTS]>,
    pub inputs: usize,
    /// Whether every index that it uses is below 2^[`SMALL_BITS`].
    pub has_small_indices: bool,
    /// Whether the indices among which `argmax` and `argmin` choose fit 32 bits.
    pub has_32_bit_rows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Output {
    /// The node that it gets.
    pub root: u8,
    pub dtype: DType,
    /// Whether it has one element for each row, rather than the full shape.
    pub is_reduced: bool,
}

/// The dim that an index operand counts along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IndexDim {
    /// From the end, if it is negative.
    Numbered(isize),
    /// The one dim that is reduced.
    Reduced,
}

#[derive(Debug, Default)]
pub(crate) struct Program {
    /// A digest of all that a plan depends on.
    pub id: u128,
    pub steps: Vec<HtStep>,
    pub sections: Vec<HtSection>,
    pub constants: Vec<Constant>,
    /// The operands after the outputs and inputs, which have no memory.
    pub indices: Vec<IndexDim>,
    pub outputs: usize,
    /// The outputs, inputs and indices together.
    pub operands: usize,
    /// The bytes in a word of its machine: 8 if any value or element needs them, and otherwise 4.
    pub word_bytes: usize,
    pub slots: usize,
    pub row_slots: usize,
    /// The passes that end in reductions, and how many reductions they have in all.
    pub passes: usize,
    pub reductions: usize,
    /// The most float sums and products of one pass. Each needs a stack of partial results.
    pub stacks: usize,
    /// Whether it reads what any output holds beforehand, and whether that of one with the reduced shape.
    pub reads_outputs: bool,
    pub updates_rows: bool,
}

impl Program {
    pub fn new(source: &Source) -> Result<Self> {
        let values = typing::typed(source)?;
        let mut program = schedule::schedule(source, &values);
        require!(
            program.passes <= MAX_PASSES,
            Overflow,
            "eval",
            "the expression has {} levels of reductions; the limit is {MAX_PASSES}",
            program.passes
        );
        // A step names each of these in a byte.
        let most = program.slots.max(program.row_slots).max(values.constants.len());
        require!(
            most < HT_NO_SLOT as usize,
            Overflow,
            "eval",
            "the expression is too large; compute it in parts"
        );

        let held = values.list.iter().map(|&(_, dtype)| dtype);
        let is_wide =
            held.chain(source.outputs.iter().map(|output| output.dtype)).any(|dtype| dtype.size() == 8);
        program.word_bytes = if is_wide { 8 } else { 4 };
        program.outputs = source.outputs.len();
        program.reads_outputs =
            source.nodes.iter().any(|node| matches!(node.operation, Operation::Output(_)));
        program.operands = program.outputs + source.inputs + values.indices.len();
        (program.constants, program.indices) = (values.constants, values.indices);
        let described = format!("{} {} {:?}", program.as_type(), program.constants.len(), program.indices);
        program.id = xxh3_128(described.as_bytes());
        Ok(program)
    }

    /// The lines that define its folded kernels: one, or one for each way that rows can lie.
    pub fn kernels(&self) -> String {
        let ways: &[u32] = if self.passes == 0 { &[0] } else { &[1, HT_VECTOR_ITEMS] };
        ways.iter().map(|&row_items| Folded { id: self.id, row_items }.definition(&self.as_type())).collect()
    }

    /// The program as a C++ type, for the compiler to fold. See `expression/programs.h`.
    pub fn as_type(&self) -> String {
        let mut text =
            format!("Program<{}, {}, {}, {}", self.word_bytes, self.operands, self.slots, self.row_slots);
        for section in &self.sections {
            let _ = write!(text, ", Section<{}, {}", section.kind, section.begin - section.restore);
            for step in &self.steps[section.restore.into()..section.end.into()] {
                let _ = write!(text, ", {:#x}", u64::from_le_bytes(bytemuck::cast(*step)));
            }
            text.push('>');
        }
        text + ">"
    }
}
