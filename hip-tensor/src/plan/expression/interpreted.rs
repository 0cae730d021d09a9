//! A program as an interpreter takes it. See the kernels' `expression/interpreter.h`.

use bytemuck::cast;
use kernels_hip::*;

use super::instructions::{BLANK, Draft, Section, Selector, Source, Spread, draft};
use super::places::{Offsets, Place};
use super::space::Space;
use super::tiling::Tiling;
use crate::plan::runs::VECTOR;
use crate::program::Program;

/// A folded program has the default.
#[derive(Default)]
pub(super) struct Interpreted {
    /// Each [`HtSection`], followed by its instructions.
    pub sections: Vec<Vec<u64>>,
    pub stage_bytes: usize,
}

impl Interpreted {
    /// `None` if a stage is too large for instructions to name its places.
    pub fn new(program: &Program, space: &Space, tiling: &Tiling, is_resident: bool) -> Option<Self> {
        let spreads: Vec<Spread> =
            (0..space.operands.len()).map(|operand| tiling.spread(space, operand)).collect();
        let mut selector = Selector::new(tiling.vectors, tiling.thread_rows(space), &spreads, is_resident);
        for (section, steps) in program.listing.parts(!is_resident) {
            selector.add_section(section, steps);
        }
        let Selector { mut sections, mut places, .. } = selector;

        let (mut count, mut loops) = (0, Vec::new());
        for section in &mut sections {
            section.steps.push(draft(HT_OP_END, BLANK, &[]));
            let first = count;
            for draft in drafts(section) {
                draft
                    .sources
                    .iter()
                    .filter_map(|&source| place(source?))
                    .for_each(|own| places.note(own, count));
                count += 1;
            }
            loops.extend((section.kind == HT_ON_ITEMS && !is_resident).then_some(first..count));
        }
        loops.into_iter().for_each(|body| places.note_loop(body));
        let offsets = places.lay_out();

        let pitch = tiling.interleaved_stages() * VECTOR;
        let mut encoded_sections = Vec::new();
        for section in &mut sections {
            // What only one instruction names is written and never read.
            let is_needed =
                |draft: &Draft| draft.sources[0].and_then(place).is_none_or(|own| places.uses(own) > 1);
            section.opening.retain(is_needed);
            section.steps.retain(is_needed);
            let [instructions, opening, closing] =
                [drafts(section).count(), section.opening.len(), section.closing.len()]
                    .map(|count| count as u16);
            let mut words =
                vec![cast(HtSection { kind: section.kind as u16, instructions, opening, closing })];
            for &Draft { mut instruction, sources } in drafts(section) {
                if u32::from(instruction.opcode) == HT_OP_STAGE {
                    instruction.other = space.is_repeated(instruction.number.into()).into();
                }
                let mut third = u16::from_le_bytes([instruction.number, instruction.detail]);
                for (field, source) in
                    [&mut instruction.place, &mut instruction.other, &mut third].into_iter().zip(sources)
                {
                    *field = source.map_or(Some(*field), |source| encoded(source, &offsets, pitch))?;
                }
                [instruction.number, instruction.detail] = third.to_le_bytes();
                words.push(cast(instruction));
            }
            encoded_sections.push(words);
        }
        // Stages that lie one after another use different banks if each has an odd number of pieces.
        let stage_bytes = if tiling.is_wide() { offsets.stage_bytes | VECTOR } else { offsets.stage_bytes };
        Some(Self { sections: encoded_sections, stage_bytes })
    }

    /// The words of a launch that runs the sections in `active`. Each other section is one word, with no instructions.
    pub fn words(&self, active: u64) -> Vec<u64> {
        let sections = self.sections.iter().enumerate();
        sections
            .flat_map(|(number, words)| if active >> number & 1 != 0 { &words[..] } else { &[0] })
            .copied()
            .collect()
    }
}

fn drafts(section: &Section) -> impl Iterator<Item = &Draft> {
    section.opening.iter().chain(&section.steps).chain(&section.closing)
}

fn place(source: Source) -> Option<Place> {
    match source {
        Source::Constant(_) => None,
        Source::Word(place) | Source::Words(place, _) | Source::Elements(place, ..) => Some(place),
    }
}

/// An offset with its [`HtHolding`]. A stage's 16-byte pieces are `pitch` apart.
fn encoded(source: Source, offsets: &Offsets, pitch: usize) -> Option<u16> {
    let (place, holding) = match source {
        Source::Constant(number) => {
            return Some((u32::from(number) * HT_HOLDINGS + HT_HOLDS_CONSTANT) as u16);
        }
        Source::Word(place) | Source::Words(place, Spread::Uniform) => (place, HT_HOLDS_WORD),
        Source::Words(place, Spread::Items) | Source::Elements(place, Spread::Items, _) => {
            (place, HT_HOLDS_ITEMS)
        }
        Source::Words(place, _) | Source::Elements(place, ..) => (place, HT_HOLDS_VECTOR),
    };
    let offset = offsets.of(place);
    u16::try_from(offset / VECTOR * pitch + offset % VECTOR + holding as usize).ok()
}
