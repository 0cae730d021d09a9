//! The planner: from layouts and alignments to the numbers that the kernels run on. It needs no device.
//!
//! A [`Request`] is lowered to problems, each of which is one kernel's work. A problem is normalised, and
//! becomes a [`Launch`] for whichever kernel the cost model favours. docs/architecture.md follows one transpose
//! through these steps, and has a glossary.

mod border;
mod cache;
mod concat;
mod cost;
mod direct;
mod display;
mod expression;
mod lower;
mod normalise;
mod precedent;
mod problem;
mod replicate;
mod row_concat;
mod row_gather;
mod runs;
mod sharing;
mod signature;
mod tile;
mod tuning;

use std::iter;
use std::sync::Arc;

pub(crate) use border::Border;
pub(crate) use cache::{Cache, with_cache};
pub(crate) use expression::{Allowed, Domain, ExpressionPlan, Form};
use kernels_hip::*;
use problem::Problem;
pub(crate) use sharing::SharedPlan;
use signature::Signature;
pub(crate) use tuning::Tuning;

use crate::program::Program;
use crate::{Layout, MAX_RANK, Result};

/// No plan gains from an address that is aligned to more than a sector, so such addresses share their plans.
pub(crate) const MAX_ALIGNMENT: u32 = HT_SECTOR_BYTES;

/// How many earlier problems of an operation are searched for one whose launch the next can reuse.
const RECENT_LAUNCHES: usize = 32;

/// How an operation's operands relate. Their shapes have been checked against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum OpKind {
    /// Inputs broadcast to the output.
    Elementwise,
    /// Element `i` of the input becomes element `i` of the output, each in its own row-major order.
    Sequence,
    /// One output for each input. The flag says that the first two dims are swapped.
    Meshgrid(bool),
    Cat(usize),
    Stack(usize),
    /// The padding before each dim.
    Pad([usize; MAX_RANK]),
    /// The same, with borders that come from the input.
    Extend(Border, [usize; MAX_RANK]),
    Repeat,
    IndexSelect(usize),
    IndexCopy(usize),
    /// The operation has a program, which says the rest.
    Expression,
}

/// All that a plan depends on of one operand.
#[derive(Clone, Copy)]
pub(crate) struct OperandInfo<'a> {
    pub layout: &'a Layout,
    /// The bytes in an element.
    pub width: u32,
    /// A power of two that divides the address of the layout's offset.
    pub alignment: u32,
}

/// All that a plan depends on, but for the operands. The cache's key comes from its `Hash`.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) struct Request {
    pub name: &'static str,
    pub kind: OpKind,
    /// How many of the operands, which come first, are written.
    pub outputs: usize,
    operation: HtOperation,
    /// The types that the formula converts from and to.
    types: [HtType; 2],
    pub reads_output: bool,
}

impl Request {
    #[inline]
    pub fn of_program(program: &Program) -> Self {
        let (kind, outputs, reads_output) = (OpKind::Expression, program.outputs, program.reads_outputs);
        Self { name: "eval", kind, outputs, operation: HT_COPY, types: [HT_BOOL; 2], reads_output }
    }

    /// The name is only for errors, so no plan depends on it.
    #[inline]
    pub fn unnamed(&self) -> Self {
        Self { name: "", ..*self }
    }

    /// Whether the two are equal once [unnamed](Self::unnamed), without copying either.
    #[inline]
    pub fn is_like(&self, other: &Self) -> bool {
        let Self { name: _, kind, outputs, operation, types, reads_output } = self;
        (kind, outputs, operation, types, reads_output)
            == (&other.kind, &other.outputs, &other.operation, &other.types, &other.reads_output)
    }

    /// For an operation with one output.
    #[inline]
    pub fn new(name: &'static str, kind: OpKind, formula: &HtFormula) -> Self {
        let (types, reads_output) = ([formula.from, formula.to], formula.flags & HT_READS_OUTPUT != 0);
        Self { name, kind, outputs: 1, operation: formula.operation, types, reads_output }
    }
}

/// The launches that do one operation. It prints as a line for each.
pub(crate) struct Plan {
    pub launches: Vec<Launch>,
    /// An expression has this instead.
    pub expression: Option<ExpressionPlan>,
}

/// What an expression's plan depends on besides its request and operands.
#[derive(Clone, Copy)]
pub(crate) struct Expression<'a> {
    pub program: &'a Program,
    pub domain: &'a Domain,
    pub allowed: Allowed,
}

/// One kernel's share of an operation.
#[derive(Clone)]
pub(crate) struct Launch {
    pub formula: Formula,
    pub method: Method,
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    /// The shared memory that a block asks for, unless it is batched. Asking for more than `shared_bytes` makes
    /// fewer blocks run at once.
    pub reserved_bytes: u32,
    /// For each of the kernel's operands: the index of the operation's operand, and the bytes to add to its address.
    pub bindings: Vec<(usize, isize)>,
    /// Whether it copies what the operation's other launches have written, and so has to follow them.
    pub replicates: bool,
    /// What it puts in a batched launch, if it may be part of one.
    pub shared: Option<Arc<SharedPlan>>,
    /// The bytes of memcpy traffic that would take as long.
    cost: f32,
    /// The elements that it writes.
    elements: usize,
}

/// A kernel's arguments, but for the addresses and the formula.
#[derive(Clone)]
pub(crate) enum Method {
    /// With the number of vectors.
    Direct(Box<HtDirectPlan>, u32),
    Tile(Box<HtTilePlan>, Vec<HtTileInput>),
    Concat(Box<HtConcat>),
    RowConcat(Box<HtRowConcat>),
    RowGather(Box<HtRowGather>),
    General(Box<HtGeneral>),
}

impl Plan {
    /// The cheapest plan; or, given the plan for another layout of its kind, one with the same choices.
    pub fn new(
        request: &Request,
        expression: Option<Expression>,
        infos: &[OperandInfo],
        precedent: Option<&Self>,
        tuning: &Tuning,
    ) -> Result<Self> {
        infos[..request.outputs].iter().try_for_each(|info| info.layout.require_writable(request.name))?;
        if let Some(expression) = expression {
            return ExpressionPlan::new(expression, infos, tuning).map(Self::of_expression);
        }
        let adapted = precedent.and_then(|precedent| precedent.adapted(request, infos, tuning));
        Ok(adapted.unwrap_or_else(|| Self::cheapest(request, infos, tuning)))
    }

    fn cheapest(request: &Request, infos: &[OperandInfo], tuning: &Tuning) -> Self {
        let ways = Self::ways(request, infos, tuning).into_iter();
        ways.min_by(|a, b| a.cost().total_cmp(&b.cost())).expect("only a concat can lack a kernel")
    }

    fn of(launches: Vec<Launch>) -> Self {
        Self { launches, expression: None }
    }

    fn of_expression(plan: ExpressionPlan) -> Self {
        Self { launches: Vec::new(), expression: Some(plan) }
    }

    /// Every plan that [`Plan::new`] may choose from, once that has accepted the request. Where a way has several
    /// launches, only the cheapest of each is listed. The chosen plan also comes with each of the table's habits changed.
    pub fn candidates(
        request: &Request,
        expression: Option<Expression>,
        infos: &[OperandInfo],
        tuning: &Tuning,
    ) -> Vec<Self> {
        if let Some(expression) = expression {
            return ExpressionPlan::candidates(expression, infos, tuning)
                .into_iter()
                .map(Self::of_expression)
                .collect();
        }
        let (mut plans, signature) =
            (Self::ways(request, infos, tuning), Signature::new(request, infos, tuning));
        let alternatives = tuning.habits.alternatives();
        plans
            .extend(alternatives.map(|habits| Self::cheapest(request, infos, &Tuning { habits, ..*tuning })));
        let lowerings = [lower::lower(request, signature, infos), concat::lower(request, signature, infos)];
        for problems in lowerings.into_iter().flatten() {
            let [problem] = &normalised(problems, tuning)[..] else { continue };
            let rows = (!problem.is_concat()).then(|| direct::Rows::ways(problem, tuning));
            let launches = rows.into_iter().flatten().map(|rows| rows.launch(rows.cost()));
            let launches =
                launches.chain(Launch::by_rows(problem, tuning)).chain(tile::candidates(problem, tuning));
            plans.extend(launches.map(|launch| Self::of(vec![launch])));
        }
        plans
    }

    /// The cheapest plan for each way to cut the operation into problems.
    fn ways(request: &Request, infos: &[OperandInfo], tuning: &Tuning) -> Vec<Self> {
        let signature = Signature::new(request, infos, tuning);
        let Some(problems) = lower::lower(request, signature, infos) else {
            return vec![Self::of(vec![direct::general(signature, infos, tuning)])];
        };
        let launches = |problems| launches(request, problems, &mut iter::empty(), tuning);
        let mut others = Vec::new();
        if infos[0].layout.len() * infos[0].width as usize > tuning.small_bytes {
            others.extend(concat::lower(request, signature, infos).and_then(launches));
            others.extend(replicate::plan(&problems, tuning, launches));
        }
        launches(problems).into_iter().chain(others).map(Self::of).collect()
    }

    /// The bytes of memcpy traffic that the cost model expects to take as long.
    pub fn cost(&self) -> f32 {
        self.launches.iter().map(|launch| launch.cost).sum()
    }
}

/// The same work as `problems`, in the form that the kernels take.
fn normalised(problems: Vec<Problem>, tuning: &Tuning) -> Vec<Problem> {
    let mut problems: Vec<Problem> = problems.into_iter().flat_map(Problem::normalised).collect();
    // All are widened alike, as only launches of one width can be batched.
    let widening = problems.iter().map(Problem::widening).min().unwrap_or(1);
    problems.iter_mut().for_each(|problem| problem.widen(widening, tuning));
    problems.into_iter().flat_map(Problem::within_limits).collect()
}

/// A launch for each problem: the next of `precedents`, adapted, or else the cheapest. `None` if some concat has no
/// tiling.
fn launches(
    request: &Request,
    problems: Vec<Problem>,
    precedents: &mut dyn Iterator<Item = &Launch>,
    tuning: &Tuning,
) -> Option<Vec<Launch>> {
    let parts = normalised(problems, tuning);
    let (is_batched, elements) =
        (parts.len() > 1 && !parts[0].is_concat(), parts.iter().map(Problem::elements).sum::<usize>());
    // A meshgrid promises one launch. With eight outputs, 4 KB of arguments have room for five tile plans and three
    // direct ones. The last outputs, which have the shortest rows, gain most from tiles.
    let may_tile = |number| !matches!(request.kind, OpKind::Meshgrid(_)) || number + 5 >= parts.len();
    let mut launches: Vec<Launch> = Vec::new();
    for (number, problem) in parts.iter().enumerate() {
        let precedent = precedents.next().filter(|_| may_tile(number));
        // The many parts of a stack are often alike, and so are their plans.
        let twin = (0..number).rev().take(RECENT_LAUNCHES).find(|&earlier| parts[earlier].is_like(problem));
        launches.push(match twin {
            Some(twin) => Launch { bindings: problem.bindings(), ..launches[twin].clone() },
            None => {
                let fellows = (elements / problem.elements()).min(parts.len());
                let tuning = if is_batched { &tuning.for_members(fellows) } else { tuning };
                let adapted = precedent.and_then(|precedent| precedent.adapted(problem, tuning));
                let launch = adapted.or_else(|| Launch::cheapest(problem, may_tile(number), tuning))?;
                Launch { shared: SharedPlan::new(&launch, problem), ..launch }
            }
        });
    }
    Some(launches)
}

impl Launch {
    /// `grid` is the blocks, and the threads and shared bytes of each.
    fn new(problem: &Problem, method: Method, grid: [u32; 3], cost: f32) -> Self {
        let [blocks, threads, shared_bytes] = grid;
        Self {
            formula: problem.signature.formula,
            method,
            blocks,
            threads,
            shared_bytes,
            reserved_bytes: shared_bytes,
            bindings: problem.bindings(),
            replicates: false,
            shared: None,
            cost,
            elements: problem.elements(),
        }
    }

    fn cheapest(problem: &Problem, may_tile: bool, tuning: &Tuning) -> Option<Self> {
        let by_rows_or_tiles = |limit: f32| {
            let by_rows = Self::by_rows(problem, tuning).into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost));
            let by_rows = by_rows.filter(|launch| launch.cost < limit);
            let limit = by_rows.as_ref().map_or(limit, |launch| launch.cost);
            may_tile.then(|| tile::cheaper_than(limit, problem, tuning)).flatten().or(by_rows)
        };
        if problem.is_concat() {
            return by_rows_or_tiles(f32::INFINITY);
        }
        let direct = direct::Rows::new(problem, tuning);
        let cost = direct.cost();
        // A blend of bytes is short of instructions, of which a tile may need fewer.
        let is_best = direct.is_ideal() && problem.signature.formula != Formula::Blend(1);
        if problem.output_bytes() <= tuning.small_bytes || is_best {
            return Some(direct.launch(cost));
        }
        let better = direct::periods::plan(problem, tuning).or_else(|| by_rows_or_tiles(cost));
        Some(better.unwrap_or_else(|| direct.launch(cost)))
    }

    /// The launches of the kernels that take only matrices.
    fn by_rows(problem: &Problem, tuning: &Tuning) -> Vec<Self> {
        match row_concat::Matrices::new(problem) {
            Some(matrices) => matrices.candidates(tuning),
            None => row_gather::candidates(problem, tuning),
        }
    }

    /// As in [`HtMember`].
    #[inline]
    pub fn size(&self) -> u32 {
        if let Method::Direct(_, vectors) = self.method { vectors } else { self.blocks }
    }

    pub fn kernel(&self) -> Kernel {
        match self.method {
            Method::Direct(..) => Kernel::Direct(self.formula),
            Method::Tile(..) => Kernel::Tile(self.formula),
            Method::Concat(_) => Kernel::Concat,
            Method::RowConcat(_) => Kernel::RowConcat,
            Method::RowGather(_) => Kernel::RowGather,
            Method::General(_) => Kernel::General,
        }
    }
}

/// The multiplier that divides small numbers by `value`, which is at least 2.
fn short_divisor(value: usize) -> HtShortDivisor {
    HtShortDivisor {
        magic: (1u64 << 32).div_ceil(value as u64) as u32,
        minus_value: (value as u32).wrapping_neg(),
    }
}

/// The multiplier and shift that divide numbers below 2^31 by `value`. A GPU has no instruction that divides
/// integers, and this takes two.
pub(crate) fn divisor(value: usize) -> HtDivisor {
    let shift = 31 + value.next_power_of_two().trailing_zeros();
    HtDivisor { value: value as u32, magic: (1u64 << shift).div_ceil(value as u64) as u32, shift }
}
