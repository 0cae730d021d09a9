//! Chooses the instructions by which an interpreter does each step. See the kernels' `expression/instructions.h`.

use kernels_hip::*;

use super::places::{Place, Places};
use super::tiling::ITEMS;
use crate::plan::runs::VECTOR;
use crate::program::{self, mirrored};

/// How an operand's elements vary among a thread's items.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spread {
    Uniform,
    /// Each vector is the same.
    Vector,
    Items,
}

/// Where a value is to be had.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Constant(u8),
    /// A place with one word.
    Word(Place),
    /// A place with a word for each item; or with one vector, unless it is spread over all the items.
    Words(Place, Spread),
    /// The same, of elements that are narrower than a word.
    Elements(Place, Spread, Element),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Element {
    width: u8,
    format: u8,
}

/// An instruction whose places are yet to be filled in: `place`, `other`, and the third of `HT_OP_APPLY`.
#[derive(Clone, Copy)]
pub(super) struct Draft {
    pub instruction: HtInstruction,
    pub sources: [Option<Source>; 3],
}

/// An [`HtSection`] and its instructions.
pub(super) struct Section {
    pub kind: HtSectionKind,
    pub opening: Vec<Draft>,
    pub steps: Vec<Draft>,
    pub closing: Vec<Draft>,
}

pub(super) struct Selector<'a> {
    pub sections: Vec<Section>,
    pub places: Places,
    /// The thread's vectors, and the rows that it has.
    vectors: usize,
    rows: usize,
    /// For each operand.
    spreads: &'a [Spread],
    /// Whether the threads keep their items, and so stage all their inputs in the first section.
    is_resident: bool,
    is_on_items: bool,
    /// What has been staged of each.
    operands: Vec<Option<Source>>,
    bookmarks: Vec<Option<Source>>,
    /// The slots of items, and those of rows.
    slots: [Vec<Option<Source>>; 2],
    /// A source that has the accumulator's value, and whether the accumulator has yet to take it.
    known: Option<Source>,
    is_pending: bool,
}

impl<'a> Selector<'a> {
    pub fn new(vectors: usize, rows: usize, spreads: &'a [Spread], is_resident: bool) -> Self {
        let (sections, places, known, is_pending, is_on_items) = Default::default();
        let (operands, slots) =
            (vec![None; spreads.len()], [(); 2].map(|()| vec![None; HT_NO_SLOT as usize]));
        let bookmarks = operands.clone();
        Self {
            sections,
            places,
            vectors,
            rows,
            spreads,
            is_resident,
            is_on_items,
            operands,
            bookmarks,
            slots,
            known,
            is_pending,
        }
    }

    pub fn add_section(&mut self, &program::Section { kind, skip, .. }: &program::Section, steps: &[HtStep]) {
        (self.is_on_items, self.known, self.is_pending) = (kind == HT_ON_ITEMS, None, false);
        if !self.is_resident || kind == HT_ON_ROW_OUTPUTS {
            self.operands.fill(None);
            self.bookmarks.fill(None);
        }
        // With nothing to stage, steps on items just follow those on rows.
        if !(self.is_resident && self.is_on_items && !self.sections.is_empty()) {
            self.sections.push(Section { kind, opening: vec![], steps: vec![], closing: vec![] });
        }
        // Threads that keep their items may need what the section leaves in slots.
        if let Some(slot) = skip.filter(|_| !self.is_resident) {
            let skip = draft(HT_OP_SKIP, BLANK, self.slots[1][usize::from(slot)].as_slice());
            self.section().opening.push(skip);
        }
        for &step in steps {
            self.add_step(step);
        }
    }

    fn add_step(&mut self, step: HtStep) {
        let (index, function) = (usize::from(step.index), HtFunction::from(step.function));
        let coded = HtInstruction { function: code(function, step.type_), number: step.index, ..BLANK };
        let element = Element { width: step.width, format: step.format };
        let operand = match step.action.into() {
            HT_DO_NOTHING => None,
            HT_DO_CONSTANT => Some(Source::Constant(step.index)),
            HT_DO_SLOT => self.slots[0][index],
            HT_DO_ROW_SLOT => self.slots[1][index],
            HT_DO_INDEX => Some(self.operand(index, None)),
            HT_DO_LOAD => Some(self.operand(index, Some(element))),
            HT_DO_CAST => self.cast(step.extra.into(), element),
            HT_DO_STORE => return self.store(step, element),
            HT_DO_FINISH => {
                let instruction = HtInstruction { other: step.extra.into(), ..coded };
                let finish =
                    draft(HT_OP_FINISH, instruction, self.slots[1][usize::from(step.save)].as_slice());
                return self.section().opening.push(finish);
            }
            action => {
                self.settle();
                let total = self.new_rows();
                self.slots[1][usize::from(step.save)] = Some(total);
                let (opcode, bookmark) = match action {
                    HT_DO_RANK => (HT_OP_RANK, self.bookmark(step.index)),
                    _ => (HT_OP_REDUCE, self.bookmark(0)),
                };
                return self.emit(opcode, HtInstruction { detail: step.extra, ..coded }, &[total, bookmark]);
            }
        };
        match (function, operand) {
            (HT_FN_NONE, _) | (HT_FN_TAKE, None) => {}
            (HT_FN_TAKE, _) if operand == self.known => {}
            (HT_FN_TAKE, _) => (self.known, self.is_pending) = (operand, true),
            _ => self.apply(step, operand),
        }
        if u32::from(step.save) != HT_NO_SLOT {
            self.slots[usize::from(!self.is_on_items)][usize::from(step.save)] = Some(self.keep());
        }
    }

    /// Stages an operand, if it is not yet. One without elements gives indices.
    fn operand(&mut self, operand: usize, element: Option<Element>) -> Source {
        if let Some(source) = self.operands[operand] {
            return source;
        }
        let own = self.spreads[operand];
        let spread = if own == Spread::Items { self.spread() } else { own };
        let (opcode, mut source) = match element {
            Some(element) => (HT_OP_STAGE, self.new_elements(spread, element)),
            None => (HT_OP_INDICES, self.new_words(spread)),
        };
        let detail = element.map_or(0, |element| element.width);
        let instruction = HtInstruction { number: operand as u8, detail, ..BLANK };
        self.staging_section().opening.push(draft(opcode, instruction, &[source]));
        // Only 16-bit floats can be used as they are, and a uniform value is better had as one word.
        if spread == Spread::Uniform || spread == Spread::Vector && !(self.is_fast() && source.is_halves()) {
            source = self.widened(source);
        }
        *self.operands[operand].insert(source)
    }

    fn bookmark(&mut self, operand: u8) -> Source {
        if let Some(bookmark) = self.bookmarks[usize::from(operand)] {
            return bookmark;
        }
        let bookmark = Source::Word(self.places.add(VECTOR));
        let instruction = HtInstruction { number: operand, ..BLANK };
        self.staging_section().opening.push(draft(HT_OP_BOOKMARK, instruction, &[bookmark]));
        *self.bookmarks[usize::from(operand)].insert(bookmark)
    }

    fn apply(&mut self, step: HtStep, operand: Option<Source>) {
        let (mut function, mut operand) = (HtFunction::from(step.function), operand);
        let condition = self.slots[usize::from(!self.is_on_items)][usize::from(step.extra)];
        let condition =
            condition.filter(|_| function == HT_FN_WHERE).map(|source| match self.widened(source) {
                Source::Words(place, Spread::Uniform) if self.is_fast() => {
                    Source::Words(place, Spread::Vector)
                }
                source => source,
            });
        let long = if u32::from(step.type_) == HT_F32 { HT_LONG_OF_F32 } else { HT_LONG_OF_I32 };
        if !self.is_fast()
            || long >> function & 1 != 0
            || !matches!(condition, None | Some(Source::Words(..)))
        {
            return self.apply_in_stage(function, step.type_, operand, condition);
        }
        if let (true, Some(Source::Elements(..)), Some(mirror)) =
            (self.is_pending, operand, mirrored(function))
        {
            // Elements that are taken need no place for their words.
            if !matches!(self.known, Some(Source::Elements(..))) {
                (function, operand, self.known) = (mirror, self.known, operand);
            }
        }
        self.settle();
        if (function, step.type_.into()) == (HT_FN_MUL, HT_F32) && operand == self.known {
            self.emit(HT_OP_SQUARE, BLANK, &[]);
        } else {
            self.apply_to_accumulator(function, step.type_.into(), operand.unwrap_or(UNUSED), condition);
        }
        self.known = None;
    }

    fn apply_to_accumulator(
        &mut self,
        function: HtFunction,
        type_: HtValueType,
        operand: Source,
        condition: Option<Source>,
    ) {
        if let Source::Elements(_, spread, Element { width, format }) = operand {
            let opcode = match (width, format.into(), function, spread) {
                (2, HT_IEEE, ..=HT_FN_MUL, _) => Some(HT_OP_F16 + function),
                (2, HT_BF16, ..=HT_FN_MUL, _) => Some(HT_OP_BF16 + function),
                (1, _, HT_FN_TAKE, Spread::Items) => Some(HT_OP_TAKE_BYTES),
                _ => None,
            };
            if let Some(opcode) = opcode {
                return self.emit(opcode, HtInstruction { number: format, ..BLANK }, &[operand]);
            }
        }
        let operand = self.widened(operand);
        let first = match operand {
            Source::Words(_, Spread::Vector | Spread::Items) => HT_OP_WORDS,
            _ => HT_OP_UNIFORM,
        };
        let sources: Vec<Source> = [operand].into_iter().chain(condition).collect();
        self.emit(first + HT_NARROW_TYPES * function + type_, BLANK, &sources);
    }

    fn apply_in_stage(
        &mut self,
        function: HtFunction,
        type_: u8,
        operand: Option<Source>,
        condition: Option<Source>,
    ) {
        let (a, b) = (self.as_words(), self.widened(operand.unwrap_or(UNUSED)));
        let result = if self.is_on_items { self.new_words(self.spread()) } else { self.new_rows() };
        if condition.is_some() {
            self.copy_in_stage(result, a);
        }
        let instruction = HtInstruction { function: code(function, type_), ..BLANK };
        self.emit(HT_OP_APPLY, instruction, &[result, condition.unwrap_or(a), b]);
        (self.known, self.is_pending) = (Some(result), true);
    }

    fn copy_in_stage(&mut self, to: Source, from: Source) {
        let instruction = HtInstruction { function: code(HT_FN_TAKE, HT_I32 as u8), ..BLANK };
        self.emit(HT_OP_APPLY, instruction, &[to, UNUSED, from]);
    }

    /// Has the accumulator take the value that it is meant to have.
    fn settle(&mut self) {
        match self.known.filter(|_| self.is_pending) {
            Some(source) if self.is_fast() => self.apply_to_accumulator(HT_FN_TAKE, HT_I32, source, None),
            Some(source) => {
                let words = self.widened(source);
                self.emit(HT_OP_TAKE, BLANK, &[words]);
            }
            None => {}
        }
        self.is_pending = false;
    }

    /// A source that has the accumulator's value. Of elements, only 16-bit floats are quick to unpack at each use.
    fn keep(&mut self) -> Source {
        match self.known {
            Some(source) if self.is_fast() && source.is_halves() => source,
            _ => self.as_words(),
        }
    }

    fn as_words(&mut self) -> Source {
        match self.known {
            None | Some(Source::Elements(..)) if self.is_fast() => self.save(),
            known => {
                let words = self.widened(known.expect("only the fast opcodes change the accumulator"));
                *self.known.insert(words)
            }
        }
    }

    fn save(&mut self) -> Source {
        self.settle();
        let place = self.new_words(Spread::Items);
        self.emit(HT_OP_SAVE, BLANK, &[place]);
        *self.known.insert(place)
    }

    /// `None` if the accumulator already has the result.
    fn cast(&mut self, from: HtValueType, element: Element) -> Option<Source> {
        match (from, element.width, element.format.into()) {
            (HT_I32, 4, HT_SIGNED) => None,
            (HT_I32, 4, HT_IEEE) if self.is_fast() => {
                self.settle();
                self.emit(HT_OP_TO_F32, BLANK, &[]);
                self.known = None;
                None
            }
            _ => Some(self.pack(from, element)),
        }
    }

    fn store(&mut self, step: HtStep, element: Element) {
        let (from, spread) = (HtValueType::from(step.extra), self.spread());
        let is_own_word = self.word_bytes() == 4
            && matches!(
                (from, element.width, element.format.into()),
                (HT_I32, 4, HT_SIGNED) | (HT_F32, 4, HT_IEEE)
            );
        let elements = match self.known {
            Some(known @ Source::Words(_, own)) if is_own_word && own == spread => known,
            _ if is_own_word && self.is_fast() => self.save(),
            _ => self.pack(from, element),
        };
        let function = code(HT_FN_NONE, if is_own_word { step.extra } else { HT_I32 as u8 });
        let instruction = HtInstruction { function, number: step.index, detail: element.width, ..BLANK };
        let bookmark = self.bookmark(step.index);
        self.section().closing.push(draft(HT_OP_STORE, instruction, &[elements, bookmark]));
    }

    fn pack(&mut self, from: HtValueType, element: Element) -> Source {
        let fast = match (from, element.width, element.format.into()) {
            (HT_F32, 2, HT_IEEE) => Some(HT_OP_PACK_F16),
            (HT_F32, 2, HT_BF16) => Some(HT_OP_PACK_BF16),
            (HT_F32, 1, HT_E4M3) => Some(HT_OP_PACK_E4M3),
            (HT_F32, 1, HT_UNSIGNED) => Some(HT_OP_PACK_U8),
            (HT_I32, 1, HT_BOOL) => Some(HT_OP_PACK_BOOL),
            _ => None,
        };
        let elements = self.new_elements(self.spread(), element);
        if let Some(opcode) = fast.filter(|_| self.is_fast()) {
            self.settle();
            self.emit(opcode, BLANK, &[elements]);
        } else {
            let words = self.as_words();
            self.emit(HT_OP_PACK, element.instruction(code(HT_FN_NONE, from as u8)), &[elements, words]);
        }
        elements
    }

    /// The same value, as words.
    fn widened(&mut self, source: Source) -> Source {
        let Source::Elements(_, spread, element) = source else { return source };
        let words = self.new_words(spread);
        self.emit(HT_OP_WIDEN, element.instruction(0), &[words, source]);
        words
    }

    fn new_elements(&mut self, spread: Spread, element: Element) -> Source {
        match usize::from(element.width) {
            width if width == self.word_bytes() => self.new_words(spread),
            width => Source::Elements(self.places.add(width * self.items(spread)), spread, element),
        }
    }

    fn new_words(&mut self, spread: Spread) -> Source {
        Source::Words(self.places.add(self.word_bytes() * self.items(spread)), spread)
    }

    fn new_rows(&mut self) -> Source {
        if self.rows == 1 {
            Source::Word(self.places.add(self.word_bytes()))
        } else {
            self.new_words(Spread::Vector)
        }
    }

    fn items(&self, spread: Spread) -> usize {
        if spread == Spread::Items { self.vectors * ITEMS } else { ITEMS }
    }

    /// That of the accumulator.
    fn spread(&self) -> Spread {
        if self.is_fast() { Spread::Items } else { Spread::Vector }
    }

    /// Whether the opcodes for all of a thread's vectors apply.
    fn is_fast(&self) -> bool {
        self.is_on_items && self.vectors > 1
    }

    fn word_bytes(&self) -> usize {
        if self.vectors > 1 { size_of::<u32>() } else { size_of::<u64>() }
    }

    fn emit(&mut self, opcode: HtOpcode, instruction: HtInstruction, sources: &[Source]) {
        self.section().steps.push(draft(opcode, instruction, sources));
    }

    fn section(&mut self) -> &mut Section {
        self.sections.last_mut().expect("steps lie in a section")
    }

    fn staging_section(&mut self) -> &mut Section {
        if self.is_resident && self.is_on_items { &mut self.sections[0] } else { self.section() }
    }
}

impl Source {
    fn is_halves(self) -> bool {
        matches!(self, Self::Elements(.., Element { width: 2, format }) if u32::from(format) & HT_FLOAT != 0)
    }
}

impl Element {
    fn instruction(self, function: u8) -> HtInstruction {
        HtInstruction { function, number: self.format, detail: self.width, ..BLANK }
    }
}

/// For an operand that a function ignores.
const UNUSED: Source = Source::Constant(0);

pub(super) const BLANK: HtInstruction =
    HtInstruction { opcode: 0, function: 0, number: 0, detail: 0, place: 0, other: 0 };

pub(super) fn draft(opcode: HtOpcode, instruction: HtInstruction, sources: &[Source]) -> Draft {
    let sources = std::array::from_fn(|k| sources.get(k).copied());
    Draft { instruction: HtInstruction { opcode: opcode as u8, ..instruction }, sources }
}

/// As in [`HtInstruction::function`].
fn code(function: HtFunction, type_: u8) -> u8 {
    const _: () = assert!(HT_FUNCTIONS * HT_VALUE_TYPES <= 256, "the code is a byte");
    (function * HT_VALUE_TYPES) as u8 + type_
}
