//! Which axes a thread's items lie along, how that lets it reach each operand, and which such choice is cheapest.

use kernels_hip::*;
use smallvec::SmallVec;

use super::space::{MOST_COUNTED, Space};
use crate::plan::runs::{LINE, SECTOR, units_touched};

pub(super) const ITEMS: usize = HT_VECTOR_ITEMS as usize;
const LANES: usize = HT_SHUFFLE_LANES as usize;

/// A thread has `vectors` vectors that lie along one axis, and follow each other along the same or another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub vectors: usize,
    pub vector_axis: usize,
    pub unrolled_axis: usize,
    /// How many neighbouring threads share a stretch of the vector axis.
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
    /// The product of the counts of the digits before it.
    pub inner: usize,
}

/// The digits of the number that counts rows, and of the one that counts within a row. Each starts with its
/// least significant.
pub(super) struct Numbering {
    pub kept: SmallVec<[Digit; 8]>,
    pub reduced: SmallVec<[Digit; 8]>,
}

impl Numbering {
    /// How many values a number has.
    pub fn count(digits: &[Digit]) -> usize {
        digits.last().map_or(1, |last| last.inner.saturating_mul(last.count))
    }

    pub fn is_countable(&self) -> bool {
        // The rest is room for rounding up to whole blocks and chunks.
        Self::count(&self.kept) <= MOST_COUNTED - HT_MAX_THREADS as usize
            && Self::count(&self.reduced) <= MOST_COUNTED
    }
}

impl Tiling {
    /// The cheapest that can be counted. `work` is about how many instructions the program takes for an item.
    pub fn cheapest(space: &Space, vectors: usize, work: f32) -> Option<Self> {
        let priced = candidates(space, vectors)
            .into_iter()
            .filter_map(|tiling| Some((tiling, tiling.cost(space, work)?)));
        priced.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(tiling, _)| tiling)
    }

    /// Whether the rows of a reduction lie along the vectors.
    pub fn is_along_rows(&self, space: &Space) -> bool {
        space.axes[self.vector_axis].is_reduced
    }

    pub fn item_step(&self) -> usize {
        if self.is_striped { self.run } else { 1 }
    }

    /// The indices from one of a thread's vectors to the next, along the unrolled axis.
    pub fn vector_step(&self) -> usize {
        if self.unrolled_axis == self.vector_axis { self.run * ITEMS } else { 1 }
    }

    /// The threads of a row whose items come before a thread's second vector, in the tree of a sum.
    pub fn lanes(&self, space: &Space) -> usize {
        match self.is_along_rows(space) {
            false => 1,
            true if self.unrolled_axis == self.vector_axis => self.run,
            true => space.axes[self.vector_axis].len.div_ceil(ITEMS).next_power_of_two(),
        }
    }

    pub fn numbering(&self, space: &Space) -> Numbering {
        let unrolled = |a: usize| if a == self.unrolled_axis { self.vectors } else { 1 };
        let low = |a: usize| match a {
            _ if a == self.vector_axis => (self.run, if self.is_striped { 1 } else { ITEMS }),
            _ if a == self.unrolled_axis => (self.patch, self.vectors),
            _ => (1, 1),
        };
        let mut numbering = Numbering { kept: SmallVec::new(), reduced: SmallVec::new() };
        let mut push = |axis: usize, (count, scale): (usize, usize)| {
            let digits =
                if space.axes[axis].is_reduced { &mut numbering.reduced } else { &mut numbering.kept };
            digits.push(Digit { axis, count, scale, inner: Numbering::count(digits) });
        };
        if self.patch > 1 {
            [self.vector_axis, self.unrolled_axis].into_iter().for_each(|a| push(a, low(a)));
        }
        for (a, axis) in space.axes.iter().enumerate() {
            if self.patch == 1 && low(a).0 > 1 {
                push(a, low(a));
            }
            let scale = low(a).0 * unrolled(a) * if a == self.vector_axis { ITEMS } else { 1 };
            let count = axis.len.div_ceil(scale).max(1);
            // In the tree of a sum, each reduced axis is as long as a power of two.
            let is_padded = axis.is_reduced && a + 1 < space.axes.len();
            push(a, (if is_padded { count.next_power_of_two() } else { count }, scale));
        }
        numbering
    }

    /// The second of the kernel's two inner axes.
    pub fn second_axis(&self, space: &Space) -> Option<usize> {
        let others = (0..space.axes.len()).filter(|&a| a != self.vector_axis);
        let longest = || others.max_by_key(|&a| space.axes[a].len.wrapping_sub(1));
        if self.unrolled_axis == self.vector_axis { longest() } else { Some(self.unrolled_axis) }
    }

    pub fn reach(&self, space: &Space, operand: usize) -> HtReach {
        let own = &space.operands[operand];
        let (along, width) = (&space.axes[self.vector_axis], own.width as isize);
        let second = self.second_axis(space).map(|a| &space.axes[a]);
        let is_rolled = along.is_rolled(operand) || second.is_some_and(|axis| axis.is_rolled(operand));
        // Whether `items` are aligned wherever they start, given that they lie along the axes `packed`.
        let are_aligned = |items: usize, packed: &[usize]| {
            let others = (0..space.axes.len()).filter(|a| !packed.contains(a));
            let bits = others.fold(own.alignment as isize, |bits, a| bits | space.axes[a].stride(operand));
            !is_rolled && bits % (items * own.width).clamp(1, HT_VECTOR_BYTES as usize) as isize == 0
        };
        let stride = along.stride(operand) * self.item_step() as isize;
        let unrolled = &space.axes[self.unrolled_axis];
        let is_across =
            self.vectors > 1 && self.unrolled_axis != self.vector_axis && unrolled.stride(operand) == width;
        // A thread with a short vector takes all its items singly, so short vectors must be rare.
        let has_whole_vectors = along.len.is_multiple_of(ITEMS) || along.len > 32 * LANES * ITEMS;

        if stride == 0 && !is_rolled {
            HT_REACH_SPLATS
        } else if stride == width
            && are_aligned(ITEMS, &[self.vector_axis])
            && (has_whole_vectors || own.is_output)
        {
            HT_REACH_VECTORS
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
            HT_REACH_INTERLEAVED
        } else {
            HT_REACH_EACH
        }
    }

    /// In instructions of one thread; `None` if its numbers are too large.
    fn cost(&self, space: &Space, work: f32) -> Option<f32> {
        /// A unit issues four instructions in the time that it takes to look up one cache line, or to write one sector.
        const ISSUED_MEANWHILE: f32 = 4.0;
        /// Finding its items, for every thread; and finding an operand, along each outer axis.
        const PER_THREAD: f32 = 80.0;
        const PER_OUTER_AXIS: f32 = 15.0;

        let numbering = Some(self.numbering(space)).filter(Numbering::is_countable)?;
        let (first, then) = match self.is_along_rows(space) {
            true => (&numbering.reduced, &numbering.kept),
            false => (&numbering.kept, &numbering.reduced),
        };
        let (vectors, items) = (self.vectors as f32, (self.vectors * ITEMS) as f32);
        let mut each = PER_THREAD + work * items + 2.0 * vectors * self.lanes(space).ilog2() as f32;
        for operand in space
            .stored()
            .filter(|&operand| !(space.operands[operand].is_output && space.is_of_rows(operand)))
        {
            let pieces = |items: usize| {
                (items * space.operands[operand].width).div_ceil(HT_VECTOR_BYTES as usize) as f32
            };
            // A thread's loads or stores, and its other instructions for an item.
            let (accesses, instructions) = match self.reach(space, operand) {
                HT_REACH_VECTORS => (vectors * pieces(ITEMS), 0.0),
                HT_REACH_SPLATS => (vectors, 0.5),
                HT_REACH_SHIFTED => (vectors * (pieces(ITEMS) + 1.0), 3.0),
                HT_REACH_TRANSPOSED => (ITEMS as f32 * pieces(self.vectors), 1.0),
                HT_REACH_INTERLEAVED => (vectors * pieces(ITEMS), 1.0),
                _ => (items, 7.0),
            };
            let lanes = first.iter().chain(then).map(|digit| {
                (
                    space.axes[digit.axis].stride(operand).unsigned_abs().saturating_mul(digit.scale),
                    digit.count,
                )
            });
            let unit = if space.operands[operand].is_output { SECTOR } else { LINE };
            each += accesses * (1.0 + ISSUED_MEANWHILE * units_touched(unit, lanes)) + instructions * items;
            each += PER_OUTER_AXIS * space.axes.len().saturating_sub(2) as f32;
        }
        Some(each * Numbering::count(&numbering.kept) as f32 * Numbering::count(&numbering.reduced) as f32)
    }
}

/// The tilings that are worth pricing. Of two that cost the same, the earlier is better.
fn candidates(space: &Space, vectors: usize) -> Vec<Tiling> {
    let (rank, first_reduced) = (space.axes.len(), space.first_reduced());
    let plain = |vector_axis, unrolled_axis, run| Tiling {
        vectors,
        vector_axis,
        unrolled_axis,
        run,
        is_striped: false,
        patch: 1,
    };
    let runs = || (0..=LANES.ilog2()).rev().map(|shift| 1 << shift);
    let mut tilings = Vec::new();
    if first_reduced < rank {
        // A thread's items must be a subtree of the sum, which leaves little choice.
        tilings.extend(runs().map(|run| plain(first_reduced, first_reduced, run)));
        if first_reduced + 1 < rank && space.axes[first_reduced].len <= LANES * ITEMS {
            tilings.push(plain(first_reduced, first_reduced + 1, 1));
        }
    }

    // The two innermost kept axes, those that are innermost for some operand, and the longest.
    let longest = (0..first_reduced).max_by_key(|&a| space.axes[a].len);
    let mut axes: Vec<usize> =
        [0, 1].into_iter().chain(space.stored().filter_map(|k| space.innermost(k))).chain(longest).collect();
    axes.retain(|&a| a < first_reduced);
    axes.sort_unstable();
    axes.dedup();
    for &a in &axes {
        let others = if first_reduced < rank { &[first_reduced][..] } else { &axes };
        for &u in others {
            if u == a {
                tilings.extend(runs().map(|run| plain(a, a, run)));
            } else {
                tilings.push(plain(a, u, 1));
            }
            for run in [LANES, 8] {
                tilings.push(Tiling { is_striped: true, ..plain(a, u, run) });
            }
            if u != a && u < first_reduced {
                let patches = [(8, 16), (16, 8), (8, 4), (4, 8)]
                    .map(|(run, patch)| Tiling { patch, ..plain(a, u, run) });
                tilings.extend(
                    patches.into_iter().flat_map(|tiling| [tiling, Tiling { is_striped: true, ..tiling }]),
                );
            }
        }
    }
    tilings
}
