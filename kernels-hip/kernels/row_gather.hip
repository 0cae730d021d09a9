// A select along the rows themselves, such as a permutation of a matrix's columns. From device memory each
// element would cost a whole sector, so a block stages a few rows and gathers from those.
#include "indices.h"

namespace ht {

// The table's entry for an index that is out of range: a bit that no offset in a row has.
constexpr u32 STRAY = HT_GATHERED_ROW_BYTES;
static_assert((STRAY & (STRAY - 1)) == 0 && STRAY <= 0x8000);

template <int WIDTH>
HT_INLINE void gather_rows(const Block& block, const HtRowGather& plan, u32 first_row, u32 rows) {
    constexpr int COUNT = HT_VECTOR_BYTES / WIDTH;
    using Offsets = Items<2, COUNT>;
    block.for_each_cell(rows, plan.output_vectors, [&](u32 row, u32 column) {
        const u32 entries = plan.table + column * Offsets::BYTES;
        const u64 to = plan.operands.address[0] + (first_row + row) * plan.output_stride + column * HT_VECTOR_BYTES;
        const u32 start = row * plan.input_vectors.value * HT_VECTOR_BYTES;
        const auto element = [&](u32 offset) { return block.shared<Stored<WIDTH>>(start + offset); };

        const auto offsets = Offsets::load(entries, [&](u32 at) { return block.shared<Stored<Offsets::ACCESS>>(at); });
        // Nearly always no index is out of range, which one test of both halves of every word shows.
        u32 all = 0;
        HT_EACH_OF(k, Offsets::WORDS) all |= offsets.word[k];
        if (!(all & STRAY * 0x10001)) {
            const auto vector = Items<WIDTH, COUNT>::from([&](int k) { return element(offsets.get(k)); });
            return OutputVector{to, WIDTH, COUNT, true}.store(vector);
        }
        HT_NO_UNROLL for (int k = 0; k < COUNT; ++k) {
            const u32 offset = block.shared<u16>(entries + k * sizeof(u16));
            if (offset != STRAY || (plan.formula.flags & HT_ZERO_STRAYS)) {
                global<Stored<WIDTH>>(to + k * WIDTH) = offset != STRAY ? element(offset) : 0;
            }
        }
    });
}

HT_INLINE void row_gather_kernel(const Block& block, const HtRowGather& plan) {
    const u64* operands = plan.operands.address;
    const u32 first_row = block.index * plan.rows_per_block, rows = least(plan.rows_per_block, plan.rows - first_row);
    await_earlier_kernels();
    block.stage_vectors(rows, plan.input_vectors, [&](u32 row, u32 column) {
        const u64 from = operands[1] + (first_row + row) * plan.input_stride + column * HT_VECTOR_BYTES;
        return Copy{true, from, (row * plan.input_vectors.value + column) * HT_VECTOR_BYTES};
    });
    block.for_each(plan.indices, [&](u32 i) {
        const Jump jump = follow_index(operands, plan.formula, operands[2] + i * plan.index_stride);
        block.shared<u16>(plan.table + i * sizeof(u16)) = u16(jump.is_valid ? jump.distance : STRAY);
    });
    block.finish_staging();
    for_width<1, 8>(plan.element_bytes, [&](auto width) { gather_rows<width.BYTES>(block, plan, first_row, rows); });
}

}  // namespace ht
