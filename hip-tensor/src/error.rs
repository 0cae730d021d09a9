//! The one error type.

use std::any::Any;
use std::sync::{Arc, Mutex};

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A bad argument is found before any device work, with the output untouched.
///
/// It prints as the operation, then the operand and the numbers:
/// `copy: source has shape [2, 3], destination [2, 4]`.
#[derive(Clone, thiserror::Error)]
#[error("{}: {}", .0.operation, .0.detail)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    operation: &'static str,
    detail: String,
    /// What the failed call took by value, for the caller to take back. Clones of the error share it.
    returned: Option<Arc<Mutex<Box<dyn Any + Send>>>>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// More than [`MAX_RANK`](crate::MAX_RANK) dims.
    RankTooHigh,
    /// A size, span or byte count is too large to represent.
    Overflow,
    /// A view leaves its buffer, or a slice its dim.
    OutOfBounds,
    /// A dim does not exist, or is named twice.
    InvalidDim,
    /// Shapes or element counts do not agree.
    ShapeMismatch,
    /// Element types do not agree, or the operation does not take this one.
    DTypeMismatch,
    /// A factor or value does not suit the element type.
    InvalidScalar,
    /// Strides cannot express the result; copy the view first.
    NeedsContiguous,
    /// An address is not a multiple of the element size.
    Misaligned,
    /// An output may write one element twice.
    OutputOverlaps,
    /// An output may share an element with another operand.
    Aliased,
    /// The operands and the stream are not all on one device.
    DeviceMismatch,
    /// Any other bad argument.
    InvalidArgument,
    /// An index out of range spoiled a result. A download of that result reports it, as does `synchronize`.
    IndexOutOfRange,
    /// The device or the host has too little memory, even with the cache emptied.
    OutOfMemory,
    /// The device asked for is absent, or cannot be used.
    DeviceUnavailable,
    /// Compiling at run time failed.
    Compile,
    /// The call cannot be part of a graph, or the runtime cannot capture.
    Capture,
    /// A file could not be read or written.
    Io,
    /// A file is not in the format that it should have, or is cut short.
    InvalidFile,
    /// A call to the runtime failed with this code.
    Hip(u32),
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, operation: &'static str, detail: String) -> Self {
        Self(Box::new(Details { kind, operation, detail, returned: None }))
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The operation, or the HIP call, that failed.
    pub fn operation(&self) -> &'static str {
        self.0.operation
    }

    pub(crate) fn returning<V: Send + 'static>(mut self, value: V) -> Self {
        self.0.returned = Some(Arc::new(Mutex::new(Box::new(Some(value)))));
        self
    }

    pub(crate) fn take_returned<V: 'static>(&self) -> Option<V> {
        self.0.returned.as_ref()?.lock().ok()?.downcast_mut::<Option<V>>()?.take()
    }

    /// Reports a helper's error as that of the operation that the user called.
    pub(crate) fn within(mut self, operation: &'static str) -> Self {
        self.0.operation = operation;
        self
    }
}

/// Readable, because this is what `main` and `unwrap` print.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

/// Makes an [`Error`] from a kind, an operation and a format string.
macro_rules! error {
    ($kind:ident, $operation:expr, $($detail:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, $operation, format!($($detail)+))
    };
}

/// Returns an [`Error`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {error, require};
