//! Each operation as problems: operands of equal lengths, with one kernel's work between them.

use std::cmp::Reverse;
use std::iter;
use std::ops::Range;

use super::problem::{Problem, Relation, Side};
use super::{Request, Shape, Task};
use crate::layout::{Dim, common_dims};

/// `None` if only the general kernel can do it.
pub(super) fn lower(request: &Request, operands: &[Shape]) -> Option<Vec<Problem>> {
    let lowering = Lowering { request, operands };
    if operands[0].layout.is_empty() {
        return Some(Vec::new());
    }
    Some(match request.task {
        Task::Elementwise => vec![lowering.elementwise()],
        Task::Sequence => lowering.sequence()?,
        Task::Meshgrid(is_swapped) => lowering.meshgrid(is_swapped),
        Task::Cat(d) | Task::Stack(d) => {
            parts(request, operands, d).map(|part| lowering.place(d, part)).collect()
        }
        Task::Pad(before) => lowering.pad(&before),
        Task::Repeat => vec![lowering.repeat()],
        Task::IndexSelect(d) => vec![lowering.indexed(d, 1)],
        Task::IndexCopy(d) => vec![lowering.indexed(d, 0)],
    })
}

struct Lowering<'a> {
    request: &'a Request,
    operands: &'a [Shape<'a>],
}

impl Lowering<'_> {
    fn dims(&self, slot: usize) -> Vec<Dim> {
        self.operands[slot].layout.dims().collect()
    }

    fn side(&self, slot: usize, dims: impl IntoIterator<Item = Dim>) -> Side {
        Side::new(self.operands, slot, dims)
    }

    fn whole(&self, slot: usize) -> Side {
        self.side(slot, self.dims(slot))
    }

    fn problem(&self, sides: impl IntoIterator<Item = Side>) -> Problem {
        Problem::new(self.request, sides.into_iter().collect())
    }

    fn elementwise(&self) -> Problem {
        let shape = self.operands[0].layout.shape();
        let broadcast =
            |(slot, operand): (usize, &Shape)| self.side(slot, operand.layout.broadcast_dims(shape));
        self.problem(self.operands.iter().enumerate().map(broadcast))
    }

    fn sequence(&self) -> Option<Vec<Problem>> {
        let [output, input] = [0, 1].map(|slot| self.operands[slot].layout);
        let (output_dims, input_dims) = (output.flattened_dims(), input.flattened_dims());
        let (count, shift) = (input.len(), input.flat_shift());
        let paired = |output_dims, input_dims| {
            let [output, input] = common_dims(output_dims, input_dims)?;
            Some(self.problem([self.side(0, output), self.side(1, input)]))
        };
        if shift == 0 {
            let unrolled = input_dims.iter().map(|&dim| Dim { shift: 0, ..dim }).collect();
            return Some(rolled(paired(output_dims, unrolled)?, &input_dims));
        }

        // A flat roll is two stretches of the sequence, each moved along whichever side is one line.
        let (line_side, line, lead) = match (&output_dims[..], &input_dims[..]) {
            (&[line], &[input]) => {
                return Some(vec![paired(
                    vec![line],
                    vec![Dim { shift: (input.shift + shift) % count, ..input }],
                )?]);
            }
            (&[line], _) => (0, line, count - shift),
            (_, &[line]) => (1, line, (line.shift + shift) % count),
            _ => return None,
        };
        let unrolled = vec![Dim { shift: 0, ..line }];
        let whole =
            if line_side == 0 { paired(unrolled, input_dims) } else { paired(output_dims, unrolled) }?;
        let step = line.stride * self.operands[0].element_bytes as isize;
        let (forward, seam) = (lead as isize, count - lead);
        let mut problems = Vec::new();
        for (range, distance) in [(0..seam, forward), (seam..count, forward - count as isize)] {
            for mut part in stretch(&whole, 0, range) {
                part.sides[line_side].offset += distance * step;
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
                    self.operands[count + slot].layout.flattened_dims()
                } else {
                    vec![Dim::new(dim.len, 0)]
                };
                let [places, values] =
                    common_dims(vec![dim], values).expect("one unrolled dim splits any way");
                output.extend(places);
                input.extend(values);
            }
            self.problem([self.side(slot, output), self.side(count + slot, input)])
        };
        (0..count).map(grid).collect()
    }

    fn place(&self, d: usize, part: Side) -> Problem {
        self.problem([narrowed(self.whole(0), d, part.window(d)), Side { begins: Vec::new(), ..part }])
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
        let (places, values) = (self.dims(0), self.dims(1));
        let values = iter::repeat_n(Dim::UNIT, places.len() - values.len()).chain(values);
        let (mut output, mut input) = (Vec::new(), Vec::new());
        for (place, value) in iter::zip(places, values) {
            let copies = place.len / value.len;
            output.extend([
                Dim::new(copies, place.stride.wrapping_mul(value.len as isize)),
                Dim::new(value.len, place.stride),
            ]);
            input.extend([Dim::new(copies, 0), value]);
        }
        self.problem([self.side(0, output), self.side(1, input)])
    }

    /// The indices take the place of dim `d` in the operand `indexed`; the kernel adds their share.
    fn indexed(&self, d: usize, indexed: usize) -> Problem {
        let mut sides = [self.whole(0), self.whole(1)];
        let index_dim = self.operands[2].layout.flattened_dims()[0];
        let replaced = std::mem::replace(&mut sides[indexed].dims[d], Dim::new(index_dim.len, 0));
        if replaced.len > 1 && replaced.stride != 0 {
            sides[indexed].alignment = sides[indexed].alignment_with([replaced.stride]) as u32;
        }
        let along = |(other, dim): (usize, &Dim)| if other == d { index_dim } else { Dim::new(dim.len, 0) };
        let indices = self.side(2, sides[0].dims.iter().enumerate().map(along));

        let mut order: Vec<(usize, Dim)> = self.dims(0).into_iter().enumerate().collect();
        order.sort_by_key(|(_, dim)| Reverse(dim.stride.unsigned_abs()));
        let sorted = |side: Side| Side { dims: order.iter().map(|&(d, _)| side.dims[d]).collect(), ..side };
        let alignment = self.operands[indexed].alignment;
        let relation = Relation::Indexed { side: indexed, reach: replaced.reach(), alignment };
        Problem { relation, ..self.problem(sides.into_iter().chain([indices]).map(sorted)) }
    }
}

/// The inputs of a cat or stack along dim `d`, each with the place at which it begins.
pub(super) fn parts(request: &Request, operands: &[Shape], d: usize) -> impl Iterator<Item = Side> {
    (1..operands.len()).scan(0, move |end, slot| {
        let mut part = Side::new(operands, slot, operands[slot].layout.dims());
        if request.task == Task::Stack(d) {
            part.dims.insert(d, Dim::new(1, 0));
        }
        part.begins = vec![0; part.dims.len()];
        part.begins[d] = *end;
        *end += part.dims[d].len;
        Some(part)
    })
}

/// Keeps the indices `range` of an unrolled dim.
pub(super) fn narrowed(mut side: Side, d: usize, range: Range<usize>) -> Side {
    if !range.is_empty() {
        side.offset += side.dims[d].offset_of(range.start);
    }
    side.dims[d].len = range.len();
    side
}

/// Rolls the input of `problem`, whose dims were made by splitting `whole_dims`.
///
/// Adding a shift to an index that is split in two carries from the inner part for some indices and not for
/// others, so the problem is cut there.
fn rolled(problem: Problem, whole_dims: &[Dim]) -> Vec<Problem> {
    let lens: Vec<usize> = problem.sides[1].dims.iter().map(|dim| dim.len).collect();
    let (mut whole_dims, mut rest) = (whole_dims.iter().rev(), Dim::UNIT);
    let mut parts = vec![(problem, 0)];
    for (d, len) in lens.into_iter().enumerate().rev() {
        if rest.len == 1 {
            rest = whole_dims.next().copied().unwrap_or(rest);
        }
        let digit = rest.shift % len;
        (rest.len, rest.shift) = (rest.len / len, rest.shift / len);
        let add = |(mut part, carry): (Problem, usize)| {
            part.sides[1].dims[d].shift = (digit + carry) % len;
            match rest.len {
                1 => vec![(part, 0)],
                _ => part.restricted(d, 0..len).into_iter().zip((digit + carry) / len..).collect(),
            }
        };
        parts = parts.into_iter().flat_map(add).collect();
    }
    parts.into_iter().map(|(part, _)| part).collect()
}

/// The elements `range` of the row-major sequence of the dims from `d` on, as whole boxes.
fn stretch(problem: &Problem, d: usize, range: Range<usize>) -> Vec<Problem> {
    let inner: usize = problem.sides[0].dims[d + 1..].iter().map(|dim| dim.len).product();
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
