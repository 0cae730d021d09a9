//! A cat, stack or pad as one problem, each input of which has only a part of the output's indices.

use kernels_hip::{HT_JOIN_INPUTS, HT_JOIN_SOURCES};

use super::lower::{narrowed, parts};
use super::problem::{Problem, Relation, Side};
use super::{Request, Shape, Task};

/// Parts that lie further apart than this share too few sectors to matter.
const LONGEST_PERIOD: usize = 16 << 10;

/// `None` unless the operation's parts alternate within short stretches of the output.
pub(super) fn lower(request: &Request, operands: &[Shape]) -> Option<Vec<Problem>> {
    let whole = |slot: usize| Side::new(operands, slot, operands[slot].layout.dims());
    let output = whole(0);
    let join = |output, parts: &[Side]| {
        let sides = [&[output], parts].concat();
        Problem { relation: Relation::Join, ..Problem::new(request, sides) }
    };
    let alternates = |part: &Side| {
        let mut dims = output.dims.iter().zip(&part.dims);
        dims.any(|(whole, own)| {
            own.len < whole.len && whole.stride.unsigned_abs() * whole.len <= LONGEST_PERIOD
        })
    };
    let is_empty = |part: &Side| part.dims.iter().any(|dim| dim.len == 0);
    match request.task {
        Task::Pad(before) => {
            let input = Side { begins: before[..output.dims.len()].into(), ..whole(1) };
            (!is_empty(&input) && alternates(&input)).then(|| vec![join(output.clone(), &[input])])
        }
        Task::Cat(d) | Task::Stack(d) => {
            let parts: Vec<Side> = parts(request, operands, d).filter(|part| !is_empty(part)).collect();
            let layouts = parts.chunk_by(|a, b| a.dims == b.dims).count();
            let most = if layouts > HT_JOIN_INPUTS as usize { HT_JOIN_INPUTS } else { HT_JOIN_SOURCES };
            let group = |parts: &[Side]| {
                let start = parts[0].window(d).start;
                let mut problem =
                    join(narrowed(output.clone(), d, start..parts[parts.len() - 1].window(d).end), parts);
                problem.sides[1..].iter_mut().for_each(|part| part.begins[d] -= start);
                problem
            };
            parts.iter().any(alternates).then(|| parts.chunks(most as usize).map(group).collect())
        }
        _ => None,
    }
}
