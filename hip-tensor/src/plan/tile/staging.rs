//! Where the runs of one input lie in shared memory.

use kernels_hip::*;

use super::Tiling;
use crate::MAX_RANK;
use crate::plan::runs::Runs;

const CHUNK: usize = HT_CHUNK_BYTES as usize;

/// Each pitch equals its stride modulo 16. So a run that is misaligned in device memory is misaligned alike
/// here, chunks are copied unshifted, and an element's place is still linear in its indices.
pub(super) struct Staging {
    pub runs: Runs,
    /// Of the lowest byte of every run in every box, up to a sector.
    pub alignment: usize,
    pub chunks_per_run: usize,
    pub pitches: [isize; MAX_RANK],
    /// How far into the tile the box's first element lies, to leave room for negative pitches.
    pub origin: usize,
    pub bytes: usize,
    pub access: HtAccess,
}

impl Staging {
    pub fn new(tiling: &Tiling, side: usize) -> Self {
        let runs = Runs::of(tiling.problem, side, &tiling.extents);
        let stride = |axis: usize| tiling.problem.axis(side, axis).stride;
        let alignment = run_alignment(tiling, side, &runs);
        // How far before a run its first chunk may start.
        let overhang = CHUNK.saturating_sub(alignment);

        let mut pitches = [0; MAX_RANK];
        let mut below = 0;
        for &axis in &runs.run_axes {
            pitches[axis] = stride(axis);
            below += (tiling.extents[axis] - 1) * stride(axis).min(0).unsigned_abs();
        }
        let mut bytes = runs.bytes;
        for &axis in &runs.row_axes {
            let least = (bytes + overhang) as isize;
            pitches[axis] = least + (stride(axis) - least).rem_euclid(CHUNK as isize);
            bytes += (tiling.extents[axis] - 1) * pitches[axis] as usize;
        }
        let origin = below.next_multiple_of(CHUNK);
        let chunks_per_run = (runs.bytes + overhang).div_ceil(CHUNK);
        let width = tiling.problem.width(side);
        let continues = |axis: usize| {
            pitches[axis] as usize == width * tiling.steps[..axis].iter().product::<usize>()
                && !tiling.wraps(axis)
        };
        let access = if pitches[..=tiling.top].iter().all(|&pitch| pitch == 0) {
            HT_SPLAT
        } else if tiling.is_spread() || !(0..=tiling.top).all(continues) {
            HT_EACH
        } else if tiling.problem.can_shift(side, tiling.lanes) {
            HT_SHIFTED
        } else {
            HT_VECTOR
        };
        // The box's own misalignment, and what a packed read takes beyond its elements.
        let slack = CHUNK - 1 + if matches!(access, HT_SHIFTED | HT_VECTOR) { 2 * CHUNK } else { 0 };
        Self {
            runs,
            alignment,
            chunks_per_run,
            pitches,
            origin,
            bytes: bytes + origin - below + slack,
            access,
        }
    }
}

fn run_alignment(tiling: &Tiling, side: usize, runs: &Runs) -> usize {
    let problem = tiling.problem;
    let mut start = problem.sides[side].offset;
    let mut distances = 0;
    for axis in 0..problem.rank() {
        let dim = problem.axis(side, axis);
        // The indices at which a box may start or end are multiples of this.
        let mut bounds = 1;
        if runs.run_axes.contains(&axis) {
            let cuts = tiling.cuts(axis);
            let is_rolled = cuts.seam < dim.len || dim.shift != 0 && !tiling.wraps(axis);
            bounds = if cuts.boxes > 1 { tiling.steps[axis] | tiling.extents[axis] } else { 0 };
            bounds |= if is_rolled { cuts.seam | dim.shift | dim.len } else { 0 };
            if dim.stride < 0 {
                // The lowest byte is one index before the box's end.
                start += if cuts.boxes > 1 { -dim.stride } else { dim.reach() };
                bounds |= if cuts.boxes > 1 { dim.len } else { 0 };
            }
        }
        distances |= dim.stride.wrapping_mul(bounds as isize);
    }
    1 << (start | distances | problem.sides[side].alignment as isize).trailing_zeros()
}
