//! A program as an interpreter takes it. For the narrow one, see the kernels' `expression/staged.h`.

use kernels_hip::*;

use super::space::Space;
use super::tiling::ITEMS;
use crate::plan::runs::VECTOR;
use crate::program::{FUSED_WITH_HALVES, Listing, Program};

/// The items of a thread of the narrow interpreter, and the bytes of one of its slots.
const THREAD_ITEMS: usize = HT_THREAD_VECTORS as usize * ITEMS;
const SLOT_BYTES: usize = THREAD_ITEMS * size_of::<u32>();

/// A folded program has the default.
#[derive(Default)]
pub(super) struct Interpreted {
    pub sections: Vec<HtSection>,
    pub steps: Vec<HtStep>,
    /// Each operand's offset in a stage, if it is staged.
    pub places: Vec<usize>,
    /// The bytes of a thread's stage, and of the slots in its frame.
    pub stage_bytes: usize,
    pub slot_bytes: usize,
    pub row_slots: usize,
}

impl Interpreted {
    /// `restores` is as in [`HtExpressionHeader`].
    pub fn wide(program: &Program, restores: bool) -> Self {
        let listing = &program.listing;
        let slot_bytes = listing.slots * ITEMS * size_of::<u64>();
        let mut own = Self { slot_bytes, row_slots: listing.row_slots, ..Self::default() };
        for (kind, steps) in listing.parts(restores) {
            own.add_section(kind, steps.iter().copied(), [0, 0]);
        }
        own
    }

    /// `None` if a stage is too large for steps to name its places.
    pub fn narrow(program: &Program, space: &Space, restores: bool, thread_rows: usize) -> Option<Self> {
        let listing = &program.staged;
        let mut own = Self { row_slots: listing.row_slots, ..Self::default() };
        let scratch = own.lay_out(listing, space, restores, thread_rows);
        u8::try_from(own.stage_bytes / VECTOR).ok()?;

        let operands = |steps: &[HtStep], action| {
            steps
                .iter()
                .filter(|step| u32::from(step.action) == action)
                .fold(0, |bits, step| bits | 1 << step.index)
        };
        for (kind, steps) in listing.parts(restores) {
            if kind != HT_ON_ITEMS {
                own.add_section(kind, steps.iter().copied(), [0, 0]);
                continue;
            }
            // A thread that keeps its items stages them all at the start.
            let loads = match restores {
                true => operands(steps, HT_DO_LOAD),
                false if own.sections.is_empty() => {
                    on_items(listing, false).fold(0, |bits, step| bits | operands(&[step], HT_DO_LOAD))
                }
                false => 0,
            };
            let translated: Vec<_> =
                steps.iter().flat_map(|&step| own.translated(step, scratch, thread_rows)).collect();
            own.add_section(kind, translated, [loads, operands(steps, HT_DO_STORE)]);
        }
        Some(own)
    }

    fn add_section(
        &mut self,
        kind: HtSectionKind,
        steps: impl IntoIterator<Item = HtStep>,
        [loads, stores]: [u32; 2],
    ) {
        let begin = self.steps.len() as u16;
        self.steps.extend(steps);
        self.sections.push(HtSection { kind, begin, end: self.steps.len() as u16, loads, stores });
    }

    /// Gives each operand a place after the slots. Returns the place through which casts and several rows' values go.
    fn lay_out(&mut self, listing: &Listing, space: &Space, restores: bool, thread_rows: usize) -> usize {
        let steps: Vec<HtStep> = on_items(listing, restores).collect();
        let is = |step: &HtStep, action| u32::from(step.action) == action;
        let is_loaded = |steps: &[HtStep], k: usize| {
            steps.iter().any(|step| is(step, HT_DO_LOAD) && usize::from(step.index) == k)
        };
        let width = |k: usize| space.operands[k].width;
        self.stage_bytes = listing.slots * SLOT_BYTES;
        let mut allot = |width: usize| {
            self.stage_bytes += width * THREAD_ITEMS;
            self.stage_bytes - width * THREAD_ITEMS
        };

        let mut inputs: Vec<usize> = (0..space.operands.len()).filter(|&k| is_loaded(&steps, k)).collect();
        self.places = vec![0; space.operands.len()];
        inputs.iter().for_each(|&k| self.places[k] = allot(width(k)));
        inputs.retain(|&k| !space.operands[k].is_output);
        for (number, store) in steps.iter().enumerate().filter(|(_, step)| is(step, HT_DO_STORE)) {
            let output = usize::from(store.index);
            if !is_loaded(&steps, output) {
                // It takes the place of an input that is done with, if there is one.
                let spent =
                    inputs.iter().position(|&k| width(k) >= width(output) && !is_loaded(&steps[number..], k));
                self.places[output] =
                    spent.map_or_else(|| allot(width(output)), |at| self.places[inputs.remove(at)]);
            }
        }
        let passing = steps.iter().map(|step| match step.action.into() {
            HT_DO_CAST => step.width.into(),
            HT_DO_ROW_SLOT if thread_rows > 1 => size_of::<u32>(),
            _ => 0,
        });
        allot(passing.max().unwrap_or(0))
    }

    /// The steps with an [`HtOpcode`] that do what `step` does.
    fn translated(&self, step: HtStep, scratch: usize, thread_rows: usize) -> Vec<HtStep> {
        let (index, function) = (usize::from(step.index), u32::from(step.function));
        let place = |bytes: usize| (bytes / VECTOR) as u8;
        let slot = |number: u8| place(usize::from(number) * SLOT_BYTES);
        let with = |opcode: HtOpcode, index| HtStep { action: opcode as u8, index, ..step };
        let applied = |first: HtOpcode, index, width: usize| HtStep {
            width: width as u8,
            extra: slot(step.extra),
            ..with(first + 2 * function + u32::from(step.type_), index)
        };
        let words = |index| applied(HT_OP_WORDS, index, 0);
        let load = |bytes| match (
            step.width,
            step.format.into(),
            FUSED_WITH_HALVES.iter().position(|&fused| fused == function),
        ) {
            (4, ..) => words(place(bytes)),
            (2, HT_IEEE, Some(fused)) => with(HT_OP_F16 + fused as u32, place(bytes)),
            (2, HT_BF16, Some(fused)) => with(HT_OP_BF16 + fused as u32, place(bytes)),
            _ => with(HT_OP_LOAD, place(bytes)),
        };
        let store = |bytes| match (step.width, step.format.into(), step.extra.into()) {
            (2, HT_IEEE, HT_F32) => with(HT_OP_STORE_F16, place(bytes)),
            (2, HT_BF16, HT_F32) => with(HT_OP_STORE_BF16, place(bytes)),
            _ => with(HT_OP_STORE, place(bytes)),
        };
        let mut steps = match step.action.into() {
            HT_DO_NOTHING if function == HT_FN_NONE => vec![],
            HT_DO_NOTHING | HT_DO_CONSTANT => vec![applied(HT_OP_UNIFORM, step.index, 0)],
            HT_DO_SLOT => vec![words(slot(step.index))],
            HT_DO_ROW_SLOT if thread_rows == 1 => vec![applied(HT_OP_UNIFORM, step.index, 1)],
            HT_DO_ROW_SLOT => {
                vec![HtStep { save: place(scratch), ..with(HT_OP_SPREAD, step.index) }, words(place(scratch))]
            }
            HT_DO_INDEX => vec![with(HT_OP_INDEX, step.index)],
            HT_DO_LOAD => vec![load(self.places[index])],
            HT_DO_CAST => vec![store(scratch), load(scratch)],
            HT_DO_STORE => vec![store(self.places[index])],
            _ => return vec![with(HT_OP_REDUCE, step.index)],
        };
        if u32::from(step.save) != HT_NO_SLOT {
            steps.push(HtStep { save: slot(step.save), ..with(HT_OP_SAVE, 0) });
        }
        steps
    }
}

fn on_items(listing: &Listing, restores: bool) -> impl Iterator<Item = HtStep> {
    listing.parts(restores).filter(|&(kind, _)| kind == HT_ON_ITEMS).flat_map(|(_, steps)| steps).copied()
}
