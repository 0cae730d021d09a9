use half::{bf16, f16};

use super::{DType, F4E2M1x2, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0};

mod sealed {
    pub trait Sealed {
        /// The element type, if the Rust type fixes it.
        const FIXED: Option<super::DType> = None;
    }
}

/// What a tensor's type says of its elements: an [`Element`] type, or [`Dyn`].
pub trait Kind: sealed::Sealed + Send + Sync + 'static {
    /// What arithmetic with an integer literal gives: `i32` for `bool`, and otherwise the same.
    type Number: Kind;
    /// What a float function gives: `f32` for an integer or `bool`, and otherwise the same.
    type Real: Kind;
    /// What a sum gives: `i64` for `bool` and every integer but `u64`, and otherwise the same.
    type Total: Kind;
}

/// The [`Kind`] of a tensor whose element type is known only at run time.
#[derive(Clone, Copy, Debug)]
pub enum Dyn {}

impl sealed::Sealed for Dyn {}
impl Kind for Dyn {
    type Number = Self;
    type Real = Self;
    type Total = Self;
}

/// A Rust type that is laid out as one element on the device.
pub trait Element: Kind + Copy {
    /// The same type, as a value.
    const DTYPE: DType;
}

// Each has no padding, and takes any bits once `make_valid` has seen them.
macro_rules! elements {
    ([$number:ty, $real:ty, $total:ty] $($type:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {
            const FIXED: Option<DType> = Some(DType::$dtype);
        }
        impl Kind for $type {
            type Number = $number;
            type Real = $real;
            type Total = $total;
        }
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!([i32, f32, i64] bool => Bool);
elements!([Self, f32, i64] u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, i64 => I64);
elements!([Self, f32, Self] u64 => U64);
elements!([Self, Self, Self] F8E4M3 => F8E4M3, F8E5M2 => F8E5M2, F8E4M3Fnuz => F8E4M3Fnuz, F8E5M2Fnuz => F8E5M2Fnuz);
elements!([Self, Self, Self] f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);
elements!([Self, Self, Self] F8E8M0 => F8E8M0, F4E2M1x2 => F4E2M1x2);
#[cfg(feature = "num-complex")]
elements!([Self, Self, Self] num_complex::Complex<f16> => C32, num_complex::Complex<f32> => C64, num_complex::Complex<f64> => C128);

pub(crate) fn bytes_of<T: Element>(elements: &[T]) -> &[u8] {
    // SAFETY: the trait is sealed, and no element type has padding.
    unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}

/// Turns what a device wrote into valid values of `T`: a `bool` must be 0 or 1.
///
/// # Safety
/// `elements` must point to `count` initialised, writable elements that nothing else is using.
pub(crate) unsafe fn make_valid<T: Element>(elements: *mut T, count: usize) {
    if T::DTYPE == DType::Bool {
        // SAFETY: passed on to the caller; a bool is one byte.
        let bytes = unsafe { std::slice::from_raw_parts_mut(elements.cast::<u8>(), count) };
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
}
