// What the two kernels for matrices share.
#ifndef HIP_TENSOR_ROWS_H
#define HIP_TENSOR_ROWS_H

#include "items.h"

namespace ht {

// Copies one aligned vector of a row from shared memory, as far as it lies within the row's bytes `0..end`. The row
// starts at `address` and at `offset`, which are equal modulo 16, and the vector at its byte `start`.
HT_INLINE void store_staged(const Block& block, u64 address, u32 offset, i32 start, i32 end) {
    const auto fetch = [&](u32 at) { return block.shared<u32x4>(at); };
    if (start >= 0 && start + HT_VECTOR_BYTES <= end) {
        global<u32x4>(address + u32(start)) = fetch(offset + start);
        return;
    }
    const i32 first = greatest(start, 0), count = least(start + HT_VECTOR_BYTES, end) - first;
    if (count <= 0) return;
    OutputVector{address + u32(first), 1, count, false}.store_packed_part(
        Items<1, HT_VECTOR_BYTES>::load_shifted(offset + first, fetch));
}

}  // namespace ht

#endif
