//! Tensors print as ndarray's arrays do. Only the elements that are shown are downloaded.

use std::fmt::{self, Formatter};
use std::slice::Chunks;

use crate::types::conversion::convert;
use crate::{DType, Dyn, F4E2M1x2, F8E8M0, Kind, Result, Storage, Stream, TensorBase, View};

/// A tensor with fewer elements is shown whole, as is any with the `#` flag.
const MANY_ELEMENTS: usize = 500;
/// The most indices shown of each of the last two dims, and of any other. All three limits are ndarray's.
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

fn write_elements(view: View<Dyn>, is_debug: bool, f: &mut Formatter<'_>) -> fmt::Result {
    if view.is_empty() {
        return write!(f, "{}{}", "[".repeat(view.rank()), "]".repeat(view.rank()));
    }
    let shown = Shown { view, is_whole: f.alternate() || view.len() < MANY_ELEMENTS };
    let dtype = view.dtype();
    match view.device().with_helper(|helper| shown.download(helper)) {
        Ok(bytes) => Printer { shown, dtype, elements: bytes.chunks(dtype.size()), is_debug }.write(0, f),
        Err(error) => write!(f, "<{error}>"),
    }
}

/// The part of a tensor that is shown.
struct Shown<'a> {
    view: View<'a, Dyn>,
    is_whole: bool,
}

impl Shown<'_> {
    /// The indices shown of one dim, with `None` for the ellipsis.
    fn indices(&self, dim: usize) -> impl Iterator<Item = Option<usize>> + use<> {
        let len = self.view.shape()[dim];
        let limit = if dim + 2 < self.view.rank() { STACK_LIMIT } else { ROW_LIMIT };
        let hidden = if self.is_whole || len <= limit { len..len } else { limit / 2..len - limit / 2 };
        let ellipsis = (!hidden.is_empty()).then_some(None);
        (0..hidden.start).map(Some).chain(ellipsis).chain((hidden.end..len).map(Some))
    }

    /// The elements shown, gathered by one launch.
    fn download(&self, stream: &Stream) -> Result<Vec<u8>> {
        // The program does not see what is printed, so its own download must still fail.
        let download = |view: View<Dyn>| {
            stream.download_as(&view).and_then(|(bytes, taint)| taint.peek("print").map(|()| bytes))
        };
        let layout = self.view.layout();
        if self.is_whole {
            return download(self.view);
        }
        let mut elements = vec![0];
        for (dim, &len) in layout.shape().iter().enumerate() {
            let within = |outer: usize| self.indices(dim).flatten().map(move |index| outer * len + index);
            elements = elements.into_iter().flat_map(within).collect();
        }
        let positions: Vec<i64> = elements.iter().map(|&element| layout.position(element) as i64).collect();
        let positions = stream.upload(&positions, [positions.len()])?;
        let buffer = self.view.strided([layout.span().end], [1], 0)?;
        download(stream.index_select(&buffer, 0, &positions)?.view())
    }
}

struct Printer<'a> {
    shown: Shown<'a>,
    dtype: DType,
    /// Those still to be written.
    elements: Chunks<'a, u8>,
    is_debug: bool,
}

impl Printer<'_> {
    fn write(&mut self, dim: usize, f: &mut Formatter<'_>) -> fmt::Result {
        let separator = match self.shown.view.rank() - dim {
            0 => return self.elements.next().map_or(Ok(()), |bytes| self.write_element(bytes, f)),
            1 => ", ".to_owned(),
            dims => format!(",{}{}", "\n".repeat(dims - 1), " ".repeat(dim + 1)),
        };
        for index in self.shown.indices(dim) {
            f.write_str(if index == Some(0) { "[" } else { &separator })?;
            match index {
                Some(_) => self.write(dim + 1, f)?,
                None => f.write_str("...")?,
            }
        }
        f.write_str("]")
    }

    fn write_element(&self, bytes: &[u8], f: &mut Formatter<'_>) -> fmt::Result {
        if !self.dtype.is_complex() {
            return self.write_real(bytes, f);
        }
        let (real, imaginary) = bytes.split_at(bytes.len() / 2);
        // The sign is the top bit of the last byte.
        let mut magnitude = imaginary.to_vec();
        magnitude[imaginary.len() - 1] &= 0x7f;
        self.write_real(real, f)?;
        f.write_str(if magnitude == imaginary { "+" } else { "-" })?;
        self.write_real(&magnitude, f)?;
        f.write_str("i")
    }

    fn write_real(&self, bytes: &[u8], f: &mut Formatter<'_>) -> fmt::Result {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match self.dtype.real() {
            DType::Bool => self.write_value(bits != 0, f),
            DType::U64 => self.write_value(bits, f),
            DType::F64 => self.write_value(f64::from_bits(bits), f),
            DType::F8E8M0 => self.write_value(F8E8M0::from_bits(bytes[0]).to_f32(), f),
            DType::F4E2M1x2 => {
                let [first, second] = F4E2M1x2::from_bits(bytes[0]).to_f32();
                f.write_str("(")?;
                self.write_value(first, f)?;
                f.write_str(", ")?;
                self.write_value(second, f)?;
                f.write_str(")")
            }
            integer if integer.is_integer() => self.write_value(convert(bits, integer, DType::I64) as i64, f),
            float => self.write_value(f32::from_bits(convert(bits, float, DType::F32) as u32), f),
        }
    }

    fn write_value(&self, value: impl fmt::Display + fmt::Debug, f: &mut Formatter<'_>) -> fmt::Result {
        if self.is_debug { fmt::Debug::fmt(&value, f) } else { fmt::Display::fmt(&value, f) }
    }
}
