//! Staging by elements: which of them each thread copies.
//!
//! A thread copies a stripe: up to 8 elements that are evenly spread along one axis. Its neighbours copy the
//! elements between them, so each of a wave's 8 loads touches few cache lines. With a spread of 32 along a row,
//! thread 0 has elements 0, 32, .. 224, and thread 1 has 1, 33, .. 225.

use kernels_hip::HT_STRIPE_ITEMS;

use super::Tiling;
use crate::MAX_RANK;
use crate::plan::Tuning;
use crate::plan::runs::{ACCESS_GROUP, Axes, Extents, LINE, units_touched};

pub(super) const STRIPE_ITEMS: usize = HT_STRIPE_ITEMS as usize;

/// The stripes of one input's tile. They are numbered in the input's order, as the columns and rows of a table.
/// The kernel lists an offset for each column and for each row, and adds the two to find a stripe.
#[derive(Default)]
pub(super) struct Stripes {
    /// The axis along which the elements of a stripe lie.
    pub axis: usize,
    /// The indices between those elements, and so the stripes that interleave in one stretch of `axis`.
    pub spread: usize,
    /// How many such stretches the tile has.
    pub stretches: usize,
    /// The other axes that number the columns, and those that number the rows.
    pub column_axes: Axes,
    pub row_axes: Axes,
    pub columns: usize,
    pub rows: usize,
    /// The tile, as far as the input has it.
    pub extents: Extents,
    /// The cache lines that one load by 32 threads touches.
    lines: f32,
}

impl Stripes {
    /// `extents` and `pitches` are those of the staged tile. `None` if along every axis a roll or an index makes
    /// the addresses jump.
    pub fn cheapest(
        tiling: &Tiling,
        operand: usize,
        sources: usize,
        extents: &Extents,
        pitches: &[isize; MAX_RANK],
    ) -> Option<Self> {
        let (problem, tuning) = (tiling.problem, tiling.tuning);
        let stride = |axis| problem.axis(operand, axis).stride.unsigned_abs();
        let matters = |&axis: &usize| stride(axis) != 0 || pitches[axis] != 0 || problem.is_concat();
        let mut axes: Axes = (0..problem.rank()).filter(matters).collect();
        axes.sort_by_key(|&axis| (stride(axis) == 0, stride(axis)));
        // The kernel ends a stripe at the tile's edge, which is too late along an axis that is staged only in part.
        let is_cut_short = |axis: usize| extents[axis] < tiling.extents[axis];
        let extents = problem.clamped(operand, extents);

        let is_linear = |&&axis: &&usize| {
            !is_cut_short(axis)
                && !problem.jumps_along(operand, axis)
                && (problem.axis(operand, axis).shift == 0 || extents[axis] == 1)
        };
        let cost = |stripes: &Self| {
            let entries = (stripes.rows + stripes.columns) as f32 * tuning.instructions.entry;
            (stripes.instructions(tuning) + entries) * tuning.costs.instruction + stripes.loading(tuning)
        };
        let ways =
            axes.iter().filter(is_linear).map(|&axis| Self::along(axis, &axes, extents, sources, stride));
        // The kernel holds the distance between a stripe's elements in 32 bits.
        ways.filter(|stripes| stride(stripes.axis) * stripes.spread <= i32::MAX as usize)
            .min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    /// Gives `axes`, in the input's order, to the columns until those are enough, and the rest to the rows.
    fn along(
        axis: usize,
        axes: &[usize],
        extents: Extents,
        sources: usize,
        stride: impl Fn(usize) -> usize,
    ) -> Self {
        let elements: usize = axes.iter().map(|&axis| extents[axis]).product();
        // The two lists are shortest when they are equally long.
        let wanted = (elements * sources / STRIPE_ITEMS).isqrt().max(ACCESS_GROUP);
        let mut this = Self { axis, extents, spread: 1, columns: 1, rows: sources, ..Self::default() };
        let mut is_full = false;
        for &next in axes {
            if next == axis && !is_full {
                let stretches = extents[axis].div_ceil(STRIPE_ITEMS * wanted.div_ceil(this.columns));
                this.spread = extents[axis].div_ceil(STRIPE_ITEMS * stretches);
                this.columns *= this.spread;
            } else if next != axis {
                is_full |= this.columns * this.columns * extents[next] > wanted * wanted;
                if is_full && this.columns > 1 || this.spread > 1 {
                    this.row_axes.push(next);
                    this.rows *= extents[next];
                } else {
                    this.column_axes.push(next);
                    this.columns *= extents[next];
                }
            }
        }
        this.stretches = extents[axis].div_ceil(STRIPE_ITEMS * this.spread);
        this.rows *= this.stretches;
        this.lines =
            units_touched(LINE, this.digits().map(|(axis, count, step)| (stride(axis) * step, count)));
        this
    }

    pub fn count(&self) -> usize {
        self.rows * self.columns
    }

    /// What all the threads of a block run, once the tables are made.
    pub fn instructions(&self, tuning: &Tuning) -> f32 {
        self.count().next_multiple_of(tuning.wave) as f32 * tuning.instructions.stripe
    }

    /// What all the loads of a block cost the units that make them.
    pub fn loading(&self, tuning: &Tuning) -> f32 {
        (self.count() * STRIPE_ITEMS) as f32 / ACCESS_GROUP as f32 * self.lines * tuning.costs.stripe_line
    }

    /// The digits of a stripe's number, fastest first: each one's axis, its values, and the indices between them.
    pub fn digits(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let whole = |&axis: &usize| (axis, self.extents[axis], 1);
        let columns = self.column_axes.iter().map(whole).chain([(self.axis, self.spread, 1)]);
        let stretches = (self.axis, self.stretches, STRIPE_ITEMS * self.spread);
        columns.chain(self.row_axes.iter().map(whole)).chain([stretches])
    }
}
