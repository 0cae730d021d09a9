//! Several expressions, and several outputs: one, a tuple, or a list whose length is known at run time.

use std::cell::OnceCell;

use super::term::Term;
use super::{Expr, IntoExpr, Promoted};
use crate::tensor::Operand;
use crate::{DType, Dyn, Kind, Layout, Result, StorageMut, Tensor, TensorBase};

/// What the traits give the library. Their types cannot be named outside it, which seals the traits.
pub struct Sealed<T>(pub(crate) T);

/// One to four expressions that run together, sharing what they have in common: one, a tuple, or a `Vec`.
pub trait Exprs<'a> {
    /// A [`Tensor`] for each.
    type Tensors;

    #[doc(hidden)]
    fn into_terms(self) -> impl Iterator<Item = Expr<'a, Dyn>>;

    /// The element type of a result, if its Rust type fixes that.
    #[doc(hidden)]
    fn fixed_dtype(result: usize) -> Option<DType>;

    #[doc(hidden)]
    fn typed(tensors: Sealed<impl Iterator<Item = Tensor<Dyn>>>) -> Result<Self::Tensors>;
}

/// The outputs of expressions: a mutable reference to one tensor or view, a tuple of such references, or a mutable
/// reference to a slice or `Vec` of tensors or views.
pub trait Outputs<'a> {
    /// An [`Expr`] for what each holds beforehand.
    type Old;

    #[doc(hidden)]
    fn old(&self) -> Self::Old;

    #[doc(hidden)]
    fn into_operands(self) -> impl Iterator<Item = Written<'a>>;
}

/// A view that is borrowed for writing.
pub struct Written<'a> {
    pub(crate) operand: Operand<'a>,
    /// Where it keeps the layout of its result, if it is a [`Placeholder`](crate::Placeholder).
    pub(crate) pending: Option<&'a OnceCell<Layout>>,
}

impl<'a> Written<'a> {
    #[inline]
    fn of(view: &'a TensorBase<impl StorageMut, impl Kind>) -> Self {
        Self { operand: view.operand(), pending: view.pending_layout() }
    }
}

pub(crate) fn terms<'a>(exprs: impl Exprs<'a>) -> impl Iterator<Item = Term<'a>> {
    exprs.into_terms().map(Expr::into_term)
}

fn fixed<T: Kind>() -> Option<DType> {
    T::FIXED
}

impl<'a, E: IntoExpr<'a>> Exprs<'a> for E {
    type Tensors = Tensor<Promoted<E::Kind, E::Kind>>;

    #[inline]
    fn into_terms(self) -> impl Iterator<Item = Expr<'a, Dyn>> {
        [self.into_expr().into_dyn()].into_iter()
    }

    #[inline]
    fn fixed_dtype(_: usize) -> Option<DType> {
        fixed::<Promoted<E::Kind, E::Kind>>()
    }

    #[inline]
    fn typed(mut tensors: Sealed<impl Iterator<Item = Tensor<Dyn>>>) -> Result<Self::Tensors> {
        tensors.0.next().expect("each expression has a result").into_kind("eval")
    }
}

impl<'a, T: Kind> Exprs<'a> for Vec<Expr<'a, T>> {
    type Tensors = Vec<Tensor<T>>;

    fn into_terms(self) -> impl Iterator<Item = Expr<'a, Dyn>> {
        self.into_iter().map(Expr::into_dyn)
    }

    fn fixed_dtype(_: usize) -> Option<DType> {
        T::FIXED
    }

    fn typed(tensors: Sealed<impl Iterator<Item = Tensor<Dyn>>>) -> Result<Self::Tensors> {
        tensors.0.map(|tensor| tensor.into_kind("eval")).collect()
    }
}

impl<'a, S: StorageMut, T: Kind> Outputs<'a> for &'a mut TensorBase<S, T> {
    type Old = Expr<'a, T>;

    fn old(&self) -> Self::Old {
        Expr::old(0)
    }

    #[inline]
    fn into_operands(self) -> impl Iterator<Item = Written<'a>> {
        [Written::of(self)].into_iter()
    }
}

impl<'a, S: StorageMut, T: Kind> Outputs<'a> for &'a mut [TensorBase<S, T>] {
    type Old = Vec<Expr<'a, T>>;

    fn old(&self) -> Self::Old {
        (0..self.len()).map(Expr::old).collect()
    }

    fn into_operands(self) -> impl Iterator<Item = Written<'a>> {
        self.iter().map(Written::of)
    }
}

impl<'a, S: StorageMut, T: Kind> Outputs<'a> for &'a mut Vec<TensorBase<S, T>> {
    type Old = Vec<Expr<'a, T>>;

    fn old(&self) -> Self::Old {
        (0..self.len()).map(Expr::old).collect()
    }

    fn into_operands(self) -> impl Iterator<Item = Written<'a>> {
        self.as_mut_slice().into_operands()
    }
}

macro_rules! tuple {
    ($($number:tt $E:ident $S:ident),*) => {
        impl<'a, $($E: IntoExpr<'a>),*> Exprs<'a> for ($($E,)*) {
            type Tensors = ($(<$E as Exprs<'a>>::Tensors,)*);

            #[inline]
            fn into_terms(self) -> impl Iterator<Item = Expr<'a, Dyn>> {
                [$(self.$number.into_expr().into_dyn()),*].into_iter()
            }

            #[inline]
            fn fixed_dtype(result: usize) -> Option<DType> {
                [$(<$E as Exprs>::fixed_dtype(0)),*][result]
            }

            fn typed(mut tensors: Sealed<impl Iterator<Item = Tensor<Dyn>>>) -> Result<Self::Tensors> {
                Ok(($(<$E as Exprs>::typed(Sealed(&mut tensors.0))?,)*))
            }
        }

        impl<'a, $($S: StorageMut, $E: Kind),*> Outputs<'a> for ($(&'a mut TensorBase<$S, $E>,)*) {
            type Old = ($(Expr<'a, $E>,)*);

            fn old(&self) -> Self::Old {
                ($(Expr::old($number),)*)
            }

            #[inline]
            fn into_operands(self) -> impl Iterator<Item = Written<'a>> {
                [$(Written::of(self.$number)),*].into_iter()
            }
        }
    };
}
tuple!(0 A P, 1 B Q);
tuple!(0 A P, 1 B Q, 2 C R);
tuple!(0 A P, 1 B Q, 2 C R, 3 D S);
