//! Staging by elements: which of them each thread copies.

use kernels_hip::{HT_NARROW_WIDTH, HT_STRIPE_ITEMS};

use super::Tiling;
use crate::MAX_RANK;
use crate::plan::problem::Operand;
use crate::plan::runs::{ACCESS_GROUP, Axes, Extents, LINE, SECTOR, units_touched};
use crate::plan::tuning::{Costs, Tuning};

pub(super) const STRIPE_ITEMS: usize = HT_STRIPE_ITEMS as usize;

/// Stripes are numbered in the input's order, as columns within rows.
pub(super) struct Stripes {
    /// The axis along which the elements of a stripe lie.
    pub axis: usize,
    /// Whether they are neighbours, and are loaded as one vector. Otherwise they are `interleaved` apart.
    pub is_packed: bool,
    /// The stripes that share one stretch of `axis`: the slowest digit of a column.
    pub interleaved: usize,
    /// How many such stretches there are: the slowest digit of a row, but for its source.
    pub stretches: usize,
    pub column_axes: Axes,
    pub row_axes: Axes,
    pub columns: usize,
    pub rows: usize,
    /// The tile, as far as the input has it.
    pub extents: Extents,
    /// The cache lines and the sectors that one load of a wave touches.
    touched: [f32; 2],
}

impl Stripes {
    /// `None` if no axis is linear: each is rolled or indexed.
    pub fn cheapest(
        tiling: &Tiling,
        operand: usize,
        sources: usize,
        extents: &Extents,
        pitches: &[isize; MAX_RANK],
    ) -> Option<Self> {
        let problem = tiling.problem;
        let stride = |axis| problem.axis(operand, axis).stride.unsigned_abs();
        let matters = |&axis: &usize| stride(axis) != 0 || pitches[axis] != 0 || problem.is_concat();
        let mut axes: Axes = (0..problem.rank()).filter(matters).collect();
        axes.sort_by_key(|&axis| (stride(axis) == 0, stride(axis)));
        // A stripe ends at the tile's edge, so along an axis that is staged only in part it would run on.
        let is_cut_short = |axis: usize| extents[axis] < tiling.extents[axis];
        let extents = problem.clamped(operand, extents);

        let is_linear = |&axis: &usize| {
            !is_cut_short(axis)
                && !problem.jumps_along(operand, axis)
                && (problem.axis(operand, axis).shift == 0 || extents[axis] == 1)
        };
        let can_pack = |&axis: &usize| {
            let (bytes, width) = (STRIPE_ITEMS * problem.width(operand), problem.width(operand));
            let others = (0..problem.rank())
                .filter(|&other| other != axis)
                .map(|other| problem.axis(operand, other).stride);
            let cuts = tiling.cuts(axis);
            let starts = if cuts.tiles > 1 {
                tiling.steps[axis] | tiling.extents[axis] | problem.begin(operand, axis)
            } else {
                0
            };
            let starts = starts | if cuts.seam < problem.len(axis) { cuts.seam } else { 0 };
            let is_aligned = |source: &Operand| {
                source.alignment_with(others.clone().chain([(starts * width) as isize])) >= bytes
            };
            width <= HT_NARROW_WIDTH as usize
                && problem.axis(operand, axis).stride == width as isize
                && problem.operands[operand..operand + sources].iter().all(is_aligned)
        };
        let (tuning, costs) = (tiling.tuning, &tiling.tuning.costs);
        let cost = |stripes: &Self| {
            let entries = (stripes.rows + stripes.columns) as f32 * tuning.instructions.entry;
            (stripes.instructions(tuning) + entries) * costs.instruction + stripes.loading(costs)
        };
        let linear = axes.iter().copied().filter(is_linear);
        let ways =
            linear.clone().map(|axis| (axis, false)).chain(linear.filter(can_pack).map(|axis| (axis, true)));
        ways.map(|way| Self::along(way, &axes, extents, sources, stride))
            .filter(|stripes| stride(stripes.axis) * stripes.spread() <= i32::MAX as usize)
            .min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    fn along(
        (axis, is_packed): (usize, bool),
        axes: &[usize],
        extents: Extents,
        sources: usize,
        stride: impl Fn(usize) -> usize,
    ) -> Self {
        let elements: usize = axes.iter().map(|&axis| extents[axis]).product();
        // The tables are shortest when they are equally long.
        let wanted = (elements * sources / STRIPE_ITEMS).isqrt().max(ACCESS_GROUP);
        let (mut column_axes, mut row_axes) = (Axes::new(), Axes::new());
        let (mut columns, mut interleaved, mut is_full) = (1, 1, false);
        for &next in axes {
            if next == axis && !is_full {
                let stretches = extents[axis].div_ceil(STRIPE_ITEMS * wanted.div_ceil(columns));
                interleaved = extents[axis].div_ceil(STRIPE_ITEMS * stretches);
                columns *= interleaved;
                is_full = interleaved > 1;
            } else if next != axis {
                is_full |= columns * columns * extents[next] > wanted * wanted;
                if is_full && columns > 1 || interleaved > 1 {
                    row_axes.push(next);
                } else {
                    column_axes.push(next);
                    columns *= extents[next];
                }
            }
        }
        let stretches = extents[axis].div_ceil(STRIPE_ITEMS * interleaved);
        let rows = row_axes.iter().map(|&axis| extents[axis]).product::<usize>() * stretches * sources;
        let mut stripes = Self {
            axis,
            is_packed,
            interleaved,
            stretches,
            column_axes,
            row_axes,
            columns,
            rows,
            extents,
            touched: [0.0; 2],
        };
        let strides = || stripes.digits().map(|(axis, count, step)| (stride(axis) * step, count));
        stripes.touched = [LINE, SECTOR].map(|unit| units_touched(unit, strides()));
        stripes
    }

    pub fn count(&self) -> usize {
        self.rows * self.columns
    }

    /// The distance along `axis` between the elements of a stripe.
    pub fn spread(&self) -> usize {
        if self.is_packed { 1 } else { self.interleaved }
    }

    pub fn column_step(&self) -> usize {
        if self.is_packed { STRIPE_ITEMS } else { 1 }
    }

    pub fn row_step(&self) -> usize {
        STRIPE_ITEMS * self.interleaved
    }

    /// As `row_bytes` in [`kernels_hip::HtTileInput`]. A row is prefetched if threads wait for its stripes, and
    /// it is one stretch with few gaps, of the same shape in every tile.
    pub fn prefetched_bytes(&self, tiling: &Tiling, operand: usize) -> usize {
        let (width, dim) = (tiling.problem.width(operand), |axis| tiling.problem.axis(operand, axis));
        let is_plain = |&axis: &usize| tiling.is_whole(axis) && dim(axis).stride >= 0 && dim(axis).shift == 0;
        if width >= tiling.tuning.asynchronous_bytes || !self.column_axes.iter().all(is_plain) {
            return 0;
        }
        let bytes = width + self.column_axes.iter().map(|&axis| dim(axis).reach() as usize).sum::<usize>();
        let used = width * self.columns / self.interleaved;
        if bytes.max(dim(self.axis).stride.unsigned_abs()) <= 2 * used { bytes } else { 0 }
    }

    /// Of all the threads of a block, once the tables are made.
    pub fn instructions(&self, tuning: &Tuning) -> f32 {
        let counts = &tuning.instructions;
        let each = match (self.is_packed, self.extents[self.axis].is_multiple_of(STRIPE_ITEMS)) {
            (true, true) => counts.packed_stripe,
            // Most waves then have a short stripe too.
            (true, false) => counts.packed_stripe + counts.stripe,
            (false, _) => counts.stripe,
        };
        self.count().next_multiple_of(tuning.wave) as f32 * each
    }

    /// What all the loads of a block cost the units that make them.
    pub fn loading(&self, costs: &Costs) -> f32 {
        let (loads, [lines, sectors]) =
            (self.count() * if self.is_packed { 1 } else { STRIPE_ITEMS }, self.touched);
        loads as f32 / ACCESS_GROUP as f32 * (lines * costs.stripe_line + sectors * costs.stripe_sector)
    }

    /// The digits of a stripe's number, fastest first: the axis, the values, and the indices between them.
    pub fn digits(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let whole = |&axis: &usize| (axis, self.extents[axis], 1);
        let columns =
            self.column_axes.iter().map(whole).chain([(self.axis, self.interleaved, self.column_step())]);
        columns.chain(self.row_axes.iter().map(whole)).chain([(self.axis, self.stretches, self.row_step())])
    }
}
