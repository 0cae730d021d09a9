//! The order in which tiles are taken.

use kernels_hip::HT_DIE_TILES;

use super::Tiling;
use crate::MAX_RANK;
use crate::plan::runs::{Axes, LINE, Runs};

/// A stretch of memory this long shares few of its cache lines with others.
const LONG_STRETCH: usize = 8 * LINE;

impl Tiling<'_> {
    /// The axes of the grid, fastest first. Tiles go in the output's order, unless an input's runs end within cache
    /// lines. Then the tiles that read the rest of those lines go next, while the lines are still cached.
    pub(super) fn grid_axes(&self) -> Axes {
        let rank = self.problem.rank();
        let runs = self.inputs.iter().map(|input| &input.runs);
        let splitting = runs.filter(|runs| runs.alignment(self.problem, &self.steps) < LINE);
        let first_cut: Axes = (0..rank).find(|&axis| !self.is_whole(axis)).into_iter().collect();
        // How many axes have to go before each for it to continue some operand's runs.
        let mut depth = [MAX_RANK; MAX_RANK];
        for axes in splitting.map(|runs| self.continuation(runs)).chain([first_cut]) {
            axes.iter().enumerate().for_each(|(before, &axis)| depth[axis] = depth[axis].min(before));
        }
        let mut axes: Axes = (0..rank).collect();
        axes.sort_by_key(|&axis| depth[axis]);
        axes
    }

    /// The axes along which other tiles continue `runs` in memory, until they make a long stretch.
    fn continuation(&self, runs: &Runs) -> Axes {
        let dim = |axis: usize| self.problem.axis(runs.operand, axis);
        let next = |&axis: &usize| {
            let stretch = dim(axis).stride.unsigned_abs() * dim(axis).len;
            let continues = |&next: &usize| dim(next).len > 1 && dim(next).stride.unsigned_abs() == stretch;
            (0..self.problem.rank()).find(continues).filter(|_| stretch < LONG_STRETCH)
        };
        std::iter::successors(runs.grows_along, next).collect()
    }

    /// As in [`HtTilePlan`](kernels_hip::HtTilePlan): whole rounds of the dies, if any runs end within cache lines.
    pub(super) fn dealt_blocks(&self) -> usize {
        let (problem, dies) = (self.problem, self.tuning.habits.dies);
        let splits_lines =
            |operand| Runs::of(problem, operand, &self.steps).alignment(problem, &self.steps) < LINE;
        let round = dies * HT_DIE_TILES as usize;
        if dies > 1 && (0..problem.staged().end).any(splits_lines) { self.tiles() / round * round } else { 0 }
    }

    /// The axis along which an input's runs go on, if the blocks that run together would all read one narrow column of
    /// its rows, and those crowd into a few channels.
    pub(super) fn diagonal_axis(&self, grid_axes: &[usize]) -> Option<usize> {
        let crowding = Some(self.tuning.habits.crowding_stride).filter(|&bytes| bytes > 0)?;
        let fastest = grid_axes.iter().copied().find(|&axis| !self.is_whole(axis))?;
        self.inputs.iter().find_map(|input| {
            let stride = self.problem.stored_axis(input.operand, fastest).stride.unsigned_abs();
            let is_crowded = stride > 0 && stride.is_multiple_of(crowding) && input.runs.bytes < crowding;
            input.runs.grows_along.filter(|&axis| is_crowded && axis != fastest)
        })
    }

    /// The distance in the grid between neighbours along `axis`.
    pub(super) fn tiles_between(&self, grid_axes: &[usize], axis: usize) -> usize {
        grid_axes.iter().take_while(|&&other| other != axis).map(|&other| self.cuts(other).tiles).product()
    }
}
