//! How the rows of a reduction are shared among threads, iterations and blocks. None of this can change a result.

use kernels_hip::*;

use super::tiling::ITEMS;
use crate::plan::Tuning;

const LANES: usize = HT_SHUFFLE_LANES as usize;
/// Blocks are filled up to this with further rows. Smaller blocks free their registers sooner.
const USUAL_THREADS: usize = 128;
/// Work is spread until it fills the device this many times, so that the last blocks end at about the same time.
const FILLINGS: usize = 4;
/// A thread takes up to this many iterations rather than have another launch, which costs about as long.
const ITERATIONS_PER_LAUNCH: usize = 4;
/// More iterations than this would save little more of a row's fixed costs, and take deeper stacks.
const AMPLE_ITERATIONS: usize = 16;

/// What there is to share.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    /// The kept numbers: rows, or vectors of neighbouring rows.
    pub count: usize,
    /// The threads that exchange values by shuffles, and how many iterations such a group would need for a row.
    pub lanes: usize,
    pub turns: usize,
    pub vectors: usize,
    pub is_along_vectors: bool,
    /// Whether the program goes over a row more than once, and so gains by keeping it in the threads.
    pub is_revisited: bool,
    /// Whether there may be a workspace, which several blocks to a row need.
    pub may_split: bool,
}

/// The fields are those of [`HtThreadLayout`].
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    pub kept_lanes: usize,
    pub kept_per_block: usize,
    pub lanes: usize,
    pub groups: usize,
    pub iterations: usize,
    pub partial_iterations: usize,
    pub chunks: usize,
}

impl Sharing {
    /// For an expression with no reduction.
    pub fn none(most_threads: usize) -> Self {
        let kept_per_block = USUAL_THREADS.min(most_threads);
        Self {
            kept_lanes: 1,
            kept_per_block,
            lanes: 1,
            groups: 1,
            iterations: 1,
            partial_iterations: 1,
            chunks: 1,
        }
    }

    /// `most_threads` is a power of two, and at least `rows.lanes`.
    pub fn new(rows: Rows, most_threads: usize, tuning: &Tuning) -> Self {
        let Rows { count, lanes, turns, .. } = rows;
        // Across the vectors, neighbouring threads take neighbouring rows. Four make a 64-byte burst of halves.
        let side_by_side =
            |most: usize| if rows.is_along_vectors { 1 } else { most.min(count).min(most_threads) };
        let mut kept_lanes = side_by_side(LANES);
        if rows.is_revisited && turns * side_by_side(4) * lanes <= most_threads {
            kept_lanes = side_by_side(LANES.min(1 << (most_threads / turns).ilog2()));
        }
        let most_groups = 1 << (most_threads / lanes / kept_lanes).ilog2();
        let resident_threads = tuning.units.count * tuning.units.threads / 2;
        let fills_device = count * lanes * most_groups >= resident_threads / 2;

        let spread = (count * lanes).saturating_mul(turns) / (FILLINGS * resident_threads);
        let in_one_block = turns.div_ceil(most_groups).next_power_of_two();
        let mut iterations = 1 << spread.clamp(1, AMPLE_ITERATIONS).ilog2();
        if rows.is_revisited && turns * kept_lanes * lanes <= most_threads {
            iterations = 1;
        } else if rows.is_revisited && fills_device
            || in_one_block <= ITERATIONS_PER_LAUNCH
            || !rows.may_split
        {
            // The fewer rows are under way at once, the likelier the cache still has each for its next pass.
            iterations = if rows.is_revisited { in_one_block } else { in_one_block.max(iterations) };
        }
        // Each block of a later launch combines all the chunks of its row, which should take about one iteration.
        let partials_at_once =
            most_groups * lanes * rows.vectors * if rows.is_along_vectors { ITEMS } else { 1 };
        while iterations < in_one_block
            && turns.div_ceil(iterations * most_groups) > partials_at_once * iterations
        {
            iterations *= 2;
        }

        let chunks = if iterations < in_one_block && turns * kept_lanes * lanes > most_threads {
            turns.div_ceil(iterations * most_groups)
        } else {
            1
        };
        let groups = if chunks > 1 { most_groups } else { turns.div_ceil(iterations) };
        let together = kept_lanes * lanes * groups;
        // Of the ways to fill a block with rows, the one that leaves the fewest lanes of its last wave idle.
        let most_sets = (most_threads / together).min(count.div_ceil(kept_lanes));
        let idle = |sets: usize| 1000 - 1000 * sets * together / (sets * together).next_multiple_of(LANES);
        let sets =
            (1..=most_sets).min_by_key(|&sets| (idle(sets) / 50, (sets * together).abs_diff(USUAL_THREADS)));
        Self {
            kept_lanes,
            kept_per_block: kept_lanes * sets.unwrap_or(1),
            lanes,
            groups,
            iterations: iterations.min(turns),
            partial_iterations: chunks.div_ceil(partials_at_once).next_power_of_two(),
            chunks,
        }
    }

    pub fn threads(&self) -> usize {
        self.kept_per_block * self.lanes * self.groups
    }

    /// Whether each thread has the same items from first to last.
    pub fn is_resident(&self) -> bool {
        self.iterations == 1 && self.chunks == 1
    }

    /// How deep a stack of partial sums gets.
    pub fn stack_levels(&self) -> usize {
        self.iterations.max(self.partial_iterations).next_power_of_two().ilog2() as usize
    }
}
