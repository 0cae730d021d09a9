//! Sharing memory and files with other libraries.

#[cfg(feature = "dlpack")]
pub mod dlpack;
#[cfg(feature = "ndarray")]
mod ndarray;
mod raw;
#[cfg(feature = "safetensors")]
pub mod safetensors;

pub use raw::Loan;
