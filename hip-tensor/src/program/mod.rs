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
pub(crate) use function::{Function, Rule, for_functions, mirrored};
use kernels_hip::*;
pub(crate) use node::*;
pub(crate) use schedule::SECTIONS_PER_PASS;
use smallvec::SmallVec;
pub(crate) use typing::{later_type, real_type, total_type};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::error::require;
use crate::{DType, Result};

/// A launch has one bit for each section: those of the passes, and two for the outputs.
const MAX_PASSES: usize = 20;
const _: () = assert!(MAX_PASSES * SECTIONS_PER_PASS + 2 <= u64::BITS as usize);

/// The most items that the threads of one block hold.
pub(crate) const BLOCK_ITEMS: usize = (HT_EXPRESSION_THREADS * HT_THREAD_VECTORS * HT_VECTOR_ITEMS) as usize;

/// All that a program depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub nodes: SmallVec<[Node; 16]>,
    pub outputs: SmallVec<[Output; MAX_OUTPUTS]>,
    pub inputs: usize,
    /// Whether every index that it uses is below 2^[`SMALL_BITS`].
    pub has_small_indices: bool,
    /// Whether the indices among which `argmax` and `argmin` choose fit 32 bits.
    pub has_32_bit_rows: bool,
    /// Whether a row has more than [`BLOCK_ITEMS`], so that each pass may have to read it again.
    pub has_long_rows: bool,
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

/// The steps of a program.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub steps: Vec<HtStep>,
    pub sections: Vec<Section>,
    pub slots: usize,
    pub row_slots: usize,
}

/// The steps `begin..end`. Those of `restore..begin` compute again what earlier sections left in slots, and run only
/// where a thread cannot keep its items from one section to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Section {
    pub kind: HtSectionKind,
    /// A row slot that is true of the rows whose outputs need nothing from this section.
    pub skip: Option<u8>,
    restore: usize,
    begin: usize,
    end: usize,
}

impl Listing {
    /// Each section and its steps.
    pub fn parts(&self, restores: bool) -> impl Iterator<Item = (&Section, &[HtStep])> {
        self.sections.iter().map(move |section| {
            (section, &self.steps[if restores { section.restore } else { section.begin }..section.end])
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Program {
    /// A digest of all that a plan depends on.
    pub id: u128,
    /// The same for [`Program::family_type`], by which the kernels that are folded at build time are found.
    /// Those are few, so it has only 64 bits, which keeps their names short.
    pub family: u128,
    pub listing: Listing,
    pub constants: Vec<Constant>,
    /// The operands after the outputs and inputs, which have no memory.
    pub indices: Vec<IndexDim>,
    pub outputs: usize,
    /// The outputs, inputs and indices together.
    pub operands: usize,
    /// Those of the outputs and inputs.
    pub formats: Vec<HtType>,
    /// A bit for each operand that steps on items load or store. Only steps on rows touch the others.
    pub of_items: u32,
    /// The bytes in a word of its machine: 8 if any value or element needs them, and otherwise 4.
    pub word_bytes: usize,
    /// The passes that end in reductions, and how many reductions they have in all.
    pub passes: usize,
    pub reductions: usize,
    /// The most slots of items that one section leaves for a later one.
    pub lasting_slots: usize,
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
        let Listing { slots, row_slots, .. } = program.listing;
        let most = slots.max(row_slots).max(values.constants.len());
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
        program.formats = vec![HT_BOOL; program.operands];
        for (section, steps) in program.listing.parts(true) {
            for step in steps.iter().filter(|step| touches_memory(step)) {
                program.formats[usize::from(step.index)] = step.format.into();
                program.of_items |= u32::from(section.kind == HT_ON_ITEMS) << step.index;
            }
        }
        let described = format!("{} {} {:?}", program.as_type(), program.constants.len(), program.indices);
        program.id = xxh3_128(described.as_bytes());
        program.family = xxh3_64(program.family_type().as_bytes()).into();
        Ok(program)
    }

    /// How often it goes over the items: once for each pass, and once more if an output has the full shape.
    pub fn visits(&self) -> usize {
        self.listing.sections.iter().filter(|section| section.kind == HT_ON_ITEMS).count()
    }

    /// The program as a C++ type, for the compiler to fold. See `expression/programs.h`.
    pub fn as_type(&self) -> String {
        self.written(|_, step| step)
    }

    /// The same, but leaving open what costs a kernel nothing to find out: which of the floats of 8 or 16 bits
    /// an operand has, and whether a reduced output has 16 bits or 32.
    pub fn family_type(&self) -> String {
        const OPEN: u8 = HT_AS_OPERAND as u8;
        self.written(|kind, step| match (step.format.into(), step.width) {
            (HT_IEEE | HT_BF16, 2 | 4) if touches_memory(&step) && kind == HT_ON_ROW_OUTPUTS => {
                HtStep { width: OPEN, format: OPEN, ..step }
            }
            (format, 1 | 2) if format & HT_FLOAT != 0 && touches_memory(&step) => {
                HtStep { format: OPEN, ..step }
            }
            _ => step,
        })
    }

    fn written(&self, change: impl Fn(HtSectionKind, HtStep) -> HtStep) -> String {
        let Listing { steps, sections, slots, row_slots } = &self.listing;
        let mut text = format!("Program<{}, {}, {slots}, {row_slots}", self.word_bytes, self.operands);
        for section in sections {
            let skip = section.skip.map_or(HT_NO_SLOT, u32::from);
            let literal =
                |&step| format!("{:#x}", u64::from_le_bytes(bytemuck::cast(change(section.kind, step))));
            let [restoring, own] = [section.restore..section.begin, section.begin..section.end]
                .map(|part| steps[part].iter().map(literal).collect::<Vec<_>>().join(", "));
            let _ = write!(text, ", Section<{}, {skip}, Steps<{restoring}>, Steps<{own}>>", section.kind);
        }
        text + ">"
    }
}

fn touches_memory(step: &HtStep) -> bool {
    matches!(step.action.into(), HT_DO_LOAD | HT_DO_STORE)
}
