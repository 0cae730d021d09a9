//! Plans for a cat, stack or pad whose parts are too narrow to be written apart.

use bytemuck::Zeroable;
use kernels_hip::*;

use super::problem::MAX_ELEMENTS;
use super::runs::SECTOR;
use super::{Method, Piece, Request, Shape, Task, Tuning, divisor};
use crate::layout::{Dim, flatten_dims};

/// The operand and the offset of one column's first element, and its stride, in bytes; `None` for the fill value.
type Column = Option<(usize, isize, isize)>;

/// `None` unless the output is a packed table of short rows, and each column is evenly spaced in its source.
pub(super) fn plan(request: &Request, operands: &[Shape], tuning: &Tuning) -> Option<Piece> {
    let (output, width) = (operands[0].layout, operands[0].element_bytes as usize);
    let d = match request.task {
        Task::Cat(d) | Task::Stack(d) => d,
        Task::Pad(_) => (0..output.rank()).find(|&d| output.shape()[d] != operands[1].layout.shape()[d])?,
        _ => return None,
    };
    let is_large = output.len() <= MAX_ELEMENTS && output.len() * width > tuning.small_bytes;
    if !is_large || !output.is_contiguous() || operands[0].alignment < HT_CHUNK_BYTES {
        return None;
    }
    let row_shape = &output.shape()[d..];
    let row_len: usize = row_shape.iter().product();
    if row_len > HT_MAX_COLUMNS as usize {
        return None;
    }

    let sources = (1..operands.len()).map(|slot| source_columns(operands, slot, d));
    let sources: Vec<Vec<Column>> = sources.collect::<Option<_>>()?;
    let columns = match request.task {
        Task::Pad(before) => padded(&sources[0], &operands[1].layout.shape()[d..], row_shape, &before[d..]),
        _ => sources.concat(),
    };
    let slot = |column: usize| columns.get(column).copied().flatten().map(|(slot, ..)| slot);
    let splits_sector = |end: usize| slot(end - 1) != slot(end) && !(end * width).is_multiple_of(SECTOR);
    if !(1..row_len).any(splits_sector) {
        return None;
    }

    let threads = tuning.direct_threads;
    let mut weave = HtWeave {
        threads,
        element_bytes: width as u32,
        elements: output.len() as u32,
        rows: (output.len() / row_len) as u32,
        columns: divisor(row_len),
        ..Zeroable::zeroed()
    };
    let mut operands = vec![(0, 0)];
    for (number, (slot, offset, stride)) in
        columns.iter().enumerate().filter_map(|(n, column)| Some((n, (*column)?)))
    {
        weave.column[number] = HtColumn { address: operands.len() as u64, stride: stride as i64 };
        operands.push((slot, offset));
    }
    Some(Piece {
        compute: request.compute,
        method: Method::Weave(weave),
        blocks: weave.elements.div_ceil(threads * request.compute.direct_lanes()),
        threads,
        shared_bytes: (row_len * size_of::<HtColumn>()) as u32,
        operands,
    })
}

/// The columns of an input whose dims from `d` on are a row; `None` if its rows are not evenly spaced.
fn source_columns(operands: &[Shape], slot: usize, d: usize) -> Option<Vec<Column>> {
    let (layout, width) = (operands[slot].layout, operands[slot].element_bytes as isize);
    if layout.is_empty() {
        return Some(Vec::new());
    }
    let mut rows = [layout.dims().take(d).collect()];
    flatten_dims(&mut rows);
    let [Dim { stride, shift: 0, .. }] = rows[0][..] else { return None };
    let offsets = layout.dims().skip(d).fold(vec![0], |starts, dim| {
        starts.iter().flat_map(|start| (0..dim.len).map(move |index| start + dim.offset_of(index))).collect()
    });
    Some(offsets.into_iter().map(|offset: isize| Some((slot, offset * width, stride * width))).collect())
}

/// The columns of a row of `shape`, once it is padded to `padded_shape`.
fn padded(columns: &[Column], shape: &[usize], padded_shape: &[usize], before: &[usize]) -> Vec<Column> {
    let mut numbers = vec![Some(0)];
    for (d, &len) in shape.iter().enumerate() {
        let indices =
            (0..padded_shape[d]).map(|index| index.checked_sub(before[d]).filter(|&index| index < len));
        numbers = numbers
            .iter()
            .flat_map(|&outer| indices.clone().map(move |index| Some(outer? * len + index?)))
            .collect();
    }
    numbers.into_iter().map(|number| columns[number?]).collect()
}
