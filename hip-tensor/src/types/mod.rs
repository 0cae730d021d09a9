//! Element types, at run time and at compile time, and the numbers that operations take.

pub(crate) mod conversion;
mod dtype;
mod element;
mod float8;
mod scalar;

pub use conversion::Cast;
pub use dtype::DType;
pub(crate) use dtype::byte_count;
pub use element::{Dyn, Element, Kind};
pub(crate) use element::{bytes_of, make_valid};
pub use float8::{F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz};
pub use scalar::Scalar;
