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

// `a && b`, with no branch.
HT_INLINE bool both(bool a, bool b) { return a & b; }

// The rows whose results a thread holds. Of stacked rows, each of four neighbouring lanes holds one.
template <u32 THREAD_ROWS>
constexpr int HELD_ROWS = THREAD_ROWS == HT_ROWS_STACKED ? 1 : THREAD_ROWS;

// A thread's part in its block's work. It stays the same throughout.
struct Role {
    u32 kept;
    // Its group among the threads that share the row, and its lane in that group.
    u32 group;
    u32 lane;
    u32 chunk;

    HT_INLINE static Role of(const HtThreadLayout& layout, u32 thread_rows, u32 scope, u32 block, u32 thread) {
        // A row then has several blocks only in a cluster.
        const bool is_resident = scope & HT_SCOPE_RESIDENT;
        if (thread_rows == 0) return {block * layout.kept_per_block + thread, 0, 0, 0};
        if (thread_rows != HT_ROWS_ACROSS) {
            const u32 chunk = is_resident ? 0 : take_digit(block, layout.inner_blocks);
            u32 group = take_digit(thread, layout.row_threads);
            const u32 lane = take_bits(group, scope & HT_SCOPE_WAVES ? HT_SHUFFLE_LEVELS : layout.lane_shift);
            return {block * layout.kept_per_block + thread, group, lane, chunk + place_in_cluster()};
        }
        const u32 kept_block = is_resident ? block : take_digit(block, layout.inner_blocks);
        const u32 kept_lane = take_digit(thread, layout.kept_lanes), group = take_digit(thread, layout.row_threads);
        const u32 kept = kept_block * layout.kept_per_block + thread * layout.kept_lanes.value + kept_lane;
        return {kept, group, 0, is_resident ? 0 : block};
    }

    // Whether it stores its block's results. Stacked rows are shared out among the first lanes.
    HT_INLINE bool leads_block(const HtThreadLayout& layout, u32 thread_rows) const {
        const u32 follower = thread_rows == HT_ROWS_STACKED ? lane / HT_ROWS_STACKED : lane;
        return both((group | follower) == 0, kept < layout.kept_count);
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
    // The last vector that is safe to load, in a kernel of `HT_SCOPE_KNOWN`.
    u32 last;

    // The items of one of the vectors that it has.
    HT_INLINE u32 count(const HtThreadLayout& layout, u32 vector) const {
        return least<u32>(((further - vector * layout.vector_step[0]) >> layout.item_shift) + 1, HT_VECTOR_ITEMS);
    }

    // If IS_KNOWN, a thread that has no items is put on some that exist, so that its loads need no branch.
    // FULL_VECTORS is as in `HT_SCOPE_FULL`, or 0.
    template <int VECTORS, u32 FULL_VECTORS, bool IS_KNOWN, u32 ROWS>
    HT_INLINE void go_to_items(const OuterAxes& outer, Constant<ROWS>, const Role& role, u32 iteration,
                               u32 iterations) {
        constexpr bool IS_REDUCED[] = {ROWS == HT_ROWS_ALONG || ROWS == HT_ROWS_STACKED,
                                       ROWS == HT_ROWS_ALONG || ROWS == HT_ROWS_ACROSS};
        const HtThreadLayout& layout = outer.header.layout;
        const HtInnerAxis* axis = layout.axis;
        const u32 turn = ROWS ? (role.chunk * layout.groups + role.group) * iterations + iteration : 0;
        begin(IS_KNOWN ? least(role.kept, layout.kept_count - 1) : role.kept, turn);

        // The low digits come first.
        first[0] =
            IS_REDUCED[0] ? role.lane * HT_VECTOR_ITEMS : take_bits(kept, axis[0].low_bits) * axis[0].low_scale;
        if (ROWS == 0) first[1] = take_bits(kept, axis[1].low_bits) * VECTORS;
        take(outer, 0, IS_REDUCED[0] ? reduced : kept, ROWS == HT_ROWS_STACKED);
        take(outer, 1, IS_REDUCED[1] ? reduced : kept, IS_REDUCED[1]);
        take_last_two(outer);

        bool exists = both(role.kept < layout.kept_count, both(is_within(layout, 0), is_within(layout, 1)));
        if (ROWS && outer.may_exist) {
            // Reduced axes are counted as if their lengths were powers of two.
            exists &= turn < layout.turns;
            outer.for_last(outer.header.reduced_outer_axes, 0, reduced,
                           [&](const HtOuterAxis& axis, u32 index, auto, auto)
                               HT_INLINED { exists &= index < axis.length; });
        }
        if (IS_KNOWN && !exists) first[0] = first[1] = reduced = 0;
        further = after(layout, 0);
        const u32 on_second = after(layout, 1), on_first = further >> layout.vector_shift;
        last = least<u32>(ROWS <= HT_ROWS_ALONG && layout.vector_step[0] ? on_first : on_second, VECTORS - 1);
        if (FULL_VECTORS) last = FULL_VECTORS - 1;
        vectors = exists ? last + 1 : 0;
        is_ragged = count(layout, last) < HT_VECTOR_ITEMS;
    }

    // Goes to the first item of each row whose results the thread has. It has a vector only if it is to store them.
    HT_INLINE void go_to_rows(const OuterAxes& outer, u32 thread_rows, const Role& role) {
        const HtThreadLayout& layout = outer.header.layout;
        begin(role.kept, 0);
        further = last = 0, is_ragged = true;
        bool exists = both(role.leads_block(layout, thread_rows), role.chunk == 0);
        if (thread_rows == HT_ROWS_ACROSS) {
            first[0] = take_bits(kept, layout.axis[0].low_bits) * layout.axis[0].low_scale;
            take(outer, 0, kept, false);
            exists &= is_within(layout, 0);
            further = after(layout, 0);
            is_ragged = count(layout, 0) < HT_VECTOR_ITEMS;
        } else if (thread_rows == HT_ROWS_STACKED) {
            first[1] = role.lane;
            take(outer, 1, kept, false);
            exists &= is_within(layout, 1);
        }
        take_last_two(outer);
        vectors = exists;
    }

private:
    HT_INLINE void begin(u32 kept_number, u32 reduced_number) {
        HT_EACH_OF(a, HT_INNER_AXES) first[a] = 0;
        kept = kept_number, reduced = reduced_number;
    }

    HT_INLINE bool is_within(const HtThreadLayout& layout, int a) const {
        return first[a] < Index(layout.axis[a].length);
    }

    HT_INLINE u32 after(const HtThreadLayout& layout, int a) const {
        const Index all = Index(layout.axis[a].length) - 1 - first[a];
        return u32(sizeof all > sizeof(u32) ? least<Index>(all, ~0u >> 1) : all);
    }

    // Gives axis `a` the next digit of a number. The last digit is all that is left, unless outer axes follow.
    HT_INLINE void take(const OuterAxes& outer, int a, u32& number, bool is_last) {
        const HtInnerAxis& axis = outer.header.layout.axis[a];
        const u32 digit = is_last && !outer.may_exist ? number : take_digit(number, axis.high_count);
        first[a] += Index(digit) * (a < 2 ? axis.high_scale : 1);
    }

    HT_INLINE void take_last_two(const OuterAxes& outer) {
        take(outer, 2, kept, false);
        take(outer, 3, kept, true);
    }
};

}  // namespace ht

#endif
