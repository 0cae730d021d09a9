//! A tiling as the kernel's arguments.

use bytemuck::Zeroable;
use kernels_hip::*;
use smallvec::SmallVec;

use super::Tiling;
use super::staging::{Fetch, Staging};
use crate::MAX_RANK;
use crate::plan::cost::Work;
use crate::plan::runs::{Axes, LINE, Runs, VECTOR};
use crate::plan::{Launch, Method, divisor, short_divisor};

/// The swizzle moves bytes within blocks of this size.
const SWIZZLE_BYTES: usize = (HT_SWIZZLE_MASK + HT_VECTOR_BYTES) as usize;

/// Where the output's rows are shorter, there are too many ends to prefetch a sector at a time.
const LONG_ROW: usize = 3 * LINE;

/// The offsets in shared memory of one input's tile and tables, as in [`HtTileInput`].
#[derive(Clone, Copy, Default)]
struct Offsets {
    tile: usize,
    table: usize,
    start_table: usize,
    gather_table: usize,
}

struct SharedMemory {
    inputs: SmallVec<[Offsets; HT_INPUTS as usize]>,
    run_table: usize,
    bytes: usize,
}

impl Tiling<'_> {
    /// Lays out the bounds, then each input's tile and tables, then the output's runs.
    fn shared_memory(&self) -> SharedMemory {
        let mut end = size_of::<HtBounds>();
        let mut take = |bytes: usize, alignment: usize| {
            let start = usize::next_multiple_of(end, alignment);
            end = start + bytes.next_multiple_of(alignment);
            start
        };
        let mut inputs = SmallVec::<[Offsets; HT_INPUTS as usize]>::new();
        for (number, input) in self.inputs.iter().enumerate() {
            let gathers = if self.has_table(input) { self.gather_words() } else { 0 };
            let offsets = if number < self.staged_tiles().len() {
                Offsets {
                    tile: take(input.bytes, SWIZZLE_BYTES),
                    gather_table: take(gathers * size_of::<u32>(), SWIZZLE_BYTES),
                    start_table: take(self.runs() * size_of::<u16>(), VECTOR),
                    table: 0,
                }
            } else {
                inputs[0]
            };
            let table = take(input.entries() * size_of::<HtInputEntry>(), VECTOR);
            inputs.push(Offsets { table, ..offsets });
        }
        let run_table = take(self.runs() * size_of::<HtOutputRun>(), VECTOR);
        // A gather may read past its tile, into tables that it will not use, but not past the end of them all.
        let reach = |(offsets, input): (&Offsets, &Staging)| offsets.tile + input.bytes + input.overrun;
        let read = inputs.iter().zip(self.staged_tiles()).map(reach).max().unwrap_or(0);
        SharedMemory { inputs, run_table, bytes: end.max(read.next_multiple_of(SWIZZLE_BYTES)) }
    }

    pub(super) fn shared_bytes(&self) -> usize {
        self.shared_memory().bytes
    }

    pub fn launch(&self, Work { threads, shared_bytes, .. }: Work, cost: f32) -> Launch {
        let (problem, memory) = (self.problem, self.shared_memory());
        let run_step = self.run_step();
        let plan = self.packed_plan(memory.run_table, run_step);
        let pack = |(input, offsets)| self.packed_input(input, offsets, run_step);
        let mut inputs: Vec<HtTileInput> = self.inputs.iter().zip(memory.inputs).map(pack).collect();
        let method = if problem.is_concat() {
            // The inputs share one staged tile, which is swizzled to suit the largest of them.
            let stripes = |input: &HtTileInput| input.rows * input.columns.value;
            let swizzle = inputs.iter().max_by_key(|input| stripes(input)).map_or(0, |input| input.swizzle);
            inputs.iter_mut().for_each(|input| input.swizzle = swizzle);
            let filled =
                if problem.has_borders() { self.inputs[0].bytes.next_multiple_of(SWIZZLE_BYTES) } else { 0 };
            let mut concat =
                HtConcat { threads, fill_vectors: (filled / VECTOR) as u32, plan, ..Zeroable::zeroed() };
            concat.input[..inputs.len()].copy_from_slice(&inputs);
            Method::Concat(Box::new(concat))
        } else {
            Method::Tile(Box::new(plan), inputs)
        };
        let grid = [self.tiles() as u32, threads, memory.bytes as u32];
        Launch {
            reserved_bytes: shared_bytes.max(memory.bytes) as u32,
            ..Launch::new(problem, method, grid, cost)
        }
    }

    fn packed_plan(&self, run_table: usize, run_step: usize) -> HtTilePlan {
        let (problem, grid_axes) = (self.problem, self.grid_axes());
        let has_tables = self.staged_tiles().iter().any(|input| self.has_table(input));
        let mut plan = HtTilePlan {
            inputs: self.inputs.len() as u32,
            rank: problem.rank() as u32,
            inner_axes: axis_list(&(0..self.top).collect::<Axes>()),
            row_axes: axis_list(&self.row_axes()),
            top_axis: self.top as u32,
            element_shift: problem.width(0).ilog2(),
            factor_access: self.factor_access(),
            inner: self.inner() as u32,
            phases: short_divisor(self.inner().max(2)),
            phase_shift: self.phase_step().ilog2(),
            table_words: if has_tables { self.gather_words() as u32 } else { 0 },
            column_step: if self.is_spread() { 1 } else { self.items() as i32 },
            whole_count: if self.is_spread() { 0 } else { self.items() as i32 },
            element_stride: problem.stored_axis(0, 0).stride as i32,
            is_non_temporal: problem.is_non_temporal(self.tuning).into(),
            dealt_blocks: self.dealt_blocks() as u32,
            dies: divisor(self.tuning.habits.dies),
            diagonal_axis: self.diagonal_axis(&grid_axes).unwrap_or(MAX_RANK) as u32,
            halo: (self.halo > 0).into(),
            plain_phases: self.plain_phases() as u32,
            gather_words: divisor(self.items().div_ceil(2)),
            runs: divisor(self.runs()),
            run_step: run_step as u32,
            lap_step: self.lap_step(run_step) as u32,
            vectors_per_run: short_divisor(self.vectors_per_run()),
            spread: if self.is_spread() { self.vectors_per_run() as u32 } else { 0 },
            run_table: run_table as u32,
            indexed_axis: MAX_RANK as u32,
            run_ends: self.run_ends(),
            vectors: self.stores() as u32,
            ..Zeroable::zeroed()
        };
        if let Some(axis) = problem.indexed_axis() {
            let indices = problem.axis(problem.staged().end, axis);
            (plan.indexed_axis, plan.index_stride, plan.index_shift) =
                (axis as u32, indices.stride as i32, indices.shift as u32);
        }
        for (axis, packed) in plan.axis.iter_mut().enumerate().take(problem.rank()) {
            let cuts = self.cuts(axis);
            *packed = HtTileAxis {
                stride: problem.stored_axis(0, axis).stride as i64,
                grid_stride: divisor(self.tiles_between(&grid_axes, axis)),
                tiles: divisor(cuts.tiles),
                extent: divisor(self.extents[axis]),
                length: problem.len(axis) as u32,
                step: self.steps[axis] as u32,
                seam: cuts.seam as u32,
                tiles_before_seam: cuts.before_seam as u32,
                tiles_on_seam: cuts.on_seam as u32,
            };
        }
        plan
    }

    fn run_ends(&self) -> HtPrefetch {
        let row_bytes = self.inner() * self.problem.len(self.top) * self.problem.width(0);
        // Where most runs continue each other, the block itself writes the rest of their end sectors.
        if self.is_spread() || self.runs() > 2 * Runs::of(self.problem, 0, &self.steps).count {
            HT_IGNORED
        } else if row_bytes >= LONG_ROW {
            HT_BY_SECTOR
        } else {
            HT_BY_LINE
        }
    }

    fn factor_access(&self) -> HtAccess {
        match self.staged_tiles() {
            [_, second, rest @ ..] if rest.iter().all(|input| input.access == second.access) => second.access,
            _ => HT_EACH,
        }
    }

    fn packed_input(&self, input: &Staging, offsets: Offsets, run_step: usize) -> HtTileInput {
        let (problem, operand) = (self.problem, input.operand);
        let (origin, pitch) = (offsets.tile + input.origin, input.pitches[0] - input.skew as isize);
        let is_alike = |known: &&HtTileInput| (known.operand, known.access) == (operand as u32, input.access);
        let (swizzle, turn_mask) = match self.precedent.and_then(|(_, inputs)| inputs.iter().find(is_alike)) {
            Some(known) => (known.swizzle, known.turn_mask),
            None => {
                let best = self.swizzle(input, origin, run_step);
                (best.shift, best.turn_mask as u16)
            }
        };
        let mut packed = HtTileInput {
            span: problem.packed_span(operand),
            operand: operand as u32,
            element_bytes: problem.width(operand) as u32,
            table: offsets.table as u32,
            origin: origin as u32,
            swizzle,
            turn_mask,
            skew: input.skew as u16,
            start_table: offsets.start_table as u32,
            gather_table: offsets.gather_table as u32,
            top_pitch: input.pitches[self.top] as i32,
            item_pitch: if self.top == 0 { (pitch * self.spread() as isize) as i32 } else { 0 },
            period: if input.is_cyclic {
                short_divisor(self.period() * problem.width(operand))
            } else {
                Zeroable::zeroed()
            },
            access: input.access,
            ..Zeroable::zeroed()
        };
        let mut counts = problem.clamped(operand, &self.extents);
        match &input.method {
            Fetch::Vectors(per_run) => {
                // An axis of which the tile has one index numbers no runs, but still adds to their address.
                let is_row = |axis: &usize| {
                    problem.axis(operand, *axis).stride != 0 && !input.runs.run_axes.contains(axis)
                };
                let mut rows = input.runs.row_axes.clone();
                rows.extend((0..problem.rank()).filter(is_row).filter(|&axis| counts[axis] == 1));
                (packed.row_axes, packed.rows) = (axis_list(&rows), input.entries() as u32);
                (packed.column_axes, packed.columns) = (axis_list(&input.runs.run_axes), divisor(*per_run));
                packed.vectors_per_run = short_divisor(*per_run);
            }
            Fetch::Stripes(stripes) => {
                (packed.row_axes, packed.rows) = (axis_list(&stripes.row_axes), stripes.rows as u32);
                (packed.column_axes, packed.columns) =
                    (axis_list(&stripes.column_axes), divisor(stripes.columns));
                (packed.stripe_axis, packed.spread) = (stripes.axis as u32, divisor(stripes.spread));
                counts = stripes.extents;
                counts[stripes.axis] = stripes.stretches;
            }
        }
        for (axis, packed_axis) in packed.axis.iter_mut().enumerate().take(problem.rank()) {
            let (dim, begin) = (problem.stored_axis(operand, axis), problem.begin(operand, axis));
            let tile_shift = self.tile_shift(operand, axis);
            *packed_axis = HtInputAxis {
                stride: dim.stride as i64,
                count: divisor(counts[axis]),
                pitch: input.pitches[axis] as i32,
                begin: begin as u32,
                length: dim.len as u32,
                shift: (dim.shift - tile_shift) as u32,
                tile_shift: tile_shift as u32,
            };
            if input.sources > 1 {
                let distance = problem.begin(operand + 1, axis) as isize - begin as isize;
                packed.source_pitch =
                    packed.source_pitch.wrapping_add_signed((distance * input.pitches[axis]) as i32);
            }
        }
        packed
    }
}

fn axis_list(axes: &[usize]) -> HtAxisList {
    axes.iter().rev().fold(0, |list, &axis| list << 4 | (axis as u32 + 1))
}
