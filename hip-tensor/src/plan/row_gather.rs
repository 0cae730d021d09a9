//! Plans for the row gather kernel: a select along the rows of a matrix.

use bytemuck::Zeroable;
use kernels_hip::{HT_GATHERED_ROW_BYTES, HtRowGather};

use super::cost::Work;
use super::problem::{Problem, Relation};
use super::runs::VECTOR;
use super::{Launch, Method, Tuning, divisor};

/// `None` unless the rows of both matrices are whole aligned vectors, and a block has room for one.
pub(super) fn plan(problem: &Problem, tuning: &Tuning) -> Option<Launch> {
    let Relation::Indexed { operand: 1, reach, alignment } = problem.relation else { return None };
    let width = problem.width(0);
    let is_rolled = problem.operands.iter().flat_map(|operand| &operand.dims).any(|dim| dim.shift != 0);
    let is_packed = problem.axis(0, 0).stride == width as isize;
    if problem.rank() != 2 || problem.indexed_axis() != Some(0) || width == VECTOR || is_rolled || !is_packed
    {
        return None;
    }
    let (indices, rows) = (problem.len(0), problem.len(1));
    let (output_bytes, input_bytes) = (indices * width, usize::try_from(reach).ok()? + width);
    let [output_stride, input_stride] = [0, 1].map(|operand| problem.axis(operand, 1).stride);
    let output_alignment = problem.operands[0].alignment_with([output_stride, output_bytes as isize]);
    let input_starts = alignment as isize | problem.operands[1].offset | input_stride | input_bytes as isize;
    let is_aligned = output_alignment >= VECTOR && input_starts % VECTOR as isize == 0;
    let table_bytes = indices * size_of::<u16>();
    // The rows that fit beside the table of offsets. With few rows, each unit should still get a block.
    let room = tuning.shared_bytes.checked_sub(table_bytes)? / input_bytes;
    if !is_aligned || input_bytes > HT_GATHERED_ROW_BYTES as usize || room == 0 {
        return None;
    }

    let (threads, rows_per_block) = (tuning.direct_threads, room.min(rows.div_ceil(tuning.units.count)));
    let (blocks, table) = (rows.div_ceil(rows_per_block), rows_per_block * input_bytes);
    let row_gather = HtRowGather {
        output_stride: output_stride as i64,
        input_stride: input_stride as i64,
        index_stride: problem.axis(2, 0).stride as i64,
        output_vectors: divisor(output_bytes / VECTOR),
        input_vectors: divisor(input_bytes / VECTOR),
        rows: rows as u32,
        rows_per_block: rows_per_block as u32,
        indices: indices as u32,
        table: table as u32,
        element_bytes: width as u32,
        threads,
        ..Zeroable::zeroed()
    };
    let (costs, counts) = (&tuning.costs, &tuning.instructions);
    let work = Work {
        blocks: blocks as f32,
        threads,
        shared_bytes: table + table_bytes,
        registers: problem.signature.registers.tile,
        traffic: (rows * (output_bytes + input_bytes)) as f32,
        instructions: indices as f32 * (blocks as f32 * counts.digit + rows as f32 * counts.gathered),
        accesses: 0.0,
        waiting: costs.latency + costs.index_latency,
    };
    let (grid, cost) = ([blocks as u32, threads, work.shared_bytes as u32], work.cost(problem, tuning));
    Some(Launch::new(problem, Method::RowGather(Box::new(row_gather)), grid, cost))
}
