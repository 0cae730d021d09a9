// The general kernel: a reshaping copy whose two operands have no dims in common.
#include "items.h"

namespace ht {

HT_INLINE void general_kernel(const Block& block, const HtGeneral& copy) {
    await_earlier_kernels();
    block.for_each_thread([&](u32 thread) {
        const u64 grid = u64(copy.blocks) * block.threads;
        HT_NO_UNROLL for (u64 i = u64(block.index) * block.threads + thread; i < copy.output.count; i += grid) {
            u64 to = 0, from = 0;
            // A loop over the two operands, as the 64-bit divisions are too much code to have twice. Its first pass
            // finds the output's address, which the second moves to `to`.
            HT_NO_UNROLL for (int operand = 0; operand < 2; ++operand) {
                const HtDescriptor& view = operand ? copy.input : copy.output;
                to = from;
                from = view.address + ht_offset(view, i) * copy.element_bytes;
            }
            for_width<1, HT_VECTOR_BYTES>(u32(copy.element_bytes), [&](auto width) {
                global<Stored<width.BYTES>>(to) = global<Stored<width.BYTES>>(from);
            });
        }
    });
}

}  // namespace ht
