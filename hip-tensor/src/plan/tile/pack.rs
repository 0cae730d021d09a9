//! A tiling as the kernel's arguments.

use bytemuck::Zeroable;
use kernels_hip::*;

use super::Tiling;
use crate::plan::runs::{Axes, SECTOR};
use crate::plan::{Method, Piece, divisor};

/// The swizzle moves bytes within blocks of this size.
const SWIZZLE_BYTES: usize = (HT_SWIZZLE_MASK + HT_CHUNK_BYTES) as usize;

/// The places in shared memory of one input's tile and tables.
#[derive(Clone, Copy, Default)]
struct Places {
    tile: usize,
    run_table: usize,
    start_table: usize,
    gather_table: usize,
}

struct SharedMemory {
    inputs: [Places; HT_INPUTS as usize],
    run_table: usize,
    bytes: usize,
}

impl Tiling<'_> {
    fn shared_memory(&self) -> SharedMemory {
        let mut end = 0;
        let mut take = |bytes: usize, alignment: usize| {
            let start = usize::next_multiple_of(end, alignment);
            end = start + bytes.next_multiple_of(alignment);
            start
        };
        let chunk = HT_CHUNK_BYTES as usize;
        let mut inputs = [Places::default(); HT_INPUTS as usize];
        for (places, staging) in inputs.iter_mut().zip(&self.inputs) {
            *places = Places {
                tile: take(staging.bytes, SWIZZLE_BYTES),
                run_table: take(staging.runs.count * size_of::<HtInputRun>(), chunk),
                start_table: take(self.runs() * size_of::<u16>(), chunk),
                gather_table: take(self.gather_words() * size_of::<u32>(), chunk),
            };
        }
        let run_table = take(self.runs() * size_of::<HtOutputRun>(), chunk);
        SharedMemory { inputs, run_table, bytes: end }
    }

    pub(super) fn shared_bytes(&self) -> usize {
        self.shared_memory().bytes
    }

    /// Boxes go in the output's order, except that those that read the same sectors go while these are
    /// cached.
    fn grid_axes(&self) -> Axes {
        let problem = self.problem;
        let repeats = |axis| problem.inputs().any(|side| problem.is_read_again(side, axis, self.tuning));
        let splits_sectors = |axis| {
            self.inputs
                .iter()
                .any(|staging| staging.runs.grows_along == Some(axis) && staging.alignment < SECTOR)
        };
        let first_cut = (0..problem.rank()).find(|&axis| !self.is_whole(axis));
        let mut axes: Axes = (0..problem.rank()).collect();
        axes.sort_by_key(|&axis| (!repeats(axis), Some(axis) != first_cut, !splits_sectors(axis)));
        axes
    }

    pub fn piece(&self, threads: u32) -> Piece {
        let problem = self.problem;
        let (memory, kept) = (self.shared_memory(), problem.kept.clone().unwrap_or_default());
        let mut plan = HtTilePlan {
            inputs: self.inputs.len() as u32,
            grid_axes: axis_list(&self.grid_axes()),
            inner_axes: axis_list(&(0..self.top).collect::<Axes>()),
            row_axes: axis_list(&self.row_axes()),
            top_axis: self.top as u32,
            most_runs: self.most_runs() as u32,
            has_splat_factors: problem.has_splat_factors(|side| self.inputs[side - 1].access),
            inner: divisor(self.inner()),
            halo: (self.halo > 0).into(),
            plain_phases: self.plain_phases() as u32,
            runs: self.runs() as u32,
            chunks_per_run: divisor(self.chunks_per_run()),
            spread: if self.is_spread() { self.chunks_per_run() as u32 } else { 0 },
            run_table: memory.run_table as u32,
            kept_begin: kept.start as u32,
            kept_end: kept.end as u32,
            ..Zeroable::zeroed()
        };
        for axis in 0..problem.rank() {
            plan.axis[axis] = self.packed_axis(axis);
        }
        for input in 0..self.inputs.len() {
            plan.input[input] = self.packed_input(input, memory.inputs[input]);
        }
        Piece {
            compute: problem.compute,
            method: Method::Tile(plan),
            blocks: self.boxes() as u32,
            threads,
            shared_bytes: memory.bytes as u32,
            operands: problem.operands(),
        }
    }

    fn packed_axis(&self, axis: usize) -> HtTileAxis {
        let (cuts, (stride, shift)) = (self.cuts(axis), self.problem.packed_axis(axis));
        HtTileAxis {
            stride,
            boxes: divisor(cuts.boxes),
            extent: divisor(self.extents[axis]),
            length: self.problem.len(axis) as u32,
            step: self.steps[axis] as u32,
            seam: cuts.seam as u32,
            boxes_before_seam: cuts.before_seam as u32,
            boxes_on_seam: cuts.on_seam as u32,
            wraps: self.wraps(axis).into(),
            shift,
            pitch: std::array::from_fn(|input| {
                self.inputs.get(input).map_or(0, |staging| staging.pitches[axis] as i32)
            }),
        }
    }

    fn packed_input(&self, input: usize, places: Places) -> HtTileInput {
        let (staging, width) = (&self.inputs[input], self.problem.width(1 + input));
        let origin = places.tile + staging.origin;
        HtTileInput {
            span: self.problem.packed_span(1 + input),
            run_axes: axis_list(&staging.runs.run_axes),
            row_axes: axis_list(&staging.runs.row_axes),
            runs: staging.runs.count as u32,
            chunks_per_run: divisor(staging.chunks_per_run),
            origin: origin as u32,
            swizzle: self.swizzle(input, origin).0,
            run_table: places.run_table as u32,
            start_table: places.start_table as u32,
            gather_table: places.gather_table as u32,
            top_pitch: staging.pitches[self.top] as i32,
            lead_pitch: staging.pitches[0] as i32,
            element_bytes: width as u32,
            access: staging.access,
            padding: 0,
        }
    }
}

fn axis_list(axes: &[usize]) -> HtAxisList {
    axes.iter().rev().fold(0, |list, &axis| list << 4 | (axis as u32 + 1))
}
