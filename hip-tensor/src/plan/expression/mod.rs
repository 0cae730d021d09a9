//! Plans for the expression kernels.
//!
//! The operands' layouts become a space of axes. A tiling says which of its items each thread has, and a sharing
//! how many threads and blocks work on one row of a reduction.

mod arguments;
mod folded;
mod instructions;
mod interpreted;
mod places;
mod prefetch;
mod sharing;
mod space;
mod stages;
mod tiling;

use std::fmt;

use arguments::Choice;
use interpreted::Interpreted;
use kernels_hip::*;
use sharing::{Rows, Sharing};
use space::{MOST_COUNTED, Space};
use stages::{Stage, stages};
use tiling::{LANES, Tiling, values};

use super::{Expression, OperandInfo, Tuning};
use crate::error::error;
use crate::{MAX_RANK, Result};

/// The most shared memory that a block can have on every GPU.
const SHARED_BYTES: usize = 48 << 10;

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
    /// The most blocks in a cluster; 1 if there are no clusters.
    pub cluster_blocks: u8,
}

/// The form of the program that runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Folded at run time.
    Compiled(Folded),
    /// Folded at build time.
    Folded(Folded),
    Interpreted,
    /// Interpreted with 64-bit values and indices, and the longest arguments. It can run any program.
    Wide,
}

/// The launches that run one expression.
pub(crate) struct ExpressionPlan {
    pub form: Form,
    /// The arguments. Each operand's address is still its distance from the tensor's, and the constants are 0.
    pub header: HtExpressionHeader,
    pub words: Vec<u64>,
    pub stages: Vec<Stage>,
    pub threads: u32,
    pub shared_bytes: u32,
    pub workspace_bytes: usize,
}

/// An expression, while it is planned.
struct Planner<'a> {
    expression: Expression<'a>,
    space: Space,
    tuning: &'a Tuning,
}

impl ExpressionPlan {
    /// `infos` are the outputs, then the inputs.
    pub fn new(expression: Expression, infos: &[OperandInfo], tuning: &Tuning) -> Result<Self> {
        let planner = Planner::new(expression, infos, tuning);
        let plan = planner.narrow().or_else(|| planner.wide());
        plan.ok_or_else(|| {
            let shape = expression.domain.shape();
            error!(
                Overflow,
                "eval", "the expression is too large for one launch, at shape {shape:?}; compute it in parts"
            )
        })
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let stages = self.stages.iter().map(|stage| size_of_val(stage) + size_of_val(&stage.sections[..]));
        size_of_val(self) + size_of_val(&self.words[..]) + stages.sum::<usize>()
    }

    /// Other plans, with the same results: the cheapest few tilings, each with every way to share the rows.
    pub fn candidates(expression: Expression, infos: &[OperandInfo], tuning: &Tuning) -> Vec<Self> {
        const TILINGS: usize = 6;
        let planner = Planner::new(expression, infos, tuning);
        let mut plans = Vec::new();
        for tiling in [false, true].into_iter().flat_map(|is_wide| planner.ranked(is_wide)).take(TILINGS) {
            plans.extend(planner.usual(tiling));
            let sharings = planner.rows(&tiling).iter().flat_map(Rows::sharings).collect::<Vec<_>>();
            plans.extend(sharings.into_iter().filter_map(|sharing| planner.plan(tiling, sharing)));
        }
        plans
    }
}

impl<'a> Planner<'a> {
    fn new(expression: Expression<'a>, infos: &[OperandInfo], tuning: &'a Tuning) -> Self {
        Self { expression, space: Space::new(expression.program, expression.domain, infos), tuning }
    }

    /// The cheapest plan that does without the wide interpreter.
    fn narrow(&self) -> Option<ExpressionPlan> {
        /// A program that is too long for the interpreter in so many tilings is so in the others. Those that only a
        /// folded kernel can run say nothing of that.
        const TRIES: usize = 3;
        let mut tries = 0;
        let mut worth_trying = self.ranked(false).into_iter().take_while(|tiling| {
            tries += usize::from(tiling.is_interpretable(&self.space));
            tries <= TRIES
        });
        worth_trying.find_map(|tiling| self.usual(tiling))
    }

    fn wide(&self) -> Option<ExpressionPlan> {
        let tilings = self.ranked(true);
        let usual = tilings.iter().find_map(|&tiling| self.usual(tiling));
        usual.or_else(|| tilings.iter().find_map(|&tiling| self.pass_by_pass(tiling)))
    }

    /// The tilings for the wide interpreter, or for the other forms, cheapest first.
    fn ranked(&self, is_wide: bool) -> Vec<Tiling> {
        /// The instructions that a step takes for an item.
        const FOLDED_WORK: f32 = 1.0;
        const INTERPRETED_WORK: f32 = 3.0;

        let Self { expression: Expression { program, .. }, space, .. } = self;
        // A thread's 32-bit indices may run past the end of an axis, and a roll adds to them.
        if !is_wide && space.axes.iter().any(|axis| axis.len > MOST_COUNTED / 2 + MOST_COUNTED / 4) {
            return Vec::new();
        }
        let priced = |tiling: Tiling| {
            let work = if self.form(&tiling, &Sharing::none(LANES))?.is_interpreted() {
                INTERPRETED_WORK
            } else {
                FOLDED_WORK
            };
            Some((tiling.cost(space, work * program.listing.steps.len() as f32)?, tiling))
        };
        let mut all: Vec<_> = self.tilings(is_wide).into_iter().filter_map(priced).collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all.into_iter().map(|(_, tiling)| tiling).collect()
    }

    /// Those that are worth pricing.
    fn tilings(&self, is_wide: bool) -> Vec<Tiling> {
        /// Long threads fill a device only with about so many elements. With fewer, more threads are faster.
        const LARGE: usize = 1 << 22;
        let Self { expression: Expression { program, domain, .. }, space, .. } = self;
        if is_wide {
            return Tiling::candidates(space, 1);
        }
        let mut tilings = Tiling::candidates(space, HT_THREAD_VECTORS as usize);
        // Stacked rows take four times the threads, so fewer of a row that is revisited would stay on chip.
        let ranks = program.listing.steps.iter().any(|step| u32::from(step.action) == HT_DO_RANK);
        if program.visits() == 1 && !ranks {
            tilings.extend(Tiling::stacked(space));
        }
        // Only several passes spend enough beside their steps, and the registers hold just one value of a long thread.
        let fits = program.lasting_slots <= 1 && program.listing.slots <= 2 && program.word_bytes == 4;
        if program.passes > 1 && fits && domain.shape().iter().product::<usize>() >= LARGE {
            tilings.extend(Tiling::long(space));
        }
        tilings
    }

    /// The fastest form that can run a tiling.
    fn form(&self, tiling: &Tiling, sharing: &Sharing) -> Option<Form> {
        let Self { expression: Expression { program, allowed, .. }, space, .. } = self;
        if tiling.is_wide() {
            return Some(Form::Wide);
        }
        let wanted = folded::Wanted::new(program, space, tiling, sharing);
        if allowed.compiling {
            return Some(Form::Compiled(wanted.compiled()));
        }
        let is_interpretable = program.word_bytes == 4 && tiling.is_interpretable(space);
        let built_in = allowed.folded.then(|| wanted.built_in()).flatten();
        built_in.map(Form::Folded).or(is_interpretable.then_some(Form::Interpreted))
    }

    /// `None` if the expression has no reduction.
    fn rows(&self, tiling: &Tiling) -> Option<Rows> {
        let Self { expression: Expression { program, allowed, .. }, space, .. } = self;
        let [kept, reduced] = tiling.numbers(space).filter(|_| program.passes > 0)?;
        Some(Rows {
            count: values(&kept),
            lanes: tiling.lanes(space),
            turns: values(&reduced).div_ceil(tiling.lanes(space)),
            vectors: if tiling.is_stacked(space) { 1 } else { tiling.vectors },
            is_along_vectors: tiling.is_along_rows(space),
            is_revisited: program.visits() > 1,
            is_written: program.visits() > program.passes,
            may_split: allowed.workspace,
            // The wide interpreter has no code for clusters. One block of a cluster could update a row's output while
            // another still reads it.
            cluster_blocks: match !tiling.is_wide()
                && tiling.thread_rows(space) == HT_ROWS_ALONG as usize
                && !program.updates_rows
            {
                true => allowed.cluster_blocks.into(),
                false => 1,
            },
        })
    }

    /// With the largest blocks whose frames fit in shared memory.
    fn usual(&self, tiling: Tiling) -> Option<ExpressionPlan> {
        let (rows, fewest) = (self.rows(&tiling), tiling.lanes(&self.space));
        let sharings = (fewest.ilog2()..=HT_EXPRESSION_THREADS.ilog2()).rev().map(|shift| match rows {
            Some(rows) => rows.usual_sharing(1 << shift, self.tuning),
            None => Sharing::none(1 << shift),
        });
        let allowed = self.expression.allowed;
        sharings
            .filter(|sharing| allowed.workspace || !sharing.needs_workspace())
            .find_map(|sharing| self.plan(tiling, sharing))
    }

    /// With a launch for each pass, so that one launch's arguments need only hold the steps of one.
    fn pass_by_pass(&self, tiling: Tiling) -> Option<ExpressionPlan> {
        let rows = self.rows(&tiling).filter(|rows| rows.may_split)?;
        let mut sizes = (rows.lanes.ilog2()..=HT_EXPRESSION_THREADS.ilog2()).rev();
        sizes.find_map(|shift| self.plan(tiling, rows.sharing(1 << shift, 1, 1)))
    }

    /// `None` if it is beyond the kernel's limits.
    fn plan(&self, tiling: Tiling, sharing: Sharing) -> Option<ExpressionPlan> {
        let (program, space) = (self.expression.program, &self.space);
        let form = self.form(&tiling, &sharing)?;
        let (word_bytes, most_words) = match form {
            Form::Wide => (size_of::<u64>(), HT_LONG_EXPRESSION_WORDS),
            Form::Folded(_) => (program.word_bytes, HT_SHORT_EXPRESSION_WORDS),
            Form::Compiled(_) | Form::Interpreted => (program.word_bytes, HT_EXPRESSION_WORDS),
        };
        let interpreted = match form.is_interpreted() {
            true => Interpreted::new(program, space, &tiling, sharing.is_resident())?,
            false => Interpreted::default(),
        };
        let choice = Choice { program, space, tiling, sharing, interpreted: &interpreted, word_bytes };
        let shared_bytes = Some(choice.shared_bytes()).filter(|&bytes| bytes <= SHARED_BYTES)?;
        let (header, words) = choice.arguments()?;
        let kept = header.layout.kept_count as usize;
        let kept_blocks = kept.div_ceil(sharing.kept_per_block);
        // HIP counts a grid's threads in 32 bits.
        u32::try_from(kept_blocks.saturating_mul(sharing.chunks).saturating_mul(sharing.threads())).ok()?;

        let mut stages = stages(program, &interpreted, &sharing, kept_blocks, tiling.is_along_rows(space));
        if stages.iter().any(|stage| words.len() + stage.sections.len() > most_words as usize) {
            return None;
        }
        stages.retain(|_| space.axes.iter().all(|axis| axis.len > 0 || axis.is_reduced));
        let partials = program.reductions * kept * header.thread_rows as usize * sharing.chunks;
        Some(ExpressionPlan {
            form,
            header,
            words,
            stages,
            threads: sharing.threads() as u32,
            shared_bytes: shared_bytes as u32,
            workspace_bytes: if sharing.needs_workspace() { partials * word_bytes } else { 0 },
        })
    }
}

impl Form {
    fn is_interpreted(self) -> bool {
        matches!(self, Self::Interpreted | Self::Wide)
    }
}

impl fmt::Display for ExpressionPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (header, layout) = (&self.header, &self.header.layout);
        let form = match self.form {
            Form::Compiled(_) => "compiled",
            Form::Folded(_) => "folded",
            Form::Interpreted => "interpreted",
            Form::Wide => "wide",
        };
        let operand_words = header.operands as usize * size_of::<HtExpressionOperand>() / size_of::<u64>();
        let operands: &[HtExpressionOperand] = bytemuck::cast_slice(&self.words[..operand_words]);
        let reaches = operands.iter().map(|operand| match operand.reach.into() {
            HT_REACH_VECTORS => "vectors",
            HT_REACH_SPLATS => "splats",
            HT_REACH_SHIFTED => "shifted",
            HT_REACH_TOGETHER => "together",
            HT_REACH_TRANSPOSED => "transposed",
            HT_REACH_PAIRS | HT_REACH_TRIPLES => "interleaved",
            _ => "singly",
        });
        let reaches = reaches.collect::<Vec<_>>().join(", ");
        let (lengths, run) =
            (layout.axis.map(|axis| axis.length), layout.axis.map(|axis| 1 << axis.low_bits));
        for (number, Stage { blocks: [blocks, cluster], .. }) in self.stages.iter().enumerate() {
            f.write_str(if number > 0 { "\n" } else { "" })?;
            write!(f, "{form} expression: {} blocks of {} threads", blocks * cluster, self.threads)?;
            write!(f, ", inner axes of {lengths:?} in patches of {} x {} threads", run[0], run[1])?;
            write!(f, ", operands by {reaches}")?;
            if header.thread_rows > 0 {
                let HtThreadLayout { row_threads, kept_lanes, iterations, chunks, .. } = layout;
                let kind = if *cluster > 1 { "clustered " } else { "" };
                write!(f, ", rows {} x {} at a time", kept_lanes.value, header.thread_rows)?;
                write!(
                    f,
                    " in {chunks} {kind}chunks of {} threads x {iterations} iterations",
                    row_threads.value
                )?;
            }
            write!(f, ", {} bytes shared", self.shared_bytes)?;
        }
        Ok(())
    }
}
