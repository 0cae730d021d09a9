//! Sharing memory with other libraries.

#[cfg(feature = "dlpack")]
pub mod dlpack;
#[cfg(feature = "ndarray")]
mod ndarray;
mod raw;

pub use raw::Loan;
