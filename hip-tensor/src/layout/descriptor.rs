use bytemuck::Zeroable;

use super::Layout;

/// A view, packed to be passed by value to a kernel.
///
/// In HIP it is `HtDescriptor`, from [`DESCRIPTOR_HEADER`](crate::DESCRIPTOR_HEADER), and `ht_at<T>(view, i)`
/// is element `i` of its row-major sequence.
pub type Descriptor = kernels_hip::HtDescriptor;

impl Layout {
    /// Packs the layout of a view whose buffer starts at `buffer_address`.
    pub fn descriptor(&self, buffer_address: u64, element_bytes: usize) -> Descriptor {
        let mut packed = Descriptor {
            address: buffer_address.wrapping_add(self.offset.wrapping_mul(element_bytes) as u64),
            count: self.len() as u64,
            flat_shift: self.flat_shift as u64,
            rank: self.rank as u64,
            ..Zeroable::zeroed()
        };
        for (d, dim) in self.dims().enumerate() {
            (packed.lens[d], packed.strides[d], packed.shifts[d]) =
                (dim.len as u64, dim.stride as i64, dim.shift as u64);
        }
        packed
    }
}
