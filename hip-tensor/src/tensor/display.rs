//! Tensors print as ndarray's arrays do. Only the elements that are shown are downloaded.

use std::fmt::{self, Formatter};

use super::{Storage, TensorBase, View};
use crate::types::conversion::convert;
use crate::{DType, Dyn, Kind, Result, Stream};

/// A tensor with fewer elements is shown whole, as is any with the `#` flag.
const MANY_ELEMENTS: usize = 500;
/// The most indices shown of each of the last two dims, and of any other.
const ROW_LIMIT: usize = 11;
const STACK_LIMIT: usize = 6;

/// Downloads what it shows, after the work that writes it. A failure is printed in place of the elements.
impl<S: Storage, T: Kind> fmt::Display for TensorBase<S, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_elements(self.view().into_dyn(), false, f)
    }
}

impl<S: Storage, T: Kind> fmt::Debug for TensorBase<S, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_elements(self.view().into_dyn(), true, f)?;
        let (shape, strides) = (self.shape(), self.layout().strides());
        write!(
            f,
            ", shape={shape:?}, strides={strides:?}, dtype={}, device={:?}",
            self.dtype(),
            self.device()
        )
    }
}

/// The part of a tensor that is shown.
enum Shown {
    Element(Vec<u8>),
    Ellipsis,
    Dim(Vec<Shown>),
}

fn write_elements(view: View<Dyn>, is_debug: bool, f: &mut Formatter<'_>) -> fmt::Result {
    if view.is_empty() {
        return write!(f, "{}{}", "[".repeat(view.rank()), "]".repeat(view.rank()));
    }
    let is_whole = f.alternate() || view.len() < MANY_ELEMENTS;
    let shown = view.device().stream().and_then(|stream| match view.layout().flat_shift() {
        0 => Shown::download(&stream, view, is_whole),
        _ => Shown::download(&stream, stream.contiguous(&view)?.view(), is_whole),
    });
    match shown {
        Ok(shown) => Printer { dtype: view.dtype(), rank: view.rank(), is_debug }.write(&shown, 0, f),
        Err(error) => write!(f, "<{error}>"),
    }
}

impl Shown {
    fn download(stream: &Stream, view: View<Dyn>, is_whole: bool) -> Result<Self> {
        let limit = |dim: usize| if dim + 2 < view.rank() { STACK_LIMIT } else { ROW_LIMIT };
        if is_whole || view.shape().iter().enumerate().all(|(dim, &len)| len <= limit(dim)) {
            return Ok(Self::nest(&stream.download_bytes(&view)?, view.shape()));
        }
        let (len, limit) = (view.shape()[0], limit(0));
        let part = |index: usize| Self::download(stream, view.select(0, index as isize)?, false);
        let parts: Result<_> = if len <= limit {
            (0..len).map(part).collect()
        } else {
            (0..limit / 2)
                .map(part)
                .chain([Ok(Self::Ellipsis)])
                .chain((len - limit / 2..len).map(part))
                .collect()
        };
        parts.map(Self::Dim)
    }

    fn nest(bytes: &[u8], shape: &[usize]) -> Self {
        match shape {
            [] => Self::Element(bytes.to_vec()),
            [len, inner @ ..] => {
                Self::Dim(bytes.chunks(bytes.len() / len).map(|part| Self::nest(part, inner)).collect())
            }
        }
    }
}

struct Printer {
    dtype: DType,
    rank: usize,
    is_debug: bool,
}

impl Printer {
    fn write(&self, shown: &Shown, depth: usize, f: &mut Formatter<'_>) -> fmt::Result {
        match shown {
            Shown::Ellipsis => f.write_str("..."),
            Shown::Element(bytes) if self.dtype.is_complex() => {
                let (real, imaginary) = bytes.split_at(bytes.len() / 2);
                let mut magnitude = imaginary.to_vec();
                magnitude[imaginary.len() - 1] &= 0x7f;
                self.write_real(real, f)?;
                f.write_str(if magnitude == imaginary { "+" } else { "-" })?;
                self.write_real(&magnitude, f)?;
                f.write_str("i")
            }
            Shown::Element(bytes) => self.write_real(bytes, f),
            Shown::Dim(parts) => {
                let separator = match self.rank - depth {
                    1 => ", ".to_owned(),
                    dims => format!(",{}{}", "\n".repeat(dims - 1), " ".repeat(depth + 1)),
                };
                for (index, part) in parts.iter().enumerate() {
                    f.write_str(if index == 0 { "[" } else { &separator })?;
                    self.write(part, depth + 1, f)?;
                }
                f.write_str("]")
            }
        }
    }

    fn write_real(&self, bytes: &[u8], f: &mut Formatter<'_>) -> fmt::Result {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self.dtype.real() {
            DType::Bool => self.write_value(bits != 0, f),
            DType::U64 => self.write_value(bits, f),
            DType::F64 => self.write_value(f64::from_bits(bits), f),
            integer if integer.is_integer() => self.write_value(convert(bits, integer, DType::I64) as i64, f),
            float => self.write_value(f32::from_bits(convert(bits, float, DType::F32) as u32), f),
        }
    }

    fn write_value(&self, value: impl fmt::Display + fmt::Debug, f: &mut Formatter<'_>) -> fmt::Result {
        if self.is_debug { fmt::Debug::fmt(&value, f) } else { fmt::Display::fmt(&value, f) }
    }
}
