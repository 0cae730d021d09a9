//! A checked operation, as `ops` makes it and as it is launched.

use kernels_hip::HtFormula;

use crate::expr::Evaluation;
use crate::plan::Request;
use crate::tensor::Operand;

/// An operation with its operands, not yet run.
///
/// Each constructor mirrors a method of [`Stream`](crate::Stream), which documents it. Give one to
/// [`Stream::prepare`](crate::Stream::prepare) or [`Stream::run_new`](crate::Stream::run_new), or many to [`Stream::run_batch`](crate::Stream::run_batch).
#[must_use = "an operation does nothing until a stream runs it"]
pub struct Op<'a> {
    pub(crate) request: Request,
    pub(crate) formula: HtFormula,
    /// The outputs, then the inputs.
    pub(crate) operands: Operands<'a>,
    /// What an expression has in place of a formula.
    pub(crate) evaluation: Option<Box<Evaluation>>,
}

/// A list that allocates only when it is long. Unlike a `SmallVec`, it ends its borrows at its last use.
pub(crate) enum Operands<'a> {
    Few([Operand<'a>; 4], usize),
    Many(Vec<Operand<'a>>),
}

impl<'a> Operands<'a> {
    #[inline]
    pub fn new(first: Operand<'a>) -> Self {
        Self::Few([first; 4], 1)
    }

    #[inline(always)]
    pub fn push(&mut self, operand: Operand<'a>) {
        match self {
            Self::Few(few, count) if *count < few.len() => {
                few[*count] = operand;
                *count += 1;
            }
            Self::Few(few, _) => *self = Self::Many([&few[..], &[operand]].concat()),
            Self::Many(many) => many.push(operand),
        }
    }
}

impl<'a> std::ops::Deref for Operands<'a> {
    type Target = [Operand<'a>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Few(few, count) => &few[..*count],
            Self::Many(many) => many,
        }
    }
}

impl std::ops::DerefMut for Operands<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Few(few, count) => &mut few[..*count],
            Self::Many(many) => many,
        }
    }
}
