//! The functions as methods. An expression and a tensor have the same ones.

use super::term::Term;
use super::{Expr, IntoExpr, Promote, Promoted, signed};
use crate::program::{Function, for_functions};
use crate::{DType, Dyn, Element, Kind, SignedIndex, Storage, TensorBase};

/// Defines each method twice: for an expression, which it takes, and for a tensor or view, which it borrows. In
/// the body, the first parameter is that receiver as a [`Term`].
macro_rules! methods {
    ($(
        $(#[$doc:meta])*
        fn $name:ident $([$($generics:tt)*])? ($x:ident $(, $parameter:ident: $type:ty)*) -> $kind:ty
        $(where [$($bounds:tt)*])? $body:block
    )*) => {
        impl<'a, T: Kind> Expr<'a, T> {$(
            $(#[$doc])*
            #[inline]
            pub fn $name<$($($generics)*)?>(self $(, $parameter: $type)*) -> Expr<'a, $kind> $(where $($bounds)*)? {
                let $x = self.term;
                Expr::of($body)
            }
        )*}

        /// These begin an [`Expr`], and do no work.
        impl<S: Storage, T: Kind> TensorBase<S, T> {$(
            $(#[$doc])*
            #[inline]
            pub fn $name<'a, $($($generics)*)?>(&'a self $(, $parameter: $type)*) -> Expr<'a, $kind> $(where $($bounds)*)? {
                let $x = Term::View(self.operand());
                Expr::of($body)
            }
        )*}
    };
}

/// The kind of a function's result, from its rule and the kind in which its operands meet.
macro_rules! result {
    (Arithmetic, $met:ty) => {
        $met
    };
    (Rounding, $met:ty) => {
        $met
    };
    (Extreme, $met:ty) => {
        $met
    };
    (Real, $met:ty) => {
        <$met as Kind>::Real
    };
    (Total, $met:ty) => {
        <$met as Kind>::Total
    };
    (ToBits, $met:ty) => {
        i32
    };
    (FromBits, $met:ty) => {
        f32
    };
    (Comparison, $met:ty) => {
        bool
    };
    (Test, $met:ty) => {
        bool
    };
    (Quantifier, $met:ty) => {
        bool
    };
}

macro_rules! method {
    ($variant:ident $name:ident() $rule:ident $doc:literal) => {
        methods! {
            #[doc = $doc]
            fn $name(x) -> result!($rule, T) { Term::call(Function::$variant, [x]) }
        }
    };
    ($variant:ident $name:ident($other:ident) $rule:ident $doc:literal) => {
        methods! {
            #[doc = $doc]
            fn $name[R: IntoExpr<'a>](x, $other: R) -> result!($rule, Promoted<T, R::Kind>) where [T: Promote<R::Kind>] {
                Term::call(Function::$variant, [x, $other.into_expr().term])
            }
        }
    };
}

macro_rules! table_methods {
    (
        operators $operators:tt
        methods { $($variant:ident $name:ident $parameters:tt $rule:ident $code:ident $doc:literal)* }
        reductions { $($reduction:ident $reducing:ident() $reduction_rule:ident $reduction_code:ident $reduction_doc:literal)* }
        others $others:tt
    ) => {
        $(method!($variant $name $parameters $rule $doc);)*
        methods! {$(
            #[doc = $reduction_doc]
            fn $reducing(x, dims: impl AsRef<[isize]>) -> result!($reduction_rule, T) {
                x.reduction(Function::$reduction, dims.as_ref())
            }
        )*}
    };
}
for_functions!(table_methods);

/// The kind of a norm's result, before any bias.
type Gained<'a, T, G> = Promoted<<T as Kind>::Real, <G as IntoExpr<'a>>::Kind>;

methods! {
    /// Converts to `U` as [`Stream::cast`](crate::Stream::cast) does, and goes on with that value.
    fn to[U: Element](x) -> U { x.cast(U::DTYPE) }

    /// The same as `to`, with a run-time type.
    fn to_dtype(x, dtype: DType) -> Dyn { x.cast(dtype) }

    /// `then` where this is not zero, and `otherwise` where it is.
    fn where_cond[A: IntoExpr<'a>, B: IntoExpr<'a>](x, then: A, otherwise: B) -> Promoted<A::Kind, B::Kind>
    where [A::Kind: Promote<B::Kind>] {
        Term::call(Function::Where, [x, then.into_expr().term, otherwise.into_expr().term])
    }

    /// `maximum(0)`.
    fn relu(x) -> T::Number { x.relu() }

    /// `maximum(low).minimum(high)`.
    fn clamp[L: IntoExpr<'a>, H: IntoExpr<'a>](x, low: L, high: H) -> Promoted<Promoted<T, L::Kind>, H::Kind>
    where [T: Promote<L::Kind>, Promoted<T, L::Kind>: Promote<H::Kind>] {
        x.clamp(low.into_expr().term, high.into_expr().term)
    }

    /// The first index along `dim` of the greatest value. NaN is greater than any number, and -0 equals +0.
    fn argmax(x, dim: impl SignedIndex) -> i64 { x.reduction(Function::Argmax, &[signed(dim)]) }

    /// The first index along `dim` of the least value. NaN is less than any number, and -0 equals +0.
    fn argmin(x, dim: impl SignedIndex) -> i64 { x.reduction(Function::Argmin, &[signed(dim)]) }

    /// The mean over `dims`.
    fn mean(x, dims: impl AsRef<[isize]>) -> T::Real { x.mean(dims.as_ref()) }

    /// The mean over `dims` of the squared distance from the mean.
    fn var(x, dims: impl AsRef<[isize]>) -> T::Real { x.var(dims.as_ref()) }

    /// `log(sum(exp(x)))` over `dims`, with no overflow on the way.
    fn logsumexp(x, dims: impl AsRef<[isize]>) -> T::Real { x.logsumexp(dims.as_ref()) }

    /// `exp(x) / sum(exp(x))` over `dims`. Negative infinity gives 0, and a row of nothing else gives NaN.
    fn softmax(x, dims: impl AsRef<[isize]>) -> T::Real { x.softmax(dims.as_ref()) }

    /// The logarithm of `softmax`, which stays exact where that is tiny.
    fn log_softmax(x, dims: impl AsRef<[isize]>) -> T::Real { x.log_softmax(dims.as_ref()) }

    /// `x * rsqrt(mean(x * x) + eps) * gain`, with the mean over `dims`.
    fn rms_norm[G: IntoExpr<'a>](x, dims: impl AsRef<[isize]>, gain: G, eps: f64) -> Gained<'a, T, G>
    where [T::Real: Promote<G::Kind>] {
        x.rms_norm(dims.as_ref(), gain.into_expr().term, eps.into_expr().term)
    }

    /// `(x - mean(x)) * rsqrt(var(x) + eps) * gain + bias`, with the mean and variance over `dims`.
    fn layer_norm[G: IntoExpr<'a>, B: IntoExpr<'a>](x, dims: impl AsRef<[isize]>, gain: G, bias: B, eps: f64)
        -> Promoted<Gained<'a, T, G>, B::Kind>
    where [T::Real: Promote<G::Kind>, Gained<'a, T, G>: Promote<B::Kind>] {
        x.layer_norm(dims.as_ref(), gain.into_expr().term, bias.into_expr().term, eps.into_expr().term)
    }
}
