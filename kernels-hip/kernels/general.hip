// The general kernel: a reshaping copy whose two sides have no dims in common.
#include "lanes.h"

namespace ht {

HT_INLINE void general_kernel(const Block& block, const HtGeneral& copy) {
    await_earlier_kernels();
    block.for_each_thread([&](u32 thread) {
        const u64 grid = u64(copy.blocks) * block.threads;
        HT_NO_UNROLL for (u64 i = u64(block.index) * block.threads + thread; i < copy.output.count; i += grid) {
            const u64 to = copy.output.address + ht_offset(copy.output, i) * copy.element_bytes;
            const u64 from = copy.input.address + ht_offset(copy.input, i) * copy.element_bytes;
            for_width<1, HT_CHUNK_BYTES>(u32(copy.element_bytes), [&](auto width) {
                global<Stored<width.BYTES>>(to) = global<Stored<width.BYTES>>(from);
            });
        }
    });
}

}  // namespace ht
