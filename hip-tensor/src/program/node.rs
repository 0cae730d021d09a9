//! An expression as it was written: a list of nodes, each of which names earlier ones.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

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
    Index(i8),
    Cast(DType),
    Call(Function),
}

/// One byte: the number of an earlier node, the kind of a literal, or neither.
///
/// A literal belongs to the node that uses it, so two that happen to be equal do not make another program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Link(i8);

impl Link {
    pub const ABSENT: Self = Self(i8::MIN);

    #[inline]
    pub fn to_node(number: u8) -> Self {
        const { assert!(MAX_NODES <= 1 << 7) };
        Self(number as i8)
    }

    #[inline]
    pub fn to_literal(kind: LiteralKind) -> Self {
        Self(!(kind as i8))
    }

    #[inline]
    pub fn node(self) -> Option<usize> {
        self.0.try_into().ok()
    }

    pub fn literal(self) -> Option<LiteralKind> {
        use LiteralKind::*;
        [Small, I32, I64, U64, Float].into_iter().find(|&kind| Self::to_literal(kind) == self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub arguments: [Link; 3],
    pub operation: Operation,
}

impl Node {
    #[inline]
    pub fn leaf(operation: Operation) -> Self {
        Self { arguments: [Link::ABSENT; 3], operation }
    }

    /// The earlier nodes that it uses.
    #[inline]
    pub fn children(&self) -> impl Iterator<Item = usize> {
        self.arguments.iter().filter_map(|link| link.node())
    }

    /// The first place in a list that comes after all its children.
    #[inline]
    pub fn earliest_place(&self) -> usize {
        let [a, b, c] = self.arguments;
        Link(a.0.max(b.0).max(c.0)).node().map_or(0, |last| last + 1)
    }
}

/// Every call hashes its nodes to find its program. Element types seldom tell two apart, and are left to `==`.
impl Hash for Node {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let [a, b, c] = self.arguments;
        let function = if let Operation::Call(function) = self.operation { function as u8 } else { u8::MAX };
        state.write_u32(u32::from_le_bytes([a.0 as u8, b.0 as u8, c.0 as u8, function]));
    }
}

/// The number of a node, and that of one of its arguments.
pub(crate) type Site = (u8, u8);

/// The values of an expression's literals, in the order of their sites.
pub(crate) type Literals = SmallVec<[(Site, Literal); 4]>;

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
    /// Any other integer is of the first of these three types that holds it.
    I32,
    I64,
    U64,
    Float,
}

impl Literal {
    #[inline]
    pub fn kind(self) -> LiteralKind {
        match self {
            Self::Number(number) => match number.integer() {
                None => LiteralKind::Float,
                Some(whole) if whole.unsigned_abs() < 1 << SMALL_BITS => LiteralKind::Small,
                Some(whole) if i32::try_from(whole).is_ok() => LiteralKind::I32,
                Some(whole) if i64::try_from(whole).is_ok() => LiteralKind::I64,
                Some(_) => LiteralKind::U64,
            },
            Self::Count => LiteralKind::Float,
        }
    }
}

impl LiteralKind {
    /// Its type, where there is no other operand to take one from.
    #[inline]
    pub fn dtype(self) -> DType {
        match self {
            Self::Small | Self::I32 => DType::I32,
            Self::I64 => DType::I64,
            Self::U64 => DType::U64,
            Self::Float => DType::F32,
        }
    }

    /// The type in which it meets a value of `dtype`.
    #[inline]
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
