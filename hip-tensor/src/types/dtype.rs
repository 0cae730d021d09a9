//! The table of element types.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use kernels_hip::*;

use crate::error::error;
use crate::{Error, Result};

/// Each row is the variant, its name, its bytes, its code in the kernels, its `DLDataTypeCode`, and its documentation.
macro_rules! dtypes {
    ($($variant:ident $name:literal $size:literal $code:ident $dlpack:literal $doc:literal,)*) => {
        /// An element type, as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = $doc] $variant,)*
        }

        impl DType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that it prints as and parses from: `f16`, `f8e4m3` and so on.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The bytes in one element.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }

            /// How the kernels read an element, or each part of a complex one.
            #[inline]
            pub(crate) const fn code(self) -> HtType {
                match self { $(Self::$variant => $code,)* }
            }

            /// Its `DLDataType` in DLPack: the code, the bits of a lane, and the lanes.
            pub const fn dlpack_type(self) -> (u8, u8, u16) {
                (match self { $(Self::$variant => $dlpack,)* }, (8 * self.size() / self.lanes()) as u8, self.lanes() as u16)
            }
        }
    };
}

dtypes! {
    Bool "bool" 1 HT_BOOL 6 "One byte; any value but 0 is true.",
    U8 "u8" 1 HT_UNSIGNED 1 "[`u8`].",
    I8 "i8" 1 HT_SIGNED 0 "[`i8`].",
    U16 "u16" 2 HT_UNSIGNED 1 "[`u16`].",
    I16 "i16" 2 HT_SIGNED 0 "[`i16`].",
    U32 "u32" 4 HT_UNSIGNED 1 "[`u32`].",
    I32 "i32" 4 HT_SIGNED 0 "[`i32`].",
    U64 "u64" 8 HT_UNSIGNED 1 "[`u64`].",
    I64 "i64" 8 HT_SIGNED 0 "[`i64`].",
    F8E4M3 "f8e4m3" 1 HT_E4M3 10 "[`F8E4M3`](crate::F8E4M3).",
    F8E5M2 "f8e5m2" 1 HT_E5M2 12 "[`F8E5M2`](crate::F8E5M2).",
    F8E4M3Fnuz "f8e4m3fnuz" 1 HT_E4M3FNUZ 11 "[`F8E4M3Fnuz`](crate::F8E4M3Fnuz).",
    F8E5M2Fnuz "f8e5m2fnuz" 1 HT_E5M2FNUZ 13 "[`F8E5M2Fnuz`](crate::F8E5M2Fnuz).",
    F16 "f16" 2 HT_IEEE 2 "[`f16`](struct@crate::f16).",
    BF16 "bf16" 2 HT_BF16 4 "[`bf16`](crate::bf16).",
    F32 "f32" 4 HT_IEEE 2 "[`f32`].",
    F64 "f64" 8 HT_IEEE 2 "[`f64`].",
    C32 "c32" 4 HT_IEEE 5 "A complex number: two `f16`.",
    C64 "c64" 8 HT_IEEE 5 "A complex number: two `f32`.",
    C128 "c128" 16 HT_IEEE 5 "A complex number: two `f64`.",
    F8E8M0 "f8e8m0" 1 HT_UNSIGNED 14 "[`F8E8M0`](crate::F8E8M0), the scale of an MX block.",
    F4E2M1x2 "f4e2m1x2" 1 HT_UNSIGNED 17 "[`F4E2M1x2`](crate::F4E2M1x2), a pair of 4-bit floats.",
}

impl DType {
    /// Whether it is a signed or unsigned integer.
    pub const fn is_integer(self) -> bool {
        matches!(self.code(), HT_SIGNED | HT_UNSIGNED) && self.is_computable()
    }

    /// Whether it is a real floating-point type that has arithmetic.
    pub const fn is_float(self) -> bool {
        self.code() & HT_FLOAT != 0 && !self.is_complex()
    }

    /// Whether it is a pair of floats.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64 | Self::C128)
    }

    /// Whether casts and expressions take it. The other types can only be moved and set.
    #[inline]
    pub const fn is_computable(self) -> bool {
        !self.is_complex() && !matches!(self, Self::F8E8M0 | Self::F4E2M1x2)
    }

    /// The real values that are packed in one element.
    pub(crate) const fn lanes(self) -> usize {
        if matches!(self, Self::F4E2M1x2) { 2 } else { 1 }
    }

    /// The type of a complex type's parts; any other type is its own.
    pub const fn real(self) -> Self {
        match self {
            Self::C32 => Self::F16,
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }

    /// The values of an integer type, or of bool.
    #[inline]
    pub(crate) fn range(self) -> Option<RangeInclusive<i128>> {
        let values = || 1 << (8 * self.size());
        match self.code() {
            HT_BOOL => Some(0..=1),
            HT_UNSIGNED => Some(0..=values() - 1),
            HT_SIGNED => Some(-values() / 2..=values() / 2 - 1),
            _ => None,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|dtype| dtype.name()).collect();
            error!(InvalidArgument, "dtype", "`{name}` is not one of {}", names.join(", "))
        })
    }
}

/// The bytes in `count` elements.
pub(crate) fn byte_count(operation: &'static str, count: usize, dtype: DType) -> Result<usize> {
    let bytes = count.checked_mul(dtype.size()).filter(|&bytes| isize::try_from(bytes).is_ok());
    bytes.ok_or_else(|| error!(Overflow, operation, "{count} elements of {dtype} have too many bytes"))
}
