// A select along the rows themselves, such as a permutation of a matrix's columns. From device memory each
// element would cost a whole sector, so a block stages a few rows and gathers from those.
#include "indices.h"

namespace ht {

// The table's entry for an index that is out of range: a bit that no offset in a row has.
constexpr u32 STRAY = HT_GATHERED_ROW_BYTES;
static_assert((STRAY & (STRAY - 1)) == 0 && STRAY <= 0x8000);

template <int WIDTH>
HT_INLINE void row_gather_vectors(const Block& block, const HtRowGather& row_gather, u32 first_row, u32 rows) {
    constexpr int COUNT = HT_VECTOR_BYTES / WIDTH;
    using Offsets = Items<2, COUNT>;
    block.for_each_cell(rows, row_gather.output_vectors, [&](u32 row, u32 column) {
        const u32 entries = row_gather.table + column * Offsets::BYTES;
        const u64 to = row_gather.operands.address[0] + (first_row + row) * row_gather.output_stride + column * HT_VECTOR_BYTES;
        const u32 start = row * row_gather.input_vectors.value * HT_VECTOR_BYTES;
        const auto element = [&](u32 offset) { return block.shared<Stored<WIDTH>>(start + offset); };

        const Offsets offsets = Offsets::load(entries, [&](u32 at) { return block.shared<Stored<Offsets::ACCESS>>(at); });
        u32 all = 0;
        HT_EACH_OF(k, Offsets::WORDS) all |= offsets.word[k];
        if (!(all & STRAY * 0x10001)) {
            const auto vector = Items<WIDTH, COUNT>::from([&](int k) { return element(offsets.get(k)); });
            return OutputVector{to, WIDTH, COUNT, true}.store(vector);
        }
        HT_NO_UNROLL for (int k = 0; k < COUNT; ++k) {
            const u32 offset = block.shared<u16>(entries + k * sizeof(u16));
            if (offset != STRAY || (row_gather.formula.flags & HT_ZERO_STRAYS)) {
                global<Stored<WIDTH>>(to + k * WIDTH) = offset != STRAY ? element(offset) : 0;
            }
        }
    });
}

HT_INLINE void row_gather_kernel(const Block& block, const HtRowGather& row_gather) {
    const u64* operands = row_gather.operands.address;
    const u32 first_row = block.index * row_gather.rows_per_block, rows = least(row_gather.rows_per_block, row_gather.rows - first_row);
    await_earlier_kernels();
    block.stage_vectors(rows, row_gather.input_vectors, [&](u32 row, u32 column) {
        const u64 from = operands[1] + (first_row + row) * row_gather.input_stride + column * HT_VECTOR_BYTES;
        return Copy{true, from, (row * row_gather.input_vectors.value + column) * HT_VECTOR_BYTES};
    });
    block.for_each(row_gather.indices, [&](u32 i) {
        const Jump jump = follow_index(operands, row_gather.formula, operands[2] + i * row_gather.index_stride);
        block.shared<u16>(row_gather.table + i * sizeof(u16)) = u16(jump.is_valid ? jump.distance : STRAY);
    });
    block.finish_staging();
    for_width<1, 8>(row_gather.element_bytes, [&](auto width) { row_gather_vectors<width.BYTES>(block, row_gather, first_row, rows); });
}

}  // namespace ht
