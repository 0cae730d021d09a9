//! Plans for the row gather kernel: a select or a scatter along the rows of a matrix.

use bytemuck::Zeroable;
use kernels_hip::{HT_LISTED_INDICES, HT_ROW_GATHER_THREADS, HtRowGather};

use super::cost::Work;
use super::normalise::MAX_ELEMENTS;
use super::problem::{Operand, Problem, Relation};
use super::runs::{ACCESS_GROUP, SECTOR, VECTOR};
use super::{Launch, Method, Tuning, divisor};

/// The entries that a chunk may have, if it is not the whole row.
const CHUNK_ENTRIES: [usize; 5] = [1 << 11, 1 << 12, 1 << 13, 1 << 14, 1 << 15];
/// The bytes of traffic that a group of short rows may have.
const GROUP_BYTES: [usize; 3] = [16 << 10, 32 << 10, 64 << 10];
/// How many times over the grid may fill the device. The fewer, the more often a block uses its table or its rows.
const FILLINGS: [usize; 2] = [1, 4];
/// The passes over the banks that 32 threads take, in the mean, to read words at random.
const RANDOM_PASSES: f32 = 3.5;
/// Blocks end at different times, by about this share of their lives, and the device is then not full.
const UNEVEN_SHARE: f32 = 0.1;
const REGISTERS: usize = 40;

/// A problem as rows of places. Each index moves one piece, which is a few neighbouring elements, to one place.
struct Matrix<'a> {
    problem: &'a Problem,
    tuning: &'a Tuning,
    is_select: bool,
    /// The arguments that are the same however the work is cut.
    plan: HtRowGather,
}

/// Every launch worth costing. There are none unless the output's rows are packed, and a block has room for one of the
/// input's.
pub(super) fn candidates(problem: &Problem, tuning: &Tuning) -> Vec<Launch> {
    let Some(matrix) = Matrix::new(problem, tuning) else { return Vec::new() };
    let (places, piece) = (matrix.plan.places as usize, matrix.plan.piece as usize);
    // Chunks are even in size, and start on sectors.
    let even =
        |entries| places.div_ceil((places * piece).div_ceil(entries)).next_multiple_of(SECTOR).min(places);
    let mut chunks: Vec<usize> = CHUNK_ENTRIES.into_iter().map(even).chain([places]).collect();
    chunks.dedup();
    let mut launches = Vec::new();
    for chunk in chunks {
        let row_bytes = matrix.plan.input_bytes as usize + chunk * piece * problem.width(0);
        let mut groups =
            GROUP_BYTES.map(|bytes| (bytes / row_bytes).clamp(1, matrix.plan.rows as usize)).to_vec();
        groups.dedup();
        for rows in groups {
            launches.extend(FILLINGS.into_iter().filter_map(|fillings| matrix.launch(chunk, rows, fillings)));
        }
    }
    launches
}

/// As [`Operand::alignment_with`], but only for index 0.
fn start_alignment<const N: usize>(problem: &Problem, operand: usize, distances: [isize; N]) -> usize {
    let own = &problem.operands[operand];
    let alignment = match problem.relation {
        Relation::Indexed { operand: indexed, alignment, .. } if indexed == operand => alignment,
        _ => own.alignment,
    };
    Operand { alignment, ..own.clone() }.alignment_with(distances)
}

impl<'a> Matrix<'a> {
    fn new(problem: &'a Problem, tuning: &'a Tuning) -> Option<Self> {
        let Relation::Indexed { operand, dim, .. } = problem.relation else { return None };
        let (axis, width, is_select) = (problem.indexed_axis()?, problem.width(0), operand == 1);
        let is_rolled = problem.operands.iter().flat_map(|operand| &operand.dims).any(|dim| dim.shift != 0);
        if !problem.signature.is_move()
            || width == VECTOR
            || is_rolled
            || axis > 1
            || problem.rank() > axis + 2
        {
            return None;
        }
        let piece = if axis == 1 { problem.len(0) } else { 1 };
        let has_packed_pieces =
            axis == 0 || (0..2).all(|operand| problem.axis(operand, 0).stride == width as isize);
        let [output, input] =
            [0, 1].map(|own| if own == operand { dim } else { problem.stored_axis(own, axis) });
        let input_bytes = usize::try_from(input.reach()).ok()? + piece * width;
        let has_rows = problem.rank() > axis + 1 && problem.len(axis + 1) > 1;
        let rows = if has_rows { problem.len(axis + 1) } else { 1 };
        let [output_stride, input_stride] =
            [0, 1].map(|operand| if has_rows { problem.axis(operand, axis + 1).stride } else { 0 });
        // The kernel takes only the first and the last row to be near an end of the buffer.
        let are_rows_apart = !has_rows || input_stride >= input_bytes.max(VECTOR) as isize;
        // The entries of a table of places have 16 bits.
        let looks_up = is_select && !has_rows;
        let most_bytes = if looks_up { tuning.block_shared_bytes } else { usize::from(u16::MAX) * width };
        let fits = input_bytes <= most_bytes && output.len.max(input.len) * piece <= MAX_ELEMENTS;
        if !has_packed_pieces || output.stride != (piece * width) as isize || !are_rows_apart || !fits {
            return None;
        }

        let overhang = VECTOR.saturating_sub(start_alignment(problem, 1, [input_stride]));
        let least_pitch = (input_bytes + overhang) as isize;
        let plan = HtRowGather {
            output_stride: output_stride as i64,
            input_stride: input_stride as i64,
            index_stride: problem.axis(2, axis).stride.try_into().ok()?,
            element_bytes: width as u32,
            rows: rows as u32,
            input_bytes: input_bytes as u32,
            input_vectors: divisor((input_bytes + overhang).div_ceil(VECTOR)),
            pitch: (least_pitch + (input_stride - least_pitch).rem_euclid(VECTOR as isize)) as u32,
            indices: problem.len(axis) as u32,
            places: output.len as u32,
            piece: piece as u32,
            looks_up: looks_up.into(),
            step: (input.stride / width as isize) as u32,
            ..Zeroable::zeroed()
        };
        Some(Self { problem, tuning, is_select, plan })
    }

    /// `None` if a block has no room for `group_rows` rows and a table of `chunk_places`.
    fn launch(&self, chunk_places: usize, group_rows: usize, fillings: usize) -> Option<Launch> {
        let Self { problem, tuning, plan, .. } = self;
        let (units, entries) = (&tuning.units, chunk_places * plan.piece as usize);
        // The rows have a vector before them, may be misaligned, and are copied in whole vectors. A read of the table
        // takes whole vectors of entries too.
        let table = (group_rows * plan.pitch as usize + 3 * VECTOR).next_multiple_of(VECTOR);
        let entry_bytes = if plan.looks_up != 0 { problem.width(0) } else { size_of::<u16>() };
        let shared_bytes = table + entries * entry_bytes + 4 * VECTOR;
        let fitting = units.shared_bytes / (shared_bytes + units.reserved_bytes);
        if shared_bytes > tuning.block_shared_bytes || fitting == 0 {
            return None;
        }
        let most_threads = units.threads.min(units.registers / REGISTERS);
        let is_sparse = fitting * (tuning.direct_threads as usize) < most_threads * 2 / 3;
        let threads = if is_sparse { HT_ROW_GATHER_THREADS } else { tuning.direct_threads };
        let grid = fitting.min(most_threads / threads as usize) * units.count * fillings;

        // A block goes on along whichever there are more of.
        let (chunks, groups) =
            ((plan.places as usize).div_ceil(chunk_places), (plan.rows as usize).div_ceil(group_rows));
        let blocks_for = |count: usize, others: usize| count.div_ceil(count.div_ceil((grid / others).max(1)));
        let (chunk_blocks, group_blocks) = match chunks > groups {
            true => (blocks_for(chunks, groups), groups),
            false => (chunks, blocks_for(groups, chunks)),
        };
        let width = problem.width(0);
        let between_chunks = if chunks > 1 { entries * width } else { 0 };
        let alignment = start_alignment(problem, 0, [plan.output_stride as isize, between_chunks as isize]);
        let plan = HtRowGather {
            threads,
            group_rows: group_rows as u32,
            group_blocks: group_blocks as u32,
            chunk_places: chunk_places as u32,
            chunk_blocks: divisor(chunk_blocks),
            output_vectors: divisor((entries * width + SECTOR.saturating_sub(alignment)).div_ceil(VECTOR)),
            table: table as u32,
            prefetches: is_sparse.into(),
            ..*plan
        };
        let work = Work { shared_bytes, ..self.work(&plan, chunks, groups) };
        let grid = [(chunk_blocks * group_blocks) as u32, threads, shared_bytes as u32];
        Some(Launch::new(problem, Method::RowGather(Box::new(plan)), grid, work.cost(problem, tuning)))
    }

    /// Each turn of a block, with one chunk and one group, counts as a block of its own.
    fn work(&self, plan: &HtRowGather, chunks: usize, groups: usize) -> Work {
        let (costs, counts) = (&self.tuning.costs, &self.tuning.instructions);
        let [width, rows, piece, places, indices] =
            [plan.element_bytes, plan.rows, plan.piece, plan.places, plan.indices].map(|n| n as f32);
        let (chunk_blocks, group_blocks) = (plan.chunk_blocks.value as f32, plan.group_blocks as f32);
        let (chunks, turns) = (chunks as f32, (chunks * groups) as f32);
        // A scatter looks through all the indices for those of its chunk, and reads the output where it has holes.
        let listed = indices * group_blocks * if self.is_select { 1.0 } else { chunks };
        let passes = if indices < places && !self.is_select { 2.0 } else { 1.0 };
        let (read, index_bytes) = (rows * plan.input_bytes as f32, self.problem.width(2) as f32);
        let again = read * (chunk_blocks - 1.0) + (listed - indices) * index_bytes;
        let stores = rows * chunks * plan.output_vectors.value as f32;
        let gathered = stores * VECTOR as f32 / width;
        let unevenness = UNEVEN_SHARE * costs.latency * turns / (chunk_blocks * group_blocks);
        Work {
            blocks: turns,
            threads: plan.threads,
            registers: REGISTERS,
            traffic: read
                + passes * rows * places * piece * width
                + indices * index_bytes
                + again * costs.restaged_byte
                + unevenness,
            instructions: listed * (counts.digit + piece * counts.gathered)
                + read * chunk_blocks / VECTOR as f32 * 2.0 * counts.staged_vector
                + stores * counts.stored_vector
                + if plan.looks_up != 0 { 0.0 } else { gathered * counts.gathered }
                + turns * plan.threads as f32 * counts.tile_thread,
            accesses: (gathered * RANDOM_PASSES + listed * (1.0 + piece)) / ACCESS_GROUP as f32
                * costs.bank_pass,
            waiting: costs.latency
                + listed / turns / (HT_LISTED_INDICES * plan.threads) as f32 * costs.index_latency,
            ..Work::default()
        }
    }
}
