// Loading and storing a thread's items of one operand, in each of the ways of `HtReach`.
//
// The planner names the best way that an operand's layout allows. A thread at an edge, for which that way would
// reach too far, takes its items one at a time.
#ifndef HIP_TENSOR_EXPRESSION_OPERANDS_H
#define HIP_TENSOR_EXPRESSION_OPERANDS_H

#include "expression/conversions.h"
#include "expression/position.h"

namespace ht {

// The ways that a load or store is compiled for.
enum class Ways {
    ALL,
    // See `HT_SCOPE_PLAIN`.
    PLAIN,
    // One vector of the results of rows, which are too few to be worth any way but the simplest two.
    OF_ROWS,
};

template <class Index, int VECTORS, Ways WAYS>
struct Operand {
    const HtThreadLayout& layout;
    const HtExpressionOperand& own;
    const Position<Index>& at;
    // The offset of the thread's first item, from all but the first two axes.
    u64 base;

    HT_INLINE static Operand locate(const OuterAxes& outer, const HtExpressionOperand& own, u32 number,
                                    const Position<Index>& at) {
        const HtThreadLayout& layout = outer.header.layout;
        const bool is_rolled = WAYS != Ways::PLAIN && own.is_rolled;
        u64 base = 0;
        HT_EACH_OF(a, HT_INNER_AXES - 2) base = advanced(base, at.first[a + 2], own.stride[a + 2]);
        outer.for_last(outer.header.outer_axes, at.kept, at.reduced,
                       [&](const HtOuterAxis& axis, u32 index, const u64* strides, const u32* shifts) HT_INLINED {
                           base += (is_rolled ? wrap(index, shifts[number], axis.length) : index) * strides[number];
                       });
        return {layout, own, at, base};
    }

    // `address + count * stride`, in one instruction where both have 32 bits.
    HT_INLINE static u64 advanced(u64 address, Index count, i64 stride) {
        return sizeof count == sizeof(i32) ? strided(address, i32(count), i32(stride)) : address + count * stride;
    }

    // The offset and the address of the first item, unless one of the first two axes is rolled.
    HT_INLINE u64 offset() const {
        return advanced(advanced(base, at.first[0], own.stride[0]), at.first[1], own.stride[1]);
    }

    HT_INLINE u64 start() const { return own.address + offset(); }

    HT_INLINE i64 item_stride() const { return i64(u64(own.stride[0]) << layout.item_shift); }

    // The address of item `k` of vector `v`, which is its value if the operand is an index.
    template <class Word>
    HT_INLINE Word index(u32 v, u32 k) const {
        const Word first =
            Word(own.address + base) + at.first[0] * Word(own.stride[0]) + at.first[1] * Word(own.stride[1]);
        return first + v * Word(own.vector_stride) + k * Word(item_stride());
    }

    // Calls `use` with the items, or with zeros if the thread has none. Each way has a call of its own, so that the
    // ways do not hold each other's registers.
    template <int WIDTH, class Use>
    HT_INLINE void load(Use use) const {
        Vectors<WIDTH, VECTORS> items;
        if (at.vectors == 0) return use(items);
        const u64 first = start();
        if (has_vectors()) {
            HT_EACH_OF(v, VECTORS) items.at[v] = Vector<WIDTH>::load(vector_or_last(first, v));
            use(items);
        } else if (WAYS == Ways::PLAIN || (WAYS == Ways::ALL && own.reach == HT_REACH_SPLATS)) {
            HT_EACH_OF(v, VECTORS) items.at[v] = Vector<WIDTH>::splat(global<Stored<WIDTH>>(vector_or_last(first, v)));
            use(items);
        } else if constexpr (WAYS != Ways::PLAIN) {
            if constexpr (WAYS == Ways::ALL) {
                if (load_shifted<WIDTH>(first, use) || load_rearranged<WIDTH>(first, use)) return;
            }
            use(load_each<WIDTH>(first));
        }
    }

    // Starts to copy the items to `place` in shared memory; or if `is_single`, only the first vector. PITCH is as for
    // `pitched`.
    template <int WIDTH, u32 PITCH>
    HT_INLINE void stage(const Block& block, u32 place, bool is_single, bool is_repeated) const {
        constexpr int ACCESS = Vector<WIDTH>::ACCESS, PIECES = Vector<WIDTH>::BYTES / ACCESS;
        if (at.vectors > 0 && has_vectors()) {
            const u64 first = start();
            const auto find = [&](int k) HT_INLINED {
                return Copy{true, vector_or_last(first, k / PIECES) + k % PIECES * ACCESS,
                            place + pitched<PITCH>(k * ACCESS)};
            };
            if (is_single) return block.stage<Stored<ACCESS>, PIECES>(find);
            if constexpr (HT_COPIES_ASYNCHRONOUSLY && Vector<WIDTH>::BYTES == HT_VECTOR_BYTES) {
                if (!is_repeated) return block.stage<Stored<ACCESS>, VECTORS, true>(find);
            }
            return block.stage<Stored<ACCESS>, VECTORS * PIECES>(find);
        }
        load<WIDTH>([&](const Vectors<WIDTH, VECTORS>& items) HT_INLINED {
            HT_EACH_OF(v, VECTORS) {
                if (v == 0 || !is_single)
                    write_shared<PITCH>(block, place + pitched<PITCH>(v * sizeof items.at[v]), items.at[v]);
            }
        });
    }

    // An output is never rolled. `outbox` is the thread's own place in shared memory, and the next thread's is
    // `frame_bytes` on.
    template <int WIDTH>
    HT_INLINE void store(const Vectors<WIDTH, VECTORS>& items, [[maybe_unused]] const Block& block,
                         [[maybe_unused]] u32 outbox, [[maybe_unused]] u32 frame_bytes) const {
        const u64 first = start();
#if !HT_CPU
        if constexpr (WAYS == Ways::ALL) {
            if (own.reach == HT_REACH_TOGETHER) return store_together(items, first, block, outbox, frame_bytes);
        }
        if constexpr (WIDTH == 4 && WAYS != Ways::OF_ROWS) {
            if (own.reach == HT_REACH_VECTORS && block.threads % 2 == 0) {
                store_in_pairs(items, first, has_vectors() ? at.vectors : 0, block.thread);
                if (has_vectors()) return;
            }
        }
#endif
        if (at.vectors == 0) return;
        if (WAYS == Ways::PLAIN || has_vectors()) {
            HT_EACH_OF(v, VECTORS) {
                if (v == 0 || u32(v) < at.vectors) store_packed(vector(first, v), items.at[v]);
            }
        } else if constexpr (WAYS != Ways::PLAIN) {
            if constexpr (WAYS == Ways::ALL) {
                if (store_rearranged(items, first)) return;
            }
            for_each_in_turn(items, at.vectors, [&](u32 v, const Vector<WIDTH>& elements) HT_INLINED {
                OutputVector{vector(first, v), item_stride(), int(at.count(layout, v)), false}.store_each(elements);
            });
        }
    }

private:
    HT_INLINE bool has_vectors() const {
        return own.reach == HT_REACH_VECTORS && (WAYS == Ways::PLAIN || !at.is_ragged);
    }

    // In place of a vector that it lacks, a thread loads its last again. With no branch between them, all its loads
    // start at once.
    HT_INLINE u32 or_last(u32 v) const { return v == 0 ? 0 : least(v, at.vectors - 1); }

    HT_INLINE u64 vector(u64 first, u32 v) const { return advanced(first, v, own.vector_stride); }

    HT_INLINE u64 vector_or_last(u64 first, int v) const { return v == 0 ? first : vector(first, or_last(v)); }

    // The place of vector `v` on axis `a`, or of the item that is `further` on.
    HT_INLINE Index stored_index(int a, u32 v, u32 further = 0) const {
        const Index shifted = at.first[a] + v * layout.vector_step[a] + further + own.shift[a];
        return least<Index>(shifted, shifted - Index(layout.axis[a].length));
    }

    HT_INLINE u64 line(u32 v) const { return advanced(base, stored_index(1, v), own.stride[1]); }

    HT_INLINE bool is_inner_rolled() const { return own.shift[0] | own.shift[1]; }

    // The rarer ways loop over the vectors, which takes a quarter of the code and fewer registers. Registers cannot
    // be indexed, so the vectors move down one place in each turn.
    template <int WIDTH>
    HT_INLINE static void move_down(Vectors<WIDTH, VECTORS>& items) {
        HT_EACH_OF(v, VECTORS - 1) items.at[v] = items.at[v + 1];
    }

    template <int WIDTH, class Visit>
    HT_INLINE static void for_each_in_turn(Vectors<WIDTH, VECTORS> items, u32 count, Visit visit) {
        HT_NO_UNROLL for (u32 v = 0; v < least<u32>(count, VECTORS); ++v, move_down(items)) visit(v, items.at[0]);
    }

    template <int WIDTH>
    HT_INLINE Vectors<WIDTH, VECTORS> load_each(u64 first) const {
        Vectors<WIDTH, VECTORS> items;
        HT_NO_UNROLL for (u32 v = 0; v < VECTORS; ++v) {
            move_down(items);
            if (v >= at.vectors) continue;
            const auto load = [&](auto address) HT_INLINED {
                items.at[VECTORS - 1] = Vector<WIDTH>::load_each(at.count(layout, v), address);
            };
            if (is_inner_rolled()) {
                load([&](u32 k) HT_INLINED {
                    return advanced(own.address + line(v), stored_index(0, v, k << layout.item_shift), own.stride[0]);
                });
            } else {
                load([&](u32 k) HT_INLINED { return advanced(vector(first, v), k, item_stride()); });
            }
        }
        return items;
    }

    template <int WIDTH, int COUNT>
    HT_INLINE static void store_packed(u64 address, const Items<WIDTH, COUNT>& items) {
        constexpr int ACCESS = Items<WIDTH, COUNT>::ACCESS;
        HT_EACH_OF(k, WIDTH * COUNT / ACCESS) {
            store_whole(address + k * ACCESS, Stored<ACCESS>(items.template get<ACCESS>(k)));
        }
    }

    template <int WIDTH, class Use>
    HT_INLINE bool load_shifted(u64 first, Use use) const {
        using One = Vector<WIDTH>;
        if (own.reach != HT_REACH_SHIFTED) return false;
        const bool is_backwards = own.stride[0] < 0;
        const u64 back = is_backwards ? One::BYTES - WIDTH : 0, least_safe = own.address + own.first_shiftable;
        const auto is_within = [&](u64 address) HT_INLINED { return address - least_safe < own.shiftable_bytes; };
        u64 lowest[VECTORS];
        bool is_safe = true;
        if (is_inner_rolled()) {
            HT_EACH_OF(v, VECTORS) {
                const Index index = stored_index(0, or_last(v));
                lowest[v] = advanced(own.address - back + line(or_last(v)), index, own.stride[0]);
                is_safe &= is_within(lowest[v]) && index + at.count(layout, or_last(v)) <= Index(layout.axis[0].length);
            }
        } else {
            HT_EACH_OF(v, VECTORS) lowest[v] = vector_or_last(first - back, v);
            is_safe = is_within(lowest[0]) && is_within(lowest[VECTORS - 1]);
        }
        if (!is_safe) return false;
        Vectors<WIDTH, VECTORS> items;
        HT_EACH_OF(v, VECTORS) items.at[v] = One::load_shifted(lowest[v], typename One::FromDevice());
        if (is_backwards) {
            HT_EACH_OF(v, VECTORS) {
                const One backwards = items.at[v];
                items.at[v] =
                    One::from([&](int k) HT_INLINED { return backwards.get_unmasked(HT_VECTOR_ITEMS - 1 - k); });
            }
        }
        use(items);
        return true;
    }

#if !HT_CPU
    // A vector of 4-byte elements takes two stores, and the cache is slower for writes of half a sector. So two
    // neighbouring threads swap halves, and store one's vector and then the other's.
    HT_INLINE void store_in_pairs(const Vectors<4, VECTORS>& items, u64 first, u32 vectors, u32 thread) const {
        const bool is_odd = thread % 2;
        const u64 their_first = shuffle(thread, first, 1), half = is_odd * HT_VECTOR_BYTES;
        const u32 their_vectors = shuffle(thread, vectors, 1);
        HT_EACH_OF(v, VECTORS) {
            Items<4, 4> halves[2];
            HT_EACH_OF(k, 4) {
                const u32 low = items.at[v].word[k], high = items.at[v].word[4 + k];
                const u32 received = shuffle(thread, is_odd ? low : high, 1);
                halves[0].word[k] = is_odd ? received : low, halves[1].word[k] = is_odd ? high : received;
            }
            HT_EACH_OF(owner, 2) {
                const bool is_own = is_odd == bool(owner);
                if (u32(v) >= (is_own ? vectors : their_vectors)) continue;
                store_packed(vector((is_own ? first : their_first) + half, v), halves[owner]);
            }
        }
    }

    // If each thread stored its own misaligned vector, item by item, every store would touch every sector. So each
    // leaves a vector in its outbox, and 32 threads store four of those at a time, an item each.
    template <int WIDTH>
    HT_INLINE void store_together(const Vectors<WIDTH, VECTORS>& items, u64 first, const Block& block, u32 outbox,
                                  u32 frame_bytes) const {
        struct Label {
            u64 address;
            u64 count;
        };
        const u32 lane = block.thread % HT_SHUFFLE_LANES, item = lane % HT_VECTOR_ITEMS;
        for_each_in_turn(items, VECTORS, [&](u32 v, const Vector<WIDTH>& elements) HT_INLINED {
            block.set_record(outbox, 0, Label{vector(first, v), v < at.vectors ? at.count(layout, v) : 0});
            write_shared(block, outbox + sizeof(Label), elements);
            wave_barrier();
            HT_EACH_OF(turn, HT_VECTOR_ITEMS) {
                const u32 sender = (turn * HT_SHUFFLE_LANES + lane) / HT_VECTOR_ITEMS;
                const u32 theirs = outbox + (sender - lane) * frame_bytes;
                const Label label = block.record<Label>(theirs, 0);
                const auto element = block.shared<Stored<WIDTH>>(theirs + sizeof label + item * WIDTH);
                if (item < u32(label.count)) global<Stored<WIDTH>>(label.address + item * WIDTH) = element;
            }
            wave_barrier();
        });
    }
#endif

    // Calls `visit(COUNT, PIECE, stride)` if the thread's items lie in memory in the other order: item 0 of each of
    // its first COUNT vectors, then item 1 of each, and so on, in packed pieces of PIECE items, `stride` apart.
    template <int WIDTH, class Visit>
    HT_INLINE bool rearrange([[maybe_unused]] Visit visit) const {
        if constexpr (VECTORS == HT_THREAD_VECTORS) {
            if (at.is_ragged) return false;
            if (own.reach == HT_REACH_TRANSPOSED && at.vectors == VECTORS) {
                visit(Constant<VECTORS>(), Constant<VECTORS>(), item_stride());
                return true;
            }
            if (own.reach == HT_REACH_INTERLEAVED) {
                choose<2, 3>(u32(layout.axis[1].length), [&](auto count) HT_INLINED {
                    visit(count, Constant<HT_VECTOR_ITEMS>(), i64(WIDTH * HT_VECTOR_ITEMS));
                });
                return true;
            }
        }
        return false;
    }

    template <int WIDTH, class Use>
    HT_INLINE bool load_rearranged(u64 first, Use use) const {
        return rearrange<WIDTH>([&](auto count, auto piece, i64 stride) HT_INLINED {
            constexpr int COUNT = decltype(count)::VALUE, PIECE = decltype(piece)::VALUE;
            Items<WIDTH, PIECE> pieces[COUNT * HT_VECTOR_ITEMS / PIECE];
            HT_EACH_OF(p, COUNT * HT_VECTOR_ITEMS / PIECE) pieces[p] = pieces[p].load(first + p * stride);
            Vectors<WIDTH, VECTORS> items;
            HT_EACH_OF(v, COUNT) {
                items.at[v] = Vector<WIDTH>::from([&](int k) HT_INLINED {
                    return pieces[(k * COUNT + v) / PIECE].get_unmasked((k * COUNT + v) % PIECE);
                });
            }
            use(items);
        });
    }

    template <int WIDTH>
    HT_INLINE bool store_rearranged(const Vectors<WIDTH, VECTORS>& items, u64 first) const {
        return rearrange<WIDTH>([&](auto count, auto piece, i64 stride) HT_INLINED {
            constexpr int COUNT = decltype(count)::VALUE, PIECE = decltype(piece)::VALUE;
            HT_EACH_OF(p, COUNT * HT_VECTOR_ITEMS / PIECE) {
                store_packed(first + p * stride, Items<WIDTH, PIECE>::from([&](int k) HT_INLINED {
                                 return items.at[(p * PIECE + k) % COUNT].get_unmasked((p * PIECE + k) / COUNT);
                             }));
            }
        });
    }
};

}  // namespace ht

#endif
