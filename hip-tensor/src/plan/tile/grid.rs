//! The order in which boxes are taken.

use super::Tiling;
use crate::plan::runs::{Axes, BURST, Runs};

impl Tiling<'_> {
    /// Boxes go in the output's order, except that those that touch the same bursts of memory go while these
    /// are cached.
    pub(super) fn grid_axes(&self) -> Axes {
        let problem = self.problem;
        let repeats = |axis| problem.staged().any(|side| problem.is_read_again(side, axis, self.tuning));
        let shares_bursts = |axis, side, runs: &Runs| {
            runs.grows_along == Some(axis) && runs.alignment(problem, side, &self.steps) < BURST
        };
        let first_cut = (0..problem.rank()).find(|&axis| !self.is_whole(axis));
        let mut axes: Axes = (0..problem.rank()).collect();
        axes.sort_by_cached_key(|&axis| {
            let is_shared = self.inputs.iter().any(|input| shares_bursts(axis, input.side, &input.runs));
            let is_urgent = is_shared || Some(axis) == first_cut;
            let is_long = self.cuts(axis).boxes > self.cached_boxes();
            (!repeats(axis), !is_urgent, is_urgent && is_long)
        });
        axes
    }

    /// Whether, in the order `grid_axes`, neighbours along `axis` find each other's bursts in the cache.
    pub(super) fn are_near(&self, grid_axes: &[usize], axis: usize) -> bool {
        let faster = grid_axes.iter().take_while(|&&other| other != axis);
        faster.map(|&other| self.cuts(other).boxes).product::<usize>() <= self.cached_boxes()
    }

    fn cached_boxes(&self) -> usize {
        let read: usize =
            self.inputs.iter().map(|input| input.runs.count * input.runs.bytes.max(BURST)).sum();
        self.tuning.cache_bytes / (read + self.steps.iter().product::<usize>() * self.problem.width(0))
    }
}
