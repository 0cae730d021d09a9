//! The kernels that take only matrices. Random views would seldom reach them, and each of their plans is forced.

use hip_tensor::{DType, Input, Layout, Op, Output, Prepared};

use crate::Case;
use crate::views::{Array, Operand};

/// How many of a case's plans are run.
const PLANS: usize = 4;

/// Rows of `[len, piece]` packed elements. They may have gaps between them, and start anywhere.
fn matrix(case: &mut Case, dtype: DType, shape @ [_, len, piece]: [usize; 3]) -> Operand {
    let rng = &mut case.rng;
    let [gap, margin] = [(); 2].map(|()| if rng.u8(..3) == 0 { rng.usize(..40) } else { 0 });
    let strides = [len * piece + gap, piece, 1];
    let layout = Layout::strided(shape, strides.map(|stride| stride as isize), 0).unwrap();
    let positions = Array::from_fn(&shape, |index| (0..3).map(|dim| index[dim] * strides[dim]).sum());
    Operand::filled(case.stream, dtype, (layout, positions), margin, |bytes| rng.fill(bytes))
}

/// The plan that is chosen, and a few of those for `kernel`.
fn plans(case: &mut Case, op: &Op, kernel: &str) -> Vec<Prepared> {
    let mut others = case.stream.candidates(op).unwrap();
    let chosen = others.remove(0);
    others.retain(|plan| plan.to_string().starts_with(kernel));
    case.rng.shuffle(&mut others);
    [chosen].into_iter().chain(others).take(PLANS).collect()
}

/// Runs each plan on the output as it was before, which `old` is a twin of.
fn check_each(case: &Case, plans: &[Prepared], inputs: &[Input], old: &Operand, wanted: &[u8], fails: bool) {
    for plan in plans {
        let mut output = old.twin(case.stream);
        case.stream.run_prepared(plan, inputs, &[Output::new(&mut output.view)]).unwrap();
        assert_eq!(case.stream.synchronize().is_err(), fails, "{plan}");
        assert!(output.download(case.stream) == wanted, "{plan:#}");
    }
}

/// A select or a scatter along the rows, where an index may be skipped or out of range.
pub fn indexed(case: &mut Case) {
    let (dtype, selects) = (case.dtype(|_| true), case.rng.bool());
    let piece = case.rng.choice([1, 1, 1, 2, 3, 7]).unwrap();
    let [len, count] = [(); 2].map(|()| 1 + case.rng.usize(..case.limit / piece) / (1 << case.rng.u32(..10)));
    let count = if selects { count } else { case.rng.choice([len, count.min(len)]).unwrap() };
    let rows = case.rng.usize(1..=case.limit.div_ceil(len.max(count) * piece));
    let rows = case.rng.choice([1, rows, rows]).unwrap();
    let mut chosen: Vec<i64> = (0..len.max(count)).map(|i| (i % len) as i64).collect();
    case.rng.shuffle(&mut chosen);
    chosen.truncate(count);
    let stray = case.rng.choice([None, None, Some(-1), Some(len as i64), Some(1 << 32)]).unwrap();
    (0..3).for_each(|_| {
        chosen.get_mut(case.rng.usize(..count)).zip(stray).into_iter().for_each(|(i, stray)| *i = stray)
    });
    let narrow: Result<Vec<i32>, _> = chosen.iter().map(|&index| index.try_into()).collect();
    let indices = match narrow.ok().filter(|_| case.rng.bool()) {
        Some(narrow) => case.stream.upload(&narrow, [count]).unwrap().into_dyn(),
        None => case.stream.upload(&chosen, [count]).unwrap().into_dyn(),
    };

    let (from, to) = if selects { (len, count) } else { (count, len) };
    let (x, mut y) = (matrix(case, dtype, [rows, from, piece]), matrix(case, dtype, [rows, to, piece]));
    let old = y.twin(case.stream);
    let op = if selects { Op::index_select } else { Op::index_copy }(&x.view, 1, &indices, &mut y.view);
    let plans = plans(case, &op.unwrap().skip_negative_indices(), "row_gather");
    let mut zeros = vec![0; if selects { y.view.len() * dtype.size() } else { 0 }];
    for (number, &index) in chosen.iter().enumerate().filter(|&(_, index)| (0..len as i64).contains(index)) {
        let (source, place) = if selects { (index as usize, number) } else { (number, index as usize) };
        for (row, k) in (0..rows).flat_map(|row| (0..piece).map(move |k| (row, k))) {
            let (element, i) = (
                x.element(x.positions.items[(row * from + source) * piece + k]),
                (row * to + place) * piece + k,
            );
            y.expect(i, element);
            zeros
                .chunks_mut(element.len())
                .nth(i)
                .into_iter()
                .for_each(|bytes| bytes.copy_from_slice(element));
        }
    }
    let fails = stray.is_some_and(|stray| stray > 0);
    check_each(case, &plans, &[Input::new(&x.view), Input::new(&indices)], &old, &y.bytes, fails);

    // A new tensor has zeros where the index is out of range.
    if selects {
        let new = case.stream.index_select(&x.view, 1, &indices).unwrap();
        assert_eq!(case.stream.synchronize().is_err(), stray.is_some());
        assert!(case.stream.download_bytes(&new).unwrap() == zeros, "{}", plans[0]);
    }
}

/// A cat of up to hundreds of matrices side by side, or a pad of one.
pub fn parts(case: &mut Case) {
    let (dtype, piece) = (case.dtype(|_| true), case.rng.choice([1, 1, 1, 2, 3]).unwrap());
    let (count, longest) =
        (case.rng.choice([1, 3, 40, 300]).unwrap(), case.rng.choice([1, 4, 13, 90]).unwrap());
    let lens: Vec<usize> = (0..case.rng.usize(1..=count)).map(|_| case.rng.usize(1..=longest)).collect();
    let [before, after] = [(); 2].map(|()| if lens.len() == 1 { case.rng.usize(..40) } else { 0 });
    let len = before + lens.iter().sum::<usize>() + after;
    let rows = case.rng.usize(8..=(4 * case.limit / (len * piece)).max(20));
    let parts: Vec<Operand> = lens.iter().map(|&len| matrix(case, dtype, [rows, len, piece])).collect();
    let mut y = matrix(case, dtype, [rows, len, piece]);
    let old = y.twin(case.stream);

    let views: Vec<_> = parts.iter().map(|part| part.view.view()).collect();
    let op = match &views[..] {
        [x] => Op::pad(x, [(before, after), (0, 0)], 1, &mut y.view),
        _ => Op::cat(&views, 1, &mut y.view),
    };
    let plans = plans(case, &op.unwrap(), "row_concat");
    let one = case.stream.download_bytes(&case.stream.full_dyn(dtype, [], 1).unwrap()).unwrap();
    (0..y.view.len()).for_each(|i| y.expect(i, &one));
    let mut start = before * piece;
    for (part, own) in parts.iter().zip(lens.iter().map(|len| len * piece)) {
        for (i, &position) in part.positions.items.iter().enumerate() {
            y.expect(i / own * len * piece + start + i % own, part.element(position));
        }
        start += own;
    }
    let inputs: Vec<_> = parts.iter().map(|part| Input::new(&part.view)).collect();
    check_each(case, &plans, &inputs, &old, &y.bytes, false);
}
