// Which items of an expression a thread has. See `HtThreadLayout`.
#ifndef HIP_TENSOR_EXPRESSION_POSITION_H
#define HIP_TENSOR_EXPRESSION_POSITION_H

#include "expression/constant.h"
#include "expression/threads.h"

namespace ht {

// Returns the low bits of `n`, and leaves the others in it.
HT_INLINE u32 take_bits(u32& n, u32 bits) {
    const u32 whole = n;
    n >>= bits;
    return whole - (n << bits);
}

// A thread's part in its block's work. It stays the same throughout.
struct Role {
    u32 kept;
    // Its group among the threads that share the row, and its lane in that group.
    u32 group;
    u32 lane;
    u32 chunk;

    HT_INLINE static Role of(const HtThreadLayout& layout, u32 thread_rows, u32 block, u32 thread) {
        if (thread_rows == 0) return {block * layout.kept_per_block + thread, 0, 0, 0};
        const u32 inner_block = take_digit(block, layout.inner_blocks);
        if (thread_rows == 1) {
            u32 group = take_digit(thread, layout.row_threads);
            const u32 lane = take_bits(group, layout.lane_shift);
            return {block * layout.kept_per_block + thread, group, lane, inner_block + place_in_cluster()};
        }
        const u32 kept_lane = take_digit(thread, layout.kept_lanes), group = take_digit(thread, layout.row_threads);
        return {inner_block * layout.kept_per_block + thread * layout.kept_lanes.value + kept_lane, group, 0, block};
    }

    HT_INLINE bool leads_block(const HtThreadLayout& layout) const {
        return (group | lane) == 0 && kept < layout.kept_count;
    }
};

// The words of a launch's arguments that describe its outer axes.
struct OuterAxes {
    const HtExpressionHeader& header;
    const u64* words;
    // Whether the kernel is compiled for any.
    bool may_exist;

    // Calls `visit(axis, index, strides, shifts)` for the last `count` axes. The indices are the numbers' digits.
    template <class Visit>
    HT_INLINE void for_last(u32 count, u32 kept, u32 reduced, Visit visit) const {
        if (!may_exist || count == 0) return;
        u32 word = header.first_outer_axis + (header.outer_axes - count) * header.outer_axis_words;
        HT_NO_UNROLL for (u32 number = kept; count > 0; --count, word += header.outer_axis_words) {
            const HtOuterAxis& axis = *reinterpret_cast<const HtOuterAxis*>(words + word);
            const u64* strides = words + word + sizeof axis / sizeof(u64);
            if (count == header.reduced_outer_axes) number = reduced;
            visit(axis, take_digit(number, axis.count), strides,
                  reinterpret_cast<const u32*>(strides + header.operands));
        }
    }
};

// A thread's items in one iteration. `Index` counts along the inner axes.
template <class Index>
struct Position {
    Index first[HT_INNER_AXES];
    // What is left of the thread's two numbers, for the outer axes.
    u32 kept;
    u32 reduced;
    // How many vectors it has, and the indices on axis 0 after its first, as far as it can reach.
    u32 vectors;
    u32 further;
    // Whether its last vector is short.
    bool is_ragged;

    // The items of one of the vectors that it has.
    HT_INLINE u32 count(const HtThreadLayout& layout, u32 vector) const {
        return least<u32>(((further - vector * layout.vector_step[0]) >> layout.item_shift) + 1, HT_VECTOR_ITEMS);
    }

    // A bit for each of its items.
    HT_INLINE u32 item_bits(const HtThreadLayout& layout) const {
        if (vectors == 0) return 0;
        // Along axis 0 only the last vector is short. Along axis 1 all are alike.
        const u32 last = (1u << count(layout, vectors - 1)) - 1, before = (vectors - 1) * HT_VECTOR_ITEMS;
        return last << before | (((1u << before) - 1) & (layout.vector_step[0] ? ~0u : last * EACH_BYTE));
    }

    template <int VECTORS>
    HT_INLINE static Position of_items(const OuterAxes& outer, u32 thread_rows, const Role& role, u32 iteration) {
        const HtThreadLayout& layout = outer.header.layout;
        const u32 turn = (role.chunk * layout.groups + role.group) * layout.iterations + iteration;
        const u32 reduced = thread_rows == 1 ? (turn << layout.lane_shift) + role.lane : turn;
        Position at = of<VECTORS>(layout, thread_rows, role.kept, reduced);
        bool exists = role.kept < layout.kept_count && at.is_within(layout, 0) && at.is_within(layout, 1);
        if (thread_rows) {
            // Reduced axes are counted as if their lengths were powers of two.
            exists &= reduced < layout.reduced_count;
            outer.for_last(outer.header.reduced_outer_axes, 0, at.reduced,
                           [&](const HtOuterAxis& axis, u32 index, auto, auto)
                               HT_INLINED { exists &= index < axis.length; });
        }
        at.further = at.after(layout, 0);
        const u32 last_vector = (layout.vector_step[0] ? at.further : at.after(layout, 1)) >> layout.vector_shift;
        at.vectors = exists ? least<u32>(last_vector + 1, VECTORS) : 0;
        at.is_ragged = at.count(layout, at.vectors - 1) < HT_VECTOR_ITEMS;
        return at;
    }

    // The first item of each of the thread's rows, if it is the thread that stores their results.
    HT_INLINE static Position of_rows(const HtThreadLayout& layout, u32 thread_rows, const Role& role) {
        Position at = of<1>(layout, thread_rows, role.kept, 0);
        at.further = thread_rows == 1 ? 0 : at.after(layout, 0);
        at.vectors = role.leads_block(layout) && role.chunk == 0 && (thread_rows == 1 || at.is_within(layout, 0));
        at.is_ragged = thread_rows == 1 || at.count(layout, 0) < HT_VECTOR_ITEMS;
        return at;
    }

private:
    HT_INLINE bool is_within(const HtThreadLayout& layout, int a) const {
        return first[a] < Index(layout.axis[a].length);
    }

    HT_INLINE u32 after(const HtThreadLayout& layout, int a) const {
        const Index all = Index(layout.axis[a].length) - 1 - first[a];
        return u32(sizeof all > sizeof(u32) ? least<Index>(all, ~0u >> 1) : all);
    }

    // Axis 0 is reduced where the row lies along the vectors, and axis 1 in any reduction. The low digits come first.
    template <int VECTORS>
    HT_INLINE static Position of(const HtThreadLayout& layout, u32 thread_rows, u32 kept, u32 reduced) {
        const HtInnerAxis* axis = layout.axis;
        Position at = {};
        u32 number = thread_rows == 1 ? reduced : kept;
        at.first[0] = take_bits(number, axis[0].low_bits) * axis[0].low_scale;
        if (thread_rows == 0) at.first[1] = take_bits(number, axis[1].low_bits) * VECTORS;
        if (layout.has_two_axes) {
            // A number's last digit is all that is left of it.
            at.first[0] += Index(thread_rows ? number : take_digit(number, axis[0].high_count)) * axis[0].high_scale;
            if (thread_rows == 1) at.first[2] = kept;
            if (thread_rows != 1) at.first[1] += Index(thread_rows ? reduced : number) * axis[1].high_scale;
            return at;
        }
        at.first[0] += Index(take_digit(number, axis[0].high_count)) * axis[0].high_scale;
        if (thread_rows > 1) kept = number, number = reduced;
        at.first[1] += Index(take_digit(number, axis[1].high_count)) * axis[1].high_scale;
        at.kept = thread_rows ? kept : number, at.reduced = number;
        HT_EACH_OF(a, HT_INNER_AXES - 2) at.first[a + 2] = take_digit(at.kept, axis[a + 2].high_count);
        return at;
    }
};

}  // namespace ht

#endif
