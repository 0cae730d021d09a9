//! The numbers that a program is given at each launch.

use kernels_hip::*;

use super::{Literal, Literals, Node, Operation};
use crate::error::require;
use crate::{DType, Result, Scalar};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Constant {
    /// One of the expression's [`Literals`], by its number, in the type that its use gives it.
    Literal(usize, DType),
    /// What pads a float sum. Only -0 leaves every sum as it is, but the sum of nothing is +0.
    Zero(DType),
    Bits(u64),
}

impl Constant {
    /// The value that a reduction by `function` ignores.
    pub(super) fn identity(function: HtFunction, dtype: DType) -> Self {
        let bound = |infinity: f64, whole: Option<i128>| match whole {
            Some(whole) => whole as u64,
            None => Scalar::from(infinity).cast_to(dtype),
        };
        Self::Bits(match function {
            HT_FN_ADD if dtype.is_float() => return Self::Zero(dtype),
            HT_FN_ADD => 0,
            HT_FN_MUL => Scalar::ONE.cast_to(dtype),
            HT_FN_MAXIMUM => bound(f64::NEG_INFINITY, dtype.range().map(|range| *range.start())),
            _ => bound(f64::INFINITY, dtype.range().map(|range| *range.end())),
        })
    }

    /// Its bits, in an expression whose reductions each combine `count` elements.
    #[inline]
    pub fn bits(self, nodes: &[Node], literals: &Literals, count: usize) -> Result<u64> {
        let (((node, place), literal), dtype) = match self {
            Self::Bits(bits) => return Ok(bits),
            Self::Zero(dtype) => return Ok(Scalar::from(if count == 0 { 0.0 } else { -0.0 }).cast_to(dtype)),
            Self::Literal(number, dtype) => (literals[number], dtype),
        };
        let number = if let Literal::Number(number) = literal { number } else { count.into() };
        let (Some(whole), Some(range)) = (number.integer(), dtype.range()) else {
            return Ok(number.cast_to(dtype));
        };
        require!(
            range.contains(&whole),
            InvalidScalar,
            if let Operation::Call(function) = nodes[usize::from(node)].operation {
                function.name()
            } else {
                "to"
            },
            "operand {place} is {number}, which is not a value of {dtype}; convert the other operand with `to`"
        );
        Ok(whole as u64)
    }
}
