//! The table of functions. A new function is a row here and a line in the kernels' `expression/functions.h`.

use kernels_hip::*;

/// Calls `$user!` with the table. A row is `Variant name(arguments after the first) Rule CODE "meaning"`.
///
/// Rust's operators stand for the first group; the second and third become methods of expressions and tensors.
macro_rules! for_functions {
    ($user:ident) => {
        $user! {
            operators {
                Add add(b) Arithmetic HT_FN_ADD "The sum."
                Sub sub(b) Arithmetic HT_FN_SUB "The difference."
                Mul mul(b) Arithmetic HT_FN_MUL "The product."
                Div div(b) Arithmetic HT_FN_DIV "The quotient. Integers divide toward zero, and `x / 0` is 0."
                Rem rem(b) Arithmetic HT_FN_REM "The remainder of a division toward zero. An integer's `x % 0` is `x`."
                Neg neg() Arithmetic HT_FN_NEG "The negative."
                And and(b) Bits HT_FN_AND "The bits that both have."
                Or or(b) Bits HT_FN_OR "The bits that either has."
                Xor xor(b) Bits HT_FN_XOR "The bits that just one has."
                Not not() Bits HT_FN_NOT "The other bits, or the opposite of a bool."
                Shl shl(b) Bits HT_FN_SHL "Shifts left. The width or more shifts everything out."
                Shr shr(b) Bits HT_FN_SHR "Shifts right, keeping the sign."
            }
            methods {
                Abs abs() Arithmetic HT_FN_ABS "The magnitude."
                Sign sign() Arithmetic HT_FN_SIGN "-1 or 1; a zero or a NaN stays as it is."
                Minimum minimum(other) Arithmetic HT_FN_MINIMUM "The lesser: NaN if either is, and -0 is below +0."
                Maximum maximum(other) Arithmetic HT_FN_MAXIMUM "The greater: NaN if either is, and -0 is below +0."
                Floor floor() Rounding HT_FN_FLOOR "Rounds down."
                Ceil ceil() Rounding HT_FN_CEIL "Rounds up."
                Trunc trunc() Rounding HT_FN_TRUNC "Rounds toward zero."
                Round round() Rounding HT_FN_ROUND "Rounds to the nearest whole number, and a tie to the even one."
                Eq eq(other) Comparison HT_FN_EQ "`self == other`."
                Ne ne(other) Comparison HT_FN_NE "`self != other`."
                Lt lt(other) Comparison HT_FN_LT "`self < other`."
                Le le(other) Comparison HT_FN_LE "`self <= other`."
                Gt gt(other) Comparison HT_FN_GT "`self > other`."
                Ge ge(other) Comparison HT_FN_GE "`self >= other`."
                IsNan is_nan() Test HT_FN_IS_NAN "Whether it is NaN."
                IsInf is_inf() Test HT_FN_IS_INF "Whether it is an infinity of either sign."
                Sqrt sqrt() Real HT_FN_SQRT "The square root, correctly rounded."
                Recip recip() Real HT_FN_RECIP "`1 / x`, correctly rounded."
                Rsqrt rsqrt() Real HT_FN_RSQRT "`1 / sqrt(x)`, within 2 ULP."
                Exp exp() Real HT_FN_EXP "`e^x`, within 2 ULP."
                Exp2 exp2() Real HT_FN_EXP2 "`2^x`, within 2 ULP."
                Expm1 expm1() Real HT_FN_EXPM1 "`e^x - 1`, within 2 ULP."
                Log log() Real HT_FN_LOG "The natural logarithm, within 2 ULP."
                Log2 log2() Real HT_FN_LOG2 "The logarithm to base 2, within 2 ULP."
                Log1p log1p() Real HT_FN_LOG1P "`log(1 + x)`, within 2 ULP."
                Sin sin() Real HT_FN_SIN "The sine, within 2 ULP."
                Cos cos() Real HT_FN_COS "The cosine, within 2 ULP."
                Tanh tanh() Real HT_FN_TANH "The hyperbolic tangent, within 4 ULP."
                Erf erf() Real HT_FN_ERF "The error function, within 4 ULP."
                Sigmoid sigmoid() Real HT_FN_SIGMOID "`1 / (1 + e^-x)`, within 4 ULP."
                Pow pow(exponent) Real HT_FN_POW "`x` to a power, within 4 ULP."
                Silu silu() Real HT_FN_SILU "`x * sigmoid(x)`, within 8 ULP or 2^-26."
                Gelu gelu() Real HT_FN_GELU "`x` times the normal distribution function of `x`, within 8 ULP or 2^-26."
                GeluTanh gelu_tanh() Real HT_FN_GELU_TANH "The tanh approximation of `gelu`, within 8 ULP or 2^-26 of that formula."
                Softplus softplus() Real HT_FN_SOFTPLUS "`log(1 + e^x)`, within 8 ULP or 2^-26."
                F32Bits f32_bits() ToBits HT_FN_NONE "The bits of its value in `f32`, as an `i32`. Those of a NaN may differ between devices."
                BitsAsF32 bits_as_f32() FromBits HT_FN_NONE "The `f32` that has the low 32 bits of an integer."
            }
            reductions {
                Sum sum() Total HT_FN_ADD "The sum over `dims`, pairwise. Integers and bools sum in 64 bits."
                Prod prod() Total HT_FN_MUL "The product over `dims`. Integers and bools multiply in 64 bits."
                Max max() Extreme HT_FN_MAXIMUM "The greatest value over `dims`, or NaN if there is one."
                Min min() Extreme HT_FN_MINIMUM "The least value over `dims`, or NaN if there is one."
                Any any() Quantifier HT_FN_MAXIMUM "Whether any value over `dims` is not zero."
                All all() Quantifier HT_FN_MINIMUM "Whether no value over `dims` is zero."
            }
            others {
                Where where(then, otherwise) Choice HT_FN_WHERE "`then` where the condition is not zero."
                Argmax argmax() Rank HT_FN_MAXIMUM "The first index of the greatest value."
                Argmin argmin() Rank HT_FN_MINIMUM "The first index of the least value."
                Float float() Real HT_FN_NONE "The same value, as a float."
                ExpOfNonpositive exp_of_nonpositive() Real HT_FN_EXP_OF_NONPOSITIVE "A quicker `exp`, for `x <= 0`."
                Shortcut shortcut(quick, careful) Choice HT_FN_WHERE "`where`, if rows are long. Otherwise just `careful`."
                Peak peak() Extreme HT_FN_MAXIMUM "`max`, which of nothing is the least value that there is."
            }
        }
    };
}
pub(crate) use for_functions;

/// Which types a function takes, and which it gives. "The same" is the type in which its arguments meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Any, and the same.
    Arithmetic,
    /// No floats, and the same.
    Bits,
    /// Any, and the same; it leaves an integer alone.
    Rounding,
    /// Any, and bool.
    Comparison,
    /// Floats, to which integers are converted, and bool.
    Test,
    /// Floats, to which integers are converted, and the same.
    Real,
    /// Any, which is converted to f32, and i32.
    ToBits,
    /// No floats, and f32.
    FromBits,
    /// A condition and two values, and the same.
    Choice,
    /// A reduction of floats to the same, and of the rest to 64 bits.
    Total,
    /// A reduction to the same.
    Extreme,
    /// A reduction to bool.
    Quantifier,
    /// A reduction over one dim, to an index.
    Rank,
}

macro_rules! function_enum {
    ($($group:ident { $($variant:ident $name:ident($($argument:ident),*) $rule:ident $code:ident $doc:literal)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Function {
            $($(#[doc = $doc] $variant,)*)*
        }

        impl Function {
            /// One that users may name.
            pub fn named(name: &str) -> Option<Self> {
                let function = match name {
                    $($(stringify!($name) => Self::$variant,)*)*
                    _ => return None,
                };
                function.is_public().then_some(function)
            }

            pub fn name(self) -> &'static str {
                match self { $($(Self::$variant => stringify!($name),)*)* }
            }

            pub fn arguments(self) -> usize {
                match self { $($(Self::$variant => ["self", $(stringify!($argument)),*].len(),)*)* }
            }

            #[inline]
            pub fn rule(self) -> Rule {
                match self { $($(Self::$variant => Rule::$rule,)*)* }
            }

            /// What the kernel applies; for a reduction, to two values at a time.
            pub fn code(self) -> HtFunction {
                match self { $($(Self::$variant => $code,)*)* }
            }
        }
    };
}
for_functions!(function_enum);

impl Function {
    #[inline]
    pub fn is_reduction(self) -> bool {
        matches!(self.rule(), Rule::Total | Rule::Extreme | Rule::Quantifier | Rule::Rank)
    }

    /// Whether users may name it. The others serve composed functions.
    fn is_public(self) -> bool {
        !matches!(self, Self::Float | Self::ExpOfNonpositive | Self::Shortcut | Self::Peak)
    }

    /// Whether a reduction of no elements is an error.
    pub fn needs_elements(self) -> bool {
        matches!(self, Self::Max | Self::Min | Self::Argmax | Self::Argmin)
    }
}

/// The function that gives the same with its two arguments exchanged, if there is one.
pub(crate) fn mirrored(function: HtFunction) -> Option<HtFunction> {
    match function {
        HT_FN_ADD | HT_FN_MUL | HT_FN_MINIMUM | HT_FN_MAXIMUM => Some(function),
        HT_FN_EQ | HT_FN_NE | HT_FN_AND | HT_FN_OR | HT_FN_XOR => Some(function),
        HT_FN_LT => Some(HT_FN_GT),
        HT_FN_GT => Some(HT_FN_LT),
        HT_FN_LE => Some(HT_FN_GE),
        HT_FN_GE => Some(HT_FN_LE),
        _ => None,
    }
}
