//! A cat, stack or pad as one problem, each input of which has only a part of the output's indices.

use kernels_hip::{HT_CONCAT_INPUTS, HT_CONCAT_SOURCES, HT_ROW_CONCAT_PARTS};

use super::lower::{narrowed, parts};
use super::problem::{Operand, Problem, Relation};
use super::row_concat::Matrices;
use super::runs::LINE;
use super::{OpKind, OperandInfo, Request, Signature};

/// Parts that alternate at least this often in the output, in bytes, are worth one kernel. Written apart, they
/// would each write the sectors where they meet. In longer rows that matters only for parts under two lines.
const SHORT_PERIOD: usize = 16 << 10;

/// `None` unless the operation's parts alternate often in the output.
pub(super) fn lower(request: &Request, signature: Signature, infos: &[OperandInfo]) -> Option<Vec<Problem>> {
    let whole = |slot: usize| Operand::new(infos, slot, infos[slot].layout.dims());
    let output = whole(0);
    let concat = |output, parts: &[Operand]| {
        let operands = [&[output], parts].concat();
        Problem { relation: Relation::Concat, ..Problem::new(signature, operands) }
    };
    let bytes = infos[0].layout.len() * infos[0].width as usize;
    let alternates_in = |output: &Operand, part: &Operand| {
        output.dims.iter().zip(&part.dims).filter(|(whole, own)| own.len < whole.len).any(|(whole, own)| {
            let [period, stretch] = [whole.len, own.len].map(|len| len * whole.stride.unsigned_abs());
            period <= SHORT_PERIOD || stretch < 2 * LINE && period < bytes
        })
    };
    let alternates = |part: &Operand| alternates_in(&output, part);
    let is_empty = |part: &Operand| part.dims.iter().any(|dim| dim.len == 0);
    match request.kind {
        OpKind::Pad(before) => {
            let input = Operand { begins: before[..output.dims.len()].into(), ..whole(1) };
            (!is_empty(&input) && alternates(&input)).then(|| vec![concat(output.clone(), &[input])])
        }
        OpKind::Extend(border, before) => {
            let rows = border.concats([whole(0), whole(1)], &before)?;
            let has_short_turns =
                |(row, parts): &(Operand, Vec<Operand>)| parts.iter().any(|part| alternates_in(row, part));
            rows.iter()
                .any(has_short_turns)
                .then(|| rows.into_iter().map(|(row, parts)| concat(row, &parts)).collect())
        }
        OpKind::Cat(d) | OpKind::Stack(d) => {
            let parts: Vec<Operand> = parts(request, infos, d).filter(|part| !is_empty(part)).collect();
            let layouts = parts.chunk_by(|a, b| a.dims == b.dims).count();
            let most = if layouts > HT_CONCAT_INPUTS as usize { HT_CONCAT_INPUTS } else { HT_CONCAT_SOURCES };
            let group = |parts: &[Operand]| {
                let start = parts[0].window(d).start;
                let mut problem =
                    concat(narrowed(output.clone(), d, start..parts[parts.len() - 1].window(d).end), parts);
                problem.operands[1..].iter_mut().for_each(|part| part.begins[d] -= start);
                problem
            };
            let groups = |most: u32| -> Vec<Problem> {
                parts.chunks(parts.len().div_ceil(parts.len().div_ceil(most as usize))).map(group).collect()
            };
            // The row concat kernel takes far more parts, but only of plain layouts.
            let is_plain = |problem: &Problem| {
                problem.clone().normalised().is_some_and(|problem| Matrices::new(&problem).is_some())
            };
            let large_groups = || {
                (parts.len() > most as usize)
                    .then(|| groups(HT_ROW_CONCAT_PARTS))
                    .filter(|groups| groups.iter().all(is_plain))
            };
            parts.iter().any(alternates).then(|| large_groups().unwrap_or_else(|| groups(most)))
        }
        _ => None,
    }
}
