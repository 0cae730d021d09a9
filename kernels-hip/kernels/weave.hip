// The weave kernel: a packed output with short rows, each column of which has a source of its own.
//
// Written source by source, as the other kernels would, every sector would be written many times over.
#include "formulas.h"

namespace ht {

template <int WIDTH = HT_CHUNK_BYTES>
HT_INLINE void weave_chunk(const Block& block, const HtWeave& weave, u32 number) {
    if constexpr (WIDTH > 1) {
        if (weave.element_bytes < WIDTH) return weave_chunk<WIDTH / 2>(block, weave, number);
    }
    constexpr int COUNT = LANES<Move<WIDTH>>;
    const u32 first = number * COUNT;
    if (first >= weave.elements) return;
    const int count = int(weave.elements - first);
    const u32 last_row = weave.rows - 1;
    const auto fill = Move<WIDTH>::template fill<COUNT>(weave.formula);

    u32 row = first, column = take_digit(row, weave.columns);
    Lanes<WIDTH, COUNT> lanes;
    HT_EACH_OF(k, COUNT) {
        const auto source = bit_cast<HtColumn>(block.shared<u32x4>(column * sizeof(HtColumn)));
        const u64 address = source.address + row * source.stride;
        if (++column == weave.columns.value) column = 0, row = least(row + 1, last_row);
        lanes.put(k, source.address ? Held<WIDTH>(global<Stored<WIDTH>>(address)) : fill.get(0));
    }
    OutputChunk{weave.output + u64(first) * WIDTH, WIDTH, count, count >= COUNT}.store(lanes);
}

HT_INLINE void weave_kernel(const Block& block, const HtWeave& weave) {
    // Threads that index the arguments differently would take turns.
    block.for_each(weave.columns.value, [&](u32 column) {
        const HtColumn source = {weave.column[column].address, weave.column[column].stride};
        block.shared<u32x4>(column * sizeof(HtColumn)) = bit_cast<u32x4>(source);
    });
    block.barrier();
    await_earlier_kernels();
    block.for_each_thread([&](u32 thread) { weave_chunk(block, weave, block.index * block.threads + thread); });
}

}  // namespace ht
