//! The Rust type of an expression's result. `term.rs` applies the same rules to [`DType`](crate::DType)s.

use half::{bf16, f16};

use crate::{Dyn, Element, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, Kind};

/// The kind of an integer literal. It takes the type of the other operand.
#[derive(Clone, Copy, Debug)]
pub enum Whole {}

/// The kind of a float literal. It takes the type of the other operand if that is a float, and is otherwise `f32`.
#[derive(Clone, Copy, Debug)]
pub enum Fraction {}

/// The element type of the tensor that [`Stream::eval`](crate::Stream::eval) makes of a function of two operands.
///
/// Operands of one type give that type. Two types that differ give the type in which they are computed: the later
/// of `bool`, `i32`, `i64`, `u64`, `f32` and `f64` that either is read as.
pub trait Promote<Other> {
    /// That type.
    type Output: Kind;
}

/// Shorthand for [`Promote::Output`].
pub type Promoted<A, B> = <A as Promote<B>>::Output;

macro_rules! promotes {
    ($([$($name:ident: $bound:ident)?] $a:ty, $b:ty => $output:ty;)*) => {$(
        impl$(<$name: $bound>)? Promote<$b> for $a {
            type Output = $output;
        }
        impl$(<$name: $bound>)? Promote<$a> for $b {
            type Output = $output;
        }
    )*};
}

impl<T: Kind> Promote<T> for T {
    type Output = T;
}

impl Promote<Self> for Whole {
    type Output = i32;
}

impl Promote<Self> for Fraction {
    type Output = f32;
}

promotes! {
    [T: Kind] T, Whole => T::Number;
    [T: Kind] T, Fraction => T::Real;
    [T: Element] T, Dyn => Dyn;
    [] Whole, Fraction => f32;
}

/// Takes each type with the type that it is read as, in the order in which those win.
macro_rules! pairs {
    () => {};
    ($first:ty => $_read_as:ty, $($later:ty => $read_as:ty,)*) => {
        promotes! { $([] $first, $later => $read_as;)* }
        pairs! { $($later => $read_as,)* }
    };
}

pairs! {
    bool => bool,
    u8 => i32, i8 => i32, u16 => i32, i16 => i32, i32 => i32,
    u32 => i64, i64 => i64,
    u64 => u64,
    F8E4M3 => f32, F8E5M2 => f32, F8E4M3Fnuz => f32, F8E5M2Fnuz => f32, f16 => f32, bf16 => f32, f32 => f32,
    f64 => f64,
}
