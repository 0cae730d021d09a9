//! The cost model. A cost is the bytes of memcpy traffic that would take as long.

use kernels_hip::HT_SECTOR_BYTES;
use smallvec::SmallVec;

use super::Tuning;
use super::problem::Problem;
use crate::MAX_RANK;

pub(super) const SECTOR: usize = HT_SECTOR_BYTES as usize;

/// A box's size along each axis.
pub(super) type Extents = [usize; MAX_RANK];

pub(super) type Axes = SmallVec<[usize; MAX_RANK]>;

/// The memory that one operand has in a box, as stretches that are cheapest to read whole.
pub(super) struct Runs {
    /// The axes along which a run lies.
    pub run_axes: Axes,
    /// The axes that number the runs, by rising stride.
    pub row_axes: Axes,
    pub bytes: usize,
    pub count: usize,
    /// The axis along which a larger box would have longer runs.
    pub grows_along: Option<usize>,
}

impl Runs {
    pub fn of(problem: &Problem, side: usize, extents: &Extents) -> Self {
        let stride = |axis: usize| problem.axis(side, axis).stride.unsigned_abs();
        let mut axes: Axes = (0..problem.rank()).filter(|&axis| stride(axis) != 0).collect();
        axes.sort_by_key(|&axis| stride(axis));

        let (run_axes, row_axes) = Default::default();
        let mut runs = Self { run_axes, row_axes, bytes: problem.width(side), count: 1, grows_along: None };
        for axis in axes {
            // A gap within a sector is fetched anyway. A short stride after a long run is not a gap but
            // the rest of a row that the box has cut.
            let is_cut = runs.grows_along.is_some();
            let gap = if is_cut { 0 } else { SECTOR - 1 };
            if runs.row_axes.is_empty() && stride(axis) <= runs.bytes + gap {
                runs.bytes += (extents[axis] - 1) * stride(axis);
                runs.run_axes.push(axis);
                if extents[axis] < problem.len(axis) {
                    runs.grows_along.get_or_insert(axis);
                }
            } else if extents[axis] > 1 {
                runs.count *= extents[axis];
                runs.row_axes.push(axis);
            }
        }
        runs
    }
}

pub(super) struct Estimate<'a> {
    problem: &'a Problem,
    tuning: &'a Tuning,
    traffic: f32,
    instructions: f32,
}

impl<'a> Estimate<'a> {
    pub fn new(problem: &'a Problem, tuning: &'a Tuning) -> Self {
        Self { problem, tuning, traffic: 0.0, instructions: 0.0 }
    }

    /// Counts the traffic of one operand, which has `runs` in each of `boxes` full boxes.
    pub fn add_runs(&mut self, side: usize, runs: &Runs, boxes: f32) {
        let costs = &self.tuning.costs;
        let overhead = if side == 0 { costs.output_run } else { costs.input_run };
        let fetched = boxes * runs.count as f32 * (runs.bytes.max(SECTOR) as f32 + overhead);
        // What a broadcast fetches again comes from the cache.
        let dims = &self.problem.sides[side].dims;
        let repeats: usize = dims.iter().filter(|dim| dim.stride == 0).map(|dim| dim.len).product();
        self.traffic += fetched * if repeats > 1 { costs.cached_read } else { 1.0 };
    }

    /// Counts sectors that two blocks each write a part of.
    pub fn add_split_sectors(&mut self, sectors: f32) {
        self.traffic += sectors * self.tuning.costs.split_sector;
    }

    pub fn add_instructions(&mut self, instructions: f32) {
        self.instructions += instructions;
    }

    /// Memory and arithmetic overlap, but not perfectly.
    pub fn total(&self) -> f32 {
        let elements = self.problem.elements() as f32;
        let parts = [self.traffic, self.instructions * self.tuning.costs.instruction];
        parts.iter().map(|part| (part / elements).powi(4)).sum::<f32>().powf(0.25) * elements
    }
}
