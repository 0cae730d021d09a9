//! The order in which tiles are taken.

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

    /// The distance in the grid between neighbours along `axis`.
    pub(super) fn tiles_between(&self, grid_axes: &[usize], axis: usize) -> usize {
        grid_axes.iter().take_while(|&&other| other != axis).map(|&other| self.cuts(other).tiles).product()
    }
}
