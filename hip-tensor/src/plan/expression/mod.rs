//! Plans for the expression kernels.
//!
//! The operands' layouts become a space of axes. A tiling says which of its items each thread has, and a sharing
//! how many threads and blocks work on one row of a reduction.

mod arguments;
mod sharing;
mod space;
mod tiling;

use std::fmt;
use std::sync::OnceLock;

use kernels_hip::*;
use sharing::{Rows, Sharing};
use space::{MOST_COUNTED, Space};
use tiling::{ITEMS, Numbering, Tiling};

use super::{OperandInfo, Tuning, divisor};
use crate::error::error;
use crate::program::{Program, SECTIONS_PER_PASS};
use crate::{MAX_RANK, Result};

/// The shape that an expression's operands broadcast to, and the dims that it reduces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Domain {
    pub lens: [usize; MAX_RANK],
    pub rank: u8,
    /// A bit for each dim.
    pub reduced: u8,
}

impl Domain {
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.lens[..self.rank.into()]
    }

    #[inline]
    pub fn is_reduced(&self, d: usize) -> bool {
        self.reduced >> d & 1 != 0
    }

    /// How many elements a reduction combines.
    #[inline]
    pub fn row_len(&self) -> usize {
        let lens = self.shape().iter().enumerate().filter(|&(d, _)| self.is_reduced(d));
        lens.fold(1, |product, (_, &len)| product.saturating_mul(len))
    }

    /// The lengths, with 1 for each reduced dim.
    #[inline]
    pub fn reduced_lens(&self) -> [usize; MAX_RANK] {
        std::array::from_fn(|d| if self.is_reduced(d) { 1 } else { self.lens[d] })
    }
}

/// What a plan may use besides the interpreters and its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Allowed {
    /// The kernels of the common expressions.
    pub folded: bool,
    /// A kernel that is folded for this very program, at run time.
    pub compiling: bool,
    pub workspace: bool,
}

/// The form of the program that runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Folded at run time.
    Compiled,
    /// Folded at build time.
    Folded,
    Interpreted,
    /// Interpreted with 64-bit values and indices, and the longest arguments. It can run any program.
    Wide,
}

/// The launches that run one expression.
pub(crate) struct ExpressionPlan {
    pub form: Form,
    pub threads: u32,
    /// The arguments. Each operand's address is still its distance from the tensor's, and the constants are 0.
    pub header: HtExpressionHeader,
    pub words: Vec<u64>,
    pub stages: Vec<Stage>,
    pub workspace_bytes: usize,
}

/// One launch, and the fields of the header that it sets.
pub(crate) struct Stage {
    pub blocks: u32,
    pub inner_blocks: HtDivisor,
    pub active_sections: u64,
    pub partial_section: u64,
}

impl ExpressionPlan {
    /// `infos` are the outputs, then the inputs.
    pub fn new(
        program: &Program,
        domain: &Domain,
        infos: &[OperandInfo],
        allowed: Allowed,
        tuning: &Tuning,
    ) -> Result<Self> {
        let space = Space::new(program, domain, infos);
        let forms = [
            (Form::Folded, allowed.folded && embedded().iter().any(|kernel| kernel.id == program.id)),
            (Form::Compiled, allowed.compiling),
            (Form::Interpreted, program.word_bytes == 4),
            (Form::Wide, true),
        ];
        let mut possible = forms.into_iter().filter(|&(_, is_possible)| is_possible);
        possible.find_map(|(form, _)| Self::of_form(form, program, &space, allowed, tuning)).ok_or_else(
            || {
                error!(
                    Overflow,
                    "eval",
                    "the expression is too large for one launch, at shape {:?}; compute it in parts",
                    domain.shape()
                )
            },
        )
    }

    /// `None` if the expression is beyond that form's limits.
    fn of_form(
        form: Form,
        program: &Program,
        space: &Space,
        allowed: Allowed,
        tuning: &Tuning,
    ) -> Option<Self> {
        let (vectors, word_bytes) =
            if form == Form::Wide { (1, 8) } else { (HT_THREAD_VECTORS as usize, program.word_bytes) };
        let is_interpreted = matches!(form, Form::Interpreted | Form::Wide);
        if form != Form::Wide && space.axes.iter().any(|axis| axis.len > MOST_COUNTED / 2 + MOST_COUNTED / 4)
        {
            return None;
        }
        // About three instructions an item for each step.
        let tiling = Tiling::cheapest(space, vectors, 3.0 * program.steps.len() as f32)?;
        let numbering = tiling.numbering(space);
        let row_items = match program.passes {
            0 => 0,
            _ if tiling.is_along_rows(space) => 1,
            _ => ITEMS,
        };

        if form == Form::Folded
            && !embedded().contains(&Folded { id: program.id, row_items: row_items as u32 })
        {
            return None;
        }

        let lanes = tiling.lanes(space);
        let rows = Rows {
            count: Numbering::count(&numbering.kept),
            lanes,
            turns: Numbering::count(&numbering.reduced).div_ceil(lanes),
            vectors,
            is_along_vectors: row_items == 1,
            is_revisited: program
                .sections
                .iter()
                .filter(|section| u32::from(section.kind) == HT_ON_ITEMS)
                .count()
                > 1,
            may_split: allowed.workspace,
        };
        // The largest block whose frames fit in shared memory.
        let sizes = (lanes.ilog2()..=HT_MAX_THREADS.ilog2()).rev().map(|shift| 1 << shift);
        let (sharing, frame) = sizes
            .map(|most| if row_items == 0 { Sharing::none(most) } else { Sharing::new(rows, most, tuning) })
            .map(|sharing| {
                (
                    sharing,
                    frame(
                        program,
                        is_interpreted,
                        vectors * ITEMS * word_bytes,
                        row_items * word_bytes,
                        &sharing,
                    ),
                )
            })
            .find(|(sharing, frame)| sharing.threads() * frame.bytes as usize <= tuning.shared_bytes)?;

        let (header, words) = arguments::pack(program, is_interpreted, space, &tiling, &sharing)?;
        let header = HtExpressionHeader { frame, row_items: row_items as u32, ..header };
        let most_words =
            if matches!(form, Form::Wide) { HT_LONG_EXPRESSION_WORDS } else { HT_EXPRESSION_WORDS };
        let is_empty = space.axes.iter().any(|axis| axis.len == 0 && !axis.is_reduced);
        let kept_blocks = rows.count.div_ceil(sharing.kept_per_block);
        // HIP counts a grid's threads in 32 bits.
        let threads = kept_blocks.saturating_mul(sharing.chunks).saturating_mul(sharing.threads());
        if words.len() > most_words as usize || threads > u32::MAX as usize {
            return None;
        }
        let line_bytes = (sharing.chunks * row_items).next_multiple_of(ITEMS) * word_bytes;
        Some(Self {
            form,
            threads: sharing.threads() as u32,
            header,
            words,
            stages: if is_empty {
                Vec::new()
            } else {
                stages(program, row_items, kept_blocks, sharing.chunks)
            },
            workspace_bytes: if sharing.chunks > 1 {
                program.reductions * rows.count * line_bytes
            } else {
                0
            },
        })
    }

    pub fn shared_bytes(&self) -> u32 {
        self.threads * self.header.frame.bytes
    }
}

fn embedded() -> &'static [Folded] {
    static EMBEDDED: OnceLock<Vec<Folded>> = OnceLock::new();
    EMBEDDED.get_or_init(|| Folded::embedded().collect())
}

/// `slot_bytes` and `row_bytes` are those of one slot and one row slot. A folded program has its slots in registers.
fn frame(
    program: &Program,
    has_slots: bool,
    slot_bytes: usize,
    row_bytes: usize,
    sharing: &Sharing,
) -> HtFrame {
    const ACCESS: usize = HT_VECTOR_BYTES as usize;
    let row_slots = usize::from(has_slots) * program.slots * slot_bytes;
    let stacks = row_slots + usize::from(has_slots) * program.row_slots * row_bytes;
    let stack_bytes = sharing.stack_levels() * row_bytes;
    let exchange = stacks + program.stacks * stack_bytes;
    let used = exchange + if sharing.groups > 1 { 2 * row_bytes } else { 0 };
    // With an odd number of 16-byte pieces to a frame, neighbouring threads use different banks.
    let bytes = if used == 0 { 0 } else { (used.div_ceil(ACCESS) | 1) * ACCESS };
    let [row_slots, stacks, stack_bytes, exchange, bytes] =
        [row_slots, stacks, stack_bytes, exchange, bytes].map(|bytes| bytes as u32);
    HtFrame { row_slots, stacks, stack_bytes, exchange, bytes }
}

/// A row that has one block takes one launch. With several, each pass is a launch that leaves partial results, and
/// each later launch begins by combining those.
fn stages(program: &Program, row_items: usize, kept_blocks: usize, chunks: usize) -> Vec<Stage> {
    let of_kind = |kind: HtSectionKind| {
        let sections = program.sections.iter().enumerate();
        sections
            .fold(0u64, |bits, (number, section)| bits | u64::from(u32::from(section.kind) == kind) << number)
    };
    let [items, partials, rows, row_outputs] =
        [HT_ON_ITEMS, HT_ON_PARTIALS, HT_ON_ROWS, HT_ON_ROW_OUTPUTS].map(of_kind);
    let stage = |active_sections, chunks: usize, partial_section: Option<usize>| Stage {
        blocks: (kept_blocks * chunks) as u32,
        inner_blocks: divisor(if row_items == 1 { chunks } else { kept_blocks }),
        active_sections,
        partial_section: partial_section.map_or(u64::MAX, |number| number as u64),
    };
    if chunks == 1 {
        return vec![stage(items | rows | row_outputs, 1, None)];
    }
    let before = |pass: usize| (1u64 << (SECTIONS_PER_PASS * pass)) - 1;
    let mut stages = Vec::new();
    for pass in 0..program.passes {
        let active = (partials | rows) & before(pass) | (items | rows) & before(pass + 1) & !before(pass);
        stages.push(stage(active, chunks, Some(SECTIONS_PER_PASS * (pass + 1) - 1)));
    }
    let last_items = items & !before(program.passes);
    // A block must not update a row's output while another may still read it.
    let joined = if last_items == 0 || program.updates_rows { 0 } else { row_outputs };
    if last_items != 0 {
        stages.push(stage(partials | rows | last_items | joined, chunks, None));
    }
    if row_outputs != joined {
        stages.push(stage(partials | rows | row_outputs, 1, None));
    }
    stages
}

impl fmt::Display for ExpressionPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (header, layout) = (&self.header, &self.header.layout);
        let form = format!("{:?}", self.form).to_lowercase();
        let operands: &[HtExpressionOperand] = bytemuck::cast_slice(
            &self.words[..header.operands as usize * size_of::<HtExpressionOperand>() / size_of::<u64>()],
        );
        let reaches = operands.iter().map(|operand| match operand.reach {
            HT_REACH_VECTORS => "vectors",
            HT_REACH_SPLATS => "splats",
            HT_REACH_SHIFTED => "shifted",
            HT_REACH_TRANSPOSED => "transposed",
            HT_REACH_INTERLEAVED => "interleaved",
            _ => "singly",
        });
        let reaches = reaches.collect::<Vec<_>>().join(", ");
        for (number, stage) in self.stages.iter().enumerate() {
            f.write_str(if number > 0 { "\n" } else { "" })?;
            write!(f, "{form} expression: {} blocks of {} threads", stage.blocks, self.threads)?;
            write!(f, ", inner axes of {:?}, operands by {reaches}", layout.length)?;
            if header.row_items > 0 {
                let (threads, iterations, chunks) =
                    (layout.row_threads.value, layout.iterations, layout.chunks);
                let way = if header.row_items == 1 { "along" } else { "across" };
                write!(
                    f,
                    ", rows {way} the vectors in {chunks} chunks of {threads} threads x {iterations} iterations"
                )?;
            }
            write!(f, ", {} bytes shared", self.shared_bytes())?;
        }
        Ok(())
    }
}
