//! How the rows of a reduction are shared among threads, iterations and blocks. None of this can change a result.

use kernels_hip::*;

use super::space::Space;
use super::tiling::{LANES, Tiling};
use crate::plan::Tuning;

const MOST_THREADS: usize = HT_EXPRESSION_THREADS as usize;
/// Blocks are filled up to this with further rows. Smaller blocks free their registers sooner.
const USUAL_THREADS: usize = 128;
/// Across the vectors, four threads side by side make a 64-byte burst of 16-bit elements, and eight a cache line.
const FEWEST_SIDE_BY_SIDE: usize = 4;
const USUAL_SIDE_BY_SIDE: usize = 8;
/// Work is spread until it fills the device this many times, so that the last blocks end at about the same time.
const FILLINGS: usize = 4;
/// A thread takes up to this many iterations rather than have another launch, which costs about as long.
const ITERATIONS_PER_LAUNCH: usize = 4;
/// More iterations than this would save little more of a row's fixed costs, and take deeper stacks.
const AMPLE_ITERATIONS: usize = 16;

/// What a thread of a cluster takes of a row that is read again, in all its iterations.
const REVISITING_VECTORS: usize = 16;
/// The blocks that keep a host's cores busy.
const SERIAL_BLOCKS: usize = 256;

/// What there is to share.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    /// The kept numbers. Each stands for the rows of one thread.
    pub count: usize,
    /// The threads that exchange values by shuffles, and how many iterations such a group would need for a row.
    pub lanes: usize,
    pub turns: usize,
    /// A thread's vectors of one row, which is also how many of its partial results it combines in one iteration.
    pub vectors: usize,
    pub is_along_vectors: bool,
    /// Whether the program goes over a row more than once, and so gains by keeping it in the threads.
    pub is_revisited: bool,
    /// Whether an output has the full shape.
    pub is_written: bool,
    /// Several blocks to a row need a workspace, or else must be a cluster, which has at most so many.
    pub may_split: bool,
    pub cluster_blocks: usize,
}

/// The fields are those of [`HtThreadLayout`].
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Sharing {
    pub kept_lanes: usize,
    pub kept_per_block: usize,
    pub lanes: usize,
    pub groups: usize,
    pub iterations: usize,
    pub partial_iterations: usize,
    pub chunks: usize,
    pub is_clustered: bool,
}

impl Rows {
    /// The sharing that is expected to be fastest, in blocks of up to `most_threads`. That is a power of two, and
    /// at least `lanes`.
    pub fn usual_sharing(&self, most_threads: usize, tuning: &Tuning) -> Sharing {
        self.kept_in_one_block(most_threads)
            .or_else(|| tuning.is_serial().then(|| self.serial_sharing(most_threads)))
            .or_else(|| self.kept_in_one_cluster(most_threads))
            .or_else(|| self.revisited_by_a_cluster(most_threads, tuning))
            .unwrap_or_else(|| self.spread_over_device(most_threads, tuning))
    }

    /// Across the vectors, neighbouring threads take neighbouring rows: up to `wanted` of them.
    fn side_by_side(&self, wanted: usize, most_threads: usize) -> usize {
        if self.is_along_vectors { 1 } else { wanted.min(self.count).min(most_threads) }
    }

    /// For a row that is needed again, and that one block's threads can hold.
    fn kept_in_one_block(&self, most_threads: usize) -> Option<Sharing> {
        let Self { lanes, turns, .. } = *self;
        // A unit holds only one block of long threads that is any larger, and would idle at its barriers.
        let in_block =
            if self.is_long() && self.cluster_blocks > 1 { 2 * USUAL_THREADS } else { MOST_THREADS };
        let needed = turns * self.side_by_side(FEWEST_SIDE_BY_SIDE, most_threads) * lanes;
        (self.is_revisited && needed <= most_threads.min(in_block)).then(|| {
            let filling = 1 << (USUAL_THREADS / turns).clamp(FEWEST_SIDE_BY_SIDE, LANES).ilog2();
            self.sharing(most_threads, self.side_by_side(filling.min(most_threads / turns), most_threads), 1)
        })
    }

    /// For a row that is written out again. One that is only read takes so little time that the exchanges would cost
    /// more than reading it again.
    fn kept_in_one_cluster(&self, most_threads: usize) -> Option<Sharing> {
        let needed = self.turns * self.lanes;
        if !self.is_written || needed > self.cluster_blocks * most_threads {
            return None;
        }
        // Two or more blocks share a unit, so that one computes while another waits for its cluster.
        let threads = needed.div_ceil(self.cluster_blocks).next_power_of_two().max(self.usual_threads());
        Some(self.sharing(threads.min(most_threads), 1, 1)).filter(|sharing| sharing.is_clustered)
    }

    /// A cluster has fewer rows under way than as many lone blocks, so the cache still has each for its next pass.
    fn revisited_by_a_cluster(&self, most_threads: usize, tuning: &Tuning) -> Option<Sharing> {
        let sharing =
            self.sharing(self.usual_threads().min(most_threads), 1, REVISITING_VECTORS / self.vectors);
        let fills_device = self.count * sharing.chunks > tuning.units.count;
        (self.is_revisited && sharing.is_clustered && fills_device).then_some(sharing)
    }

    /// For any rows. Threads loop over a row, and blocks share it only as far as it takes to fill the device.
    fn spread_over_device(&self, most_threads: usize, tuning: &Tuning) -> Sharing {
        let Self { count, lanes, turns, .. } = *self;
        let resident_threads = tuning.units.count * tuning.units.threads / 2;
        let fillings = (count * lanes).saturating_mul(turns) / resident_threads;
        // Where there is little to do, only the time of one row matters, and a large block shortens that. But once
        // blocks have to wait for room, a unit idles while each large one ends.
        let is_small = fillings < FILLINGS;
        let kept_lanes = self.side_by_side(USUAL_SIDE_BY_SIDE, most_threads);
        let most_threads = most_threads.min(match fillings {
            0 => MOST_THREADS,
            1..FILLINGS => 2 * USUAL_THREADS,
            _ => self.usual_threads(),
        });
        let spread = 1 << (fillings / FILLINGS).clamp(1, AMPLE_ITERATIONS).ilog2();
        let most_groups = 1 << (most_threads / lanes / kept_lanes).ilog2();
        let in_one_block = turns.div_ceil(most_groups).next_power_of_two();
        let in_one_cluster = in_one_block.div_ceil(self.cluster_blocks);
        let fills_device = count * lanes * most_groups >= resident_threads / 2;

        // The fewer rows are under way at once, the likelier the cache still has each for its next pass.
        let least = if self.is_revisited { 1 } else { spread };
        let iterations = if in_one_block <= spread || self.is_revisited && fills_device {
            in_one_block.max(least)
        } else if self.cluster_blocks > 1
            && (is_small && in_one_cluster <= ITERATIONS_PER_LAUNCH || !self.may_split)
        {
            in_one_cluster.max(least)
        } else if in_one_block <= ITERATIONS_PER_LAUNCH || !self.may_split {
            in_one_block
        } else {
            // Each block of a later launch combines all the chunks of its row, which should not take longer.
            let is_balanced =
                |&n: &usize| turns.div_ceil(n * most_groups) <= most_groups * lanes * self.vectors * n;
            (spread.ilog2()..).map(|shift| 1 << shift).find(is_balanced).expect("one chunk is few enough")
        };
        let sharing = self.sharing(most_threads, kept_lanes, iterations);
        // A cluster starts only when there is room for all its blocks, so a full device does better without.
        Sharing { is_clustered: sharing.is_clustered && (is_small || !self.may_split), ..sharing }
    }

    fn is_long(&self) -> bool {
        self.vectors == HT_LONG_VECTORS as usize
    }

    /// The CPU device runs a block's threads in turn, so they had best read one stretch of memory together.
    fn serial_sharing(&self, most_threads: usize) -> Sharing {
        let kept_lanes = self.side_by_side(USUAL_THREADS, most_threads);
        let fewest_chunks =
            if self.may_split { SERIAL_BLOCKS.div_ceil(self.count.div_ceil(kept_lanes)) } else { 1 };
        let iterations = self.turns.div_ceil(fewest_chunks).max(AMPLE_ITERATIONS).next_power_of_two();
        self.sharing((kept_lanes * self.lanes).max(LANES).min(most_threads), kept_lanes, iterations)
    }

    /// Larger blocks have fewer rows under way, and leave fewer chunks to combine, which matters for a lone row and for
    /// columns. But a unit has registers for few long threads, and small blocks leave the fewest unused.
    fn usual_threads(&self) -> usize {
        if (self.is_revisited || self.count == 1 || !self.is_along_vectors) && !self.is_long() {
            2 * USUAL_THREADS
        } else {
            USUAL_THREADS
        }
    }

    /// The others that are worth timing.
    pub fn sharings(&self) -> Vec<Sharing> {
        let powers = |least: usize, most: usize| (least.ilog2()..=most.ilog2()).map(|shift| 1 << shift);
        let (mut sharings, most_iterations) =
            (Vec::new(), self.turns.next_power_of_two().min(4 * AMPLE_ITERATIONS));
        for threads in powers(USUAL_THREADS, MOST_THREADS) {
            for kept_lanes in
                if self.is_along_vectors { powers(1, 1) } else { powers(FEWEST_SIDE_BY_SIDE, LANES) }
            {
                let kept_lanes = self.count.min(kept_lanes);
                sharings.extend(powers(1, most_iterations).map(|n| self.sharing(threads, kept_lanes, n)));
            }
        }
        let unclustered = sharings.iter().filter(|sharing| sharing.is_clustered);
        sharings.extend(
            unclustered.map(|&sharing| Sharing { is_clustered: false, ..sharing }).collect::<Vec<_>>(),
        );
        sharings.retain(|sharing| self.may_split || !sharing.needs_workspace());
        sharings
    }

    /// `iterations` is a power of two, as the tree of a sum needs. So are the groups of a row that has chunks.
    pub fn sharing(&self, most_threads: usize, kept_lanes: usize, iterations: usize) -> Sharing {
        let (lanes, all_groups) = (self.lanes, self.turns.div_ceil(iterations));
        let most_groups = most_threads / lanes / kept_lanes;
        let groups = if all_groups <= most_groups { all_groups } else { 1 << most_groups.ilog2() };
        let (chunks, together) = (all_groups.div_ceil(groups), kept_lanes * lanes * groups);
        // Of the ways to fill a block with rows, the one that leaves the fewest lanes of its last wave idle.
        let most_sets = (most_threads / together).min(self.count.div_ceil(kept_lanes));
        let idle = |threads: usize| 1.0 - threads as f32 / threads.next_multiple_of(LANES) as f32;
        let fault =
            |sets: usize| idle(sets * together) + (sets * together).abs_diff(USUAL_THREADS) as f32 / 2000.0;
        let sets = (1..=most_sets).min_by(|&a, &b| fault(a).total_cmp(&fault(b))).unwrap_or(1);
        let fits_cluster = (2..=self.cluster_blocks).contains(&chunks)
            && sets == 1
            && together.is_multiple_of(HT_CLUSTER_TEAMS as usize * LANES);
        Sharing {
            kept_lanes,
            kept_per_block: kept_lanes * sets,
            lanes,
            groups,
            iterations: iterations.min(self.turns),
            partial_iterations: chunks.div_ceil(groups * lanes * self.vectors).next_power_of_two(),
            chunks,
            is_clustered: fits_cluster,
        }
    }
}

impl Sharing {
    /// For an expression with no reduction.
    pub fn none(most_threads: usize) -> Self {
        Self {
            kept_lanes: 1,
            kept_per_block: USUAL_THREADS.min(most_threads),
            lanes: 1,
            groups: 1,
            iterations: 1,
            partial_iterations: 1,
            chunks: 1,
            is_clustered: false,
        }
    }

    pub fn threads(&self) -> usize {
        self.kept_per_block * self.lanes * self.groups
    }

    /// The groups of a row that share a wave. Across the vectors, each group is a team of its own.
    pub fn team_groups(&self, is_along_vectors: bool) -> usize {
        if is_along_vectors { (1 << self.groups.trailing_zeros()).min(LANES / self.lanes) } else { 1 }
    }

    /// Whether each run of a tiling is neighbouring threads of one wave, as `HT_REACH_TOGETHER` needs.
    pub fn has_whole_runs(&self, tiling: &Tiling, space: &Space) -> bool {
        let is_across = tiling.thread_rows(space) == HT_ROWS_ACROSS as usize;
        self.threads().is_multiple_of(LANES) && (!is_across || self.kept_lanes.is_multiple_of(tiling.run))
    }

    pub fn needs_workspace(&self) -> bool {
        self.chunks > 1 && !self.is_clustered
    }

    /// Whether each thread has the same items from first to last.
    pub fn is_resident(&self) -> bool {
        self.iterations == 1 && !self.needs_workspace()
    }

    /// How deep a stack of partial sums gets.
    pub fn stack_levels(&self) -> usize {
        self.iterations.max(self.partial_iterations).next_power_of_two().ilog2() as usize
    }
}
