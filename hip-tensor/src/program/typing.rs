//! Gives each node its type, and writes out the conversions that this implies.

use kernels_hip::*;
use smallvec::{SmallVec, smallvec};

use super::function::Rule;
use super::node::SMALL_BITS;
use super::{Constant, Function, IndexDim, Link, LiteralKind, Operation, Source};
use crate::DType::{self, Bool, F32, F64, I32, I64, U64};
use crate::Result;
use crate::error::require;

/// The type in which an element is read.
#[inline]
pub(crate) fn value_type(dtype: DType) -> DType {
    match dtype {
        Bool | I64 | U64 | F64 => dtype,
        DType::U32 => I64,
        _ if dtype.is_integer() => I32,
        _ => F32,
    }
}

/// The type in which two values meet.
pub(crate) fn later_type(a: DType, b: DType) -> DType {
    let (a, b) = (value_type(a), value_type(b));
    [F64, F32, U64, I64, I32].into_iter().find(|&dtype| dtype == a || dtype == b).unwrap_or(Bool)
}

/// The type of a float function's result.
#[inline]
pub(crate) fn real_type(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { F32 }
}

/// The type of a sum or product.
#[inline]
pub(crate) fn total_type(dtype: DType) -> DType {
    if dtype.is_float() || dtype == U64 { dtype } else { I64 }
}

/// A place in [`Values::list`].
pub(super) type Id = usize;

/// What one step of the kernel can compute.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Value {
    Constant(usize),
    /// From an operand. Operands are the outputs, then the inputs, then the indices.
    Load(usize, DType),
    Index(usize),
    Cast(Id, DType),
    Unary(HtFunction, Id),
    Binary(HtFunction, Id, Id),
    Where {
        condition: Id,
        then: Id,
        otherwise: Id,
    },
    Reduce {
        function: HtFunction,
        of: Id,
        identity: usize,
        /// If it reduces the keys of `HT_DO_RANK`: the extreme that is sought, and the operand that has the indices.
        ranking: Option<(HtFunction, usize)>,
    },
}

impl Value {
    pub fn arguments(self) -> SmallVec<[Id; 3]> {
        match self {
            Self::Constant(_) | Self::Load(..) | Self::Index(_) => smallvec![],
            Self::Cast(of, _) | Self::Unary(_, of) | Self::Reduce { of, .. } => smallvec![of],
            Self::Binary(_, a, b) => smallvec![a, b],
            Self::Where { condition, then, otherwise } => smallvec![condition, then, otherwise],
        }
    }
}

/// Every value of a program, each once and after its arguments.
#[derive(Default)]
pub(super) struct Values {
    /// Each with the type that holds it.
    pub list: Vec<(Value, DType)>,
    /// The value of each output.
    pub roots: Vec<Id>,
    pub constants: Vec<Constant>,
    pub indices: Vec<IndexDim>,
}

impl Values {
    /// Whether the outputs need each value, if the condition `given` is true.
    pub fn needed(&self, given: Option<Id>) -> Vec<bool> {
        let mut is_needed: Vec<bool> = (0..self.list.len()).map(|id| self.roots.contains(&id)).collect();
        for (id, &(value, _)) in self.list.iter().enumerate().rev() {
            let arguments = match value {
                _ if !is_needed[id] => continue,
                Value::Where { condition, then, .. } if Some(condition) == given => {
                    smallvec![condition, then]
                }
                _ => value.arguments(),
            };
            arguments.into_iter().for_each(|argument| is_needed[argument] = true);
        }
        is_needed
    }
}

/// A node's value, and its type by the rules.
#[derive(Clone, Copy)]
struct Typed {
    id: Id,
    dtype: DType,
    /// For an `i64` that is held as an `i32`, a bound on the bits of its magnitude. Indices are `i64`, and this
    /// lets masks that are made from them run in the faster 32-bit machine.
    small_bits: Option<u32>,
}

#[derive(Clone, Copy)]
enum Term {
    Value(Typed),
    /// It takes its type from its use. Literals are numbered in the order of their sites.
    Literal(LiteralKind, usize),
}

struct Typing<'a> {
    source: &'a Source,
    values: Values,
}

pub(super) fn typed(source: &Source) -> Result<Values> {
    let mut typing = Typing { source, values: Values::default() };
    let (mut done, mut literal_numbers) = (Vec::<Typed>::new(), 0..);
    for node in &source.nodes {
        let term = |link: Link| match link.literal() {
            Some(kind) => Some(Term::Literal(kind, literal_numbers.next()?)),
            None => Some(Term::Value(done[link.node()?])),
        };
        let terms: Vec<Term> = node.arguments.into_iter().filter_map(term).collect();
        done.push(typing.node(node.operation, &terms)?);
    }
    let mut values = typing.values;
    for output in &source.outputs {
        let id = done[usize::from(output.root)].id;
        values.roots.push(match values.list[id].0 {
            // The store makes this very conversion.
            Value::Cast(of, dtype) if dtype == output.dtype => of,
            _ => id,
        });
    }
    Ok(values)
}

impl Typing<'_> {
    fn node(&mut self, operation: Operation, terms: &[Term]) -> Result<Typed> {
        let outputs = &self.source.outputs;
        Ok(match operation {
            Operation::Input(input, dtype) => self.load(outputs.len() + usize::from(input), dtype),
            Operation::Output(output) => self.load(output.into(), outputs[usize::from(output)].dtype),
            Operation::Index(dim) => self.index(IndexDim::Numbered(dim.into())),
            Operation::Cast(to) => {
                let from = match terms[0] {
                    Term::Value(value) => value.dtype,
                    Term::Literal(LiteralKind::Float, _) if to != F32 => F64,
                    Term::Literal(kind, _) => kind.dtype(),
                };
                let id = match terms[0] {
                    Term::Value(value) => value.id,
                    literal => self.convert(literal, from),
                };
                let id = self.cast(id, to);
                self.plain(id)
            }
            Operation::Call(function) if function.is_reduction() => self.reduction(function, terms[0])?,
            Operation::Call(function) => self.call(function, terms)?,
        })
    }

    fn call(&mut self, function: Function, terms: &[Term]) -> Result<Typed> {
        let (rule, code) = (function.rule(), function.code());
        if rule == Rule::Choice {
            let (condition, dtype) = (self.truth(terms[0]), meeting_type(function, &terms[1..], 1)?);
            let (then, otherwise) = (self.convert(terms[1], dtype), self.convert(terms[2], dtype));
            if function == Function::Shortcut && !self.source.has_long_rows {
                return Ok(self.plain(otherwise));
            }
            let id = self.add(Value::Where { condition, then, otherwise }, dtype);
            return Ok(self.plain(id));
        }
        let met = meeting_type(function, terms, 0)?;
        if matches!(rule, Rule::ToBits | Rule::FromBits) {
            let (from, to) = if rule == Rule::ToBits { (F32, I32) } else { (I32, F32) };
            // The machine holds plain words, so the step does nothing.
            let of = self.convert(terms[0], if met.is_float() { from } else { met });
            let of = self.cast(of, from);
            let id = self.add(Value::Unary(code, of), to);
            return Ok(self.plain(id));
        }
        let dtype = if matches!(rule, Rule::Real | Rule::Test) { real_type(met) } else { met };
        let small_bits = small_bits(code, terms).filter(|_| dtype == I64);
        let held = if small_bits.is_some() { I32 } else { dtype };
        let ids: Vec<Id> = terms.iter().map(|&term| self.convert(term, held)).collect();
        let result = if matches!(rule, Rule::Comparison | Rule::Test) { Bool } else { held };
        // Arithmetic on bools is done on integers, and any result but 0 is true.
        let leaves_bool = held == Bool && result == Bool && !keeps_bools(code);
        let computed = if leaves_bool { I32 } else { result };
        let id = match ids[..] {
            [id] if code == HT_FN_NONE || rule == Rule::Rounding && !held.is_float() => {
                return Ok(self.plain(id));
            }
            [id] if code == HT_FN_NOT && held == Bool => return Ok(self.compared_with_zero(HT_FN_EQ, id)),
            [id] => self.add(Value::Unary(code, id), computed),
            _ => self.add(Value::Binary(code, ids[0], ids[1]), computed),
        };
        Ok(match small_bits {
            _ if leaves_bool => self.compared_with_zero(HT_FN_NE, id),
            Some(_) if result != Bool => Typed { id, dtype, small_bits },
            _ => self.plain(id),
        })
    }

    fn reduction(&mut self, function: Function, term: Term) -> Result<Typed> {
        let (code, dtype) = (function.code(), meeting_type(function, &[term], 0)?);
        let of = match function.rule() {
            Rule::Quantifier => self.truth(term),
            Rule::Total => self.convert(term, total_type(dtype)),
            _ => self.convert(term, dtype),
        };
        let id =
            if function.rule() == Rule::Rank { self.first_extreme(code, of) } else { self.reduce(code, of) };
        Ok(self.plain(id))
    }

    /// The first index at which `of` has its extreme.
    fn first_extreme(&mut self, extreme: HtFunction, of: Id) -> Id {
        let index = Term::Value(self.index(IndexDim::Reduced));
        if self.held(of).size() <= 4 && self.source.has_32_bit_rows {
            // A value and its index fit in one 64-bit key, so one pass finds both.
            let ranking = Some((extreme, self.index_operand(IndexDim::Reduced)));
            let best = self.reduce_as(U64, HT_FN_MAXIMUM, of, ranking);
            let inverted = self.add(Value::Unary(HT_FN_NOT, best), U64);
            return self.cast(inverted, DType::U32);
        }
        let best = self.reduce(extreme, of);
        let is_equal = self.add(Value::Binary(HT_FN_EQ, of, best), Bool);
        let is_nan = self.add(Value::Binary(HT_FN_NE, of, of), Bool);
        let condition = self.add(Value::Binary(HT_FN_OR, is_equal, is_nan), Bool);
        let (then, otherwise) =
            (self.convert(index, I64), self.constant(Constant::Bits(i64::MAX as u64), I64));
        let candidate = self.add(Value::Where { condition, then, otherwise }, I64);
        self.reduce(HT_FN_MINIMUM, candidate)
    }

    fn reduce(&mut self, function: HtFunction, of: Id) -> Id {
        self.reduce_as(self.held(of), function, of, None)
    }

    fn reduce_as(
        &mut self,
        dtype: DType,
        function: HtFunction,
        of: Id,
        ranking: Option<(HtFunction, usize)>,
    ) -> Id {
        let with = |identity| Value::Reduce { function, of, identity, ranking };
        let is_same = |&(value, _): &(Value, _)| matches!(value, Value::Reduce { identity, .. } if value == with(identity));
        self.values.list.iter().position(is_same).unwrap_or_else(|| {
            self.values.constants.push(Constant::identity(function, dtype));
            self.add(with(self.values.constants.len() - 1), dtype)
        })
    }

    fn load(&mut self, operand: usize, dtype: DType) -> Typed {
        let id = self.add(Value::Load(operand, dtype), value_type(dtype));
        self.plain(id)
    }

    fn index_operand(&mut self, dim: IndexDim) -> usize {
        let indices = &mut self.values.indices;
        if !indices.contains(&dim) {
            indices.push(dim);
        }
        let place = indices.iter().take_while(|&&known| known != dim).count();
        self.source.outputs.len() + self.source.inputs + place
    }

    fn index(&mut self, dim: IndexDim) -> Typed {
        let (operand, small_bits) =
            (self.index_operand(dim), self.source.has_small_indices.then_some(SMALL_BITS));
        Typed {
            id: self.add(Value::Index(operand), if small_bits.is_some() { I32 } else { I64 }),
            dtype: I64,
            small_bits,
        }
    }

    /// Whether a term is not zero.
    fn truth(&mut self, term: Term) -> Id {
        let id = match term {
            Term::Value(value) => value.id,
            Term::Literal(kind, _) => self.convert(term, kind.dtype()),
        };
        if self.held(id) == Bool { id } else { self.compared_with_zero(HT_FN_NE, id).id }
    }

    fn compared_with_zero(&mut self, comparison: HtFunction, id: Id) -> Typed {
        let zero = self.constant(Constant::Bits(0), self.held(id));
        let id = self.add(Value::Binary(comparison, id, zero), Bool);
        self.plain(id)
    }

    fn convert(&mut self, term: Term, dtype: DType) -> Id {
        match term {
            Term::Value(value) => self.cast(value.id, dtype),
            Term::Literal(_, number) => self.constant(Constant::Literal(number, dtype), dtype),
        }
    }

    fn cast(&mut self, id: Id, to: DType) -> Id {
        if self.held(id) == to { id } else { self.add(Value::Cast(id, to), value_type(to)) }
    }

    fn constant(&mut self, constant: Constant, dtype: DType) -> Id {
        self.values.constants.push(constant);
        self.add(Value::Constant(self.values.constants.len() - 1), dtype)
    }

    fn add(&mut self, value: Value, dtype: DType) -> Id {
        let list = &mut self.values.list;
        list.iter().position(|&known| known == (value, dtype)).unwrap_or_else(|| {
            list.push((value, dtype));
            list.len() - 1
        })
    }

    fn held(&self, id: Id) -> DType {
        self.values.list[id].1
    }

    fn plain(&self, id: Id) -> Typed {
        Typed { id, dtype: self.held(id), small_bits: None }
    }
}

/// The type in which `terms` meet. The first is the function's operand number `first`.
fn meeting_type(function: Function, terms: &[Term], first: usize) -> Result<DType> {
    let own_type = |term: &Term| match *term {
        Term::Value(value) => value.dtype,
        Term::Literal(kind, _) => kind.dtype(),
    };
    for (number, dtype) in (first..).zip(terms.iter().map(own_type)) {
        require!(
            !matches!(function.rule(), Rule::Bits | Rule::FromBits) || !dtype.is_float(),
            DTypeMismatch,
            function.name(),
            "operand {number} is a float, and this takes only integers and bools"
        );
    }
    Ok(match *terms {
        [Term::Value(value), Term::Literal(kind, _)] | [Term::Literal(kind, _), Term::Value(value)] => {
            kind.beside(value.dtype)
        }
        [a, b] => {
            let (a, b) = (own_type(&a), own_type(&b));
            require!(
                !matches!((a, b), (U64, I32 | I64) | (I32 | I64, U64)),
                DTypeMismatch,
                function.name(),
                "operand {first} is read as {a} and operand {} as {b}, and no integer type holds both; convert one with `to`",
                first + 1
            );
            later_type(a, b)
        }
        _ => own_type(&terms[0]),
    })
}

/// A bound on the bits of the result, if it and the terms are sure to fit an `i32`.
fn small_bits(function: HtFunction, terms: &[Term]) -> Option<u32> {
    let compares = (HT_FN_EQ..=HT_FN_GE).contains(&function);
    let bits = |term: &Term| match *term {
        // Such as a length or a position. Only a comparison is sure not to overflow with it.
        Term::Value(value) if compares && value.dtype == I32 => Some(i32::BITS),
        Term::Value(value) => value.small_bits,
        Term::Literal(kind, _) => (kind == LiteralKind::Small).then_some(SMALL_BITS),
    };
    let widest = terms.iter().try_fold(0, |widest, term| Some(bits(term)?.max(widest)))?;
    match function {
        HT_FN_ADD | HT_FN_SUB => (widest + 1 < i32::BITS).then_some(widest + 1),
        HT_FN_NEG | HT_FN_ABS | HT_FN_MINIMUM | HT_FN_MAXIMUM | HT_FN_DIV | HT_FN_REM => Some(widest),
        _ => compares.then_some(widest),
    }
}

/// Whether a function of values that are 0 or 1 gives 0 or 1.
fn keeps_bools(function: HtFunction) -> bool {
    !matches!(function, HT_FN_ADD | HT_FN_SUB | HT_FN_NEG | HT_FN_SHL)
}
