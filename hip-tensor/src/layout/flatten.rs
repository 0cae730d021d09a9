//! Merges neighbouring dims that step through memory as one.

use super::{Dim, Layout};
use crate::Result;
use crate::error::require;

/// Gives layouts of equal shape the fewest dims that keep every element in its place and its order.
///
/// Dims of length 1 are dropped, and two neighbours merge where `outer stride == inner length * inner stride`
/// in every layout. No elements gives shape `[0]`, and one gives shape `[1]` with strides `[1]`. This is
/// MIOpen's `GetConsistentFlattenedTensorDescriptors`.
///
/// ```
/// # use hip_tensor::{Layout, flatten};
/// let window = Layout::packed([4, 5, 8])?.slice(2, ..6)?;
/// let flat = flatten(&[window, Layout::packed([4, 5, 6])?])?;
/// assert_eq!(flat, [Layout::strided([20, 6], [8, 1], 0)?, Layout::packed([20, 6])?]);
/// # Ok::<(), hip_tensor::Error>(())
/// ```
pub fn flatten(layouts: &[Layout]) -> Result<Vec<Layout>> {
    for (number, layout) in layouts.iter().enumerate() {
        let (first, shape) = (layouts[0].shape(), layout.shape());
        require!(
            shape == first,
            ShapeMismatch,
            "flatten",
            "layout 0 has shape {first:?}, layout {number} {shape:?}"
        );
    }
    let mut dims: Vec<Vec<Dim>> = layouts.iter().map(|layout| layout.dims().collect()).collect();
    flatten_dims(&mut dims);
    let rebuilt = |(layout, dims): (&Layout, Vec<Dim>)| {
        Layout::from_dims(dims, layout.offset).roll_flat(-(layout.flat_shift as i64))
    };
    layouts.iter().zip(dims).map(rebuilt).collect()
}

/// [`flatten`], for any number of dims.
pub(crate) fn flatten_dims(lists: &mut [Vec<Dim>]) {
    for dims in lists.iter_mut() {
        dims.retain(|dim| dim.len != 1);
        if dims.iter().any(|dim| dim.len == 0) {
            *dims = vec![Dim::new(0, 0)];
        } else if dims.is_empty() {
            dims.push(Dim::UNIT);
        }
    }
    let can_merge = |outer: Dim, inner: Dim| {
        inner.shift == 0 && inner.stride.checked_mul(inner.len as isize) == Some(outer.stride)
    };
    for d in (1..lists.first().map_or(0, Vec::len)).rev() {
        if lists.iter().all(|dims| can_merge(dims[d - 1], dims[d])) {
            for dims in lists.iter_mut() {
                let (outer, inner) = (dims[d - 1], dims.remove(d));
                dims[d - 1] =
                    Dim { len: outer.len * inner.len, stride: inner.stride, shift: outer.shift * inner.len };
            }
        }
    }
}
