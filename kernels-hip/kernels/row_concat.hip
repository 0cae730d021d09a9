// A cat, stack or pad of matrices that stand side by side, such as a table made of hundreds of narrow features.
//
// A part is no more than an address and a stride, so one launch takes far more of them than `concat` does. A block
// lists where each column of its tile comes from, stages stripes down those columns, and writes the tile's rows.
#include "formulas.h"
#include "rows.h"

namespace ht {

// One column of a tile, at the tile's first row. Its address is 0 if the parts end before it.
struct Column {
    u64 address;
    i32 stride;
    u32 offset;
};

// The elements in a stripe down a column. Narrow ones need more, to keep enough bytes in flight.
HT_INLINE constexpr int column_items(int width) { return width <= HT_NARROW_WIDTH ? 16 : 8; }

// Neighbouring threads take `1 << lane_shift` neighbouring rows, and then the next column. So a wave's load touches
// few cache lines, whether the parts are narrow or wide.
template <int WIDTH>
HT_INLINE void stage_columns(const Block& block, const HtRowConcat& plan) {
    constexpr int ITEMS = column_items(WIDTH);
    const u32 lanes = 1u << plan.lane_shift, pitch = plan.pitch * lanes;
    block.for_each(plan.tile_rows / ITEMS * plan.columns.value, [&](u32 stripe) {
        u32 stretch = stripe >> plan.lane_shift;
        const Column column = block.record<Column>(plan.table, take_digit(stretch, plan.columns));
        if (!column.address) return;
        const u32 row = stretch * ITEMS * lanes + (stripe & (lanes - 1)), offset = column.offset + row * plan.pitch;
        const i32 stride = column.stride * i32(lanes);
        u64 address = strided(column.address, i32(row), column.stride) - stride;
        block.stage<Stored<WIDTH>, ITEMS>([&](int k) { return Copy{true, address += stride, offset + k * pitch}; });
    });
}

HT_INLINE void row_concat_kernel(const Block& launched, const HtRowConcat& plan) {
    const Block block = launched.anchored();
    u32 band = block.index;
    const u32 own_begin = take_digit(band, plan.tiles_per_row) * plan.step, own_end = own_begin + plan.step;
    // The last tiles overlap those above them, so that all have the same height.
    const u32 first_row = least(band * plan.tile_rows, plan.rows - plan.tile_rows);
    const u64 corner = plan.output + first_row * plan.output_stride;
    const u32 staged_begin = own_begin ? own_begin - plan.halo : 0;
    // Where byte 0 of the first row would lie. The pitch equals the output's stride modulo 16.
    const u32 origin = plan.tile + u32(corner + staged_begin) % HT_VECTOR_BYTES - staged_begin;

    const u64 parts = argument_address(plan.part);
    block.for_each(plan.parts * 2, [&](u32 word) { block.shared<u64>(word * 8) = global<u64>(parts + word * 8); });
    const u32x4 fill = Move<HT_VECTOR_BYTES>::fill<1>(plan.formula).get(0);
    block.for_each(plan.fill_vectors, [&](u32 vector) { block.set_record(plan.tile, vector, fill); });
    block.barrier();

    block.for_each(plan.columns.value, [&](u32 number) {
        const u32 byte = greatest(staged_begin, plan.part[0].begin) + number * plan.element_bytes;
        u32 found = 0;
        HT_NO_UNROLL for (u32 left = plan.parts; left > 1; left -= left / 2) {
            if (block.record<HtRowPart>(0, found + left / 2).begin <= byte) found += left / 2;
        }
        const auto part = block.record<HtRowPart>(0, found);
        const u64 address = strided(part.address + (byte - part.begin), i32(first_row), part.stride);
        const bool exists = byte < least(own_end, plan.parts_end);
        block.set_record(plan.table, number, Column{exists ? address : 0, part.stride, origin + byte});
    });
    block.barrier();

    await_earlier_kernels();
    for_width<1, HT_VECTOR_BYTES>(plan.element_bytes, [&](auto width) { stage_columns<width.BYTES>(block, plan); });
    block.finish_staging();

    block.for_each_cell(plan.runs, plan.vectors_per_run, [&](u32 run, u32 column) {
        // Where tiles meet within a row, both go back to the start of that sector. The halo has those bytes.
        const u64 row = corner + run * plan.output_stride;
        const u32 lead = (u32(row) + own_begin) % HT_SECTOR_BYTES;
        const i32 aligned = i32(own_begin - lead + column * HT_VECTOR_BYTES);
        const i32 end = i32(own_end < plan.run_bytes ? own_end - lead : plan.run_bytes);
        store_staged(block, row, origin + run * plan.pitch, aligned, end);
    });
}

}  // namespace ht
