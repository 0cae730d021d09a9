//! Plans for the tile kernel: which tile of index space a block takes, and where that lies in shared memory.
//!
//! | File | Settles |
//! |---|---|
//! | `search` | which sizes of tile to try, and which is cheapest |
//! | `staging`, `stripes` | how each input gets into shared memory |
//! | `banks` | the swizzle |
//! | `grid` | the order of the tiles |
//! | `work` | what a tiling costs |
//! | `pack` | the kernel's arguments |

mod banks;
mod grid;
mod pack;
mod search;
mod staging;
mod stripes;
#[cfg(test)]
mod tests;
mod work;

use kernels_hip::*;
pub(super) use search::{adapted, candidates, cheaper_than};
use staging::Staging;

use super::Tuning;
use super::normalise::{MAX_ELEMENTS, MAX_STRIDE};
use super::problem::{Operand, Problem};
use super::runs::{Axes, Extents, SECTOR};

/// The most rows in a gather table. A block computes each of them, so more would cost more than the tile.
const MAX_PHASES: usize = 256;
/// The most elements to which the period of a cyclic input is repeated, to make it a whole number of vectors.
const MAX_PERIOD: usize = 512;
/// Keeps the grid times the block below 2^32, even in a launch with other members.
const MAX_TILES: usize = 1 << 22;

/// One way to cut a problem into tiles.
///
/// The output is written in runs. A run is the whole of the inner axes, which are those before `top`, times a tile's
/// stretch of `top`. To write pixels of 3 channels, axis 0 is inner, `top` is 1, and a run may be 3 x 1,024.
pub(super) struct Tiling<'a> {
    problem: &'a Problem,
    tuning: &'a Tuning,
    /// The distance between tiles along each axis.
    steps: Extents,
    /// What a block stages along each axis: the step, and along `top` the halo too.
    extents: Extents,
    top: usize,
    /// The indices of `top` that are staged before a tile's own. With them a block can write from one sector boundary
    /// to the next, so that no two blocks share a sector.
    halo: usize,
    /// A bit for each operand that is staged by elements rather than by vectors.
    by_elements: u64,
    inputs: Vec<Staging>,
    /// The arguments of a like tiling, whose ways round bank conflicts are taken over with no counting.
    precedent: Option<(&'a HtTilePlan, &'a [HtTileInput])>,
}

/// How the tiles lie along one axis, as in [`HtTileAxis`].
///
/// A seam is the index at which a rolled input wraps round to its start. No run of vectors can span it, so a tile
/// that would is taken by two blocks, one for each side.
struct Cuts {
    seam: usize,
    before_seam: usize,
    on_seam: usize,
    tiles: usize,
}

impl<'a> Tiling<'a> {
    /// `None` if the kernel cannot run it.
    fn new(
        problem: &'a Problem,
        tuning: &'a Tuning,
        steps: Extents,
        top: usize,
        has_halo: bool,
        by_elements: u64,
    ) -> Option<Self> {
        let (extents, inputs, precedent) = (steps, Vec::new(), None);
        let mut tiling =
            Self { problem, tuning, steps, extents, top, halo: 0, by_elements, inputs, precedent };
        // The kernel follows indices only for moves. It looks up one for each run, so they need an axis after `top`.
        let can_index = problem.signature.is_move() && problem.indexed_axis().is_some_and(|axis| axis > top);
        if problem.is_indexed() && !can_index
            || problem.elements() > MAX_ELEMENTS
            || problem.stored_axis(0, 0).stride > MAX_STRIDE
        {
            return None;
        }
        if has_halo {
            let overhang = SECTOR - tiling.cut_alignment();
            if overhang == 0 || tiling.is_spread() || tiling.is_whole(top) {
                return None;
            }
            tiling.halo = overhang.div_ceil(tiling.inner() * problem.width(0));
            tiling.extents[top] += tiling.halo;
        }
        let has_one_seam = |axis| {
            let mut shifts = tiling.shifts(axis);
            !tiling.is_cut_at_seam(axis)
                || shifts.next().is_none_or(|first| shifts.all(|shift| shift == first))
        };
        if !(0..problem.rank()).all(has_one_seam) {
            return None;
        }
        tiling.inputs = tiling.stage()?;
        let can_gather =
            tiling.phases() <= MAX_PHASES || tiling.inputs.iter().all(|input| input.access != HT_EACH);
        let fits = tiling.shared_bytes() <= tuning.shared_bytes && tiling.tiles() <= MAX_TILES;
        (can_gather && fits && tiling.divides_exactly()).then_some(tiling)
    }

    fn stage(&self) -> Option<Vec<Staging>> {
        let problem = self.problem;
        if !problem.is_concat() {
            let stage = |operand| match self.is_by_elements(operand) {
                true => Staging::by_stripes(self, operand, 1),
                false => Staging::by_vectors(self, operand),
            };
            return problem.staged().map(stage).collect();
        }
        if !self.is_by_elements(1) {
            return Some(vec![Staging::stacked(self)?]);
        }
        // If each tile holds all of a concat's parts, those of one layout differ only in their offset within it. They
        // then share one record in the arguments, as its sources.
        let is_in_tile =
            |operand, axis| self.is_whole(axis) || problem.axis(operand, axis).len == problem.len(axis);
        let holds_all = (0..problem.rank()).all(|axis| is_in_tile(1, axis));
        let mut operand = 1;
        let stage = |sources: &[Operand]| {
            operand += sources.len();
            Staging::by_stripes(self, operand - sources.len(), sources.len())
        };
        let alike = || problem.operands[1..].chunk_by(|a, b| holds_all && a.dims == b.dims);
        (alike().count() <= HT_CONCAT_INPUTS as usize).then(|| alike().map(stage).collect())?
    }

    fn items(&self) -> usize {
        self.problem.signature.items
    }

    fn skips_swizzle(&self, operand: usize) -> bool {
        skips_swizzle(self.problem.width(operand) as u32, self.items() as u32)
    }

    fn has_quarters(&self, operand: usize) -> bool {
        let has_own_loop = self.problem.signature.is_move() && !self.problem.is_concat();
        has_quarters(self.problem.width(operand) as u32, self.items() as u32, has_own_loop)
    }

    /// The inputs that are staged apart from each other. Those of a concat all go into the first one's memory.
    fn staged_tiles(&self) -> &[Staging] {
        if self.problem.is_concat() { &self.inputs[..1] } else { &self.inputs }
    }

    fn is_by_elements(&self, operand: usize) -> bool {
        self.by_elements >> operand & 1 != 0
    }

    fn is_whole(&self, axis: usize) -> bool {
        self.steps[axis] == self.problem.len(axis)
    }

    /// Whether the output has gaps between its elements, so that each is stored on its own.
    fn is_spread(&self) -> bool {
        self.problem.axis(0, 0).stride != self.problem.width(0) as isize
    }

    /// The rolls along an axis of the inputs that are staged by vectors. Staging by elements applies its own.
    fn shifts(&self, axis: usize) -> impl Iterator<Item = usize> {
        let by_vectors = self.problem.staged().filter(|&operand| !self.is_by_elements(operand));
        by_vectors.map(move |operand| self.problem.axis(operand, axis).shift).filter(|&shift| shift != 0)
    }

    /// Whether the axis is rolled, but needs no seam: a tile holds all of it, and the roll is applied when gathering.
    fn wraps(&self, axis: usize) -> bool {
        self.is_whole(axis) && axis != self.top && self.shifts(axis).next().is_some()
    }

    /// The part of an operand's roll that is applied when its tile is read.
    fn tile_shift(&self, operand: usize, axis: usize) -> usize {
        if !self.is_by_elements(operand) && self.wraps(axis) {
            self.problem.axis(operand, axis).shift
        } else {
            0
        }
    }

    fn is_cut_at_seam(&self, axis: usize) -> bool {
        self.extents[axis] > 1 && !self.wraps(axis)
    }

    fn cuts(&self, axis: usize) -> Cuts {
        let (len, step) = (self.problem.len(axis), self.steps[axis]);
        let tiles_up_to = |end: usize| (end + self.extents[axis] - step).div_ceil(step);
        match self.shifts(axis).next().filter(|_| self.is_cut_at_seam(axis)) {
            None => Cuts { seam: len, before_seam: tiles_up_to(len), on_seam: 0, tiles: tiles_up_to(len) },
            Some(shift) => {
                let (seam, before_seam) = (len - shift, tiles_up_to(len - shift));
                let on_seam = before_seam - seam / step;
                Cuts { seam, before_seam, on_seam, tiles: tiles_up_to(len) + on_seam }
            }
        }
    }

    fn tiles(&self) -> usize {
        (0..self.problem.rank()).map(|axis| self.cuts(axis).tiles).product()
    }

    /// The elements in the axes before `top`.
    fn inner(&self) -> usize {
        self.steps[..self.top].iter().product()
    }

    /// The elements after which a cyclic input repeats, such as a bias on 3 channels. It is a multiple of the inner
    /// axes. If that keeps it short it is also a multiple of a thread's items, so that reads stay aligned.
    fn period(&self) -> usize {
        let aligned = self.inner() * (self.items() >> self.inner().trailing_zeros()).max(1);
        if aligned <= MAX_PERIOD { aligned } else { self.inner() }
    }

    /// A phase is the index within the inner axes at which a vector starts, and each needs a row of the gather table.
    /// With one long inner axis, vectors that end within it all have the same pattern, and share the first row.
    fn plain_phases(&self) -> usize {
        if self.top == 1 && !self.wraps(0) { self.inner().saturating_sub(self.items()) } else { 0 }
    }

    /// The rows of a gather table.
    fn phases(&self) -> usize {
        (self.inner() - self.plain_phases()) / self.phase_step()
    }

    /// Vectors start only at multiples of this phase.
    fn phase_step(&self) -> usize {
        let alignment = if self.is_spread() { 1 } else { self.cut_alignment() / self.problem.width(0) };
        1 << (alignment | self.items() | self.inner()).trailing_zeros()
    }

    /// The alignment of the addresses at which the output's runs are cut between tiles, up to a sector.
    fn cut_alignment(&self) -> usize {
        let stride = |axis| self.problem.axis(0, axis).stride;
        let between_tiles =
            if self.is_whole(self.top) { 0 } else { stride(self.top) * self.steps[self.top] as isize };
        let outer = (self.top + 1..self.problem.rank()).map(stride);
        self.problem.operands[0].alignment_with(outer.chain([between_tiles])).min(SECTOR)
    }

    /// The axes that number the output's runs. Those along which runs are near in the first input come first, so
    /// that neighbouring threads gather from the same words of shared memory.
    fn row_axes(&self) -> Axes {
        let mut axes: Axes =
            (self.top + 1..self.problem.rank()).filter(|&axis| self.steps[axis] > 1).collect();
        let input_stride = |axis| {
            self.problem.staged().next().map(|operand| self.problem.axis(operand, axis).stride.unsigned_abs())
        };
        axes.sort_by_key(|&axis| input_stride(axis));
        axes
    }

    /// The output's runs in one tile.
    fn runs(&self) -> usize {
        self.steps[self.top + 1..].iter().product()
    }

    fn vectors_per_run(&self) -> usize {
        let (elements, width) = (self.inner() * self.steps[self.top], self.problem.width(0));
        if self.is_spread() {
            return elements.div_ceil(self.items()).max(2);
        }
        // Vectors count from the sector in which the run starts. A seam may lie anywhere in one.
        let has_seam = self.cuts(self.top).seam < self.problem.len(self.top);
        let start_alignment = if has_seam { width } else { self.cut_alignment() };
        let overhang = if self.halo > 0 { 0 } else { SECTOR - start_alignment };
        (elements * width + overhang).next_multiple_of(SECTOR) / (self.items() * width)
    }

    /// The distance between a vector's elements.
    fn spread(&self) -> usize {
        if self.is_spread() { self.vectors_per_run() } else { 1 }
    }

    /// Whether an input is gathered through a table. With no inner axes its elements are evenly spaced, and need none.
    fn has_table(&self, input: &Staging) -> bool {
        input.access == HT_EACH && self.top > 0
    }

    /// Whether each [`HtShortDivisor`] is exact for the numbers that it is given.
    fn divides_exactly(&self) -> bool {
        let vectors = self.vectors_per_run();
        let elements = vectors * self.items();
        let is_exact = |input: &Staging| {
            let width = self.problem.width(input.operand);
            (!self.has_table(input) || elements * self.inner() < 1 << 32)
                && (!input.is_cyclic || elements * self.period() * width * width < 1 << 32)
        };
        elements.max(self.runs() * vectors) * vectors < 1 << 32 && self.inputs.iter().all(is_exact)
    }

    /// The size of a gather table. A word holds two 16-bit offsets.
    fn gather_words(&self) -> usize {
        self.phases() * self.items().div_ceil(2)
    }
}
