// Which items of an expression a thread has. See `HtThreadLayout`.
#ifndef HIP_TENSOR_EXPRESSION_POSITION_H
#define HIP_TENSOR_EXPRESSION_POSITION_H

#include "expression/constant.h"

namespace ht {

// A thread's part in its block's work. It stays the same throughout.
struct Role {
    // The number of its row, or of its vector of neighbouring rows. With no reduction, of the thread itself.
    u32 kept;
    // Its group among the threads that share the row, and its lane in that group.
    u32 group;
    u32 lane;
    u32 chunk;

    HT_INLINE static Role of(const HtThreadLayout& layout, u32 row_items, u32 block, u32 thread) {
        if (row_items == 0) return {block * layout.kept_per_block + thread, 0, 0, 0};
        const u32 inner_block = take_digit(block, layout.inner_blocks);
        const u32 kept_lane = take_digit(thread, layout.kept_lanes), in_row = take_digit(thread, layout.row_threads);
        const u32 first_kept = (row_items == 1 ? block : inner_block) * layout.kept_per_block;
        return {first_kept + thread * layout.kept_lanes.value + kept_lane, in_row >> layout.lane_shift,
                in_row & ((1u << layout.lane_shift) - 1), row_items == 1 ? inner_block : block};
    }

    HT_INLINE bool leads_block(const HtThreadLayout& layout) const {
        return (group | lane) == 0 && kept < layout.kept_count;
    }
};

// The words of a launch's arguments that describe its outer axes.
struct OuterAxes {
    const HtExpressionHeader& header;
    const u64* words;

    // Calls `visit(digit, strides, shifts)` for each.
    template <class Visit>
    HT_INLINE void for_each(Visit visit) const {
        const u64* axis = words + header.first_outer_axis;
        HT_NO_UNROLL for (u32 left = header.outer_axes; left > 0; --left, axis += header.outer_axis_words) {
            const u64* strides = axis + sizeof(HtDigit) / sizeof(u64);
            visit(*reinterpret_cast<const HtDigit*>(axis), strides,
                  reinterpret_cast<const u32*>(strides + header.operands));
        }
    }
};

// A thread's items in one iteration. `Index` counts along the two inner axes.
template <class Index>
struct Position {
    // The two numbers whose digits are the thread's indices.
    u32 kept;
    u32 reduced;
    Index first[2];
    // How many items each vector has, in a byte each.
    u32 counts;

    HT_INLINE u32 count(int vector) const { return counts >> 8 * vector & 0xff; }

    HT_INLINE bool has_short_vector() const { return counts & (HT_VECTOR_ITEMS - 1) * EACH_BYTE; }

    // Whether the first `vectors` have all their items.
    HT_INLINE bool has_whole(int vectors) const { return count(vectors - 1) == HT_VECTOR_ITEMS; }

    HT_INLINE u32 digit(const HtDigit& digit) const {
        u32 rest = divide(digit.is_reduced ? reduced : kept, digit.inner);
        return take_digit(rest, digit.count);
    }

    HT_INLINE static Position at(const HtThreadLayout& layout, u32 kept, u32 reduced) {
        Position position{kept, reduced, {}, 0};
        HT_EACH_OF(a, 2) HT_EACH_OF(d, 2) {
            position.first[a] += Index(position.digit(layout.digit[a][d])) * layout.digit[a][d].scale;
        }
        return position;
    }

    // The items of the vector that starts at index `start` of axis 0.
    HT_INLINE static u32 items_from(const HtThreadLayout& layout, Index start) {
        const Index length = Index(layout.length[0]), most = HT_VECTOR_ITEMS * layout.item_step.value;
        return start < length ? divide(u32(least<Index>(length - start, most)) - 1, layout.item_step) + 1 : 0;
    }

    template <int VECTORS>
    HT_INLINE static Position of_items(const OuterAxes& outer, u32 row_items, const Role& role, u32 iteration) {
        const HtThreadLayout& layout = outer.header.layout;
        const u32 turn = (role.chunk * layout.groups + role.group) * layout.iterations + iteration;
        Position position = at(layout, role.kept, row_items ? (turn << layout.lane_shift) + role.lane : 0);
        bool exists = role.kept < layout.kept_count;
        if (row_items) {
            // Reduced axes are counted as if their lengths were powers of two.
            exists &= position.reduced < layout.reduced_count;
            outer.for_each([&](const HtDigit& axis, auto, auto) HT_INLINED { exists &= position.digit(axis) < axis.scale; });
        }
        if (!exists) return position;

        const auto start = [&](int a, int v) HT_INLINED { return position.first[a] + v * layout.vector_step[a]; };
        const Index last_item = start(0, VECTORS - 1) + (HT_VECTOR_ITEMS - 1) * layout.item_step.value;
        if (last_item < Index(layout.length[0]) && start(1, VECTORS - 1) < Index(layout.length[1])) {
            position.counts = HT_VECTOR_ITEMS * EACH_BYTE;
            return position;
        }
        HT_EACH_OF(v, VECTORS) {
            if (start(1, v) < Index(layout.length[1])) position.counts |= items_from(layout, start(0, v)) << 8 * v;
        }
        return position;
    }

    // Partial results are shared out as items are, but lie in one packed line. `first[0]` is the first vector's place.
    template <int VECTORS>
    HT_INLINE static Position of_partials(const HtThreadLayout& layout, u32 row_items, const Role& role,
                                          u32 iteration) {
        const u32 turn = role.group * layout.partial_iterations + iteration;
        Position position{role.kept, 0, {((turn * VECTORS << layout.lane_shift) + role.lane) * HT_VECTOR_ITEMS, 0}, 0};
        const u32 length = role.kept < layout.kept_count ? layout.chunks * row_items : 0;
        HT_EACH_OF(v, VECTORS) {
            const u32 start = u32(position.first[0]) + (v * HT_VECTOR_ITEMS << layout.lane_shift);
            if (start < length) position.counts |= least<u32>(length - start, HT_VECTOR_ITEMS) << 8 * v;
        }
        return position;
    }

    // The first item of each of the thread's rows, if it is the thread that stores their results.
    HT_INLINE static Position of_rows(const HtThreadLayout& layout, u32 row_items, const Role& role) {
        Position position = at(layout, role.kept, 0);
        const bool stores = role.leads_block(layout) && role.chunk == 0;
        position.counts = !stores ? 0 : row_items == 1 ? 1 : items_from(layout, position.first[0]);
        return position;
    }
};

}  // namespace ht

#endif
