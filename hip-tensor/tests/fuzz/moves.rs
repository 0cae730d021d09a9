use hip_tensor::{DType, Dyn, Indexing, Op, Padding, SharedView};

use crate::Case;
use crate::views::{Array, Operand};

/// Checks that each element of `output` has become the element of `input` at the given position.
fn expect_moved(case: &Case, output: &mut Operand, input: &Operand, positions: &[usize], what: &str) {
    assert_eq!(positions.len(), output.positions.items.len());
    positions.iter().enumerate().for_each(|(i, &position)| output.expect(i, input.element(position)));
    assert!(output.agrees(case.stream, <[u8]>::eq), "{what}");
}

fn pair(case: &mut Case) -> (Operand, Operand) {
    let (dtype, shape) = (case.dtype(|_| true), case.shape(8));
    (case.input(dtype, &shape), case.output(dtype, &shape))
}

pub fn copy(case: &mut Case) {
    let (x, mut y) = pair(case);
    let what = case.run(Op::copy(&x.view, &mut y.view));
    expect_moved(case, &mut y, &x, &x.positions.items, &what);
}

pub fn batch(case: &mut Case) {
    let count = case.rng.usize(1..100);
    case.limit = (case.limit * 4 / count).max(1);
    // Members that differ only in their first length may share a plan.
    let (dtype, inner, are_alike) = (case.dtype(|_| true), case.shape(2), case.rng.bool());
    let mut member = |_| {
        let shape = [&[case.rng.usize(1..9)], &inner[..]].concat();
        if are_alike { (case.input(dtype, &shape), case.output(dtype, &shape)) } else { pair(case) }
    };
    let mut pairs: Vec<_> = (0..count).map(&mut member).collect();
    let ops: Vec<Op> = pairs.iter_mut().map(|(x, y)| Op::copy(&x.view, &mut y.view).unwrap()).collect();
    case.stream.run_batch(&ops).unwrap();
    pairs.iter_mut().for_each(|(x, y)| expect_moved(case, y, x, &x.positions.items, "batch"));
}

/// A shape with as many elements.
pub fn regrouped(rng: &mut fastrand::Rng, shape: &[usize]) -> Vec<usize> {
    let mut other = vec![1; rng.usize(1..=5)];
    let mut left: usize = shape.iter().product();
    for factor in [2, 2, 2, 2, 2, 2, 3, 3, 5, 7] {
        if left > 0 && left.is_multiple_of(factor) {
            left /= factor;
            *rng.choice(&mut other).unwrap() *= factor;
        }
    }
    *rng.choice(&mut other).unwrap() *= left;
    other
}

pub fn reshape(case: &mut Case) {
    let (dtype, shape) = (case.dtype(|_| true), case.shape(8));
    let other = regrouped(&mut case.rng, &shape);
    let (x, mut y) = (case.input(dtype, &shape), case.output(dtype, &other));
    let what = case.run(Op::copy_reshaped(&x.view, &mut y.view));
    expect_moved(case, &mut y, &x, &x.positions.items, &what);
}

pub fn flat_roll(case: &mut Case) {
    let (x, mut y) = pair(case);
    let (shift, mut positions) = (case.rng.i64(..), x.positions.items.clone());
    let steps = shift.rem_euclid(positions.len().max(1) as i64);
    positions.rotate_right(steps as usize);
    let what = case.run(Op::copy(&x.view.roll_flat(shift).unwrap(), &mut y.view));
    expect_moved(case, &mut y, &x, &positions, &what);
}

/// `cat` and `stack`.
pub fn join(case: &mut Case) {
    let (dtype, mut shape, is_stack) = (case.dtype(|_| true), case.shape(7), case.rng.bool());
    let dim = case.rng.usize(..=shape.len());
    let lens: Vec<usize> =
        (0..case.rng.usize(1..5)).map(|_| if is_stack { 1 } else { case.rng.usize(..9) }).collect();
    shape.insert(dim, 0);
    let mut with_len = |len| {
        shape[dim] = len;
        shape.clone()
    };
    let parts: Vec<Operand> = lens.iter().map(|&len| case.input(dtype, &with_len(len))).collect();
    let mut y = case.output(dtype, &with_len(lens.iter().sum()));

    let views = parts.iter().map(|part| {
        if is_stack { part.view.view().squeeze(dim as isize).unwrap() } else { part.view.view() }
    });
    let views: Vec<_> = views.collect();
    let what = case.run(if is_stack { Op::stack } else { Op::cat }(&views, dim as isize, &mut y.view));

    let (numbers, mut start) = (Array { shape, items: (0..y.view.len()).collect() }, 0);
    for (part, len) in parts.iter().zip(lens) {
        for (&i, &position) in numbers.along(dim, len, |i| start + i).items.iter().zip(&part.positions.items)
        {
            y.expect(i, part.element(position));
        }
        start += len;
    }
    assert!(y.agrees(case.stream, <[u8]>::eq), "{what}");
}

pub fn pad(case: &mut Case) {
    let (dtype, shape) = (case.dtype(|_| true), case.shape(5));
    let widths: Vec<(usize, usize)> = shape
        .iter()
        .map(|_| (case.rng.usize(..5).saturating_sub(2), case.rng.usize(..5).saturating_sub(2)))
        .collect();
    let padded: Vec<usize> =
        shape.iter().zip(&widths).map(|(len, (before, after))| before + len + after).collect();
    let (x, mut y) = (case.input(dtype, &shape), case.output(dtype, &padded));
    let what = case.run(Op::pad(&x.view, &widths, 1, &mut y.view));

    let one = case.stream.download_bytes(&case.stream.full_dyn(dtype, [], 1).unwrap()).unwrap();
    let sources = Array::from_fn(&padded, |index| {
        let inner = |dim: usize| index[dim].wrapping_sub(widths[dim].0);
        if (0..shape.len()).all(|dim| inner(dim) < shape[dim]) { x.positions.at(inner) } else { usize::MAX }
    });
    for (i, &position) in sources.items.iter().enumerate() {
        y.expect(i, if position == usize::MAX { &one } else { x.element(position) });
    }
    assert!(y.agrees(case.stream, <[u8]>::eq), "{what}");
}

/// A pad by edge, reflect or wrap, with some widths longer than their dims.
pub fn extend(case: &mut Case) {
    case.limit = case.limit / 4 + 1;
    let (dtype, shape) = (case.dtype(|_| true), case.shape(5));
    let padding = case.rng.choice([Padding::Edge, Padding::Reflect, Padding::Wrap]).unwrap();
    let wide = [(); 2].map(|()| case.rng.usize(..2 * shape.len() + 1));
    let mut width = |dim: usize| match shape[dim] {
        len if wide.contains(&dim) => case.rng.usize(..=(3 * len).min(40)),
        len => case.rng.usize(..5).saturating_sub(2) * len.min(1),
    };
    let widths: Vec<(usize, usize)> = (0..shape.len()).map(|dim| (width(dim), width(dim))).collect();
    let padded: Vec<usize> =
        shape.iter().zip(&widths).map(|(len, (before, after))| before + len + after).collect();
    let (x, mut y) = (case.input(dtype, &shape), case.output(dtype, &padded));
    let what = case.run(Op::pad(&x.view, &widths, padding, &mut y.view));

    let source = |dim: usize, index: usize| {
        let (i, last) = (index as isize - widths[dim].0 as isize, shape[dim] as isize - 1);
        (match padding {
            Padding::Wrap => i.rem_euclid(last + 1),
            Padding::Reflect if last > 0 => last - (i.rem_euclid(2 * last) - last).abs(),
            _ => i.clamp(0, last),
        }) as usize
    };
    let sources = Array::from_fn(&padded, |index| x.positions.at(|dim| source(dim, index[dim])));
    expect_moved(case, &mut y, &x, &sources.items, &format!("{padding:?} by {widths:?}: {what}"));
}

pub fn repeat(case: &mut Case) {
    case.limit = case.limit / 16 + 1;
    let (dtype, shape) = (case.dtype(|_| true), case.shape(8));
    let added = case.rng.usize(..=(8 - shape.len()).min(1));
    let counts: Vec<usize> =
        (0..added + shape.len()).map(|_| case.rng.usize(1..=if shape.len() > 4 { 2 } else { 3 })).collect();
    let tiled: Vec<usize> =
        [1].iter().take(added).chain(&shape).zip(&counts).map(|(len, count)| len * count).collect();
    let (x, mut y) = (case.input(dtype, &shape), case.output(dtype, &tiled));
    let what = case.run(Op::repeat(&x.view, &counts, &mut y.view));
    expect_moved(case, &mut y, &x, &x.positions.broadcast(&tiled).items, &what);
}

pub fn meshgrid(case: &mut Case) {
    let (dtype, mut lens) = (case.dtype(|_| true), case.shape(7));
    lens.push(case.rng.usize(1..4));
    let input = |&len: &usize| {
        let shape = regrouped(&mut case.rng, &[len]);
        case.input(dtype, &shape)
    };
    let inputs: Vec<Operand> = lens.iter().map(input).collect();
    let indexing = if case.rng.bool() { Indexing::Ij } else { Indexing::Xy };
    let dim_of = |input: usize| {
        if indexing == Indexing::Xy && lens.len() > 1 && input < 2 { 1 - input } else { input }
    };
    let shape: Vec<usize> = (0..lens.len()).map(|dim| lens[dim_of(dim)]).collect();
    let mut outputs: Vec<Operand> = lens.iter().map(|_| case.output(dtype, &shape)).collect();

    let views: Vec<_> = inputs.iter().map(|input| input.view.view()).collect();
    let mut targets: Vec<_> = outputs.iter().map(|output| output.view.clone()).collect();
    let what = case.run(Op::meshgrid(&views, indexing, &mut targets));
    for (number, (x, y)) in inputs.iter().zip(&mut outputs).enumerate() {
        expect_moved(
            case,
            y,
            x,
            &Array::from_fn(&shape, |index| x.positions.items[index[dim_of(number)]]).items,
            &what,
        );
    }
}

/// Distinct indices into one dim of a table, in any view. Where `skips` is set, some are negative.
pub struct Indices {
    pub view: SharedView<Dyn>,
    pub dim: isize,
    pub skips: bool,
    pub table_shape: Vec<usize>,
    pub rows_shape: Vec<usize>,
    /// For each element that moves, its number among the rows and its number in the table.
    pub moves: Vec<(usize, usize)>,
    /// It owns the memory of `view`.
    _holder: Operand,
}

impl Indices {
    pub fn new(case: &mut Case) -> Self {
        let index_shape: Vec<usize> =
            (0..case.rng.usize(..4)).map(|_| case.rng.usize(..16).div_ceil(5)).collect();
        let count: usize = index_shape.iter().product();
        case.limit = case.limit / count.div_ceil(8).max(1) + 1;
        let others = case.shape(8 - index_shape.len().max(1));
        let (dim, len) = (case.rng.usize(..=others.len()), count.max(1) + case.rng.usize(..5));
        let with = |middle: &[usize]| [&others[..dim], middle, &others[dim..]].concat();

        let dtype = case.dtype(|dtype| matches!(dtype, DType::U32 | DType::I32 | DType::I64));
        let (skips, mut chosen) = (case.rng.bool(), (0..len as i64).collect::<Vec<_>>());
        case.rng.shuffle(&mut chosen);
        for index in chosen.iter_mut().filter(|_| skips && dtype != DType::U32) {
            *index = case.rng.choice([*index, *index, -1, i32::MIN.into()]).unwrap();
        }
        let bytes: Vec<u8> =
            chosen[..count].iter().flat_map(|i| i.to_le_bytes().into_iter().take(dtype.size())).collect();
        let holder = case.output(dtype, &index_shape);
        let mut view = holder.view.clone();
        case.stream.upload_bytes_into(&bytes, &mut view).unwrap();
        if !index_shape.is_empty() && count > 0 && case.rng.bool() {
            view = view.roll([1], [0]).unwrap();
            chosen[..count].rotate_right(count / index_shape[0]);
        }

        let inner: usize = others[dim..].iter().product();
        let moves = (0..count * others.iter().product::<usize>()).filter_map(|row| {
            let index = usize::try_from(chosen[row / inner % count]).ok()?;
            Some((row, (row / inner / count * len + index) * inner + row % inner))
        });
        let rows_shape = with(if index_shape.is_empty() { &[1] } else { &index_shape });
        Self {
            view,
            dim: dim as isize,
            skips,
            table_shape: with(&[len]),
            rows_shape,
            moves: moves.collect(),
            _holder: holder,
        }
    }

    pub fn option<'a>(&self, op: Op<'a>) -> Op<'a> {
        if self.skips { op.skip_negative_indices() } else { op }
    }
}

/// `index_select` and `index_copy`.
pub fn index(case: &mut Case) {
    let (dtype, indices, selects) = (case.dtype(|_| true), Indices::new(case), case.rng.bool());
    let Indices { view, dim, table_shape: table, rows_shape: rows, .. } = &indices;
    let (from, to) = if selects { (table, rows) } else { (rows, table) };
    let (x, mut y) = (case.input(dtype, from), case.output(dtype, to));
    let op = if selects { Op::index_select } else { Op::index_copy }(&x.view, *dim, view, &mut y.view);
    let what = case.run(op.map(|op| indices.option(op)));
    for &(row, entry) in &indices.moves {
        let (from, to) = if selects { (entry, row) } else { (row, entry) };
        y.expect(to, x.element(x.positions.items[from]));
    }
    assert!(y.agrees(case.stream, <[u8]>::eq), "{what}");
}

/// A table of short rows, from narrow parts: by `cat`, and then by `pad`.
pub fn narrow_parts(case: &mut Case) {
    let most_parts = if case.rng.u8(..4) == 0 { 40 } else { 4 };
    let (dtype, rows) = (case.dtype(|_| true), case.rng.usize(1..=(2 * case.limit / most_parts).max(1)));
    let lens: Vec<usize> = (0..case.rng.usize(1..=most_parts)).map(|_| case.rng.usize(..6)).collect();
    let parts: Vec<Operand> = lens.iter().map(|&len| case.input(dtype, &[rows, len])).collect();
    let views: Vec<_> = parts.iter().map(|part| part.view.view()).collect();
    let (before, after) = (case.rng.usize(..3), case.rng.usize(..3));
    let padded = case.stream.pad(&case.stream.cat(&views, 1).unwrap(), [(before, after)], 1).unwrap();

    let one = case.stream.download_bytes(&case.stream.full_dyn(dtype, [], 1).unwrap()).unwrap();
    let mut wanted = Vec::<u8>::new();
    for row in 0..rows {
        wanted.extend(one.repeat(before));
        for (part, &len) in parts.iter().zip(&lens) {
            wanted.extend(part.positions.items[row * len..][..len].iter().flat_map(|&at| part.element(at)));
        }
        wanted.extend(one.repeat(after));
    }
    assert!(case.stream.download_bytes(&padded).unwrap() == wanted, "{rows} rows of {lens:?} {dtype}");
}
