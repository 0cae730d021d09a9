//! Properties of layouts.

use std::collections::HashSet;

use fastrand::Rng;
use hip_tensor::{Device, ErrorKind, Layout, Op, Platform, flatten};

use crate::moves::regrouped;
use crate::{for_each_seed, views};

fn positions(layout: &Layout) -> Vec<usize> {
    layout.positions().collect()
}

#[test]
fn flattening_and_reshaping_keep_every_element_in_its_place() {
    for_each_seed(5000, |mut rng| {
        let shape = views::shape(&mut rng, 8, 300);
        let (layouts, arrays): (Vec<_>, Vec<_>) =
            (0..rng.usize(1..4)).map(|_| views::chain(&mut rng, &shape, true)).unzip();
        let flat = flatten(&layouts).unwrap();
        assert_eq!(flatten(&flat).unwrap(), flat, "nothing is left to merge");
        for ((layout, flat_layout), array) in layouts.iter().zip(&flat).zip(arrays) {
            assert_eq!(positions(layout), array.items);
            assert_eq!((positions(flat_layout), flat_layout.shape()), (array.items.clone(), flat[0].shape()));
            match layout.reshape(regrouped(&mut rng, &shape)) {
                Ok(reshaped) => assert_eq!(positions(&reshaped), array.items),
                Err(error) => assert_eq!(error.kind(), ErrorKind::NeedsContiguous),
            }
        }
    });
}

#[test]
fn overlap_is_refused_exactly_where_there_is_some() {
    let stream = Device::open(Platform::Cpu, 0).unwrap().stream().unwrap();
    let mut buffer = stream.zeros::<u16>([400]).unwrap();
    for_each_seed(20_000, |mut rng| {
        let shape: Vec<usize> = (0..rng.usize(1..4)).map(|_| rng.usize(1..5)).collect();
        let [source, destination] = [(); 2].map(|()| {
            let strides: Vec<isize> = shape.iter().map(|_| rng.isize(-15..=15)).collect();
            Layout::strided(&shape, strides, rng.usize(180..220)).unwrap()
        });
        let written: HashSet<usize> = destination.positions().collect();
        let wanted = if written.len() < destination.len() {
            Err(ErrorKind::OutputOverlaps)
        } else if source.positions().any(|position| written.contains(&position)) {
            Err(ErrorKind::Aliased)
        } else {
            Ok(())
        };
        assert_eq!(
            stream.copy_within(&mut buffer, &source, &destination).map_err(|error| error.kind()),
            wanted
        );
    });
}

/// A slice, with a step, of each dim of a packed layout.
fn sliced(rng: &mut Rng, shape: &[usize]) -> Layout {
    (0..shape.len()).fold(Layout::packed(shape).unwrap(), |layout, d| {
        let (start, end) = (rng.usize(..=shape[d] / 3), rng.usize(shape[d] / 2..=shape[d]));
        layout.slice_step(d as isize, start..end, rng.usize(1..=3)).unwrap()
    })
}

#[test]
fn slices_are_known_to_meet_or_to_contain_exactly_where_they_do() {
    let stream = Device::open(Platform::Cpu, 0).unwrap().stream().unwrap();
    let mut buffer = stream.zeros::<u16>([720]).unwrap().into_shared();
    for_each_seed(20_000, |mut rng| {
        let shapes: [&[usize]; 4] = [&[144, 5], &[4, 60, 3], &[8, 9, 10], &[720]];
        let [first, second] = [(); 2].map(|()| {
            let shape = rng.choice(shapes).unwrap();
            sliced(&mut rng, shape)
        });
        let owned: HashSet<usize> = first.positions().collect();
        let [mut a, mut b] = [first, second].map(|layout| buffer.with_layout(layout).unwrap());
        let batch = stream.run_batch(&[Op::set(1, &mut a).unwrap(), Op::set(2, &mut b).unwrap()]);
        assert_eq!(batch.is_err(), second.positions().any(|position| owned.contains(&position)));

        let strides = [(); 2].map(|()| {
            rng.choice(first.strides()).unwrap() * rng.isize(-1..=2)
                + rng.isize(..).signum() * rng.isize(0..2)
        });
        let offset = first.positions().nth(rng.usize(..first.len().max(1))).unwrap_or(0);
        let Ok(inner) = Layout::strided([rng.usize(1..4), rng.usize(1..4)], strides, offset) else { return };
        let reached = buffer.view_mut().with_layout(first).unwrap().with_layout(inner);
        assert_eq!(reached.is_ok(), inner.positions().all(|position| owned.contains(&position)));
    });
}

/// Small numbers, and those near where arithmetic overflows.
fn wild(rng: &mut Rng) -> isize {
    let base =
        if rng.u8(..4) > 0 { 0 } else { 1isize.wrapping_shl(rng.choice([31, 32, 60, 61, 62, 63]).unwrap()) };
    base.wrapping_add(rng.isize(-2..5))
}

#[test]
fn no_argument_makes_a_view_panic_or_leave_its_buffer() {
    let stream = Device::open(Platform::Cpu, 0).unwrap().stream().unwrap();
    let tensor = stream.zeros_dyn(hip_tensor::DType::U32, [2, 3, 4]).unwrap().into_shared();
    for_each_seed(20_000, |mut rng| {
        let mut view = tensor.clone();
        for _ in 0..12 {
            let signed: Vec<isize> = (0..rng.usize(..5)).map(|_| wild(&mut rng)).collect();
            let lens: Vec<usize> = signed.iter().map(|_| wild(&mut rng).unsigned_abs()).collect();
            let [a, b, c, d] = [(); 4].map(|()| wild(&mut rng));
            let next = match rng.u8(..12) {
                0 => view.permute(&signed),
                1 => view.transpose(a, b),
                2 => view.flip([a]),
                3 => view.roll([a as i64], [b]),
                4 => view.slice_step(a, b as usize..c as usize, d as usize),
                5 => view.select(a, b),
                6 => view.squeeze(a).and_then(|view| view.unsqueeze(b)),
                7 => view.broadcast([&lens, view.shape()].concat()),
                8 => view.reshape(&lens),
                9 => view.strided(&lens, &signed, a as usize),
                10 => view.roll_flat(a as i64),
                _ => view.reinterpret_dyn(*rng.choice(hip_tensor::DType::ALL).unwrap()),
            };
            view = next.unwrap_or(view);
            assert!(view.layout().span().end * view.dtype().size() <= 96, "{:?}", view.layout());
            if view.len() < 1000 {
                assert_eq!(stream.download_bytes(&view).unwrap().len(), view.len() * view.dtype().size());
                let _ = (stream.set(0, &mut view.clone()), stream.repeat(&view, [1; 8]));
            }
        }
    });
}
