//! The planner: from layouts and alignments to the numbers that the kernels run on. It needs no device.
//!
//! A [`Request`] is lowered to problems, each of which is one kernel's work. A problem is normalised, and
//! becomes a [`Piece`] for whichever kernel the cost model favours.

mod cache;
mod cost;
mod direct;
mod display;
mod echo;
mod join;
mod lower;
mod normalise;
mod pick;
mod problem;
mod runs;
mod sharing;
mod tile;
mod tuning;

use std::sync::Arc;

pub(crate) use cache::with_cache;
use kernels_hip::*;
use problem::Problem;
pub(crate) use sharing::SharedPlan;
pub(crate) use tuning::Tuning;

use crate::error::require;
use crate::{Layout, MAX_RANK, Result};

/// Addresses are told apart by their alignment up to this.
pub(crate) const MAX_ALIGNMENT: u32 = HT_SECTOR_BYTES;

/// How many earlier pieces are searched for one that is like the next.
const RECENT_PIECES: usize = 32;

/// How an operation's operands relate. Their shapes have been checked against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    /// Inputs broadcast to the output.
    Elementwise,
    /// Element `i` goes to place `i`, whatever the shapes.
    Sequence,
    /// One output for each input. The flag says that the first two dims are swapped.
    Meshgrid(bool),
    Cat(usize),
    Stack(usize),
    /// The padding before each dim.
    Pad([usize; MAX_RANK]),
    Repeat,
    IndexSelect(usize),
    IndexCopy(usize),
}

/// All that a plan depends on of one operand.
#[derive(Clone, Copy)]
pub(crate) struct Shape<'a> {
    pub layout: &'a Layout,
    pub element_bytes: u32,
    /// A power of two that divides the address of the layout's offset.
    pub alignment: u32,
}

/// All that a plan depends on, but for the operands.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub name: &'static str,
    pub task: Task,
    pub compute: Compute,
    /// How many of the operands, which come first, are written.
    pub outputs: usize,
    pub reads_output: bool,
    /// Whether its conversions take many instructions: those through f64, and of the `fnuz` floats.
    pub is_laborious: bool,
}

/// The launches that do one operation. It prints as a line for each.
pub(crate) struct Plan {
    pub pieces: Vec<Piece>,
}

/// One kernel's share of an operation.
#[derive(Clone)]
pub(crate) struct Piece {
    pub compute: Compute,
    pub method: Method,
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    /// The shared memory that a block takes in a launch of its own: more than it needs, where fewer should run at once.
    pub reserved_bytes: u32,
    /// For each of the kernel's operands, which of the operation's it is, and how many bytes further on.
    pub operands: Vec<(usize, isize)>,
    /// Whether it copies what the operation's other pieces have written, and so has to follow them.
    pub is_echo: bool,
    /// What it puts in a launch of many, if it may be part of one.
    pub shared: Option<Arc<SharedPlan>>,
    /// As in cost.rs.
    cost: f32,
}

/// A kernel's arguments, but for the addresses and the formula.
#[derive(Clone)]
pub(crate) enum Method {
    Direct(Box<HtDirectPlan>),
    Tile(Box<HtTile>),
    Join(Box<HtJoin>),
    Pick(Box<HtPick>),
    General(Box<HtGeneral>),
}

impl Plan {
    pub fn new(request: &Request, operands: &[Shape], tuning: &Tuning) -> Result<Self> {
        for Shape { layout, .. } in &operands[..request.outputs] {
            require!(
                !layout.is_rolled(),
                NeedsContiguous,
                request.name,
                "a rolled view cannot be written; roll the source the other way, or make the view contiguous first"
            );
            require!(
                !layout.may_repeat_positions(),
                OutputOverlaps,
                request.name,
                "the output, of {layout:?}, may write an element twice"
            );
        }
        let Some(problems) = lower::lower(request, operands) else {
            return Ok(Self { pieces: vec![direct::general(request.compute, operands, tuning)] });
        };
        let pieces = |problems| pieces(request, problems, tuning);
        let mut ways = Vec::new();
        if operands[0].layout.len() * operands[0].element_bytes as usize > tuning.small_bytes {
            ways.extend(join::lower(request, operands).and_then(pieces));
            ways.extend(echo::plan(&problems, tuning, pieces));
        }
        let cost = |pieces: &[Piece]| pieces.iter().map(|piece| piece.cost).sum::<f32>();
        let cheapest = pieces(problems).into_iter().chain(ways).min_by(|a, b| cost(a).total_cmp(&cost(b)));
        Ok(Self { pieces: cheapest.expect("only a join can lack a kernel") })
    }
}

/// `None` if some join has no tiling.
fn pieces(request: &Request, problems: Vec<Problem>, tuning: &Tuning) -> Option<Vec<Piece>> {
    let mut problems: Vec<Problem> = problems.into_iter().flat_map(Problem::normalised).collect();
    // Pieces of one width can share a launch.
    let widening = problems.iter().map(Problem::widening).min().unwrap_or(1);
    problems.iter_mut().for_each(|problem| problem.widen(widening));

    let parts: Vec<Problem> = problems.into_iter().flat_map(Problem::within_limits).collect();
    let tuning = if parts.len() > 1 && !parts[0].is_join() { &tuning.for_members() } else { tuning };
    // A meshgrid is one launch, whose arguments hold five tile plans among eight. Its last outputs, which have
    // the shortest rows, gain most from them.
    let may_tile = |number| !matches!(request.task, Task::Meshgrid(_)) || number + 5 >= parts.len();
    let mut pieces: Vec<Piece> = Vec::new();
    for (number, problem) in parts.iter().enumerate() {
        // The many parts of a stack are often alike, and so are their plans.
        let twin = (0..number).rev().take(RECENT_PIECES).find(|&earlier| parts[earlier].is_like(problem));
        pieces.push(match twin {
            Some(twin) => Piece { operands: problem.operands(), ..pieces[twin].clone() },
            None => {
                let piece = Piece::cheapest(problem, may_tile(number), tuning)?;
                Piece { shared: SharedPlan::new(&piece, problem, tuning), ..piece }
            }
        });
    }
    Some(pieces)
}

impl Piece {
    /// `grid` is the blocks, and the threads and shared bytes of each.
    fn new(
        compute: Compute,
        operands: Vec<(usize, isize)>,
        method: Method,
        grid: [u32; 3],
        cost: f32,
    ) -> Self {
        let [blocks, threads, shared_bytes] = grid;
        Self {
            compute,
            method,
            blocks,
            threads,
            shared_bytes,
            reserved_bytes: shared_bytes,
            operands,
            is_echo: false,
            shared: None,
            cost,
        }
    }

    fn cheapest(problem: &Problem, may_tile: bool, tuning: &Tuning) -> Option<Self> {
        if problem.is_join() {
            return tile::cheaper_than(f32::INFINITY, problem, tuning);
        }
        let direct = direct::Rows::new(problem, tuning);
        let cost = direct.cost();
        if problem.output_bytes() <= tuning.small_bytes || direct.is_ideal() {
            return Some(direct.piece(cost));
        }
        let tile = || may_tile.then(|| tile::cheaper_than(cost, problem, tuning)).flatten();
        let pick = || pick::plan(problem, tuning).filter(|piece| piece.cost < cost);
        let better = direct::periods::plan(problem, tuning).or_else(pick).or_else(tile);
        Some(better.unwrap_or_else(|| direct.piece(cost)))
    }

    pub fn kernel(&self) -> Kernel {
        match self.method {
            Method::Direct(_) => Kernel::Direct(self.compute),
            Method::Tile(_) => Kernel::Tile(self.compute),
            Method::Join(_) => Kernel::Join,
            Method::Pick(_) => Kernel::Pick,
            Method::General(_) => Kernel::General,
        }
    }
}

/// The multiplier and shift that divide numbers below 2^31 by `value`.
pub(crate) fn divisor(value: usize) -> HtDivisor {
    let shift = 31 + value.next_power_of_two().trailing_zeros();
    HtDivisor { value: value as u32, magic: (1u64 << shift).div_ceil(value as u64) as u32, shift }
}
