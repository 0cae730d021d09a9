// Loading and storing a thread's items of one operand, in each of the ways of `HtReach`.
//
// The planner names the best way that an operand's layout allows. A thread at an edge, for which that way would
// reach too far, takes its items one at a time.
#ifndef HIP_TENSOR_EXPRESSION_OPERANDS_H
#define HIP_TENSOR_EXPRESSION_OPERANDS_H

#include "expression/conversions.h"
#include "expression/position.h"

namespace ht {

template <class Index, int VECTORS>
struct Operand {
    const HtThreadLayout& layout;
    const HtExpressionOperand& own;
    const Position<Index>& at;
    // Its address at the thread's indices of the outer axes.
    u64 base;

    HT_INLINE static Operand locate(const OuterAxes& outer, u32 number, const Position<Index>& at) {
        const HtExpressionOperand& own = reinterpret_cast<const HtExpressionOperand*>(outer.words)[number];
        u64 base = own.address;
        outer.for_each([&](const HtDigit& axis, const u64* strides, const u32* shifts) HT_INLINED {
            const u32 index = at.digit(axis);
            base += (own.is_rolled ? wrap(index, shifts[number], axis.scale) : index) * strides[number];
        });
        return {outer.header.layout, own, at, base};
    }

    // The address of the first item, unless one of the two inner axes is rolled.
    HT_INLINE u64 start() const { return base + at.first[0] * own.stride[0] + at.first[1] * own.stride[1]; }

    HT_INLINE i64 item_stride() const { return own.stride[0] * layout.item_step.value; }

    // The place of vector `v` on axis `a`, or of the item that is `further` on.
    HT_INLINE Index stored_index(int a, int v, u32 further = 0) const {
        const Index shifted = at.first[a] + v * layout.vector_step[a] + further + own.shift[a];
        return least<Index>(shifted, shifted - Index(layout.length[a]));
    }

    HT_INLINE u64 line(int v) const { return base + stored_index(1, v) * own.stride[1]; }

    template <class Word>
    HT_INLINE void indices(Word* values) const {
        const Word first = Word(start()), item = Word(item_stride()), vector = Word(own.vector_stride);
        HT_EACH_OF(v, VECTORS) HT_EACH_OF(k, HT_VECTOR_ITEMS) {
            values[v * HT_VECTOR_ITEMS + k] = first + v * vector + k * item;
        }
    }

    // Whether only `HT_REACH_VECTORS` and `HT_REACH_SPLATS` are compiled, for vectors that are whole.
    template <int WIDTH, bool IS_PLAIN>
    HT_INLINE Vectors<WIDTH, VECTORS> load() const {
        Vectors<WIDTH, VECTORS> items;
        if (own.reach == HT_REACH_VECTORS && (IS_PLAIN || !at.has_short_vector())) {
            for_vectors([&](int v) HT_INLINED { items.at[v] = Vector<WIDTH>::load(start() + v * own.vector_stride); });
        } else if (IS_PLAIN || own.reach == HT_REACH_SPLATS) {
            for_vectors([&](int v) HT_INLINED {
                items.at[v] = Vector<WIDTH>::splat(global<Stored<WIDTH>>(start() + v * own.vector_stride));
            });
        } else if (!load_shifted(items) && !load_rearranged(items)) {
            for_vectors([&](int v) HT_INLINED {
                items.at[v] = Vector<WIDTH>::load_each(at.count(v), [&](u32 k) HT_INLINED {
                    return line(v) + stored_index(0, v, k * layout.item_step.value) * own.stride[0];
                });
            });
        }
        return items;
    }

    // An output is never rolled.
    template <bool IS_PLAIN, int WIDTH>
    HT_INLINE void store(const Vectors<WIDTH, VECTORS>& items) const {
        if (IS_PLAIN || (own.reach == HT_REACH_VECTORS && !at.has_short_vector())) {
            for_vectors([&](int v) HT_INLINED { store_packed(start() + v * own.vector_stride, items.at[v]); });
        } else if (!store_rearranged(items)) {
            for_vectors([&](int v) HT_INLINED {
                const u64 first = start() + v * own.vector_stride;
                HT_EACH_OF(k, HT_VECTOR_ITEMS) {
                    if (u32(k) < at.count(v)) global<Stored<WIDTH>>(first + k * item_stride()) = items.at[v].get(k);
                }
            });
        }
    }

private:
    template <class Visit>
    HT_INLINE void for_vectors(Visit visit) const {
        HT_EACH_OF(v, VECTORS) {
            if (at.count(v)) visit(v);
        }
    }

    template <int WIDTH, int COUNT>
    HT_INLINE static void store_packed(u64 address, const Items<WIDTH, COUNT>& items) {
        constexpr int ACCESS = Items<WIDTH, COUNT>::ACCESS;
        HT_EACH_OF(k, WIDTH * COUNT / ACCESS) {
            global<Stored<ACCESS>>(address + k * ACCESS) = Stored<ACCESS>(items.template get<ACCESS>(k));
        }
    }

    template <int WIDTH>
    HT_INLINE bool load_shifted(Vectors<WIDTH, VECTORS>& items) const {
        using One = Vector<WIDTH>;
        if (own.reach != HT_REACH_SHIFTED) return false;
        const bool is_backwards = own.stride[0] < 0;
        u64 lowest[VECTORS] = {};
        bool is_safe = true;
        for_vectors([&](int v) HT_INLINED {
            const Index index = stored_index(0, v);
            lowest[v] = line(v) + index * own.stride[0] - (is_backwards ? One::BYTES - WIDTH : 0);
            // The vector must not wrap round, and the aligned loads around it must stay within the view.
            const i64 place = i64(lowest[v] - own.address);
            is_safe &= index + at.count(v) <= Index(layout.length[0]) && place - One::ACCESS >= own.span.begin &&
                       place + One::BYTES + One::ACCESS <= own.span.end;
        });
        if (!is_safe) return false;
        // A vector that does not exist repeats the first. With no branch between them, all loads start at once.
        if (!at.counts) return true;
        HT_EACH_OF(v, VECTORS) {
            items.at[v] = One::load_shifted(at.count(v) ? lowest[v] : lowest[0], typename One::FromDevice());
        }
        if (is_backwards) {
            HT_EACH_OF(v, VECTORS) {
                const One backwards = items.at[v];
                items.at[v] = One::from([&](int k) HT_INLINED { return backwards.get_unmasked(HT_VECTOR_ITEMS - 1 - k); });
            }
        }
        return true;
    }

    // Calls `visit(WAYS, PIECE, stride)` if the thread's items lie in memory in the other order: item 0 of each of
    // its first WAYS vectors, then item 1 of each, and so on, in packed pieces of PIECE items, `stride` apart.
    template <int WIDTH, class Visit>
    HT_INLINE bool rearrange([[maybe_unused]] Visit visit) const {
        if constexpr (VECTORS == HT_THREAD_VECTORS) {
            if (own.reach == HT_REACH_TRANSPOSED && at.has_whole(VECTORS)) {
                visit(Constant<VECTORS>(), Constant<VECTORS>(), item_stride());
                return true;
            }
            if (own.reach == HT_REACH_INTERLEAVED && at.has_whole(1)) {
                choose<2, 3>(u32(layout.length[1]), [&](auto ways) HT_INLINED {
                    visit(ways, Constant<HT_VECTOR_ITEMS>(), i64(WIDTH * HT_VECTOR_ITEMS));
                });
                return true;
            }
        }
        return false;
    }

    template <int WIDTH>
    HT_INLINE bool load_rearranged(Vectors<WIDTH, VECTORS>& items) const {
        return rearrange<WIDTH>([&](auto ways, auto piece, i64 stride) HT_INLINED {
            constexpr int WAYS = decltype(ways)::VALUE, PIECE = decltype(piece)::VALUE;
            Items<WIDTH, PIECE> pieces[WAYS * HT_VECTOR_ITEMS / PIECE];
            HT_EACH_OF(p, WAYS * HT_VECTOR_ITEMS / PIECE) pieces[p] = pieces[p].load(start() + p * stride);
            HT_EACH_OF(v, WAYS) {
                items.at[v] = Vector<WIDTH>::from(
                    [&](int k) HT_INLINED { return pieces[(k * WAYS + v) / PIECE].get_unmasked((k * WAYS + v) % PIECE); });
            }
        });
    }

    template <int WIDTH>
    HT_INLINE bool store_rearranged(const Vectors<WIDTH, VECTORS>& items) const {
        return rearrange<WIDTH>([&](auto ways, auto piece, i64 stride) HT_INLINED {
            constexpr int WAYS = decltype(ways)::VALUE, PIECE = decltype(piece)::VALUE;
            HT_EACH_OF(p, WAYS * HT_VECTOR_ITEMS / PIECE) {
                store_packed(start() + p * stride, Items<WIDTH, PIECE>::from([&](int k) HT_INLINED {
                    return items.at[(p * PIECE + k) % WAYS].get_unmasked((p * PIECE + k) / WAYS);
                }));
            }
        });
    }
};

}  // namespace ht

#endif
