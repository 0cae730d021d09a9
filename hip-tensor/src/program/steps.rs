//! Turns values into steps of the accumulator machine, and gives slots to those that are needed again.

use std::mem;

use kernels_hip::*;

use super::Source;
use super::function::mirrored;
use super::typing::{Id, Value, Values};
use crate::DType;

const NOTHING: HtStep = HtStep {
    action: HT_DO_NOTHING as u8,
    index: 0,
    extra: 0,
    width: 0,
    format: 0,
    function: HT_FN_NONE as u8,
    type_: 0,
    save: HT_NO_SLOT as u8,
};

/// Whether steps work on every item, or on one value for each row. Each scope has its own slots.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Items,
    Rows,
}

#[derive(Clone)]
pub(super) struct Emitter<'a> {
    values: &'a Values,
    scope: Scope,
    /// For each value, how many of its uses are still to come.
    uses: Vec<usize>,
    /// For each value, its slot in this scope; and the row slot from which the items' scope reads it.
    homes: Vec<Option<u8>>,
    row_homes: Vec<Option<u8>>,
    /// For each slot that has been used, whether it is now.
    is_taken: Vec<bool>,
    accumulator: Option<Id>,
    steps: Vec<HtStep>,
}

impl<'a> Emitter<'a> {
    pub fn new(values: &'a Values, scope: Scope) -> Self {
        let count = values.list.len();
        let (homes, row_homes) = (vec![None; count], vec![None; count]);
        let (is_taken, accumulator, steps) = Default::default();
        Self { values, scope, uses: vec![0; count], homes, row_homes, is_taken, accumulator, steps }
    }

    pub fn slots(&self) -> usize {
        self.is_taken.len()
    }

    pub fn taken_slots(&self) -> usize {
        self.is_taken.iter().filter(|&&is_taken| is_taken).count()
    }

    /// Announces a use of a value, and of what it is made of, down to those that will be given.
    pub fn expect(&mut self, id: Id, will_be_given: &impl Fn(Id) -> bool) {
        self.uses[id] += 1;
        if self.uses[id] == 1 && !self.has_slot(id) && !will_be_given(id) {
            self.value(id).arguments().into_iter().for_each(|argument| self.expect(argument, will_be_given));
        }
    }

    pub fn is_expected(&self, id: Id) -> bool {
        self.uses[id] > 0
    }

    pub fn end_section(&mut self) -> Vec<HtStep> {
        self.accumulator = None;
        mem::take(&mut self.steps)
    }

    /// Computes a value for a step that reads the accumulator.
    pub fn consume(&mut self, id: Id, step: HtStep) {
        self.bring(id);
        self.release(id);
        self.steps.push(step);
    }

    pub fn store(&mut self, output: usize, source: &Source) {
        let (root, dtype) = (self.values.roots[output], source.outputs[output].dtype);
        let computed_from = self.steps.len();
        self.bring(root);
        if let Some(last) = self.steps[computed_from..].last_mut()
            && (u32::from(last.function), last.save) == (HT_FN_DIV, NOTHING.save)
            && dtype.is_float()
            && dtype.size() == 1
        {
            last.extra = HT_COARSELY as u8;
        }
        // What the output holds now must be read before it is written, even if it is wanted only later.
        let old = self.values.list.iter().position(|&(value, _)| value == Value::Load(output, dtype));
        if let Some(old) = old.filter(|&old| old != root && self.is_expected(old) && !self.has_slot(old)) {
            self.save(root);
            self.keep(old);
        }
        let step =
            HtStep { index: output as u8, extra: self.type_code(root), ..of_elements(HT_DO_STORE, dtype) };
        self.consume(root, step);
    }

    /// Gives a reduction its row slot for good, and emits the step that finishes it, which it returns.
    pub fn begin_reduction(&mut self, id: Id, number: usize) -> HtStep {
        let Value::Reduce { function, identity, .. } = self.value(id) else {
            unreachable!("it is a reduction")
        };
        self.uses[id] += 1;
        let step = HtStep {
            action: HT_DO_FINISH as u8,
            index: identity as u8,
            extra: number as u8,
            function: function as u8,
            type_: self.type_code(id),
            save: self.assign_slot(id),
            ..NOTHING
        };
        self.steps.push(step);
        step
    }

    /// The step that adds the accumulator to a reduction, which `finish` ends.
    pub fn accumulation(&self, id: Id, finish: HtStep, stack: usize) -> HtStep {
        match self.value(id) {
            Value::Reduce { of, ranking: Some((function, index)), .. } => HtStep {
                action: HT_DO_RANK as u8,
                index: index as u8,
                function: function as u8,
                type_: self.type_code(of),
                ..finish
            },
            _ => HtStep { action: HT_DO_REDUCE as u8, extra: stack as u8, ..finish },
        }
    }

    /// Puts a value in a slot. The use that was announced for it never ends, so the slot stays its own.
    pub fn keep_for_good(&mut self, id: Id) -> u8 {
        self.keep(id)
    }

    pub fn find_in_row_slot(&mut self, id: Id, slot: u8) {
        self.row_homes[id] = Some(slot);
    }

    pub fn row_slot(&self, id: Id) -> Option<u8> {
        self.row_homes[id]
    }

    /// Steps that compute again, into their slots, the values that `roots` take over from earlier sections.
    pub fn restoring(&mut self, roots: &[Id]) -> Vec<HtStep> {
        let fresh = Self { uses: vec![0; self.uses.len()], ..self.clone() };
        let mut section = fresh.clone();
        roots.iter().for_each(|&root| section.expect(root, &|_| false));
        let is_taken_over = |&id: &Id| section.is_expected(id) && self.row_homes[id].is_none();
        let taken_over: Vec<(Id, u8)> =
            (0..self.uses.len()).filter(is_taken_over).filter_map(|id| Some((id, self.homes[id]?))).collect();

        let mut restorer = Self { homes: vec![None; self.uses.len()], ..fresh };
        taken_over.iter().for_each(|&(id, _)| restorer.expect(id, &|_| false));
        for (id, slot) in taken_over {
            restorer.compute(id);
            restorer.homes[id] = Some(slot);
            restorer.save_in(slot);
        }
        self.is_taken.resize(restorer.slots(), false);
        restorer.steps
    }

    /// Has the accumulator hold a value, and a slot too if it will be used again.
    fn bring(&mut self, id: Id) {
        self.compute(id);
        if self.uses[id] > 1 && !self.is_operand(id) {
            self.save(id);
        }
    }

    fn compute(&mut self, id: Id) {
        if self.accumulator == Some(id) {
            return;
        }
        let take = |step| HtStep { function: HT_FN_TAKE as u8, ..step };
        match (self.fetching(id), self.value(id)) {
            (Some(fetch), _) => self.steps.push(take(fetch)),
            (_, Value::Cast(of, dtype)) => {
                self.consume(
                    of,
                    take(HtStep { extra: self.type_code(of), ..of_elements(HT_DO_CAST, dtype) }),
                );
            }
            (_, Value::Unary(function, of)) => {
                self.consume(of, HtStep { function: function as u8, type_: self.type_code(of), ..NOTHING });
            }
            (_, Value::Binary(function, a, b)) => self.binary(function, a, b, 0),
            (_, Value::Where { condition, then, otherwise }) => {
                let slot = self.keep(condition);
                self.binary(HT_FN_WHERE, then, otherwise, slot);
                self.release(condition);
            }
            _ => unreachable!("leaves are fetched, and reductions have slots"),
        }
        self.accumulator = Some(id);
    }

    fn binary(&mut self, mut function: HtFunction, mut a: Id, mut b: Id, extra: u8) {
        let mut mirror = |a: &mut Id, b: &mut Id| {
            mirrored(function).inspect(|&mirrored| function = mirrored).inspect(|_| mem::swap(a, b)).is_some()
        };
        // The argument that takes more work goes first, so that fewer slots wait for it.
        let goes_first = |this: &Self, a: Id, b: Id| this.depth(a) > this.depth(b);
        if goes_first(self, b, a) || self.accumulator == Some(b) && self.is_operand(a) {
            mirror(&mut a, &mut b);
        }
        if !self.is_operand(b) && a != b && !goes_first(self, a, b) {
            self.keep(b);
        }
        self.bring(a);
        if !self.is_operand(b) {
            self.save(a);
            if !mirror(&mut a, &mut b) {
                self.keep(b);
            }
            self.bring(a);
        }
        let fetch = self.fetching(b).expect("it has been made an operand");
        // A choice only moves words, so one type serves for all.
        let type_ = if function == HT_FN_WHERE { HT_I32 as u8 } else { self.type_code(a) };
        self.steps.push(HtStep { function: function as u8, type_, extra, ..fetch });
        self.release(a);
        self.release(b);
    }

    /// The action that gives a value as a step's operand, if there is one.
    fn fetching(&self, id: Id) -> Option<HtStep> {
        let own = if self.scope == Scope::Rows { HT_DO_ROW_SLOT } else { HT_DO_SLOT };
        let (action, index) = match (self.homes[id], self.row_homes[id], self.value(id)) {
            (Some(slot), ..) => (own, slot),
            (_, Some(slot), _) => (HT_DO_ROW_SLOT, slot),
            (.., Value::Constant(number)) => (HT_DO_CONSTANT, number as u8),
            (.., Value::Index(operand)) => (HT_DO_INDEX, operand as u8),
            (.., Value::Load(operand, dtype)) => {
                return Some(HtStep { index: operand as u8, ..of_elements(HT_DO_LOAD, dtype) });
            }
            _ => return None,
        };
        Some(HtStep { action: action as u8, index, ..NOTHING })
    }

    /// Whether a step can have the value without the accumulator, and without loading anything twice.
    fn is_operand(&self, id: Id) -> bool {
        match self.value(id) {
            _ if self.has_slot(id) => true,
            Value::Load(..) => self.uses[id] == 1,
            value => matches!(value, Value::Constant(_) | Value::Index(_)),
        }
    }

    /// The longest chain of steps that a value still needs.
    fn depth(&self, id: Id) -> usize {
        let mut depths = Vec::with_capacity(id + 1);
        for earlier in 0..=id {
            let below = self.value(earlier).arguments().into_iter().map(|argument| depths[argument]).max();
            depths.push(if self.is_operand(earlier) { 0 } else { 1 + below.unwrap_or(0) });
        }
        depths[id]
    }

    /// Has a slot of this scope hold a value.
    fn keep(&mut self, id: Id) -> u8 {
        self.homes[id].unwrap_or_else(|| {
            self.compute(id);
            self.save(id)
        })
    }

    /// The same for the value that is in the accumulator.
    fn save(&mut self, id: Id) -> u8 {
        self.homes[id].unwrap_or_else(|| {
            let slot = self.assign_slot(id);
            self.save_in(slot);
            slot
        })
    }

    fn save_in(&mut self, slot: u8) {
        match self.steps.last_mut() {
            Some(last) if last.save == NOTHING.save && u32::from(last.action) != HT_DO_STORE => {
                last.save = slot
            }
            _ => self.steps.push(HtStep { save: slot, ..NOTHING }),
        }
    }

    fn assign_slot(&mut self, id: Id) -> u8 {
        let slot = self.is_taken.iter().take_while(|&&is_taken| is_taken).count();
        self.is_taken.resize(self.slots().max(slot + 1), false);
        self.is_taken[slot] = true;
        self.homes[id] = Some(slot as u8);
        slot as u8
    }

    fn release(&mut self, id: Id) {
        self.uses[id] -= 1;
        if let Some(slot) = self.homes[id].take_if(|_| self.uses[id] == 0) {
            self.is_taken[usize::from(slot)] = false;
        }
    }

    fn has_slot(&self, id: Id) -> bool {
        self.homes[id].or(self.row_homes[id]).is_some()
    }

    fn value(&self, id: Id) -> Value {
        self.values.list[id].0
    }

    fn type_code(&self, id: Id) -> u8 {
        let code = match self.values.list[id].1 {
            DType::F32 => HT_F32,
            DType::F64 => HT_F64,
            DType::I64 => HT_I64,
            DType::U64 => HT_U64,
            _ => HT_I32,
        };
        code as u8
    }
}

fn of_elements(action: HtAction, dtype: DType) -> HtStep {
    HtStep { action: action as u8, width: dtype.size() as u8, format: dtype.code() as u8, ..NOTHING }
}
