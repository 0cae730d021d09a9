// The two ways in which a tile of an input gets into shared memory. Each first lists where the tile lies, so
// that rank, edges and rolls are settled outside the loop that moves the data.
#ifndef HIP_TENSOR_STAGING_H
#define HIP_TENSOR_STAGING_H

#include "tile.h"

namespace ht {

HT_INLINE HtInputEntry entry(const Block& block, const HtTileInput& input, u32 number) {
    return block.record<HtInputEntry>(input.table, number);
}

// By vectors: the tile is in the input's order, and each entry gives the aligned vectors that cover one run.
template <class Tile>
HT_INLINE void list_runs(const Tile& tile, u32 number) {
    const HtTileInput& input = tile.inputs[number];
    tile.block.turned(2 * number).for_each(input.rows, [&](u32 run) {
        // `at` is the run's first element. A flipped run lies `below` that in memory.
        Cursor at{0, 0, true};
        u32 rest = run, below = 0, bytes = input.element_bytes;
        tile.descend(at, input, input.row_axes, rest);
        at.offset -= run * input.skew % HT_VECTOR_BYTES;
        const u64 base = tile.enter_source(at, input, rest);
        const u64 span_begin = base + input.span.begin, span_end = base + input.span.end;
        for_axes(input.column_axes, [&](u32 a) {
            const i32 reach = (tile.advance(at, input, a, 0) - 1) * input.axis[a].pitch;
            below += greatest(-reach, 0);
            bytes += greatest(reach, -reach);
        });
        // The same for every run, as each pitch equals its stride modulo 16. So aligned vectors stay aligned.
        const u32 misalignment = (u32(at.address) - at.offset) % HT_VECTOR_BYTES;
        if (run == 0) tile.bounds().misalignment[number] = u8(misalignment);
        const u32 to_offset = input.origin + misalignment + at.offset - u32(at.address);
        const u64 begin = at.address - below, end = begin + bytes;
        u64 vectors_begin = begin & ~u64(HT_VECTOR_BYTES - 1);
        u32 vectors = (u32(begin) % HT_VECTOR_BYTES + bytes + HT_VECTOR_BYTES - 1) / HT_VECTOR_BYTES;

        // An aligned vector may reach outside the buffer; such ends are copied in words or bytes. The low 32 bits are
        // enough to tell that a run is not near an end.
        if (at.exists && least(u32(begin - span_begin), u32(span_end - end)) < HT_VECTOR_BYTES) {
            u64 vectors_end = vectors_begin + vectors * HT_VECTOR_BYTES;
            if (vectors_begin < span_begin) vectors_begin += HT_VECTOR_BYTES;
            if (vectors_end > span_end) vectors_end = greatest(vectors_end - HT_VECTOR_BYTES, vectors_begin);
            vectors = u32(vectors_end - vectors_begin) / HT_VECTOR_BYTES;
            await_earlier_kernels();
            const u32 step = input.element_bytes < 4 ? 1 : 4;
            HT_NO_UNROLL for (u64 byte = begin; byte < end; byte += step) {
                if (byte >= vectors_begin && byte < vectors_end) byte = vectors_end;
                const u32 offset = swizzle(u32(byte) + to_offset, input.swizzle);
                if (byte < end && step == 1) tile.block.template shared<u8>(offset) = global<u8>(byte);
                if (byte < end && step == 4) tile.block.template shared<u32>(offset) = global<u32>(byte);
            }
        }
        const HtInputEntry listed{vectors_begin, u32(vectors_begin) + to_offset, at.exists ? i32(vectors) : 0};
        tile.block.set_record(input.table, run, listed);
    });
}

HT_INLINE void stage_runs(const Block& block, const HtTileInput& input) {
    block.stage_vectors(input.rows, input.vectors_per_run, [&](u32 number, u32 vector) {
        const u32 offset = vector * HT_VECTOR_BYTES;
        const HtInputEntry run = entry(block, input, number);
        return Copy{i32(vector) < run.count, strided(run.address, vector, HT_VECTOR_BYTES),
                    swizzle(run.offset + offset, input.swizzle)};
    });
}

// By elements: the tile is in the output's order. A thread copies a stripe, a few elements spread along one
// axis. A stripe's address is the sum of a row's entry and a column's, so 32 + 32 entries serve 1,024 stripes.
template <class Tile>
HT_INLINE void list_stripes(const Tile& tile, u32 number) {
    // The count of a row or column that is outside the tile: so far below 0 that no other count makes up for it.
    constexpr i32 ABSENT = -(1 << 30);
    const HtTileInput& input = tile.inputs[number];
    const HtInputAxis& axis = input.axis[input.stripe_axis];
    HT_NO_UNROLL for (u32 are_rows = 0; are_rows < 2; ++are_rows) {
        tile.block.turned(2 * number + are_rows).for_each(are_rows ? input.rows : input.columns.value, [&](u32 i) {
            Cursor at{0, 0, true};
            u32 rest = i;
            tile.descend(at, input, are_rows ? input.row_axes : input.column_axes, rest);
            i32 count;
            if (are_rows) {
                const u32 stretch = take_digit(rest, axis.count);
                count = tile.advance(at, input, input.stripe_axis, stretch * HT_STRIPE_ITEMS * input.spread.value);
                tile.enter_source(at, input, rest);
                at.offset += input.origin;
            } else {
                count = -i32(rest);
                at.address += rest * axis.stride;
                at.offset += rest * axis.pitch;
            }
            tile.block.set_record(input.table, are_rows ? i : input.rows + i,
                                  HtInputEntry{at.address, at.offset, at.exists ? count : ABSENT});
        });
    }
}

template <int WIDTH>
HT_INLINE void stage_stripes(const Block& block, const HtTileInput& input) {
    const HtInputAxis& axis = input.axis[input.stripe_axis];
    const i32 stride = i32(axis.stride * input.spread.value);
    const u32 pitch = axis.pitch * input.spread.value;
    block.for_each_cell(input.rows, input.columns, [&](u32 row_number, u32 column_number) {
        const HtInputEntry column = entry(block, input, input.rows + column_number);
        const HtInputEntry row = entry(block, input, row_number);
        if (row.count + column.count <= 0) return;
        const u64 address = row.address + column.address;
        const u32 offset = row.offset + column.offset;
        const i32 last = i32(divide(row.count + column.count - 1, input.spread));
        block.stage<Stored<WIDTH>, HT_STRIPE_ITEMS>([&](int k) {
            // A short stripe copies its last element again, which saves a branch for each. Asynchronous copies may
            // not share a destination, so those are skipped instead.
            const i32 index = IS_ASYNCHRONOUS<WIDTH> || k == 0 ? k : least(k, last);
            return Copy{!IS_ASYNCHRONOUS<WIDTH> || k <= last, strided(address, index, stride),
                        swizzle(offset + index * pitch, input.swizzle)};
        });
    });
}

}  // namespace ht

#endif
