//! Puts a program's values in order, as sections of steps.
//!
//! A reduction's result can be used only once the whole row has been seen, so a program makes one pass over the
//! row for each level of reductions. Softmax has three: the maximum, the sum, and the output.

use kernels_hip::*;

use super::steps::{Emitter, Scope};
use super::typing::{Id, Value, Values};
use super::{Program, Section, Source};

/// The sections of one pass with reductions: on items, and on rows.
pub(crate) const SECTIONS_PER_PASS: usize = 2;

struct Schedule<'a> {
    values: &'a Values,
    /// How many passes must end before each value can be had.
    levels: Vec<usize>,
    /// Whether each value is made of reductions and constants alone, and so is computed once for each row.
    is_of_row: Vec<bool>,
    /// For each pass, counted from 0, a condition on a row under which no output needs it.
    skips: Vec<Option<Id>>,
    items: Emitter<'a>,
    rows: Emitter<'a>,
    program: Program,
}

pub(super) fn schedule(source: &Source, values: &Values) -> Program {
    let (mut levels, mut is_uniform) = (Vec::<usize>::new(), Vec::<bool>::new());
    for &(value, _) in &values.list {
        let (arguments, is_reduction) = (value.arguments(), matches!(value, Value::Reduce { .. }));
        levels.push(arguments.iter().map(|&id| levels[id]).max().unwrap_or(0) + usize::from(is_reduction));
        let is_leaf = matches!(value, Value::Load(..) | Value::Index(_));
        is_uniform.push(is_reduction || !is_leaf && arguments.iter().all(|&id| is_uniform[id]));
    }
    let is_of_row =
        levels.iter().zip(is_uniform).map(|(&level, is_uniform)| level > 0 && is_uniform).collect();
    let [items, rows] = [Scope::Items, Scope::Rows].map(|scope| Emitter::new(values, scope));
    let mut schedule =
        Schedule { values, levels, is_of_row, skips: vec![], items, rows, program: Program::default() };
    schedule.write(source);
    let listing = &mut schedule.program.listing;
    (listing.slots, listing.row_slots) = (schedule.items.slots(), schedule.rows.slots());
    schedule.program
}

impl Schedule<'_> {
    fn write(&mut self, source: &Source) {
        let outputs = |is_reduced: bool| -> Vec<usize> {
            (0..source.outputs.len()).filter(|&k| source.outputs[k].is_reduced == is_reduced).collect()
        };
        let roots =
            |outputs: &[usize]| -> Vec<Id> { outputs.iter().map(|&k| self.values.roots[k]).collect() };
        let (full, reduced) = (outputs(false), outputs(true));
        let (full_roots, reduced_roots) = (roots(&full), roots(&reduced));
        let is_needed = self.values.needed(None);
        let reductions: Vec<(Id, Id)> = (0..self.values.list.len())
            .filter(|&id| is_needed[id])
            .filter_map(|id| match self.values.list[id].0 {
                Value::Reduce { of, .. } => Some((id, of)),
                _ => None,
            })
            .collect();

        for &root in reductions.iter().map(|(_, of)| of).chain(&full_roots) {
            self.items.expect(root, &|id| self.is_of_row[id]);
        }
        self.program.passes = reductions.iter().map(|&(id, _)| self.levels[id]).max().unwrap_or(0);
        let due = |level| reductions.iter().copied().filter(|&(id, _)| self.levels[id] == level).collect();
        let passes: Vec<Vec<_>> = (1..=self.program.passes).map(due).collect();
        self.skips = passes.iter().map(|due| self.skip(due)).collect();
        for (level, due) in (1..).zip(&passes) {
            self.pass(level, due);
        }
        if !full.is_empty() {
            self.items_section(&full_roots, None, |items| full.iter().for_each(|&k| items.store(k, source)));
        }
        if !reduced.is_empty() {
            reduced_roots.iter().for_each(|&root| self.rows.expect(root, &|_| false));
            reduced.iter().for_each(|&k| self.rows.store(k, source));
            let steps = self.rows.end_section();
            self.section(HT_ON_ROW_OUTPUTS, None, Vec::new(), steps);
            let is_old =
                |&(value, _): &(Value, _)| matches!(value, Value::Load(k, _) if reduced.contains(&k));
            self.program.updates_rows = self.values.list.iter().any(is_old);
        }
    }

    /// The condition of a `where` that is known before these reductions, and makes them all needless.
    fn skip(&self, reductions: &[(Id, Id)]) -> Option<Id> {
        let conditions = self.values.list.iter().filter_map(|&(value, _)| match value {
            Value::Where { condition, .. } => Some(condition),
            _ => None,
        });
        conditions.filter(|&id| self.is_of_row[id] && self.levels[id] < self.levels[reductions[0].0]).find(
            |&id| {
                let is_needed = self.values.needed(Some(id));
                is_needed[id] && reductions.iter().all(|&(reduction, _)| !is_needed[reduction])
            },
        )
    }

    /// `reductions` has each one that this pass ends, with the value that it reduces.
    fn pass(&mut self, level: usize, reductions: &[(Id, Id)]) {
        let (mut accumulating, mut stacks) = (Vec::new(), 0);
        for &(id, _) in reductions {
            let step = self.rows.begin_reduction(id, self.program.reductions);
            accumulating.push(self.rows.accumulation(id, step, stacks));
            self.program.reductions += 1;
            stacks += usize::from(
                self.values.list[id].1.is_float() && matches!(step.function.into(), HT_FN_ADD | HT_FN_MUL),
            );
        }
        self.program.stacks = self.program.stacks.max(stacks);

        let reduced: Vec<Id> = reductions.iter().map(|&(_, of)| of).collect();
        let skip = self.skips[level - 1].and_then(|id| self.items.row_slot(id));
        self.items_section(&reduced, skip, |items| {
            reduced.iter().zip(&accumulating).for_each(|(&of, &step)| items.consume(of, step));
        });

        let is_used = |id: Id| self.items.is_expected(id) || self.skips.contains(&Some(id));
        let is_wanted = |&id: &Id| self.is_of_row[id] && self.levels[id] == level && is_used(id);
        let wanted: Vec<Id> = (0..self.values.list.len()).filter(is_wanted).collect();
        wanted.iter().for_each(|&id| self.rows.expect(id, &|_| false));
        for id in wanted {
            let slot = self.rows.keep_for_good(id);
            self.items.find_in_row_slot(id, slot);
        }
        let steps = self.rows.end_section();
        self.section(HT_ON_ROWS, None, Vec::new(), steps);
    }

    /// `write` emits the steps, which compute `roots`.
    fn items_section(&mut self, roots: &[Id], skip: Option<u8>, write: impl FnOnce(&mut Emitter)) {
        let restoring = self.items.restoring(roots);
        write(&mut self.items);
        let steps = self.items.end_section();
        self.program.lasting_slots = self.program.lasting_slots.max(self.items.taken_slots());
        self.section(HT_ON_ITEMS, skip, restoring, steps);
    }

    fn section(&mut self, kind: HtSectionKind, skip: Option<u8>, restoring: Vec<HtStep>, steps: Vec<HtStep>) {
        let all = &mut self.program.listing.steps;
        let [restore, begin, end] = [Vec::new(), restoring, steps].map(|part| {
            all.extend(part);
            all.len()
        });
        self.program.listing.sections.push(Section { kind, skip, restore, begin, end });
    }
}
