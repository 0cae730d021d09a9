//! Element types, at run time and at compile time, the block-scaled formats, and the numbers that operations take.

mod block_scaled;
pub(crate) mod conversion;
mod dtype;
mod element;
mod float8;
mod format;
mod scalar;

pub(crate) use block_scaled::{F4_MAGNITUDES, F4_SIGN, F32_MANTISSA_BITS};
pub use block_scaled::{F4E2M1x2, F8E8M0};
pub use conversion::Cast;
pub use dtype::DType;
pub(crate) use dtype::byte_count;
pub use element::{Dyn, Element, Kind};
pub(crate) use element::{bytes_of, make_valid};
pub use float8::{F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz};
pub use format::{Block, Format, ScaleRule};
pub use scalar::Scalar;
