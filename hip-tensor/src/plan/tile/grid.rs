//! The order in which boxes are taken.

use super::Tiling;
use super::staging::Staging;
use crate::plan::runs::{Axes, BURST, LINE, Runs};

impl Tiling<'_> {
    /// Boxes go in the output's order, except that those that touch the same cache lines go while these
    /// are cached.
    pub(super) fn grid_axes(&self) -> Axes {
        let problem = self.problem;
        let repeats = |axis| problem.staged().any(|side| problem.is_read_again(side, axis, self.tuning));
        let shares_lines = |axis, side, runs: &Runs| {
            runs.grows_along == Some(axis) && runs.alignment(problem, side, &self.steps) < LINE
        };
        let first_cut = (0..problem.rank()).find(|&axis| !self.is_whole(axis));
        let mut axes: Axes = (0..problem.rank()).collect();
        axes.sort_by_cached_key(|&axis| {
            let is_shared = self.inputs.iter().any(|input| shares_lines(axis, input.side, &input.runs));
            let is_urgent = is_shared || Some(axis) == first_cut;
            let is_long = self.cuts(axis).boxes > self.cached_boxes();
            (!repeats(axis), !is_urgent, is_urgent && is_long)
        });
        axes
    }

    /// Whether, in the order `grid_axes`, neighbours along `axis` find each other's lines in the cache.
    pub(super) fn are_near(&self, grid_axes: &[usize], axis: usize) -> bool {
        let faster = grid_axes.iter().take_while(|&&other| other != axis);
        faster.map(|&other| self.cuts(other).boxes).product::<usize>() <= self.cached_boxes()
    }

    /// Whether other boxes soon read the rest of nearly all the cache lines that an input's runs touch.
    pub(super) fn shares_lines(&self, input: &Staging) -> bool {
        input.runs.grows_along.is_some_and(|axis| {
            let is_long = self.problem.axis(input.side, axis).reach().unsigned_abs() >= 8 * LINE;
            is_long && self.are_near(&self.grid_axes(), axis)
        })
    }

    fn cached_boxes(&self) -> usize {
        let read: usize =
            self.inputs.iter().map(|input| input.runs.count * input.runs.bytes.max(BURST)).sum();
        self.tuning.cache_bytes / (read + self.steps.iter().product::<usize>() * self.problem.width(0))
    }
}
