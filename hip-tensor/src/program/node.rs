//! An expression as it was written: a list of nodes, each of which names earlier ones.

use super::Function;
use crate::{DType, Scalar};

/// The most distinct nodes of one expression, after composed functions are written out.
pub(crate) const MAX_NODES: usize = 128;
pub(crate) const MAX_INPUTS: usize = 16;
pub(crate) const MAX_OUTPUTS: usize = 4;

/// Indices and literals of this many bits are small: a few can be added without leaving an `i32`.
pub(crate) const SMALL_BITS: u32 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Input(u8, DType),
    /// What an output holds beforehand.
    Output(u8),
    /// Each element's index along a dim of the whole expression's shape.
    Index(isize),
    Cast(DType),
    Call(Function),
}

/// A literal belongs to the node that uses it, so two that happen to be equal do not make another program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Argument<L> {
    Absent,
    Node(u8),
    Literal(L),
}

/// `L` is a [`Literal`], or its [`LiteralKind`] where only the program matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node<L = Literal> {
    pub operation: Operation,
    pub arguments: [Argument<L>; 3],
}

impl<L: Copy> Node<L> {
    pub fn leaf(operation: Operation) -> Self {
        Self { operation, arguments: [Argument::Absent; 3] }
    }

    /// The earlier nodes that it uses.
    pub fn children(&self) -> impl Iterator<Item = usize> {
        self.arguments.iter().filter_map(|argument| match *argument {
            Argument::Node(child) => Some(child.into()),
            _ => None,
        })
    }
}

impl Node {
    pub fn without_values(&self) -> Node<LiteralKind> {
        let arguments = self.arguments.map(|argument| match argument {
            Argument::Absent => Argument::Absent,
            Argument::Node(child) => Argument::Node(child),
            Argument::Literal(literal) => Argument::Literal(literal.kind()),
        });
        Node { operation: self.operation, arguments }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Literal {
    Number(Scalar),
    /// How many elements each reduction combines.
    Count,
}

/// All that a program knows of a literal. Its value is an argument of the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LiteralKind {
    /// An integer below 2^[`SMALL_BITS`] in magnitude.
    Small,
    /// Any other integer, with the first of i32, i64 and u64 that holds it.
    Whole(DType),
    Float,
}

impl Literal {
    pub fn kind(self) -> LiteralKind {
        match self {
            Self::Number(number) => match number.integer() {
                None => LiteralKind::Float,
                Some(whole) if whole.unsigned_abs() < 1 << SMALL_BITS => LiteralKind::Small,
                Some(whole) if i32::try_from(whole).is_ok() => LiteralKind::Whole(DType::I32),
                Some(whole) if i64::try_from(whole).is_ok() => LiteralKind::Whole(DType::I64),
                Some(_) => LiteralKind::Whole(DType::U64),
            },
            Self::Count => LiteralKind::Float,
        }
    }
}

impl LiteralKind {
    /// Its type, where there is no other operand to take one from.
    pub fn dtype(self) -> DType {
        match self {
            Self::Small => DType::I32,
            Self::Whole(dtype) => dtype,
            Self::Float => DType::F32,
        }
    }

    /// The type in which it meets a value of `dtype`.
    pub fn beside(self, dtype: DType) -> DType {
        match self {
            _ if dtype.is_float() => dtype,
            Self::Float => DType::F32,
            _ if dtype == DType::Bool => self.dtype(),
            _ => dtype,
        }
    }
}

/// Equal literals give the same result anywhere, so 0.0 is neither 0 nor -0.0.
impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => {
                a.integer() == b.integer() && a.cast_to(DType::F64) == b.cast_to(DType::F64)
            }
            (Self::Count, Self::Count) => true,
            _ => false,
        }
    }
}
