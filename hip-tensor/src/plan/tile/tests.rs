//! Every tiling that the kernel accepts must be right, not only those that the cost model picks.

use std::ptr;

use bytemuck::Zeroable;
use fastrand::Rng;
use kernels_hip::*;

use super::{Tiling, search};
use crate::MAX_RANK;
use crate::layout::Dim;
use crate::plan::problem::{Problem, Side};
use crate::plan::{Method, Piece, Tuning};

/// Any order of dims, with gaps and flips; an input also has rolls and broadcasts. It returns the buffer's
/// size.
fn random_side(rng: &mut Rng, slot: usize, lens: &[usize], width: usize) -> (Side, usize) {
    let mut order: Vec<usize> = (0..lens.len()).collect();
    if rng.u8(..4) > 0 {
        rng.shuffle(&mut order);
    }
    let mut dims = vec![Dim::UNIT; lens.len()];
    let mut stride = width;
    for d in order {
        stride += if rng.u8(..6) == 0 { width * rng.usize(..20) } else { 0 };
        dims[d] = Dim::new(lens[d], if rng.u8(..5) == 0 { -(stride as isize) } else { stride as isize });
        match rng.u8(..8) {
            0 if slot > 0 => dims[d].stride = 0,
            1 | 2 if slot > 0 => dims[d].shift = rng.usize(..lens[d]),
            _ => {}
        }
        stride *= if dims[d].stride == 0 { 1 } else { lens[d] };
    }
    let mut side = Side { slot, offset: 0, alignment: 16, dims };
    let (span, margin) = (side.span(width), if rng.bool() { 0 } else { width * rng.usize(..32) });
    side.offset = margin as isize - span.start;
    (side, margin + span.len())
}

fn offsets(side: &Side) -> Vec<usize> {
    side.dims.iter().fold(vec![side.offset as usize], |outer, dim| {
        outer
            .iter()
            .flat_map(|start| (0..dim.len).map(|i| start.wrapping_add_signed(dim.offset_of(i))))
            .collect()
    })
}

fn run(piece: &Piece, buffers: [*mut u8; 2]) {
    let Method::Tile(plan) = piece.method else { panic!("not a tile") };
    let mut arguments = HtTile { threads: 1, plan, ..Zeroable::zeroed() };
    for (address, &(slot, offset)) in arguments.operands.address.iter_mut().zip(&piece.operands) {
        *address = buffers[slot].wrapping_offset(offset).expose_provenance() as u64;
    }
    let name = std::ffi::CString::new(piece.kernel().name()).unwrap();
    // SAFETY: the image is the crate's own, and the plan was made for these buffers.
    unsafe {
        let kernel = cpu_image().kernel(&name).unwrap();
        (kernel.run)(ptr::from_ref(&arguments).cast(), 0, piece.blocks, 1, piece.shared_bytes);
    }
}

#[test]
fn any_tiling_copies_each_element_and_no_more() {
    let (mut halos, mut seams, mut tables) = (0, 0, 0);
    for seed in 0..20_000 {
        let mut rng = Rng::with_seed(seed);
        let (width, rank) = (1 << rng.usize(..5), rng.usize(1..5));
        let lens: Vec<usize> = (0..rank).map(|_| rng.usize(2..=[400, 48, 13, 7][rank - 1])).collect();
        let [(output, output_bytes), (input, input_bytes)] =
            [0, 1].map(|slot| random_side(&mut rng, slot, &lens, width));
        // These allocations end where the views do, for the sanitizers.
        let (mut source, mut got) = (vec![0u8; input_bytes], vec![0u8; output_bytes]);
        rng.fill(&mut source);
        let mut wanted = got.clone();
        for (to, from) in offsets(&output).into_iter().zip(offsets(&input)) {
            wanted[to..to + width].copy_from_slice(&source[from..from + width]);
        }

        let mut sides = vec![output, input];
        for (side, buffer) in sides.iter_mut().zip([&got, &source]) {
            side.alignment = 1 << (buffer.as_ptr().addr() | 32).trailing_zeros();
        }
        let problem = Problem::new(Compute::Move(width as u8), sides).normalised().unwrap();
        let mut steps = [1; MAX_RANK];
        for (axis, step) in steps.iter_mut().enumerate().take(problem.rank()) {
            *step = [
                problem.len(axis),
                rng.usize(1..=problem.len(axis)),
                1 << rng.u32(..=problem.len(axis).ilog2()),
            ][rng.usize(..3)];
        }
        let tilings: Vec<Tiling> =
            search::tilings(&problem, Tuning::ALL[seed as usize % Tuning::ALL.len()], steps).collect();
        for tiling in tilings {
            halos += usize::from(tiling.halo > 0);
            seams += usize::from(tiling.cuts(tiling.top).on_seam > 0);
            tables += usize::from(tiling.top > 1);
            got.fill(0);
            run(&tiling.piece(1), [got.as_mut_ptr(), source.as_mut_ptr()]);
            assert!(
                got == wanted,
                "seed {seed}: {steps:?}, top {}, halo {}: {problem:?}",
                tiling.top,
                tiling.halo
            );
        }
    }
    assert!(halos.min(seams).min(tables) > 200, "{halos} halos, {seams} seams, {tables} tables");
}
