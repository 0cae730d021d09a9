//! Each operation as problems: operands of equal lengths, with one kernel's work between them.

use std::cmp::Reverse;
use std::iter;
use std::ops::Range;

use super::problem::{Operand, Problem, Relation};
use super::{OpKind, OperandInfo, Request, Signature};
use crate::layout::{Dim, common_dims};

/// `None` if only the general kernel can do it.
pub(super) fn lower(request: &Request, signature: Signature, infos: &[OperandInfo]) -> Option<Vec<Problem>> {
    let lowering = Lowering { request, signature, infos };
    if infos[0].layout.is_empty() {
        return Some(Vec::new());
    }
    Some(match request.kind {
        OpKind::Expression => unreachable!("expressions have a planner of their own"),
        OpKind::Elementwise => vec![lowering.elementwise()],
        OpKind::Sequence => lowering.sequence()?,
        OpKind::Meshgrid(is_swapped) => lowering.meshgrid(is_swapped),
        OpKind::Cat(d) | OpKind::Stack(d) => {
            parts(request, infos, d).map(|part| lowering.part(d, part)).collect()
        }
        OpKind::Pad(before) => lowering.pad(&before),
        OpKind::Extend(border, before) => {
            let parts = border.parts([0, 1].map(|slot| lowering.whole(slot)), &before);
            parts.into_iter().map(|part| lowering.problem(part)).collect()
        }
        OpKind::Repeat => vec![lowering.repeat()],
        OpKind::IndexSelect(d) => vec![lowering.indexed(d, 1)],
        OpKind::IndexCopy(d) => vec![lowering.indexed(d, 0)],
    })
}

struct Lowering<'a> {
    request: &'a Request,
    signature: Signature,
    infos: &'a [OperandInfo<'a>],
}

impl Lowering<'_> {
    fn dims(&self, slot: usize) -> Vec<Dim> {
        self.infos[slot].layout.dims().collect()
    }

    fn operand(&self, slot: usize, dims: impl IntoIterator<Item = Dim>) -> Operand {
        Operand::new(self.infos, slot, dims)
    }

    fn whole(&self, slot: usize) -> Operand {
        self.operand(slot, self.dims(slot))
    }

    fn problem(&self, operands: impl IntoIterator<Item = Operand>) -> Problem {
        Problem::new(self.signature, operands.into_iter().collect())
    }

    fn elementwise(&self) -> Problem {
        let shape = self.infos[0].layout.shape();
        let broadcast =
            |(slot, info): (usize, &OperandInfo)| self.operand(slot, info.layout.broadcast_dims(shape));
        self.problem(self.infos.iter().enumerate().map(broadcast))
    }

    fn sequence(&self) -> Option<Vec<Problem>> {
        let [output, input] = [0, 1].map(|slot| self.infos[slot].layout);
        let (output_dims, input_dims) = (output.flattened_dims(), input.flattened_dims());
        let (count, shift) = (input.len(), input.flat_shift());
        let paired = |output_dims, input_dims| {
            let [output, input] = common_dims(output_dims, input_dims)?;
            Some(self.problem([self.operand(0, output), self.operand(1, input)]))
        };
        if shift == 0 {
            let unrolled = input_dims.iter().map(|&dim| Dim { shift: 0, ..dim }).collect();
            return Some(rolled(paired(output_dims, unrolled)?, &input_dims));
        }

        // A flat roll cuts the sequence in two stretches that swap. If one operand flattens to a single dim, that is
        // just a different offset in it for each stretch. Otherwise the shift is added to the dims one by one.
        let (line_operand, line, lead) = match (&output_dims[..], &input_dims[..]) {
            (&[line], &[input]) => {
                return Some(vec![paired(
                    vec![line],
                    vec![Dim { shift: (input.shift + shift) % count, ..input }],
                )?]);
            }
            (&[line], _) => (0, line, count - shift),
            (_, &[line]) => (1, line, (line.shift + shift) % count),
            _ if input_dims.iter().any(|dim| dim.shift != 0) => return None,
            _ => {
                return Some(rolled(
                    paired(output_dims, input_dims)?,
                    &[Dim { len: count, stride: 0, shift }],
                ));
            }
        };
        let unrolled = vec![Dim { shift: 0, ..line }];
        let whole =
            if line_operand == 0 { paired(unrolled, input_dims) } else { paired(output_dims, unrolled) }?;
        let step = line.stride * self.infos[0].width as isize;
        let (forward, seam) = (lead as isize, count - lead);
        let mut problems = Vec::new();
        for (range, distance) in [(0..seam, forward), (seam..count, forward - count as isize)] {
            for mut part in stretch(&whole, 0, range) {
                part.operands[line_operand].offset += distance * step;
                problems.push(part);
            }
        }
        Some(problems)
    }

    fn meshgrid(&self, is_swapped: bool) -> Vec<Problem> {
        let count = self.request.outputs;
        let grid = |slot: usize| {
            let along = if is_swapped && slot < 2 { 1 - slot } else { slot };
            let (mut output, mut input) = (Vec::new(), Vec::new());
            for (d, dim) in self.dims(slot).into_iter().enumerate() {
                let values = if d == along {
                    self.infos[count + slot].layout.flattened_dims()
                } else {
                    vec![Dim::new(dim.len, 0)]
                };
                let [targets, values] =
                    common_dims(vec![dim], values).expect("one unrolled dim splits any way");
                output.extend(targets);
                input.extend(values);
            }
            self.problem([self.operand(slot, output), self.operand(count + slot, input)])
        };
        (0..count).map(grid).collect()
    }

    fn part(&self, d: usize, part: Operand) -> Problem {
        self.problem([narrowed(self.whole(0), d, part.window(d)), Operand { begins: Vec::new(), ..part }])
    }

    /// Peels the borders off the output, outermost dim first; the input goes into what is left.
    fn pad(&self, before: &[usize]) -> Vec<Problem> {
        let (mut interior, input) = (self.whole(0), self.whole(1));
        let mut problems = Vec::new();
        for (d, (dim, &start)) in iter::zip(&input.dims, before).enumerate() {
            for border in [0..start, start + dim.len..interior.dims[d].len] {
                problems.push(self.problem([narrowed(interior.clone(), d, border)]));
            }
            interior = narrowed(interior, d, start..start + dim.len);
        }
        problems.push(self.problem([interior, input]));
        problems
    }

    fn repeat(&self) -> Problem {
        let (targets, values) = (self.dims(0), self.dims(1));
        let values = iter::repeat_n(Dim::UNIT, targets.len() - values.len()).chain(values);
        let (mut output, mut input) = (Vec::new(), Vec::new());
        for (target, value) in iter::zip(targets, values) {
            let copies = target.len / value.len;
            output.extend([
                Dim::new(copies, target.stride.wrapping_mul(value.len as isize)),
                Dim::new(value.len, target.stride),
            ]);
            input.extend([Dim::new(copies, 0), value]);
        }
        self.problem([self.operand(0, output), self.operand(1, input)])
    }

    /// The indices' dims take the place of dim `d` in the operand `indexed`; the kernel adds their share.
    fn indexed(&self, d: usize, indexed: usize) -> Problem {
        let mut operands = [self.whole(0), self.whole(1)];
        let index_dims = if self.infos[2].layout.rank() == 0 { vec![Dim::UNIT] } else { self.dims(2) };
        let replaced = operands[indexed].dims[d];
        if replaced.len > 1 && replaced.stride != 0 {
            operands[indexed].alignment = operands[indexed].alignment_with([replaced.stride]) as u32;
        }
        // The stride stays until the dims have been put in the output's order.
        operands[indexed].dims.splice(d..=d, index_dims.iter().map(|dim| Dim::new(dim.len, replaced.stride)));
        let mut order: Vec<(usize, Dim)> = operands[0].dims.iter().copied().enumerate().collect();
        operands[indexed].dims[d..][..index_dims.len()].iter_mut().for_each(|dim| dim.stride = 0);
        let along = |&(other, dim): &(usize, Dim)| {
            *index_dims.get(other.wrapping_sub(d)).unwrap_or(&Dim::new(dim.len, 0))
        };
        let indices = self.operand(2, order.iter().map(along));

        order.sort_by_key(|(_, dim)| Reverse(dim.stride.unsigned_abs()));
        let sorted = |operand: Operand| Operand {
            dims: order.iter().map(|&(d, _)| operand.dims[d]).collect(),
            ..operand
        };
        let relation =
            Relation::Indexed { operand: indexed, dim: replaced, alignment: self.infos[indexed].alignment };
        Problem { relation, ..self.problem(operands.into_iter().chain([indices]).map(sorted)) }
    }
}

/// The inputs of a cat or stack along dim `d`, each with the place at which it begins.
pub(super) fn parts(request: &Request, infos: &[OperandInfo], d: usize) -> impl Iterator<Item = Operand> {
    (1..infos.len()).scan(0, move |end, slot| {
        let mut part = Operand::new(infos, slot, infos[slot].layout.dims());
        if request.kind == OpKind::Stack(d) {
            part.dims.insert(d, Dim::new(1, 0));
        }
        part.begins = vec![0; part.dims.len()];
        part.begins[d] = *end;
        *end += part.dims[d].len;
        Some(part)
    })
}

/// Keeps the indices `range` of an unrolled dim.
pub(super) fn narrowed(mut operand: Operand, d: usize, range: Range<usize>) -> Operand {
    if !range.is_empty() {
        operand.offset += operand.dims[d].offset_of(range.start);
    }
    operand.dims[d].len = range.len();
    operand
}

/// Rolls the input of `problem`, whose dims were made by splitting `whole_dims`.
///
/// Adding a shift to an index that is split in two carries from the inner part for some indices and not for
/// others, so the problem is cut there.
fn rolled(problem: Problem, whole_dims: &[Dim]) -> Vec<Problem> {
    let lens: Vec<usize> = problem.operands[1].dims.iter().map(|dim| dim.len).collect();
    let (mut whole_dims, mut rest) = (whole_dims.iter().rev(), Dim::UNIT);
    let mut parts = vec![(problem, 0)];
    for (d, len) in lens.into_iter().enumerate().rev() {
        if rest.len == 1 {
            rest = whole_dims.next().copied().unwrap_or(rest);
        }
        let digit = rest.shift % len;
        (rest.len, rest.shift) = (rest.len / len, rest.shift / len);
        let add = |(mut part, carry): (Problem, usize)| {
            part.operands[1].dims[d].shift = (digit + carry) % len;
            match rest.len {
                1 => vec![(part, 0)],
                _ => part.restricted(d, 0..len).into_iter().zip((digit + carry) / len..).collect(),
            }
        };
        parts = parts.into_iter().flat_map(add).collect();
    }
    parts.into_iter().map(|(part, _)| part).collect()
}

/// The elements `range` of the row-major sequence of the dims from `d` on, as rectangular problems.
fn stretch(problem: &Problem, d: usize, range: Range<usize>) -> Vec<Problem> {
    let inner: usize = problem.operands[0].dims[d + 1..].iter().map(|dim| dim.len).product();
    let (first_whole, end_whole) = (range.start.div_ceil(inner), range.end / inner);
    let within = |index: usize, part: Range<usize>| {
        let rows = if part.is_empty() { Vec::new() } else { problem.restricted(d, index..index + 1) };
        let part = || part.start - index * inner..part.end - index * inner;
        rows.iter().flat_map(|row| stretch(row, d + 1, part())).collect::<Vec<_>>()
    };
    if first_whole > end_whole {
        return within(end_whole, range);
    }
    let head = within(range.start / inner, range.start..first_whole * inner);
    let tail = within(end_whole, end_whole * inner..range.end);
    [head, problem.restricted(d, first_whole..end_whole), tail].concat()
}
