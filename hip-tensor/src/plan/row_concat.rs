//! Plans for the row concat kernel: a cat, stack or pad of matrices that stand side by side.

use bytemuck::Zeroable;
use kernels_hip::*;

use super::cost::Work;
use super::problem::Problem;
use super::runs::{ACCESS_GROUP, LINE, SECTOR, VECTOR};
use super::{Launch, Method, Tuning, divisor};

/// The sizes of tile to try.
const TILE_BYTES: [usize; 3] = [8 << 10, 16 << 10, 32 << 10];
/// The kernel holds the distance between a stripe's elements in 32 bits.
const MOST_STRIDE: usize = i32::MAX as usize / ACCESS_GROUP;
const REGISTERS: usize = 32;

/// A concat as rows, in each of which every part has one packed stretch.
pub(super) struct Matrices<'a> {
    problem: &'a Problem,
    /// The arguments that are the same for any tile.
    plan: Box<HtRowConcat>,
    /// The bytes that each part has in a row, in the order of `plan.part`.
    widths: Vec<usize>,
}

impl<'a> Matrices<'a> {
    /// `None` unless the normalised `problem` is of that form.
    pub fn new(problem: &'a Problem) -> Option<Self> {
        let (width, row_axis) = (problem.width(0), problem.rank() - 1);
        if !problem.is_concat() || row_axis == 0 || problem.inputs().len() > HT_ROW_CONCAT_PARTS as usize {
            return None;
        }
        // Where an operand begins in a row, its bytes there, and its stride.
        let stretch = |operand: usize| {
            let mut bytes = width;
            for axis in 0..row_axis {
                let dim = problem.axis(operand, axis);
                let is_whole = dim.len == problem.len(axis) || axis == row_axis - 1;
                (is_whole && dim.shift == 0 && (dim.len == 1 || dim.stride == bytes as isize))
                    .then_some(())?;
                bytes *= dim.len;
            }
            let (rows, inner) =
                (problem.axis(operand, row_axis), bytes / problem.axis(operand, row_axis - 1).len);
            let is_plain = rows.len == problem.len(row_axis) && rows.shift == 0;
            let fits = rows.stride.unsigned_abs().max(bytes) <= MOST_STRIDE;
            (is_plain && fits).then(|| (problem.begin(operand, row_axis - 1) * inner, bytes, rows.stride))
        };
        let (_, row_bytes, output_stride) = stretch(0)?;
        let stretches: Vec<_> = problem.inputs().map(stretch).collect::<Option<_>>()?;
        if !stretches.windows(2).all(|pair| pair[0].0 + pair[0].1 == pair[1].0) {
            return None;
        }
        let mut plan = Box::new(HtRowConcat {
            output_stride: output_stride as i64,
            element_bytes: width as u32,
            rows: problem.len(row_axis) as u32,
            run_bytes: row_bytes as u32,
            parts: stretches.len() as u32,
            ..Zeroable::zeroed()
        });
        for (part, &(begin, bytes, stride)) in plan.part.iter_mut().zip(&stretches) {
            (part.begin, part.stride, plan.parts_end) = (begin as u32, stride as i32, (begin + bytes) as u32);
        }
        Some(Self { problem, plan, widths: stretches.iter().map(|stretch| stretch.1).collect() })
    }

    /// Every launch worth costing.
    pub fn candidates(&self, tuning: &Tuning) -> Vec<Launch> {
        let (rows, row_bytes, width) =
            (self.plan.rows as usize, self.plan.run_bytes as usize, self.problem.width(0));
        let mut tiles = Vec::new();
        for lanes in (0..=ACCESS_GROUP.ilog2()).map(|shift| 1 << shift) {
            let least_rows = lanes * column_items(width as u32) as usize;
            for bytes in TILE_BYTES {
                let stretches = (bytes / (least_rows * row_bytes)).clamp(1, (rows / least_rows).max(1));
                let tiles_per_row = row_bytes.div_ceil((bytes / least_rows).max(SECTOR));
                tiles.push((
                    lanes,
                    stretches * least_rows,
                    row_bytes.div_ceil(tiles_per_row).next_multiple_of(SECTOR),
                ));
            }
        }
        tiles.dedup();
        tiles.into_iter().filter_map(|(lanes, rows, step)| self.launch(tuning, lanes, rows, step)).collect()
    }

    /// With the tile of `precedent`, which was planned for other lengths.
    pub fn adapted(&self, precedent: &HtRowConcat, tuning: &Tuning) -> Option<Launch> {
        let whole_row = self.plan.run_bytes.next_multiple_of(HT_SECTOR_BYTES);
        let step = if precedent.tiles_per_row.value > 1 { precedent.step } else { whole_row };
        self.launch(tuning, 1 << precedent.lane_shift, precedent.tile_rows as usize, step as usize)
    }

    /// With tiles of `tile_rows` by `step` bytes, and `lanes` neighbouring threads on neighbouring rows.
    fn launch(&self, tuning: &Tuning, lanes: usize, tile_rows: usize, step: usize) -> Option<Launch> {
        let (problem, mut plan) = (self.problem, self.plan.clone());
        let (rows, row_bytes, stride) =
            (plan.rows as usize, plan.run_bytes as usize, plan.output_stride as isize);
        let (width, tiles_per_row) = (problem.width(0), row_bytes.div_ceil(step));
        let overhang = SECTOR.saturating_sub(problem.operands[0].alignment_with([stride]));
        let halo = if tiles_per_row > 1 { overhang } else { 0 };
        let staged_bytes = (step + halo).min(row_bytes);
        let columns = staged_bytes.min((plan.parts_end - plan.part[0].begin) as usize) / width;

        // Whole rows that continue each other are written as one run, unless each starts a sector anyway.
        let is_one_run =
            tiles_per_row == 1 && stride == row_bytes as isize && (overhang > 0 || row_bytes < LINE);
        let least_pitch =
            staged_bytes + (stride - staged_bytes as isize).rem_euclid(VECTOR as isize) as usize;
        let paddings = if is_one_run { 0..1 } else { 0..LINE };
        let pitches = paddings.step_by(VECTOR).map(|padding| least_pitch + padding);
        let (passes, pitch) =
            pitches.map(|pitch| (self.passes(tuning, lanes, columns, pitch), pitch)).min()?;
        let (runs, run_bytes) = if is_one_run { (1, tile_rows * row_bytes) } else { (tile_rows, row_bytes) };

        let table = self.widths.len() * size_of::<HtRowPart>();
        // The tile may be misaligned, and a ragged end is read with the vector after it.
        let (tile, tile_vectors) = (table + columns * VECTOR, (tile_rows * pitch).div_ceil(VECTOR) + 2);
        let shared_bytes = tile + tile_vectors * VECTOR;
        if tile_rows > rows || shared_bytes > tuning.shared_bytes {
            return None;
        }
        plan.threads = tuning.direct_threads;
        (plan.tile_rows, plan.lane_shift, plan.columns) = (tile_rows as u32, lanes.ilog2(), divisor(columns));
        plan.step = if is_one_run { run_bytes } else { step } as u32;
        (plan.halo, plan.tiles_per_row, plan.pitch) = (halo as u32, divisor(tiles_per_row), pitch as u32);
        (plan.runs, plan.run_bytes) = (runs as u32, run_bytes as u32);
        plan.vectors_per_run = divisor((plan.step as usize + overhang).div_ceil(VECTOR));
        (plan.table, plan.tile) = (table as u32, tile as u32);
        plan.fill_vectors = if problem.has_borders() { tile_vectors as u32 } else { 0 };

        let blocks = rows.div_ceil(tile_rows) * tiles_per_row;
        let work = Work { shared_bytes, ..self.work(tuning, &plan, blocks as f32, passes as f32, overhang) };
        let grid = [blocks as u32, plan.threads, shared_bytes as u32];
        Some(Launch::new(problem, Method::RowConcat(plan), grid, work.cost(problem, tuning)))
    }

    /// The row and the column at which each of 32 neighbouring threads starts its stripe.
    fn places(&self, lanes: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
        let stretch = lanes * column_items(self.plan.element_bytes) as usize;
        (0..ACCESS_GROUP)
            .map(move |lane| (lane % lanes + lane / lanes / columns * stretch, lane / lanes % columns))
    }

    /// The passes over the banks that those threads take to store one element each.
    fn passes(&self, tuning: &Tuning, lanes: usize, columns: usize, pitch: usize) -> usize {
        let (width, mut readers) = (self.problem.width(0), vec![0; tuning.banks]);
        let mut words: Vec<_> =
            self.places(lanes, columns).map(|(row, column)| (row * pitch + column * width) / 4).collect();
        words.sort_unstable();
        words.dedup();
        words.iter().for_each(|word| readers[word % tuning.banks] += 1);
        readers.into_iter().max().unwrap_or(1)
    }

    fn work(&self, tuning: &Tuning, plan: &HtRowConcat, blocks: f32, passes: f32, overhang: usize) -> Work {
        let (problem, costs, counts) = (self.problem, &tuning.costs, &tuning.instructions);
        let [width, rows, tile_rows, columns, threads] =
            [plan.element_bytes, plan.rows, plan.tile_rows, plan.columns.value, plan.threads]
                .map(|n| n as f32);
        let (lanes, items) = ((1 << plan.lane_shift) as f32, column_items(plan.element_bytes) as f32);
        let across = (ACCESS_GROUP as f32 / lanes).min(columns);
        // For each part: the cache lines that a wave's load touches, and the runs that a tile reads.
        let (mut lines, mut runs) = (0.0, 0.0);
        for (part, &bytes) in plan.part.iter().zip(&self.widths) {
            let (stride, bytes) = (part.stride.unsigned_abs() as f32, bytes as f32);
            let down = lanes.min(1.0 + (lanes - 1.0) * stride / LINE as f32);
            lines +=
                bytes * down * (across * width / bytes).max(1.0) * ACCESS_GROUP as f32 / (lanes * across);
            runs += rows
                * if stride < plan.step as f32 { 1.0 / tile_rows } else { 1.0 + bytes / plan.step as f32 };
        }
        let lines = lines / self.widths.iter().sum::<usize>() as f32;
        let (stripes, stores) =
            (tile_rows / items * columns, (plan.runs * plan.vectors_per_run.value) as f32);
        let ragged =
            if overhang > 0 { blocks * plan.runs as f32 / plan.tiles_per_row.value as f32 } else { 0.0 };
        let listing = columns.max(tuning.wave as f32) * counts.entry + threads * counts.tile_thread;
        let moving = stripes * (counts.staged_vector + items * counts.scattered)
            + (stores + plan.fill_vectors as f32 / 4.0) * counts.stored_vector / 2.0;
        // A thread waits for each stripe of narrow elements in turn.
        let waits = if width < 4.0 { (stripes / threads).ceil() } else { 1.0 };
        Work {
            blocks,
            threads: plan.threads,
            registers: REGISTERS,
            traffic: problem.bytes() as f32
                + runs * (2.0 * costs.input_run + LINE as f32 * costs.restaged_byte)
                + blocks * plan.runs as f32 * (2.0 * costs.output_run + LINE as f32 * costs.granule_byte)
                + ragged * if plan.tiles_per_row.value > 1 { costs.split_sector } else { costs.inner_split },
            instructions: blocks * (listing + moving) + ragged * tuning.wave as f32 * counts.stored_vector,
            accesses: blocks * stripes * items / ACCESS_GROUP as f32
                * (lines * costs.stripe_line + passes * costs.bank_pass)
                + blocks * stores * costs.vector,
            waiting: waits * costs.latency + costs.tile_latency,
            ..Work::default()
        }
    }
}
