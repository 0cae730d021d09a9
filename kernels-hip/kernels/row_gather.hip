// A select or a scatter along the rows themselves, such as a permutation of a matrix's columns, or a look-up table.
// From device memory each element would cost a whole sector, so a block stages a group of whole rows. It lists, for a
// chunk of the output's row, which of a staged row's elements goes in each place, and gathers through that table.
//
// A block then goes on to other groups with the same table, or to other chunks with the same rows. With only one row, a
// select would use each table just once, so it lists the elements themselves.
#include "indices.h"
#include "rows.h"

namespace ht {

struct RowGather {
    // In the table: an element's number in its row, plus one. 0 is a hole, which no valid index fills.
    using Entry = u16;
    // A hole reads the element before a row, so the rows start after one vector.
    static constexpr u32 ORIGIN = HT_VECTOR_BYTES;

    const Block& block;
    const HtRowGather& plan;

    // Of the dim that is indexed.
    HT_INLINE u32 length() const { return u32(plan.formula.constant[1]); }

    HT_INLINE u64 input_row(u32 row) const { return plan.operands.address[1] + row * plan.input_stride; }

    HT_INLINE u32 rows_from(u32 first_row) const { return least(plan.group_rows, plan.rows - first_row); }

    // Where a row of the group starts. The pitch equals the stride modulo 16, so aligned vectors stay aligned.
    HT_INLINE u32 staged_row(u32 first_row, u32 row) const {
        return ORIGIN + u32(input_row(first_row)) % HT_VECTOR_BYTES + row * plan.pitch;
    }

    HT_INLINE void stage(u32 first_row) const {
        const u64 begin = input_row(0), end = input_row(plan.rows - 1) + plan.input_bytes;
        const auto is_inside = [&](u64 vector) { return vector >= begin && vector + HT_VECTOR_BYTES <= end; };
        block.stage_vectors(rows_from(first_row), plan.input_vectors, [&](u32 row, u32 column) {
            const u64 start = input_row(first_row + row);
            const i32 byte = i32(column * HT_VECTOR_BYTES - u32(start) % HT_VECTOR_BYTES);
            const bool is_wanted = byte < i32(plan.input_bytes) && is_inside(start + byte);
            return Copy{is_wanted, start + byte, staged_row(first_row, row) + byte};
        });
        // The first and last vectors of all may reach outside the buffer, and are then copied in bytes.
        block.for_each(2 * HT_VECTOR_BYTES, [&](u32 i) {
            const bool is_last = i >= HT_VECTOR_BYTES;
            const u32 row = is_last ? plan.rows - 1 : 0;
            const u32 byte = is_last ? plan.input_bytes - 2 * HT_VECTOR_BYTES + i : i;
            const u64 address = input_row(row) + byte;
            if (row - first_row >= plan.group_rows || byte >= plan.input_bytes) return;
            if (is_inside(address - address % HT_VECTOR_BYTES)) return;
            block.shared<u8>(staged_row(first_row, row - first_row) + byte) = global<u8>(address);
        });
    }

    // With long rows few blocks share a unit, and device memory would stand idle while they gather.
    HT_INLINE void prefetch_rows(u32 first_row) const {
        constexpr u32 LINE_VECTORS = HT_LINE_BYTES / HT_VECTOR_BYTES;
        block.for_each(rows_from(first_row) * plan.input_vectors.value / LINE_VECTORS, [&](u32 line) {
            u32 row = line * LINE_VECTORS;
            const u32 byte = take_digit(row, plan.input_vectors) * HT_VECTOR_BYTES;
            prefetch(input_row(first_row + row) + least(byte, plan.input_bytes - 1));
        });
    }

    // Calls `visit(number, index, i, is_valid)` for each element `i` of the piece of each of `count` indices, from the
    // `first` on. It may do so more than once.
    template <class Visit>
    HT_INLINE void for_pieces(u32 first, u32 count, Visit visit) const {
        constexpr int COUNT = HT_LISTED_INDICES;
        const auto address = [&](u32 number) { return strided(plan.operands.address[2], number, plan.index_stride); };
        block.for_each_thread([&](u32 thread) {
            HT_NO_UNROLL for (u32 own = thread; own < count; own += COUNT * block.threads) {
                const auto number = [&](u32 k) { return first + least(own + k * block.threads, count - 1); };
                u32 index[COUNT], high_bits = 0, largest = 0;
                if (plan.formula.flags & HT_WIDE_INDICES) {
                    HT_EACH_OF(k, COUNT) {
                        const u64 wide = global<u64>(address(number(k)));
                        index[k] = u32(wide), high_bits |= u32(wide >> 32);
                    }
                } else {
                    HT_EACH_OF(k, COUNT) index[k] = global<u32>(address(number(k)));
                }
                HT_EACH_OF(k, COUNT) largest = greatest(largest, index[k]);
                if (!high_bits && largest < length()) {
                    HT_NO_UNROLL for (u32 i = 0; i < plan.piece; ++i) {
                        HT_EACH_OF(k, COUNT) visit(number(k), index[k], i, true);
                    }
                    continue;
                }
                HT_NO_UNROLL for (u32 k = 0; k < COUNT; ++k) {
                    const u64 at = address(number(k));
                    const bool is_valid = follow_index(plan.operands.address, plan.formula, at).is_valid;
                    HT_NO_UNROLL for (u32 i = 0; i < plan.piece; ++i) visit(number(k), global<u32>(at), i, is_valid);
                }
            }
        });
    }

    // The element of a row at which a select's piece starts.
    HT_INLINE u32 selected(u32 index) const { return wrap(index, u32(plan.formula.constant[0]), length()) * plan.step; }

    // Makes the table for `places` of the output's row, from `first` on.
    HT_INLINE void list(u32 first, u32 places) const {
        const u32 entries = places * plan.piece;
        const auto entry = [&](u32 n) -> Entry& { return block.shared<Entry>(plan.table + n * sizeof(Entry)); };
        // The last vector of a row is gathered whole, from past the table's end.
        block.for_each(HT_VECTOR_BYTES, [&](u32 i) { entry(entries + i) = 1; });
        if (plan.formula.flags & HT_INDEXES_INPUT) {
            return for_pieces(first, places, [&](u32 place, u32 index, u32 i, bool is_valid) {
                entry((place - first) * plan.piece + i) = Entry(is_valid ? selected(index) + i + 1 : 0);
            });
        }
        block.for_each(entries, [&](u32 i) { entry(i) = 0; });
        block.barrier();
        for_pieces(0, plan.indices, [&](u32 source, u32 place, u32 i, bool is_valid) {
            if (!is_valid || place - first >= places) return;
            entry((place - first) * plan.piece + i) = Entry(source * plan.step + i + 1);
        });
    }

    // Selects `places` from the one row, by way of the table's memory.
    template <int WIDTH>
    HT_INLINE void look_up(u32 first, u32 places) const {
        const u64 output = plan.operands.address[0] + u64(first * plan.piece) * WIDTH;
        const u32 row = staged_row(0, 0), chunk = plan.table + u32(output) % HT_VECTOR_BYTES;
        for_pieces(first, places, [&](u32 place, u32 index, u32 i, bool is_valid) {
            const u32 byte = ((place - first) * plan.piece + i) * WIDTH;
            Stored<WIDTH> element = 0;
            if (is_valid) element = block.shared<Stored<WIDTH>>(row + (selected(index) + i) * WIDTH);
            if (!is_valid && !(plan.formula.flags & HT_ZERO_STRAYS)) element = global<Stored<WIDTH>>(output + byte);
            block.shared<Stored<WIDTH>>(chunk + byte) = element;
        });
        block.barrier();
        block.for_each(plan.output_vectors.value, [&](u32 vector) {
            const i32 start = i32(vector * HT_VECTOR_BYTES - u32(output) % HT_SECTOR_BYTES);
            store_staged(block, output, chunk, start, i32(places * plan.piece * WIDTH));
        });
    }

    template <int WIDTH>
    HT_INLINE void gather(u32 first_row, u32 first_place, u32 places) const {
        constexpr int COUNT = HT_VECTOR_BYTES / WIDTH;
        using Entries = Items<sizeof(Entry), COUNT>;
        using Vector = Items<WIDTH, COUNT>;
        const u64 corner =
            plan.operands.address[0] + first_row * plan.output_stride + u64(first_place * plan.piece) * WIDTH;
        const u32 before_rows = staged_row(first_row, 0) - WIDTH;
        block.for_each_cell(rows_from(first_row), plan.output_vectors, [&](u32 row, u32 column) {
            const u64 run = corner + row * plan.output_stride;
            const i32 aligned = i32(column * COUNT - u32(run) % HT_SECTOR_BYTES / WIDTH);
            const i32 first = greatest(aligned, 0), count = least<i32>(aligned + COUNT, places * plan.piece) - first;
            if (count <= 0) return;
            const OutputVector output{run + u32(first) * WIDTH, WIDTH, count, count == COUNT};

            const auto fetch = [&](u32 offset) { return block.shared<Stored<Entries::ACCESS>>(offset); };
            const u32 listed = plan.table + first * sizeof(Entry), before_row = before_rows + row * plan.pitch;
            const auto entries =
                listed % Entries::ACCESS ? Entries::load_shifted(listed, fetch) : Entries::load(listed, fetch);
            auto items =
                Vector::from([&](int k) { return block.shared<Stored<WIDTH>>(before_row + entries.get(k) * WIDTH); });
            // Taking 1 from both halves of a word borrows from a top bit only if one of them is a hole.
            u32 borrows = 0;
            HT_EACH_OF(k, Entries::WORDS) borrows |= (entries.word[k] - 0x10001) & ~entries.word[k];
            if (borrows & 0x80008000) {
                Vector old, found = items;
                if (!(plan.formula.flags & HT_ZERO_STRAYS)) old = output.load<WIDTH, COUNT>();
                items = Vector::from([&](int k) {
                    const Held<WIDTH> moved = found.get(k), kept = old.get(k);
                    return entries.get(k) ? moved : kept;
                });
            }
            if (WIDTH > HT_NARROW_WIDTH || output.is_whole) return output.store(items);
            if constexpr (WIDTH <= HT_NARROW_WIDTH) output.store_packed_part(items);
        });
    }
};

HT_INLINE void row_gather_kernel(const Block& launched, const HtRowGather& plan) {
    const Block block = launched.anchored();
    const RowGather self{block, plan};
    u32 own_group = block.index;
    const u32 own_place = take_digit(own_group, plan.chunk_blocks) * plan.chunk_places;
    const u32 own_row = own_group * plan.group_rows, row_step = plan.group_blocks * plan.group_rows;
    const u32 place_step = plan.chunk_blocks.value * plan.chunk_places;
    await_earlier_kernels();
    HT_NO_UNROLL for (u32 place = own_place; place < plan.places; place += place_step) {
        const u32 places = least(plan.chunk_places, plan.places - place);
        HT_NO_UNROLL for (u32 row = own_row; row < plan.rows; row += row_step) {
            if (place == own_place || row_step < plan.rows) self.stage(row);
            if (row == own_row && !plan.looks_up) self.list(place, places);
            block.finish_staging();
            if (CAN_PREFETCH && plan.prefetches && row + row_step < plan.rows) self.prefetch_rows(row + row_step);
            for_width<1, 8>(plan.element_bytes, [&](auto width) HT_INLINED {
                plan.looks_up ? self.look_up<width.BYTES>(place, places) : self.gather<width.BYTES>(row, place, places);
            });
            block.barrier();
        }
    }
}

}  // namespace ht
