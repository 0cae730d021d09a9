//! Staging by elements: which of them each thread copies.

use kernels_hip::HT_SHEAF;

use super::Tiling;
use crate::MAX_RANK;
use crate::plan::runs::{Axes, Extents, LINE, WAVE, units_touched};

pub(super) const SHEAF: usize = HT_SHEAF as usize;

/// Sheaves are numbered in the input's order, as columns within rows.
pub(super) struct Sheaves {
    /// The axis along which the elements of a sheaf lie.
    pub axis: usize,
    /// The distance between them, and so the slowest digit of a column.
    pub spread: usize,
    /// The stretches of `SHEAF * spread` indices along `axis`: the slowest digit of a row, but for its source.
    pub stretches: usize,
    pub column_axes: Axes,
    pub row_axes: Axes,
    pub columns: usize,
    pub rows: usize,
    /// The box, as far as the input has it.
    pub extents: Extents,
    /// The cache lines that one load of a wave touches.
    pub lines: f32,
}

impl Sheaves {
    /// `None` if no axis is linear: each is rolled or indexed.
    pub fn cheapest(
        tiling: &Tiling,
        side: usize,
        sources: usize,
        pitches: &[isize; MAX_RANK],
    ) -> Option<Self> {
        let problem = tiling.problem;
        let stride = |axis| problem.axis(side, axis).stride.unsigned_abs();
        let matters = |&axis: &usize| stride(axis) != 0 || pitches[axis] != 0 || problem.is_join();
        let mut axes: Axes = (0..problem.rank()).filter(matters).collect();
        axes.sort_by_key(|&axis| (stride(axis) == 0, stride(axis)));
        let extents = problem.clamped(side, &tiling.extents);

        let is_linear = |&axis: &usize| {
            !problem.jumps_along(side, axis) && (problem.axis(side, axis).shift == 0 || extents[axis] == 1)
        };
        let costs = &tiling.tuning.costs;
        let cost = |sheaves: &Self| {
            let loading = (SHEAF as f32 / WAVE as f32) * sheaves.lines * costs.scattered_line;
            (sheaves.count() as f32) * (costs.instructions.sheaf * costs.instruction + loading)
                + (sheaves.rows + sheaves.columns) as f32 * costs.instructions.entry * costs.instruction
        };
        let ways = axes.iter().copied().filter(is_linear);
        ways.map(|axis| Self::along(axis, &axes, extents, sources, stride))
            .min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    fn along(
        axis: usize,
        axes: &[usize],
        extents: Extents,
        sources: usize,
        stride: impl Fn(usize) -> usize,
    ) -> Self {
        let elements: usize = axes.iter().map(|&axis| extents[axis]).product();
        // The tables are shortest when they are equally long.
        let wanted = (elements * sources / SHEAF).isqrt().max(WAVE);
        let (mut column_axes, mut row_axes) = (Axes::new(), Axes::new());
        let (mut columns, mut spread, mut is_full) = (1, 1, false);
        for &next in axes {
            if next == axis && !is_full {
                let stretches = extents[axis].div_ceil(SHEAF * wanted.div_ceil(columns));
                spread = extents[axis].div_ceil(SHEAF * stretches);
                columns *= spread;
                is_full = spread > 1;
            } else if next != axis {
                is_full |= columns * columns * extents[next] > wanted * wanted;
                if is_full && columns > 1 || spread > 1 {
                    row_axes.push(next);
                } else {
                    column_axes.push(next);
                    columns *= extents[next];
                }
            }
        }
        let stretches = extents[axis].div_ceil(SHEAF * spread);
        let rows = row_axes.iter().map(|&axis| extents[axis]).product::<usize>() * stretches * sources;
        let mut sheaves =
            Self { axis, spread, stretches, column_axes, row_axes, columns, rows, extents, lines: 0.0 };
        sheaves.lines =
            units_touched(LINE, sheaves.digits().map(|(axis, count, step)| (stride(axis) * step, count)));
        sheaves
    }

    pub fn count(&self) -> usize {
        self.rows * self.columns
    }

    /// The digits of a sheaf's number, fastest first: the axis, the values, and the indices between them.
    pub fn digits(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let whole = |&axis: &usize| (axis, self.extents[axis], 1);
        let columns = self.column_axes.iter().map(whole).chain([(self.axis, self.spread, 1)]);
        columns.chain(self.row_axes.iter().map(whole)).chain([(
            self.axis,
            self.stretches,
            SHEAF * self.spread,
        )])
    }
}
