// The general kernel: a reshaping copy whose two sides have no dims in common.
#include "lanes.h"

namespace ht {

template <int WIDTH = HT_CHUNK_BYTES>
HT_INLINE void copy_element(u64 to, u64 from, u64 bytes) {
    if (bytes == WIDTH) {
        global<Stored<WIDTH>>(to) = global<Stored<WIDTH>>(from);
    } else if constexpr (WIDTH > 1) {
        copy_element<WIDTH / 2>(to, from, bytes);
    }
}

HT_INLINE void general_kernel(const Block& block, const HtGeneral& copy) {
    await_earlier_kernels();
    block.for_each_thread([&](u32 thread) {
        const u64 grid = u64(copy.blocks) * block.threads;
        HT_NO_UNROLL for (u64 i = u64(block.index) * block.threads + thread; i < copy.output.count; i += grid) {
            copy_element(copy.output.address + ht_offset(copy.output, i) * copy.element_bytes,
                         copy.input.address + ht_offset(copy.input, i) * copy.element_bytes, copy.element_bytes);
        }
    });
}

}  // namespace ht
