// A select along the rows themselves, such as a permutation of a matrix's columns. From device memory each
// element would cost a whole sector, so a block stages a few rows and picks from those.
#include "indices.h"

namespace ht {

// The table's entry for an index that is out of range. Every place in a row is below it.
constexpr u32 STRAY = HT_PICKED_ROW_BYTES;

template <int WIDTH>
HT_INLINE void pick_chunk(const Block& block, const HtPick& pick, u32 first_row, u32 number) {
    constexpr int COUNT = HT_CHUNK_BYTES / WIDTH;
    using Places = Lanes<2, COUNT>;
    const u32 column = take_digit(number, pick.output_chunks), start = number * pick.input_chunks.value * HT_CHUNK_BYTES;
    const u32 entries = pick.table + column * Places::BYTES;
    const u64 address = pick.operands.address[0] + (first_row + number) * pick.stride[0] + column * HT_CHUNK_BYTES;
    const auto element = [&](u32 place) { return block.shared<Stored<WIDTH>>(start + place); };

    const Places places = Places::load(entries, [&](u32 at) { return block.shared<Stored<Places::ACCESS>>(at); });
    u32 all = 0;
    HT_EACH_OF(k, Places::WORDS) all |= places.word[k];
    if (!(all & STRAY * 0x10001)) {
        const auto chunk = Lanes<WIDTH, COUNT>::from([&](int k) { return element(places.get(k)); });
        return OutputChunk{address, WIDTH, COUNT, true}.store(chunk);
    }
    HT_NO_UNROLL for (int k = 0; k < COUNT; ++k) {
        const u32 place = block.shared<u16>(entries + k * sizeof(u16));
        if (place != STRAY) global<Stored<WIDTH>>(address + k * WIDTH) = element(place);
        if (place == STRAY && (pick.formula.flags & HT_ZERO_STRAYS)) global<Stored<WIDTH>>(address + k * WIDTH) = 0;
    }
}

HT_INLINE void pick_kernel(const Block& block, const HtPick& pick) {
    const u32 first_row = block.index * pick.rows_per_block, rows = least(pick.rows_per_block, pick.rows - first_row);
    await_earlier_kernels();
    block.stage_chunks(rows * pick.input_chunks.value, true, [&](u32 number) {
        u32 row = number;
        const u32 offset = take_digit(row, pick.input_chunks) * HT_CHUNK_BYTES;
        return Copy{true, pick.operands.address[1] + (first_row + row) * pick.stride[1] + offset, number * HT_CHUNK_BYTES};
    });
    block.for_each(pick.indices, [&](u32 i) {
        const Jump jump = follow_index(pick.operands.address, pick.formula, pick.operands.address[2] + i * pick.stride[2]);
        block.shared<u16>(pick.table + i * sizeof(u16)) = u16(jump.is_valid ? jump.distance : STRAY);
    });
    block.finish_staging();
    for_width<1, 8>(pick.element_bytes, [&](auto width) {
        block.for_each(rows * pick.output_chunks.value,
                       [&](u32 number) { pick_chunk<width.BYTES>(block, pick, first_row, number); });
    });
}

}  // namespace ht
