//! Where one input's tile lies in shared memory, and how it gets there.

use kernels_hip::*;

use super::Tiling;
use super::stripes::Stripes;
use crate::MAX_RANK;
use crate::plan::problem::Operand;
use crate::plan::runs::{Axes, Runs, VECTOR};

pub(super) struct Staging {
    pub operand: usize,
    /// How many operands, from this one on, are staged alike. Only a concat has more than one.
    pub sources: usize,
    pub runs: Runs,
    pub method: Fetch,
    /// The bytes between neighbours along each axis, in shared memory.
    pub pitches: [isize; MAX_RANK],
    /// As in [`HtTileInput`]. The pitch of axis 0 includes it.
    pub skew: usize,
    /// The offset of the element whose indices are all 0. It leaves room for negative pitches.
    pub origin: usize,
    pub bytes: usize,
    /// How far past the tile a gather may read. What it finds there is not used.
    pub overrun: usize,
    pub access: HtAccess,
    /// Whether the input repeats along the output's runs, so that only one period of it is staged.
    pub is_cyclic: bool,
}

pub(super) enum Fetch {
    /// Each run as this many aligned vectors.
    Vectors(usize),
    Stripes(Box<Stripes>),
}

impl Staging {
    fn new(operand: usize, runs: Runs, method: Fetch, pitches: [isize; MAX_RANK], bytes: usize) -> Self {
        let (sources, skew, origin, overrun, access, is_cyclic) = (1, 0, 0, 0, HT_EACH, false);
        Self { operand, sources, runs, method, pitches, skew, origin, bytes, overrun, access, is_cyclic }
    }

    /// `None` if the rows that indices select may be misaligned by different amounts, which no pitch can follow.
    pub fn by_vectors(tiling: &Tiling, operand: usize) -> Option<Self> {
        let problem = tiling.problem;
        let is_selected = |axis| problem.jumps_along(operand, axis) && tiling.extents[axis] > 1;
        let is_linear =
            !(0..problem.rank()).any(is_selected) || problem.operands[operand].alignment >= HT_VECTOR_BYTES;
        is_linear.then(|| Self::of_runs(tiling, operand).read_by(tiling))
    }

    /// Each pitch equals its stride modulo 16. So a run that is misaligned in device memory is misaligned
    /// alike here, vectors are copied unshifted, and an element's offset is still linear in its indices.
    fn of_runs(tiling: &Tiling, operand: usize) -> Self {
        let problem = tiling.problem;
        let extents = problem.clamped(operand, &tiling.extents);
        let runs = Runs::of(problem, operand, &extents);
        let stride = |axis: usize| problem.axis(operand, axis).stride;
        // How far before a run its first vector may start.
        let overhang = VECTOR.saturating_sub(run_alignment(tiling, operand, &runs));

        let mut pitches = [0; MAX_RANK];
        // How far a flipped run reaches below its first element.
        let mut below = 0;
        for &axis in &runs.run_axes {
            pitches[axis] = stride(axis);
            below += (extents[axis] - 1) * stride(axis).min(0).unsigned_abs();
        }
        let (mut bytes, mut skew) = (runs.bytes, 0);
        for &axis in &runs.row_axes {
            let least = (bytes + overhang) as isize;
            pitches[axis] = least + (stride(axis) - least).rem_euclid(VECTOR as isize);
            if axis == 0 && runs.row_axes[0] == 0 && can_skew(tiling, operand, pitches[0]) {
                skew = VECTOR / tiling.items();
                pitches[0] += skew as isize;
            }
            bytes += (extents[axis] - 1) * pitches[axis] as usize;
        }
        let origin = below.next_multiple_of(VECTOR);
        let method = Fetch::Vectors((runs.bytes + overhang).div_ceil(VECTOR).max(2));
        // The tile's first element may be misaligned too, by up to 15 bytes.
        let bytes = bytes + origin - below + VECTOR - 1;
        Self { origin, skew, ..Self::new(operand, runs, method, pitches, bytes) }
    }

    /// The parts of a stack, staged by vectors as one input. They must have one layout, and each be one index of the
    /// same axis.
    pub fn stacked(tiling: &Tiling) -> Option<Self> {
        let (problem, sources) = (tiling.problem, tiling.problem.inputs().len());
        let axis = (0..problem.rank()).find(|&axis| problem.axis(1, axis).len < problem.len(axis))?;
        let first = &problem.operands[1];
        let is_next = |(number, source): (usize, &Operand)| {
            source.dims == first.dims
                && source.alignment_with([]) >= VECTOR
                && problem.begin(1 + number, axis) == number
        };
        let is_stack = !problem.has_borders() && tiling.steps[axis] == sources && tiling.is_whole(axis);
        if !is_stack || !problem.operands[1..].iter().enumerate().all(is_next) {
            return None;
        }
        let mut staging = Self::of_runs(tiling, 1);
        // Parts that are an odd number of vectors apart start in different banks.
        let pitch = (staging.bytes.div_ceil(VECTOR) | 1) * VECTOR;
        (staging.sources, staging.pitches[axis], staging.bytes) = (sources, pitch as isize, sources * pitch);
        Some(staging.read_by(tiling))
    }

    /// Stages in the output's order, so that a thread's items are neighbours unless the output has gaps. The inputs
    /// of a concat all get the same pitches.
    pub fn by_stripes(tiling: &Tiling, operand: usize, sources: usize) -> Option<Self> {
        let (problem, width) = (tiling.problem, tiling.problem.width(operand));
        let varies = |axis: usize| problem.is_concat() || problem.axis(operand, axis).stride != 0;
        // An input that repeats along the top axis needs only one period of it, and what a vector reads past that.
        let mut extents = tiling.extents;
        let cycle = (tiling.period() + tiling.items()).div_ceil(tiling.inner());
        let is_cyclic = !varies(tiling.top)
            && (0..tiling.top).any(varies)
            && !tiling.is_spread()
            && cycle < extents[tiling.top];
        if is_cyclic {
            extents[tiling.top] = cycle;
        }
        let mut pitches = [0; MAX_RANK];
        let mut bytes = width;
        if (0..=tiling.top).any(varies) {
            for (pitch, extent) in pitches[..=tiling.top].iter_mut().zip(extents) {
                *pitch = bytes as isize;
                bytes *= extent;
            }
        }
        // Rows are padded against bank conflicts. An odd number of vectors apart, they start in 8 different banks.
        // Single bytes need all 32, so their rows are an odd number of words apart, and are read with a shift.
        let unit = if width == 1 { 4 } else { VECTOR };
        let rows: Axes = tiling.row_axes().into_iter().filter(|&axis| varies(axis)).collect();
        for axis in rows {
            let pitch = if bytes > unit { (bytes.div_ceil(unit) | 1) * unit } else { bytes };
            pitches[axis] = pitch as isize;
            bytes = pitch * tiling.extents[axis];
        }
        let runs = Runs::of(problem, operand, &tiling.extents);
        let method =
            Fetch::Stripes(Box::new(Stripes::cheapest(tiling, operand, sources, &extents, &pitches)?));
        Some(Self { sources, is_cyclic, ..Self::new(operand, runs, method, pitches, bytes) }.read_by(tiling))
    }

    /// Settles how the output's vectors are read from the tile.
    fn read_by(mut self, tiling: &Tiling) -> Self {
        let width = tiling.problem.width(self.operand);
        let continues = |axis: usize| {
            self.pitches[axis] as usize == width * tiling.steps[..axis].iter().product::<usize>()
                && tiling.tile_shift(self.operand, axis) == 0
        };
        if self.pitches[..=tiling.top].iter().all(|&pitch| pitch == 0) {
            self.access = HT_SPLAT;
        } else if !tiling.is_spread() && (0..=tiling.top).all(continues) {
            self.access = HT_VECTOR;
            // What the read of a run's last element takes beyond it.
            self.bytes += tiling.items() * width + VECTOR;
        } else {
            // A run's last vector is gathered whole, from further along the top axis.
            let past = if tiling.is_spread() { 2 * tiling.items() } else { tiling.items() } - 1;
            let overrun = past.div_ceil(tiling.inner()) as isize * self.pitches[tiling.top];
            let before = overrun.min(0).unsigned_abs().next_multiple_of(VECTOR);
            (self.origin, self.bytes) = (self.origin + before, self.bytes + before);
            self.overrun = overrun.max(0) as usize;
        }
        self
    }

    /// The [`HtInputEntry`]s that a block lists for it.
    pub fn entries(&self) -> usize {
        match &self.method {
            Fetch::Vectors(_) => self.runs.count * self.sources,
            Fetch::Stripes(stripes) => stripes.rows + stripes.columns,
        }
    }
}

/// Whether neighbouring threads would gather from rows an even number of vectors apart, and each from whole groups of
/// rows, between which there may then be one vector more.
fn can_skew(tiling: &Tiling, operand: usize, pitch: isize) -> bool {
    let items = tiling.items();
    // Skewed rows are a little slower to stage, which pays only where bytes are read or written.
    tiling.problem.width(operand).min(tiling.problem.width(0)) == 1
        && tiling.top == 0
        && tiling.skips_swizzle(operand)
        && (pitch as usize * items).is_multiple_of(2 * VECTOR)
        && !tiling.is_spread()
        && tiling.cut_alignment() >= items * tiling.problem.width(0)
        && tiling.extents[0].is_multiple_of(items)
        && tiling.shifts(0).next().is_none()
}

/// The alignment of the lowest byte of every run in every tile. Unlike [`Runs::alignment`], this is exact.
fn run_alignment(tiling: &Tiling, operand: usize, runs: &Runs) -> usize {
    let problem = tiling.problem;
    let mut start = problem.operands[operand].offset;
    let mut distances = 0;
    for axis in 0..problem.rank() {
        let dim = problem.axis(operand, axis);
        // The indices at which a tile may start or end are multiples of this.
        let mut bounds = 1;
        if runs.run_axes.contains(&axis) {
            let cuts = tiling.cuts(axis);
            let is_rolled = cuts.seam < dim.len || dim.shift != 0 && !tiling.wraps(axis);
            bounds = if cuts.tiles > 1 { tiling.steps[axis] | tiling.extents[axis] } else { 0 };
            bounds |= if is_rolled { cuts.seam | dim.shift | dim.len } else { 0 };
            if dim.stride < 0 {
                // The lowest byte is one index before the tile's end.
                start += if cuts.tiles > 1 { -dim.stride } else { dim.reach() };
                bounds |= if cuts.tiles > 1 { dim.len } else { 0 };
            }
        }
        distances |= dim.stride.wrapping_mul(bounds as isize);
    }
    1 << (start | distances | problem.operands[operand].alignment as isize).trailing_zeros()
}
