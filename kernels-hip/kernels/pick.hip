// A select along the rows themselves, such as a permutation of a matrix's columns. From device memory each
// element would cost a whole sector, so a block stages a few rows and picks from those.
#include "indices.h"

namespace ht {

// The table's entry for an index that is out of range: a bit that no place in a row has.
constexpr u32 STRAY = HT_PICKED_ROW_BYTES;
static_assert((STRAY & (STRAY - 1)) == 0 && STRAY <= 0x8000);

template <int WIDTH>
HT_INLINE void pick_chunks(const Block& block, const HtPick& pick, u32 first_row, u32 rows) {
    constexpr int COUNT = HT_CHUNK_BYTES / WIDTH;
    using Places = Lanes<2, COUNT>;
    block.for_each_cell(rows, pick.output_chunks, [&](u32 row, u32 column) {
        const u32 entries = pick.table + column * Places::BYTES;
        const u64 to = pick.operands.address[0] + (first_row + row) * pick.output_stride + column * HT_CHUNK_BYTES;
        const u32 start = row * pick.input_chunks.value * HT_CHUNK_BYTES;
        const auto element = [&](u32 place) { return block.shared<Stored<WIDTH>>(start + place); };

        const Places places = Places::load(entries, [&](u32 at) { return block.shared<Stored<Places::ACCESS>>(at); });
        u32 all = 0;
        HT_EACH_OF(k, Places::WORDS) all |= places.word[k];
        if (!(all & STRAY * 0x10001)) {
            const auto chunk = Lanes<WIDTH, COUNT>::from([&](int k) { return element(places.get(k)); });
            return OutputChunk{to, WIDTH, COUNT, true}.store(chunk);
        }
        HT_NO_UNROLL for (int k = 0; k < COUNT; ++k) {
            const u32 place = block.shared<u16>(entries + k * sizeof(u16));
            if (place != STRAY || (pick.formula.flags & HT_ZERO_STRAYS)) {
                global<Stored<WIDTH>>(to + k * WIDTH) = place != STRAY ? element(place) : 0;
            }
        }
    });
}

HT_INLINE void pick_kernel(const Block& block, const HtPick& pick) {
    const u64* operands = pick.operands.address;
    const u32 first_row = block.index * pick.rows_per_block, rows = least(pick.rows_per_block, pick.rows - first_row);
    await_earlier_kernels();
    block.stage_chunks(rows, pick.input_chunks, true, [&](u32 row, u32 column) {
        const u64 from = operands[1] + (first_row + row) * pick.input_stride + column * HT_CHUNK_BYTES;
        return Copy{true, from, (row * pick.input_chunks.value + column) * HT_CHUNK_BYTES};
    });
    block.for_each(pick.indices, [&](u32 i) {
        const Jump jump = follow_index(operands, pick.formula, operands[2] + i * pick.index_stride);
        block.shared<u16>(pick.table + i * sizeof(u16)) = u16(jump.is_valid ? jump.distance : STRAY);
    });
    block.finish_staging();
    for_width<1, 8>(pick.element_bytes, [&](auto width) { pick_chunks<width.BYTES>(block, pick, first_row, rows); });
}

}  // namespace ht
