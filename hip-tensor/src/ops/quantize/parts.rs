//! Cuts a tensor into parts whose blocks all have one shape, and makes dims of those blocks.

use crate::tensor::Operand;
use crate::{Block, DType, Format, Layout, MAX_RANK, Result};

/// Layouts that broadcast together. The scales have length 1 along the dims of a block.
pub(super) struct Part {
    /// One layout. Where codes come in pairs, it is that of words, or else those of the even values and of the odd.
    pub values: Vec<Layout>,
    /// The integer as which each pair of values is taken, if any. The kernels reach that far faster than two strides.
    pub word: Option<DType>,
    pub codes: Layout,
    pub scales: Layout,
}

/// The lengths of a tile along the dims that it cuts, from the last dim back.
pub(super) fn tile_sides(format: Format) -> Vec<usize> {
    match format.block() {
        Block::Tensor | Block::Row => vec![],
        Block::Tile(1, columns) => vec![columns],
        Block::Tile(rows, columns) => vec![columns, rows],
    }
}

/// The dims of a block, in a part of a tensor of `rank` dims.
pub(super) fn block_dims(format: Format, rank: usize) -> Vec<isize> {
    match format.block() {
        Block::Tensor => (0..rank as isize).collect(),
        Block::Row | Block::Tile(1, _) => vec![-1],
        Block::Tile(..) => vec![-3, -1],
    }
}

/// The operands are the values, the codes and the scales. They must have the format's shapes, and no roll along a dim that it cuts.
pub(super) fn parts(format: Format, operands: [Operand; 3]) -> Result<Vec<Part>> {
    let [values, codes, scales] = operands.map(|operand| *operand.layout);
    let (sides, per_code) = (tile_sides(format), format.values_per_code());
    if values.is_empty() && !sides.is_empty() {
        return Ok(Vec::new());
    }
    // Each of these has the values, the codes and the scales.
    let mut parts = vec![[values, codes, scales]];
    // Each cut adds a dim. To make room, the shortest other dims are taken an index at a time.
    while let Some(shape) = parts.first().map(|[values, ..]| values.shape())
        && shape.len() + sides.len() > MAX_RANK
    {
        let dim = (0..shape.len() - sides.len()).min_by_key(|&dim| shape[dim]).unwrap_or(0);
        let slices = parts.iter().flat_map(|part| (0..shape[dim]).map(move |index| (part, index)));
        parts = slices.map(|(part, index)| each(|k| part[k].select(dim, index))).collect::<Result<_>>()?;
    }
    for (number, &side) in sides.iter().enumerate() {
        let per_code = if number == 0 { per_code } else { 1 };
        let mut cut = Vec::new();
        for part in &parts {
            let dim = part[0].rank() - 1 - 2 * number;
            let (whole_blocks, rest) = (part[0].shape()[dim] / side, part[0].shape()[dim] % side);
            for (first, count, len) in [(0, whole_blocks, side), (whole_blocks, 1, rest)] {
                if count > 0 && len > 0 {
                    let (sides, lens) = ([side, side / per_code, 1], [len, len / per_code, 1]);
                    cut.push(each(|k| split(&part[k], dim, first * sides[k], [count, lens[k]]))?);
                }
            }
        }
        parts = cut;
    }
    let size = operands[0].dtype.size();
    let is_aligned = operands[0].buffer.address.is_multiple_of(2 * size as u64);
    let word = [DType::I32, DType::I64].into_iter().find(|word| word.size() == 2 * size);
    let word = word.filter(|_| per_code == 2 && is_aligned);
    let part = |[values, codes, scales]: [Layout; 3]| {
        let words = word.and_then(|word| values.resize_elements(size, word.size()).ok());
        let values = match words {
            Some(words) => vec![words],
            None if per_code == 1 => vec![values],
            None => {
                (0..per_code).map(|first| values.slice_step(-1, first.., per_code)).collect::<Result<_>>()?
            }
        };
        Ok(Part { values, word: words.and(word), codes, scales })
    };
    parts.into_iter().map(part).collect()
}

fn each(layout: impl Fn(usize) -> Result<Layout>) -> Result<[Layout; 3]> {
    Ok([layout(0)?, layout(1)?, layout(2)?])
}

/// Makes two dims, with the lengths `lens`, of the indices of `dim` from `start` on.
fn split(layout: &Layout, dim: usize, start: usize, lens: [usize; 2]) -> Result<Layout> {
    let shape = [&layout.shape()[..dim], &lens, &layout.shape()[dim + 1..]].concat();
    layout.slice(dim, start..start + lens[0] * lens[1])?.reshape(shape)
}
