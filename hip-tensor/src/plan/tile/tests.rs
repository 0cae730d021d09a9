//! Every tiling that the kernel accepts must be right, not only those that the cost model picks.

use std::{iter, ptr};

use bytemuck::{Zeroable, cast_slice};
use fastrand::Rng;
use kernels_hip::*;

use super::{Tiling, search};
use crate::MAX_RANK;
use crate::layout::Dim;
use crate::plan::lower::narrowed;
use crate::plan::problem::{Operand, Problem, Relation};
use crate::plan::{Launch, Method, Signature, Tuning};

const UNTOUCHED: u8 = 0xaa;

/// Any order of dims, with gaps and flips; an input also has rolls and broadcasts. It returns the buffer's
/// size.
fn random_operand(rng: &mut Rng, slot: usize, lens: &[usize], width: usize) -> (Operand, usize) {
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
    let mut operand = Operand { slot, width, offset: 0, alignment: 32, dims, begins: Vec::new() };
    let (span, margin) = (operand.span(), if rng.bool() { 0 } else { width * rng.usize(..32) });
    operand.offset = margin as isize - span.start;
    (operand, margin + span.len())
}

fn offsets(operand: &Operand) -> Vec<usize> {
    operand.dims.iter().fold(vec![operand.offset as usize], |outer, dim| {
        outer
            .iter()
            .flat_map(|start| (0..dim.len).map(|i| start.wrapping_add_signed(dim.offset_of(i))))
            .collect()
    })
}

/// A problem, its operands' memory, and what the output must become.
struct Trial {
    problem: Problem,
    formula: HtFormula,
    /// These allocations end where the views do, for the sanitizers.
    buffers: Vec<Vec<u8>>,
    wanted: Vec<u8>,
}

impl Trial {
    fn new(rng: &mut Rng, lens: &[usize], width: usize, relation: Relation) -> Self {
        let (output, bytes) = random_operand(rng, 0, lens, width);
        let problem = Problem {
            signature: Signature::moving(width as u32, &Tuning::ALL[0]),
            relation,
            operands: vec![output],
        };
        Self {
            problem,
            formula: HtFormula::zeroed(),
            buffers: vec![vec![0; bytes]],
            wanted: vec![UNTOUCHED; bytes],
        }
    }

    fn add_input(&mut self, rng: &mut Rng, (operand, bytes): (Operand, usize)) {
        self.problem.operands.push(Operand { slot: self.buffers.len(), ..operand });
        self.buffers.push((0..bytes).map(|_| rng.u8(..)).collect());
    }

    fn expect_copy(&mut self, to: &Operand, from: &Operand) {
        let width = self.problem.width(0);
        for (to, at) in offsets(to).into_iter().zip(offsets(from)) {
            self.wanted[to..to + width].copy_from_slice(&self.buffers[from.slot][at..at + width]);
        }
    }

    fn expect_fill(&mut self, to: &Operand, byte: u8) {
        let width = self.problem.width(0);
        offsets(to).into_iter().for_each(|at| self.wanted[at..at + width].fill(byte));
    }

    fn fill(rng: &mut Rng, lens: &[usize], width: usize) -> Self {
        let mut trial = Self::new(rng, lens, width, Relation::Elementwise);
        trial.formula.constant = [0x0707_0707_0707_0707; 3];
        trial.expect_fill(&trial.problem.operands[0].clone(), 7);
        trial
    }

    fn copy(rng: &mut Rng, lens: &[usize], width: usize) -> Self {
        let mut trial = Self::new(rng, lens, width, Relation::Elementwise);
        let input = random_operand(rng, 1, lens, width);
        trial.add_input(rng, input);
        let operands = trial.problem.operands.clone();
        trial.expect_copy(&operands[0], &operands[1]);
        trial
    }

    /// The wrapping sum of two inputs and the output.
    fn sum(rng: &mut Rng, lens: &[usize], width: usize) -> Self {
        let width = width.min(8);
        let mut trial = Self::new(rng, lens, width, Relation::Elementwise);
        trial.problem.signature.formula = Formula::Blend(width as u8);
        let flags = HT_ADDS_OUTPUT | HT_READS_OUTPUT;
        trial.formula = HtFormula { constant: [1; 3], operation: HT_ADD, flags, from: 0, to: HT_UNSIGNED };
        let value =
            |bytes: &[u8]| bytes[..width].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        for slot in 1..=2 {
            let input = random_operand(rng, slot, lens, width);
            trial.add_input(rng, input);
            for (to, at) in
                iter::zip(offsets(&trial.problem.operands[0]), offsets(&trial.problem.operands[slot]))
            {
                let sum = value(&trial.wanted[to..]).wrapping_add(value(&trial.buffers[slot][at..]));
                trial.wanted[to..to + width].copy_from_slice(&sum.to_le_bytes()[..width]);
            }
        }
        trial
    }

    /// A pad, a stack, or a cat in which some neighbours have one layout.
    fn concat(rng: &mut Rng, lens: &[usize], width: usize) -> Self {
        let mut trial = Self::new(rng, lens, width, Relation::Concat);
        let d = rng.usize(..lens.len());
        let mut begins = vec![0; lens.len()];
        if rng.bool() {
            begins = lens.iter().map(|&len| rng.usize(..len.min(3))).collect();
            let kept: Vec<usize> =
                iter::zip(lens, &begins).map(|(len, begin)| rng.usize(1..=len - begin)).collect();
            let (operand, bytes) = random_operand(rng, 1, &kept, width);
            trial.add_input(rng, (Operand { begins: begins.clone(), ..operand }, bytes));
            trial.formula.constant = [0x0707_0707_0707_0707; 3];
            trial.expect_fill(&trial.problem.operands[0].clone(), 7);
            begins[d] = lens[d];
        }
        let is_stack = lens[d] <= HT_CONCAT_SOURCES as usize && rng.bool();
        while begins[d] < lens[d] {
            let mut part = lens.to_vec();
            part[d] = if is_stack { 1 } else { rng.usize(1..=lens[d] - begins[d]) };
            let (operand, bytes) = random_operand(rng, 1, &part, width);
            let alike = if is_stack { lens[d] } else { rng.usize(1..=4) };
            for _ in 0..alike.min((lens[d] - begins[d]) / part[d]) {
                trial.add_input(rng, (Operand { begins: begins.clone(), ..operand.clone() }, bytes));
                begins[d] += part[d];
            }
        }
        let operands = trial.problem.operands.clone();
        for part in &operands[1..] {
            let window =
                (0..lens.len()).fold(operands[0].clone(), |window, d| narrowed(window, d, part.window(d)));
            trial.expect_copy(&window, part);
        }
        trial
    }

    /// A select or a scatter along dim 0, by a shuffle in which an index may be out of range.
    fn indexed(rng: &mut Rng, lens: &[usize], width: usize) -> Self {
        let mut trial = Self::new(rng, lens, width, Relation::Elementwise);
        let input = random_operand(rng, 1, lens, width);
        trial.add_input(rng, input);
        let (operand, len) = (rng.usize(..2), lens[0]);
        let mut indices: Vec<usize> = (0..=len).collect();
        rng.shuffle(&mut indices);
        for (row, &index) in indices[..len].iter().enumerate().filter(|&(_, &index)| index < len) {
            let [to, from] = [0, 1].map(|slot| {
                let row = if slot == operand { index } else { row };
                narrowed(trial.problem.operands[slot].clone(), 0, row..row + 1)
            });
            trial.expect_copy(&to, &from);
        }

        if operand == 1 && rng.bool() {
            trial.formula.flags = HT_ZERO_STRAYS;
            for row in (0..len).filter(|&row| indices[row] == len) {
                trial.expect_fill(&narrowed(trial.problem.operands[0].clone(), 0, row..row + 1), 0);
            }
        }

        let operands = &mut trial.problem.operands;
        let dim = std::mem::replace(&mut operands[operand].dims[0], Dim::new(len, 0));
        operands[operand].alignment = 1 << (dim.stride | 16).trailing_zeros();
        let dims =
            lens.iter().enumerate().map(|(d, &len)| Dim::new(len, if d == 0 { 4 } else { 0 })).collect();
        operands.push(Operand { slot: 2, width: 4, offset: 0, alignment: 4, dims, begins: Vec::new() });
        trial.buffers.push(indices[..len].iter().flat_map(|&index| (index as u32).to_ne_bytes()).collect());
        trial.problem.relation = Relation::Indexed { operand, dim, alignment: 1 };
        trial.formula.constant = [dim.shift as u64, len as u64, dim.stride as u64];
        trial.formula.flags |= [HT_INDEXES_OUTPUT, HT_INDEXES_INPUT][operand];
        trial
    }

    fn run(&mut self, launch: Launch) {
        self.buffers[0].fill(UNTOUCHED);
        let mut flag = 0u32;
        let mut addresses =
            [ptr::from_mut(&mut flag).expose_provenance() as u64; 1 + HT_CONCAT_SOURCES as usize];
        for (address, &(slot, offset)) in addresses.iter_mut().zip(&launch.bindings) {
            *address = self.buffers[slot].as_mut_ptr().wrapping_offset(offset).expose_provenance() as u64;
        }
        let (formula, address) = (self.formula, std::array::from_fn(|operand| addresses[operand]));
        let arguments: Vec<u64> = match &launch.method {
            Method::Tile(plan, inputs) => {
                let input = std::array::from_fn(|number| *inputs.get(number).unwrap_or(&Zeroable::zeroed()));
                let (threads, operands) = (launch.threads.into(), HtOperands { address });
                cast_slice(&[HtTile { threads, operands, formula, plan: **plan, input }]).into()
            }
            Method::Concat(concat) => {
                cast_slice(&[HtConcat { operands: addresses, formula, ..**concat }]).into()
            }
            _ => panic!("not a tiling"),
        };
        let name = std::ffi::CString::new(launch.kernel().name()).unwrap();
        // SAFETY: the image is the crate's own, and the plan was made for these buffers.
        unsafe {
            let kernel = cpu_image().kernel(&name).unwrap();
            (kernel.run)(arguments.as_ptr().cast(), 0, launch.blocks, launch.threads, launch.shared_bytes);
        }
    }
}

/// Runs every tiling of a random tile, and returns how many had each of `features`.
fn check_tilings<const N: usize>(
    draw: fn(&mut Rng, &[usize], usize) -> Trial,
    features: impl Fn(&Tiling) -> [bool; N],
) -> [usize; N] {
    let mut counts = [0; N];
    for seed in 0..15_000 {
        let mut rng = Rng::with_seed(seed);
        let (width, rank) = (1 << rng.usize(..5), rng.usize(1..5));
        let mut lens: Vec<usize> = (0..rank).map(|_| rng.usize(2..=[400, 48, 13, 7][rank - 1])).collect();
        lens[0] = lens[0].next_multiple_of(if rng.bool() { 8 } else { 1 });
        let mut trial = draw(&mut rng, &lens, width);
        for (operand, buffer) in trial.problem.operands.iter_mut().zip(&trial.buffers) {
            operand.alignment = 1 << (buffer.as_ptr().addr() | operand.alignment as usize).trailing_zeros();
        }
        let problem = trial.problem.clone().normalised().unwrap();
        let mut steps = [1; MAX_RANK];
        for (axis, step) in steps.iter_mut().enumerate().take(problem.rank()) {
            let len = problem.len(axis);
            *step = [len, rng.usize(1..=len), 1 << rng.u32(..=len.ilog2())][rng.usize(..3)];
        }
        let by_elements = if problem.is_concat() { rng.choice([0, u64::MAX]).unwrap() } else { rng.u64(..) };
        let mut tuning = Tuning::ALL[seed as usize % Tuning::ALL.len()];
        // Small problems reach the other orders of tiles only with such numbers.
        (tuning.habits.dies, tuning.habits.crowding_stride) = (1 + seed as usize % 3, 32);
        for tiling in search::tilings(&problem, &tuning, steps, by_elements) {
            iter::zip(&mut counts, features(&tiling)).for_each(|(count, has)| *count += usize::from(has));
            trial.run(tiling.launch(tiling.occupancies(tiling.work()).next().unwrap(), 0.0));
            let Tiling { top, halo, .. } = tiling;
            assert!(
                trial.buffers[0] == trial.wanted,
                "seed {seed}: {steps:?}, top {top}, halo {halo}: {problem:?}"
            );
        }
    }
    counts
}

#[test]
fn any_tiling_fills_each_element_and_no_more() {
    let counts = check_tilings(Trial::fill, |tiling| [tiling.halo > 0, tiling.is_spread()]);
    assert!(counts.iter().all(|&count| count > 200), "halos and gaps: {counts:?}");
}

#[test]
fn any_tiling_copies_each_element_and_no_more() {
    let counts = check_tilings(Trial::copy, |tiling| {
        let has_seam = tiling.cuts(tiling.top).on_seam > 0;
        [tiling.halo > 0, has_seam, tiling.top > 1, tiling.inputs[0].is_cyclic]
    });
    assert!(counts.iter().all(|&count| count > 20), "halos, seams, tables and cycles: {counts:?}");
}

#[test]
fn any_way_round_bank_conflicts_copies_each_element() {
    // Most of them need narrow elements, and long or aligned rows.
    let draw = |rng: &mut Rng, lens: &[usize], width: usize| {
        let lens: Vec<_> = lens.iter().take(2).map(|len| len.next_multiple_of(1 << rng.u32(..6))).collect();
        Trial::copy(rng, &lens, 1 + width % 2)
    };
    let counts = check_tilings(draw, |tiling| {
        let (input, step) = (&tiling.inputs[0], tiling.run_step());
        let turns = tiling.swizzle(input, 0, step).turn_mask > 0;
        [turns && tiling.top == 0, turns && tiling.has_table(input), input.skew > 0, step == 2, step == 3]
    });
    assert!(
        counts.iter().all(|&count| count > 20),
        "turns with no table and with one, skews, and even and odd steps: {counts:?}"
    );
}

#[test]
fn any_order_of_tiles_takes_each_once() {
    let counts = check_tilings(Trial::copy, |tiling| {
        [tiling.dealt_blocks() > 0, tiling.diagonal_axis(&tiling.grid_axes()).is_some()]
    });
    assert!(counts.iter().all(|&count| count > 20), "by dies and diagonally: {counts:?}");
}

#[test]
fn any_tiling_blends_inputs_that_are_staged_differently() {
    let counts = check_tilings(Trial::sum, |tiling| {
        let is_mixed = tiling.is_by_elements(1) != tiling.is_by_elements(2);
        [tiling.halo > 0, is_mixed, tiling.inputs[1].access == HT_SPLAT]
    });
    assert!(counts.iter().all(|&count| count > 200), "halos, mixed stagings and splats: {counts:?}");
}

#[test]
fn any_tiling_concatenates_its_parts() {
    let counts = check_tilings(Trial::concat, |tiling| {
        let shares_layout = tiling.inputs.iter().any(|input| input.sources > 1);
        [tiling.halo > 0, tiling.problem.has_borders(), shares_layout, !tiling.is_by_elements(1)]
    });
    assert!(
        counts.iter().all(|&count| count > 200),
        "halos, pads, shared layouts and stacks by vectors: {counts:?}"
    );
}

#[test]
fn any_tiling_follows_indices() {
    let counts = check_tilings(Trial::indexed, |tiling| {
        let selects = matches!(tiling.problem.relation, Relation::Indexed { operand: 1, .. });
        [tiling.halo > 0, !selects, selects && tiling.is_by_elements(1), selects && !tiling.is_by_elements(1)]
    });
    assert!(counts.iter().all(|&count| count > 200), "halos, scatters and both selects: {counts:?}");
}
