//! Which axes a thread's items lie along, how that lets it reach each operand, and what that costs.

use kernels_hip::*;
use smallvec::SmallVec;

use super::instructions::Spread;
use super::space::{Axis, MOST_COUNTED, Space};
use crate::plan::runs::{LINE, SECTOR, VECTOR, units_touched};

pub(super) const ITEMS: usize = HT_VECTOR_ITEMS as usize;
pub(super) const LANES: usize = HT_SHUFFLE_LANES as usize;

/// A thread has `vectors` vectors that lie along one axis, and follow each other along the same or another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub vectors: usize,
    pub vector_axis: usize,
    pub unrolled_axis: usize,
    /// How many neighbouring threads share a stretch of the vector axis. It is a power of two, as is `patch`.
    pub run: usize,
    /// Whether they take turns item by item, which keeps single-item accesses close together.
    pub is_striped: bool,
    /// If it is more than 1, that many runs lie side by side along the unrolled axis. A block then has a patch
    /// that is long both ways, as operands that are transposed to each other need.
    pub patch: usize,
}

/// One digit of one of a thread's two numbers.
#[derive(Clone, Copy)]
pub(super) struct Digit {
    pub axis: usize,
    pub count: usize,
    /// The indices to one unit of it.
    pub scale: usize,
}

/// The digits of a number, starting with the least significant.
pub(super) type Digits = SmallVec<[Digit; 8]>;

/// How many values a number has.
pub(super) fn values(digits: &Digits) -> usize {
    digits.iter().fold(1, |product, digit| product.saturating_mul(digit.count))
}

impl Tiling {
    /// The tilings that are worth pricing. Of two that cost the same, the earlier is better.
    pub fn candidates(space: &Space, vectors: usize) -> Vec<Self> {
        let (rank, first_reduced) = (space.axes.len(), space.first_reduced());
        let plain = |vector_axis, unrolled_axis, run| Self {
            vectors,
            vector_axis,
            unrolled_axis,
            run,
            is_striped: false,
            patch: 1,
        };
        let runs = || (0..=LANES.ilog2()).rev().map(|shift| 1 << shift);
        let mut tilings = Vec::new();
        if let Some(row) = space.axes.get(first_reduced) {
            // A thread's items must be subtrees of the sums, which leaves little choice.
            tilings.extend(runs().map(|run| plain(first_reduced, first_reduced, run)));
            if vectors == HT_THREAD_VECTORS as usize && row.len <= HT_SHORT_VECTORS as usize * ITEMS {
                tilings.push(Self {
                    vectors: HT_SHORT_VECTORS as usize,
                    ..plain(first_reduced, first_reduced, 1)
                });
            }
            let covering = row.len.div_ceil(ITEMS).next_power_of_two();
            if first_reduced + 1 < rank && covering <= LANES {
                tilings.push(plain(first_reduced, first_reduced + 1, covering));
            }
        }

        // The two innermost kept axes, those that are innermost for some operand, and the longest.
        let longest = (0..first_reduced).max_by_key(|&a| space.axes[a].len);
        let innermost = space.stored().filter_map(|operand| space.innermost(operand));
        let mut axes: Vec<usize> = [0, 1].into_iter().chain(innermost).chain(longest).collect();
        axes.retain(|&a| a < first_reduced);
        axes.sort_unstable();
        axes.dedup();
        let unrolled_axes = if first_reduced < rank { vec![first_reduced] } else { axes.clone() };
        for &a in &axes {
            for &u in &unrolled_axes {
                if u == a {
                    tilings.extend(runs().map(|run| plain(a, a, run)));
                } else {
                    tilings.extend([1, 8].map(|run| plain(a, u, run)));
                }
                tilings.extend([LANES, 8].map(|run| Self { is_striped: true, ..plain(a, u, run) }));
                if u != a && u < first_reduced {
                    for (run, patch) in [(8, 16), (16, 8), (8, 4), (4, 8)] {
                        tilings.extend([false, true].map(|is_striped| Self {
                            patch,
                            is_striped,
                            ..plain(a, u, run)
                        }));
                    }
                }
            }
        }
        tilings
    }

    /// Those with `HT_ROWS_STACKED`, which pays only where the rows share an operand, or take turns in one.
    pub fn stacked(space: &Space) -> impl Iterator<Item = Self> {
        let (vector_axis, vectors) = (space.first_reduced(), HT_ROWS_STACKED as usize);
        (0..vector_axis.min(2)).filter_map(move |unrolled_axis| {
            let (row, kept) = (space.axes.get(vector_axis)?, &space.axes[unrolled_axis]);
            let is_close =
                |k: usize| row.stride(k) != 0 && kept.stride(k).unsigned_abs() <= space.operands[k].width;
            // Each of four lanes takes one of the rows' totals.
            let run = row.len.div_ceil(ITEMS).clamp(vectors, LANES).next_power_of_two();
            let tiling = Self { vectors, vector_axis, unrolled_axis, run, is_striped: false, patch: 1 };
            (kept.len > 1 && space.of_items().any(is_close)).then_some(tiling)
        })
    }

    /// Those with `HT_SCOPE_LONG`. A run of four loads half a cache line, which is worth it only on ragged rows.
    pub fn long(space: &Space) -> impl Iterator<Item = Self> {
        Self::candidates(space, HT_LONG_VECTORS as usize).into_iter().filter(|tiling| {
            (tiling.lanes(space) != 4 || tiling.is_ragged(space)) && tiling.scope(space) & HT_SCOPE_KNOWN != 0
        })
    }

    /// Whether rows lie along the vectors, and end in a short one.
    fn is_ragged(&self, space: &Space) -> bool {
        self.is_along_rows(space) && self.short_vectors(space) != 0
    }

    /// Whether the rows of a reduction lie along the vectors.
    pub fn is_along_rows(&self, space: &Space) -> bool {
        space.axes[self.vector_axis].is_reduced
    }

    /// As in [`HtExpressionHeader`].
    pub fn thread_rows(&self, space: &Space) -> usize {
        match (self.is_along_rows(space), space.axes[self.unrolled_axis].is_reduced) {
            (false, false) => 0,
            (true, true) => HT_ROWS_ALONG as usize,
            (true, false) => HT_ROWS_STACKED as usize,
            (false, true) => HT_ROWS_ACROSS as usize,
        }
    }

    pub fn is_stacked(&self, space: &Space) -> bool {
        self.thread_rows(space) == HT_ROWS_STACKED as usize
    }

    /// Whether the narrow interpreter has it.
    pub fn is_interpretable(&self, space: &Space) -> bool {
        self.vectors == HT_THREAD_VECTORS as usize && !self.is_stacked(space)
    }

    /// Whether it is for the wide interpreter.
    pub fn is_wide(&self) -> bool {
        self.vectors == 1
    }

    /// The neighbouring threads whose stages take turns, in an interpreter.
    pub fn interleaved_stages(&self) -> usize {
        if self.is_wide() { 1 } else { LANES }
    }

    pub fn item_step(&self) -> usize {
        if self.is_striped { self.run } else { 1 }
    }

    /// The indices from one of a thread's vectors to the next, along the unrolled axis.
    pub fn vector_step(&self) -> usize {
        if self.unrolled_axis == self.vector_axis { self.run * ITEMS } else { 1 }
    }

    /// The threads of a row that combine their values by shuffles.
    pub fn lanes(&self, space: &Space) -> usize {
        if self.is_along_rows(space) { self.run } else { 1 }
    }

    /// The axes of [`HtThreadLayout`]. The second is reduced if the unrolled axis is, and the others never.
    pub fn inner_axes(&self, space: &Space) -> [Option<usize>; HT_INNER_AXES as usize] {
        let others = || (0..space.axes.len()).filter(|&a| a != self.vector_axis);
        let second = match self.unrolled_axis == self.vector_axis {
            true => others()
                .find(|&a| space.axes[a].is_reduced == self.is_along_rows(space))
                .filter(|&a| space.axes[a].has_short_strides(1)),
            false => Some(self.unrolled_axis),
        };
        let is_simple = |axis: &Axis| {
            !axis.is_reduced && axis.has_short_strides(1) && axis.dims.iter().all(|dim| dim.shift == 0)
        };
        let mut rest = others().filter(|&a| Some(a) != second && is_simple(&space.axes[a]));
        [Some(self.vector_axis), second, rest.next(), rest.next()]
    }

    pub fn outer_axes<'a>(&self, space: &'a Space) -> impl Iterator<Item = usize> + Clone + use<'a> {
        let inner = self.inner_axes(space);
        (0..space.axes.len()).filter(move |&a| !inner.contains(&Some(a)) && space.axes[a].len != 1)
    }

    /// The less significant of an axis's two digits.
    pub fn low_digit(&self, axis: usize) -> Digit {
        let (count, scale) = match axis {
            _ if axis == self.vector_axis => (self.run, if self.is_striped { 1 } else { ITEMS }),
            _ if axis == self.unrolled_axis => (self.patch, self.vectors),
            _ => (1, 1),
        };
        Digit { axis, count, scale }
    }

    pub fn high_digit(&self, space: &Space, axis: usize) -> Digit {
        let vectors = if axis == self.unrolled_axis { self.vectors } else { 1 };
        let scale = self.low_digit(axis).count * vectors * if axis == self.vector_axis { ITEMS } else { 1 };
        let count = space.axes[axis].len.div_ceil(scale).max(1);
        // In the tree of a sum, each reduced axis is as long as a power of two.
        let is_padded = space.axes[axis].is_reduced && axis + 1 < space.axes.len();
        Digit { axis, count: if is_padded { count.next_power_of_two() } else { count }, scale }
    }

    /// The digits of the number that counts rows, and of the one that counts within a row. `None` if either number
    /// is too large.
    pub fn numbers(&self, space: &Space) -> Option<[Digits; 2]> {
        let inner = self.inner_axes(space).into_iter().flatten();
        let high = inner.clone().chain(self.outer_axes(space)).map(|a| self.high_digit(space, a));
        let digits = inner.map(|a| self.low_digit(a)).chain(high);
        let (reduced, kept) = digits.partition(|digit| space.axes[digit.axis].is_reduced);
        // The rest is room for rounding up to whole blocks and chunks.
        let fit = values(&kept) <= MOST_COUNTED - HT_EXPRESSION_THREADS as usize
            && values(&reduced) <= MOST_COUNTED;
        fit.then_some([kept, reduced])
    }

    pub fn reach(&self, space: &Space, operand: usize) -> HtReach {
        let own = &space.operands[operand];
        let (along, width) = (&space.axes[self.vector_axis], own.width as isize);
        let is_rolled =
            self.inner_axes(space)[..2].iter().flatten().any(|&a| space.axes[a].is_rolled(operand));
        // Whether `items` are aligned wherever they start, given that they lie along the axes `packed`.
        let are_aligned = |items: usize, packed: &[usize]| {
            let others = (0..space.axes.len()).filter(|a| !packed.contains(a));
            let bits = others.fold(own.alignment as isize, |bits, a| bits | space.axes[a].stride(operand));
            !is_rolled && bits % (items * own.width).clamp(1, VECTOR) as isize == 0
        };
        let stride = along.stride(operand) * self.item_step() as isize;
        let unrolled = &space.axes[self.unrolled_axis];
        let is_across = self.vectors == HT_THREAD_VECTORS as usize
            && self.unrolled_axis != self.vector_axis
            && unrolled.stride(operand) == width;
        // A thread with a short vector takes all its items singly, so short vectors must be rare. A row that ends in one
        // is seldom aligned, and is reached alike if it is.
        let has_whole_vectors =
            along.len.is_multiple_of(ITEMS) || !along.is_reduced && along.len > 32 * LANES * ITEMS;

        if stride == 0 && !is_rolled {
            HT_REACH_SPLATS
        } else if stride == width && are_aligned(ITEMS, &[self.vector_axis]) && has_whole_vectors {
            HT_REACH_VECTORS
        } else if stride == width && own.is_output {
            HT_REACH_TOGETHER
        } else if stride.abs() == width && !own.is_output {
            HT_REACH_SHIFTED
        } else if is_across
            && unrolled.len >= self.vectors
            && are_aligned(self.vectors, &[self.unrolled_axis])
        {
            HT_REACH_TRANSPOSED
        } else if is_across
            && (2..=3).contains(&unrolled.len)
            && stride == unrolled.len as isize * width
            && are_aligned(ITEMS, &[self.vector_axis, self.unrolled_axis])
        {
            if unrolled.len == 2 { HT_REACH_PAIRS } else { HT_REACH_TRIPLES }
        } else {
            HT_REACH_EACH
        }
    }

    pub fn spread(&self, space: &Space, operand: usize) -> Spread {
        match [self.vector_axis, self.unrolled_axis].map(|a| space.axes[a].stride(operand)) {
            [0, 0] => Spread::Uniform,
            [_, 0] => Spread::Vector,
            _ => Spread::Items,
        }
    }

    /// What a kernel of `HT_SCOPE_KNOWN` may be told of an operand, if anything.
    pub fn way(&self, space: &Space, operand: usize) -> Option<u32> {
        let is_output = space.operands[operand].is_output;
        let is_repeated = !is_output && self.spread(space, operand) != Spread::Items;
        match self.reach(space, operand) {
            _ if space.axes.iter().any(|axis| axis.len == 0 || axis.is_rolled(operand)) => None,
            HT_REACH_EACH => None,
            HT_REACH_SPLATS if is_output => None,
            HT_REACH_SHIFTED if space.axes[self.vector_axis].stride(operand) < 0 => None,
            reach => Some(reach + u32::from(is_repeated) * HT_WAY_REPEATED),
        }
    }

    /// As in [`HtThreadLayout`].
    pub fn most_vectors(&self, space: &Space) -> usize {
        space.axes[self.unrolled_axis].len.div_ceil(self.vector_step()).min(self.vectors)
    }

    /// As in [`HtThreadLayout`], where rows lie along the vectors.
    pub fn short_vectors(&self, space: &Space) -> u32 {
        match space.axes[self.vector_axis].len {
            len if len.is_multiple_of(ITEMS) => 0,
            len if self.unrolled_axis == self.vector_axis => 1 << (len / self.vector_step() % self.vectors),
            _ => u32::MAX,
        }
    }

    /// As in `HT_SCOPE_FULL`.
    fn is_full(&self, space: &Space) -> bool {
        let fills = |a: usize| space.axes[a].len.is_multiple_of(self.high_digit(space, a).scale);
        let is_interleaved = |k| matches!(self.way(space, k), Some(HT_REACH_PAIRS | HT_REACH_TRIPLES));
        let has_room = |k| k < (u64::BITS / HT_WAY_BITS) as usize;
        fills(self.vector_axis)
            && (fills(self.unrolled_axis) || space.of_items().any(|k| has_room(k) && is_interleaved(k)))
    }

    /// The narrowest scope that has it, but for what depends on the sharing.
    pub fn scope(&self, space: &Space) -> HtScope {
        let flags = [
            (HT_SCOPE_KNOWN, space.of_items().all(|operand| self.way(space, operand).is_some())),
            (HT_SCOPE_WHOLE, !self.is_striped && space.axes[self.vector_axis].len.is_multiple_of(ITEMS)),
            (HT_SCOPE_FULL, self.is_full(space)),
            (HT_SCOPE_WAVES, self.lanes(space) == LANES),
            (HT_SCOPE_INNER, self.outer_axes(space).count() == 0),
            (HT_SCOPE_SHORT, self.vectors == HT_SHORT_VECTORS as usize),
            (HT_SCOPE_LONG, self.vectors == HT_LONG_VECTORS as usize),
        ];
        flags.into_iter().map(|(flag, holds)| if holds { flag } else { 0 }).sum()
    }

    /// The instructions in which a thread combines its total with those of the others of its row.
    fn exchange_cost(&self, space: &Space, row_threads: usize) -> f32 {
        const BY_SHUFFLES: f32 = 20.0;
        /// Each level of the tree that shuffles cannot take.
        const THROUGH_MEMORY: f32 = 15.0;
        /// Stacked rows have four times the threads, and so larger blocks, or more of them.
        const STACKING: f32 = 15.0;
        let (lanes, threads) = (self.lanes(space), row_threads.min(HT_EXPRESSION_THREADS as usize));
        let of_groups = match threads.div_ceil(lanes) {
            _ if !self.is_along_rows(space) => 0.0,
            ..=1 => 0.0,
            groups if groups <= lanes || (groups * lanes).is_multiple_of(LANES) => BY_SHUFFLES,
            groups => THROUGH_MEMORY * (groups as f32).log2().ceil(),
        };
        let stacking = if self.is_stacked(space) { STACKING } else { 0.0 };
        of_groups + stacking + BY_SHUFFLES.min(8.0 * lanes.ilog2() as f32)
    }

    /// In instructions of all the threads together; `None` if its numbers are too large. `work` is about how many
    /// the program takes for an item.
    pub fn cost(&self, space: &Space, work: f32) -> Option<f32> {
        /// A unit issues four instructions in the time that it takes to look up one cache line, or to write one sector.
        const ISSUED_MEANWHILE: f32 = 4.0;
        /// How much longer the cache takes over a sector of which half or less is written.
        const PER_PARTIAL_SECTOR: f32 = 2.0;
        /// Finding its items, for every thread; and finding an operand, along each outer axis.
        const PER_THREAD: f32 = 80.0;
        const PER_OUTER_AXIS: f32 = 15.0;

        let steps = [(self.vector_axis, self.item_step()), (self.unrolled_axis, self.vector_step())];
        if !self.is_wide() && !steps.iter().all(|&(a, step)| space.axes[a].has_short_strides(step)) {
            return None;
        }
        let [kept, reduced] = self.numbers(space)?;
        let (first, then) = if self.is_along_rows(space) { (&reduced, &kept) } else { (&kept, &reduced) };
        let (vectors, items) = (self.vectors as f32, (self.vectors * ITEMS) as f32);
        // A ragged row has edges to look out for, and a long thread skips the vectors beyond them.
        let per_thread = if self.is_ragged(space) { 2.0 * PER_THREAD } else { PER_THREAD };
        let skips = self.is_ragged(space) && self.vectors == HT_LONG_VECTORS as usize;
        let worked = if skips { (self.most_vectors(space) * ITEMS) as f32 } else { items };
        let mut each = per_thread + work * worked + self.exchange_cost(space, values(&reduced));
        for operand in space.of_items() {
            let pieces = |items: usize| (items * space.operands[operand].width).div_ceil(VECTOR) as f32;
            // A thread's packed stretches, the items in each, and its other instructions for an item.
            let (stretches, length, instructions) = match self.reach(space, operand) {
                HT_REACH_VECTORS if self.spread(space, operand) == Spread::Vector => (1.0, ITEMS, 0.0),
                HT_REACH_VECTORS => (vectors, ITEMS, 0.0),
                HT_REACH_SPLATS => (vectors, 1, 0.5),
                HT_REACH_SHIFTED => (2.0 * vectors, ITEMS, 3.0),
                HT_REACH_TOGETHER => {
                    // Each stretch has two ragged ends, which the run stores singly.
                    let stretches = if self.unrolled_axis == self.vector_axis { 1.0 } else { vectors };
                    (vectors, ITEMS, 1.5 + stretches * (1.0 + 4.0 / self.run as f32))
                }
                HT_REACH_TRANSPOSED => (ITEMS as f32, self.vectors, 1.0),
                HT_REACH_PAIRS | HT_REACH_TRIPLES => (vectors, ITEMS, 1.0),
                _ => (items, 1, 8.0),
            };
            let apart = |digit: &Digit| {
                space.axes[digit.axis].stride(operand).unsigned_abs().saturating_mul(digit.scale)
            };
            let lanes = first
                .iter()
                .chain(then)
                .filter(|digit| digit.count > 1)
                .map(|digit| (apart(digit), digit.count));
            let own = &space.operands[operand];
            let mut units = units_touched(if own.is_output { SECTOR } else { LINE }, lanes);
            if own.is_output && (2 * LANES * length * own.width) as f32 <= units * SECTOR as f32 {
                units *= PER_PARTIAL_SECTOR;
            }
            each += stretches * (pieces(length) + ISSUED_MEANWHILE * units) + instructions * items;
            each += PER_OUTER_AXIS * self.outer_axes(space).count() as f32;
        }
        Some(each * values(&kept) as f32 * values(&reduced) as f32)
    }
}
