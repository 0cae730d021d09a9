//! The order in which tiles are taken.

use super::Tiling;
use super::staging::Staging;
use crate::MAX_RANK;
use crate::plan::runs::{Axes, BURST, LINE};

/// A stretch of memory this long shares few of its cache lines with others.
const LONG_STRETCH: usize = 8 * LINE;

impl Tiling<'_> {
    /// Tiles go in the output's order, except that those that touch the same cache lines go while these are
    /// cached.
    pub(super) fn grid_axes(&self) -> Axes {
        let problem = self.problem;
        let repeats =
            |axis| problem.staged().any(|operand| problem.is_read_again(operand, axis, self.tuning));
        let splits_lines =
            |input: &&Staging| input.runs.alignment(problem, input.operand, &self.steps) < LINE;
        // How many axes have to go before each for it to continue some operand's runs.
        let mut depth = [MAX_RANK; MAX_RANK];
        let first_cut: Axes = (0..problem.rank()).find(|&axis| !self.is_whole(axis)).into_iter().collect();
        for axes in
            self.inputs.iter().filter(splits_lines).map(|input| self.continuation(input).0).chain([first_cut])
        {
            axes.iter().enumerate().for_each(|(before, &axis)| depth[axis] = depth[axis].min(before));
        }

        let cached_tiles = self.cached_tiles(BURST);
        let mut axes: Axes = (0..problem.rank()).collect();
        axes.sort_by_key(|&axis| {
            let is_urgent = depth[axis] < MAX_RANK;
            (!repeats(axis), !is_urgent, is_urgent && self.cuts(axis).tiles > cached_tiles, depth[axis])
        });
        axes
    }

    /// The axes along which other tiles continue an input's runs, as far as a long stretch; and whether they
    /// make one.
    fn continuation(&self, input: &Staging) -> (Axes, bool) {
        let dim = |axis: usize| self.problem.axis(input.operand, axis);
        let (mut axes, mut next) = (Axes::new(), input.runs.grows_along);
        while let Some(axis) = next {
            axes.push(axis);
            let stretch = dim(axis).stride.unsigned_abs() * dim(axis).len;
            if stretch >= LONG_STRETCH {
                return (axes, true);
            }
            next = (0..self.problem.rank())
                .find(|&axis| dim(axis).len > 1 && dim(axis).stride.unsigned_abs() == stretch);
        }
        (axes, false)
    }

    /// How many times the cache fills between neighbours along `axis`, in the order `grid_axes`.
    pub(super) fn distance(&self, grid_axes: &[usize], axis: usize) -> f32 {
        self.tiles_between(grid_axes, axis) as f32 / self.cached_tiles(BURST).max(1) as f32
    }

    /// Whether other tiles soon read the rest of nearly all the cache lines that an input's runs touch.
    pub(super) fn shares_lines(&self, input: &Staging, grid_axes: &[usize]) -> bool {
        let (axes, is_long) = self.continuation(input);
        is_long && axes.iter().all(|&axis| self.tiles_between(grid_axes, axis) <= self.cached_tiles(2 * LINE))
    }

    pub(super) fn tiles_between(&self, grid_axes: &[usize], axis: usize) -> usize {
        grid_axes.iter().take_while(|&&other| other != axis).map(|&other| self.cuts(other).tiles).product()
    }

    /// How many tiles the cache holds, if each run takes up at least `least` bytes.
    fn cached_tiles(&self, least: usize) -> usize {
        let read: usize =
            self.inputs.iter().map(|input| input.runs.count * input.runs.bytes.max(least)).sum();
        self.tuning.cache_bytes / (read + self.steps.iter().product::<usize>() * self.problem.width(0))
    }
}
