//! Rust's operators, on expressions and on references to them and to tensors.

use std::ops;

use super::term::Term;
use super::{Expr, Fraction, IntoExpr, Promote, Promoted, Whole};
use crate::program::Function;
use crate::{Kind, Storage, TensorBase};

/// Calls `$user!` with the generic parameters and type of each kind of operand that is not a literal.
macro_rules! for_operands {
    ($user:ident $($operator:tt)*) => {
        $user!(['a, T: Kind] Expr<'a, T>, $($operator)*);
        $user!(['a, T: Kind] &Expr<'a, T>, $($operator)*);
        $user!(['a, S: Storage, T: Kind] &'a TensorBase<S, T>, $($operator)*);
    };
}

macro_rules! unary {
    ([$($generics:tt)*] $operand:ty, $trait:ident $method:ident $function:ident) => {
        impl<$($generics)*> ops::$trait for $operand {
            type Output = Expr<'a, T>;

            #[inline]
            fn $method(self) -> Self::Output {
                Expr::of(Term::call(Function::$function, [self.into_expr().term]))
            }
        }
    };
}

macro_rules! binary {
    ([$($generics:tt)*] $operand:ty, $trait:ident $method:ident $function:ident) => {
        binary!([$($generics)*, R: IntoExpr<'a>] $operand: T, R: R::Kind, $trait $method $function);
        binary!([$($generics)*] i64: Whole, $operand: T, $trait $method $function);
        binary!([$($generics)*] f64: Fraction, $operand: T, $trait $method $function);
    };
    ([$($generics:tt)*] $left:ty: $left_kind:ty, $right:ty: $right_kind:ty, $trait:ident $method:ident $function:ident) => {
        impl<$($generics)*> ops::$trait<$right> for $left
        where
            $left_kind: Promote<$right_kind>,
        {
            type Output = Expr<'a, Promoted<$left_kind, $right_kind>>;

            #[inline]
            fn $method(self, other: $right) -> Self::Output {
                Expr::of(Term::call(Function::$function, [self.into_expr().term, other.into_expr().term]))
            }
        }
    };
}

for_operands!(unary Neg neg Neg);
for_operands!(unary Not not Not);
for_operands!(binary Add add Add);
for_operands!(binary Sub sub Sub);
for_operands!(binary Mul mul Mul);
for_operands!(binary Div div Div);
for_operands!(binary Rem rem Rem);
for_operands!(binary BitAnd bitand And);
for_operands!(binary BitOr bitor Or);
for_operands!(binary BitXor bitxor Xor);
for_operands!(binary Shl shl Shl);
for_operands!(binary Shr shr Shr);
