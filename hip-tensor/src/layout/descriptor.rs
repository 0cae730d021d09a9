//! A layout as a kernel takes it.

use bytemuck::Zeroable;
use kernels_hip::HtDescriptor;

use super::Layout;

/// A view, packed to be passed by value to a kernel.
///
/// In HIP it is `HtDescriptor`, from [`DESCRIPTOR_HEADER`](crate::DESCRIPTOR_HEADER), and `ht_at<T>(view, i)`
/// is element `i` of its row-major sequence.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, Zeroable)]
#[repr(transparent)]
pub struct Descriptor(pub(crate) HtDescriptor);

impl Layout {
    /// Packs the layout of a view whose buffer starts at `buffer_address`.
    pub fn descriptor(&self, buffer_address: u64, element_bytes: usize) -> Descriptor {
        Descriptor(HtDescriptor {
            address: buffer_address.wrapping_add(self.offset.wrapping_mul(element_bytes) as u64),
            count: self.len() as u64,
            flat_shift: self.flat_shift as u64,
            rank: self.rank as u64,
            lens: self.lens.map(|len| len as u64),
            strides: self.strides.map(|stride| stride as i64),
            shifts: self.shifts.map(|shift| shift as u64),
        })
    }
}
