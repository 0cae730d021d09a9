//! Reshapes that need no copy: merge the dims that can be merged, then split them into the new lengths.

use super::{Dim, Layout, flatten_dims};
use crate::Result;
use crate::error::{error, require};

impl Layout {
    /// The same elements in the same order, with another shape, where strides can express that.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let packed = Self::packed(shape).map_err(|error| error.within("reshape"))?;
        let (old, new) = (self.shape(), packed.shape());
        require!(
            packed.len() == self.len(),
            ShapeMismatch,
            "reshape",
            "shape {old:?} has {} elements, {new:?} {}",
            self.len(),
            packed.len()
        );
        if self.is_contiguous() {
            return Ok(Self { offset: self.offset, ..packed });
        }
        self.require_no_flat_roll("reshape")?;
        let mut available = self.flattened_dims();
        let taken: Option<Vec<Dim>> = new.iter().rev().map(|&len| take_inner(&mut available, len)).collect();
        let dims = taken.ok_or_else(|| {
            error!(NeedsContiguous, "reshape", "strides cannot turn {self:?} into shape {new:?}; use the reshaping copy (`copy_reshaped`), or make the view contiguous first")
        })?;
        Ok(Self::from_dims(dims.into_iter().rev(), self.offset))
    }

    pub(crate) fn flattened_dims(&self) -> Vec<Dim> {
        let mut lists = [self.dims().collect()];
        flatten_dims(&mut lists);
        let [dims] = lists;
        dims
    }
}

/// Splits a dim of length `len` off the inner end of `dims`. `None` if `len` does not divide that dim's length
/// and its shift.
fn take_inner(dims: &mut Vec<Dim>, len: usize) -> Option<Dim> {
    if len == 1 {
        return Some(Dim::UNIT);
    }
    let whole = dims.pop()?;
    if whole.len == len {
        return Some(whole);
    }
    (whole.len % len == 0 && whole.shift % len == 0).then(|| {
        dims.push(Dim {
            len: whole.len / len,
            stride: whole.stride * len as isize,
            shift: whole.shift / len,
        });
        Dim::new(len, whole.stride)
    })
}

/// Splits the dims of two lists with equal element counts until their lengths agree, if that can be done:
/// `[6, 4]` and `[2, 12]` both become `[2, 3, 4]`.
pub(crate) fn common_dims(mut a: Vec<Dim>, mut b: Vec<Dim>) -> Option<[Vec<Dim>; 2]> {
    let mut common = [Vec::new(), Vec::new()];
    while let (Some(inner_a), Some(inner_b)) = (a.last(), b.last()) {
        let len = inner_a.len.min(inner_b.len);
        if len == 1 {
            break;
        }
        common[0].insert(0, take_inner(&mut a, len)?);
        common[1].insert(0, take_inner(&mut b, len)?);
    }
    Some(common)
}
