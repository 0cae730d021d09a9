//! A cat, stack or pad as one problem, each input of which has only a part of the output's indices.

use kernels_hip::{HT_JOIN_INPUTS, HT_JOIN_SOURCES};

use super::lower::{narrowed, parts};
use super::problem::{Problem, Relation, Side};
use super::runs::LINE;
use super::{Request, Shape, Task};

/// In rows longer than this, only narrow parts share enough sectors to matter.
const SHORT_PERIOD: usize = 16 << 10;

/// `None` unless the operation's parts take short turns in the output.
pub(super) fn lower(request: &Request, operands: &[Shape]) -> Option<Vec<Problem>> {
    let whole = |slot: usize| Side::new(operands, slot, operands[slot].layout.dims());
    let output = whole(0);
    let join = |output, parts: &[Side]| {
        let sides = [&[output], parts].concat();
        Problem { relation: Relation::Join, ..Problem::new(request, sides) }
    };
    let bytes = operands[0].layout.len() * operands[0].element_bytes as usize;
    let alternates = |part: &Side| {
        output.dims.iter().zip(&part.dims).filter(|(whole, own)| own.len < whole.len).any(|(whole, own)| {
            let [period, stretch] = [whole.len, own.len].map(|len| len * whole.stride.unsigned_abs());
            period <= SHORT_PERIOD || stretch < 2 * LINE && period < bytes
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
