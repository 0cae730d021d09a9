//! Moves, converts, computes on and reduces tensors on AMD GPUs, at the speed of the device's memory.
//!
//! Views cost no device work, and each operation reads and writes any chain of them in one pass. The same
//! kernels run on NVIDIA GPUs and on the CPU, and give the same bits.
//!
//! ```
//! use hip_tensor::{Device, f16};
//!
//! let stream = Device::best()?.stream()?; // AMD, else NVIDIA, else the CPU
//! let frames = stream.upload(&vec![255u8; 2 * 4 * 6 * 3], [2, 4, 6, 3])?;
//! let planar = frames.flip([3])?.permute([0, 3, 1, 2])?; // views: no work yet
//! let input = stream.scaled_to::<f16>(&planar, 1.0 / 255.0)?; // one kernel, one pass
//! assert_eq!(input.shape(), [2, 3, 4, 6]);
//! assert_eq!(stream.download(&input)?[0], f16::ONE);
//! # Ok::<(), hip_tensor::Error>(())
//! ```
//!
//! | To find | See |
//! |---|---|
//! | every operation, and transfers | [`Stream`] |
//! | formulas, reductions, softmax and the norms | [`Expr`], [`Stream::eval`] |
//! | fp8 with scales, MXFP8 and MXFP4 | [`Format`], [`Stream::quantize`] |
//! | tensors and views | [`TensorBase`], [`Layout`], [`flatten`] |
//! | batches, prepared operations, graphs | [`Op`], [`Prepared`], [`Graph`] |
//! | kernels of your own | [`Device::compile`], [`Stream::launch`], [`Descriptor`] |
//! | another library's memory and streams | [`SharedView::from_raw_parts`], [`Stream::from_raw`], [`Stream::lend`] |
//!
//! The features `dlpack`, `ndarray` and `num-complex` add conversions to and from those; `safetensors` loads and saves
//! that format's files.

mod error;
mod expr;
mod interop;
mod launch;
mod layout;
mod ops;
mod plan;
mod program;
mod runtime;
mod tensor;
mod types;

pub use error::{Error, ErrorKind, Result};
pub use expr::{Expr, Exprs, Fraction, IntoExpr, Outputs, Promote, Promoted, Whole};
pub use half::{bf16, f16};
/// The HIP bindings, for the raw handles that this crate takes and gives.
pub use hip_sys as sys;
pub use interop::*;
pub use launch::{Input, Op, Output, Prepared};
pub use layout::{Descriptor, Layout, MAX_RANK, SignedIndex, flatten};
pub use ops::{Argument, Bias, BinaryOp, Factors, Indexing, Padding, Transfer};
pub use runtime::{
    Compiling, Device, DeviceInfo, Event, Function, Graph, KernelOrigin, LaunchConfig, MemoryStats, Module,
    Pinned, Platform, Runtime, Stream, embedded_targets,
};
pub use tensor::{
    AsView, Borrowed, BorrowedMut, Owned, Pending, Placeholder, Shared, SharedView, Storage, StorageMut,
    Tensor, TensorBase, View, ViewMut,
};
pub use types::{
    Block, Cast, DType, Dyn, Element, F4E2M1x2, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0, Format, Kind,
    Scalar, ScaleRule,
};

/// The text of `hip_tensor/descriptor.h`, for kernels that you compile yourself. See [`Descriptor`].
pub const DESCRIPTOR_HEADER: &str = kernels_hip::DESCRIPTOR_HEADER;
