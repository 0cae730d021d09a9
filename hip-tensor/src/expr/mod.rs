//! Expressions over views, which [`Stream::eval`](crate::Stream::eval) runs in one pass.

mod check;
mod composed;
mod lists;
mod methods;
mod operators;
mod promotion;
mod term;

use std::fmt;
use std::marker::PhantomData;

pub(crate) use check::{Evaluation, Joined};
pub use lists::{Exprs, Outputs};
pub(crate) use lists::{Sealed, Written, terms};
pub use promotion::{Fraction, Promote, Promoted, Whole};
use smallvec::SmallVec;
use term::Term;

use crate::error::error;
use crate::program::{Function, Literal, MAX_OUTPUTS, Operation};
use crate::tensor::Operand;
use crate::{DType, Dyn, Element, Kind, Scalar, SignedIndex, Storage, TensorBase};

/// A computation on views that has not run yet. It is built with operators and methods, from references to
/// tensors and views, and from `f64` and `i64` literals.
///
/// `T` is the element type of the tensor that [`Stream::eval`](crate::Stream::eval) would make of it: see
/// [`Promote`]. Whatever it is, values on the way have 32 or 64 bits, and are rounded to `T` only when they are
/// stored. Building never fails: a mistake is reported by the call that runs the expression. The manual's page
/// `docs/expressions.md` has the rules.
///
/// ```
/// # let stream = hip_tensor::Device::best()?.stream()?;
/// let x = stream.upload(&[1.0f32, -2.0, 3.0, -4.0], [2, 2])?;
/// let y = stream.eval((&x * 2.0 + &x.transpose(0, 1)?).relu())?;
/// assert_eq!(stream.download(&y)?, [3.0, 0.0, 4.0, 0.0]);
/// # Ok::<(), hip_tensor::Error>(())
/// ```
#[must_use = "an expression does nothing until a stream evaluates it"]
pub struct Expr<'a, T> {
    term: Term<'a>,
    kind: PhantomData<T>,
}

/// What can be an operand of an expression: an [`Expr`], a reference to one or to a tensor or view, an `f64`, an
/// `i64`, or a [`Scalar`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand of an expression",
    note = "a tensor or view is borrowed, as in `&x`",
    note = "a number is an `f64` or an `i64`, as in `f64::from(scale)`"
)]
pub trait IntoExpr<'a> {
    /// An element type or [`Dyn`]; for a literal, [`Whole`] or [`Fraction`].
    type Kind: Promote<Self::Kind>;

    /// It, as an expression.
    fn into_expr(self) -> Expr<'a, Self::Kind>;
}

impl<'a, T> Expr<'a, T> {
    #[inline]
    fn of(term: Term<'a>) -> Self {
        Self { term, kind: PhantomData }
    }

    #[inline]
    fn into_term(self) -> Term<'a> {
        self.term
    }

    /// The same, with the element type as a run-time value.
    pub fn into_dyn(self) -> Expr<'a, Dyn> {
        Expr::of(self.term)
    }
}

impl<T: Element> Expr<'_, T> {
    /// A number, converted to `T`. Unlike a literal it has a type of its own, and so has the methods.
    ///
    /// ```
    /// # use hip_tensor::Expr;
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let exponents = stream.upload(&[0.0f32, 2.0], [2])?;
    /// let powers = stream.eval(Expr::<f32>::constant(10).pow(&exponents))?;
    /// assert_eq!(stream.download(&powers)?, [1.0, 100.0]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn constant(value: impl Into<Scalar>) -> Self {
        Self::of(Term::Literal(Literal::Number(value.into())).cast(T::DTYPE))
    }
}

impl Expr<'_, i64> {
    /// Each element's index along a dim of the whole expression's shape. It gives ranges, masks and triangles.
    ///
    /// ```
    /// # use hip_tensor::Expr;
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let mut lower = stream.zeros::<u8>([2, 2])?;
    /// stream.eval_into(Expr::index(-1).le(Expr::index(-2)), &mut lower)?;
    /// assert_eq!(stream.download(&lower)?, [1, 0, 1, 1]);
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn index(dim: impl SignedIndex) -> Self {
        Self::of(match signed(dim).try_into() {
            Ok(dim) => Term::open_leaf(Operation::Index(dim), DType::I64),
            Err(_) => Term::Failed(error!(InvalidDim, "index", "dim {dim} is out of range for any shape")),
        })
    }
}

/// A dim that no `isize` holds stays out of range, to be refused with the others.
#[inline]
fn signed(dim: impl SignedIndex) -> isize {
    dim.try_into().unwrap_or(isize::MAX)
}

impl<'a> Expr<'a, Dyn> {
    /// What output number `output` holds before the expression runs. [`Stream::update`](crate::Stream::update)
    /// passes these, typed.
    pub fn output(output: usize) -> Self {
        Self::old(output)
    }

    /// A function by the name of its method, for expressions that are read from a file or a graph.
    ///
    /// The operators are `add`, `sub`, `mul`, `div`, `rem`, `neg`, `and`, `or`, `xor`, `not`, `shl` and `shr`, and
    /// `where_cond` is `where`. Only reductions use `dims`.
    ///
    /// ```
    /// # use hip_tensor::{Expr, IntoExpr};
    /// # let stream = hip_tensor::Device::best()?.stream()?;
    /// let x = stream.upload(&[1, 5, 2], [3])?.into_dyn();
    /// let largest = stream.eval(Expr::call("max", [x.into_expr()], [0]))?;
    /// assert_eq!(stream.download_bytes(&largest)?, 5i32.to_le_bytes());
    /// # Ok::<(), hip_tensor::Error>(())
    /// ```
    pub fn call(name: &str, operands: impl IntoIterator<Item = Self>, dims: impl AsRef<[isize]>) -> Self {
        let mut terms = SmallVec::new();
        operands.into_iter().for_each(|operand| terms.push(operand.term));
        Self::of(Term::named(name, terms, dims.as_ref()))
    }
}

impl<'a> Expr<'a, Dyn> {
    pub(crate) fn reading(operand: Operand<'a>) -> Self {
        Self::of(Term::View(operand))
    }

    /// `max`, which of no elements is the least value that there is.
    pub(crate) fn peak(self, dims: &[isize]) -> Self {
        Self::of(self.term.reduction(Function::Peak, dims))
    }
}

impl<T> Expr<'_, T> {
    fn old(output: usize) -> Self {
        Self::of(match output {
            // Its type matters only to a new tensor, which has no old contents.
            0..MAX_OUTPUTS => Term::open_leaf(Operation::Output(output as u8), DType::F32),
            _ => Term::Failed(error!(
                InvalidArgument,
                "eval", "there is no output {output}; the limit is {MAX_OUTPUTS} outputs"
            )),
        })
    }
}

impl<'a, T: Promote<T>> IntoExpr<'a> for Expr<'a, T> {
    type Kind = T;

    #[inline]
    fn into_expr(self) -> Self {
        self
    }
}

impl<'a, T: Promote<T>> IntoExpr<'a> for &Expr<'a, T> {
    type Kind = T;

    #[inline]
    fn into_expr(self) -> Expr<'a, T> {
        self.clone()
    }
}

impl<'a, S: Storage, T: Kind> IntoExpr<'a> for &'a TensorBase<S, T> {
    type Kind = T;

    #[inline]
    fn into_expr(self) -> Expr<'a, T> {
        Expr::of(Term::View(self.operand()))
    }
}

// With one integer type and one float type, Rust knows the type of a literal, and so that of the expression.
macro_rules! literals {
    ($($number:ty => $kind:ty),*) => {$(
        impl<'a> IntoExpr<'a> for $number {
            type Kind = $kind;

            #[inline]
            fn into_expr(self) -> Expr<'a, $kind> {
                Expr::of(Term::Literal(Literal::Number(self.into())))
            }
        }
    )*};
}
literals!(i64 => Whole, f64 => Fraction, Scalar => Dyn);

impl<T> Clone for Expr<'_, T> {
    fn clone(&self) -> Self {
        Self::of(self.term.clone())
    }
}

impl<T> fmt::Debug for Expr<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.term {
            Term::Literal(literal) => write!(f, "Expr({literal:?})"),
            Term::View(view) => write!(f, "Expr({} of {:?})", view.dtype, view.layout),
            Term::Built(built) => {
                write!(f, "Expr({} nodes over {} inputs)", built.nodes.len(), built.inputs.len())
            }
            Term::Failed(error) => write!(f, "Expr({error:?})"),
        }
    }
}
