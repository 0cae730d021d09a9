// Loading and storing a thread's items of one operand, in each of the ways of `HtReach`.
//
// The planner names the best way that an operand's layout allows. A thread at an edge, for which that way would
// reach too far, takes its items one at a time.
#ifndef HIP_TENSOR_EXPRESSION_OPERANDS_H
#define HIP_TENSOR_EXPRESSION_OPERANDS_H

#include "expression/conversions.h"
#include "expression/position.h"

namespace ht {

// What a load or store is compiled for: a bit for each `HtReach`, and an `HtScope`.
template <u32 OWN_REACHES, u32 SCOPE>
struct WaysOf {
    static constexpr u32 REACHES = OWN_REACHES;
    static constexpr bool IS_KNOWN = SCOPE & HT_SCOPE_KNOWN, IS_WHOLE = SCOPE & HT_SCOPE_WHOLE;
    // Whether a thread may be at an edge, or have no better way than one item at a time.
    static constexpr bool HAS_EDGES =
        REACHES & (1 << HT_REACH_EACH | 1 << HT_REACH_SHIFTED | 1 << HT_REACH_TRANSPOSED) ||
        (!IS_WHOLE && REACHES & ~(1 << HT_REACH_SPLATS | 1 << HT_REACH_TOGETHER));
};

using AnyWay = WaysOf<(2 << HT_REACH_TRIPLES) - 1, HT_SCOPE_ANY>;
// One vector of the results of rows, which are too few to be worth any way but the simplest two.
using WaysOfRows = WaysOf<1 << HT_REACH_EACH | 1 << HT_REACH_VECTORS, HT_SCOPE_ANY>;
// For an operand of a folded kernel.
template <u32 SCOPE, u32 WAY>
using FoldedWays = WaysOf<!(SCOPE & HT_SCOPE_KNOWN) ? AnyWay::REACHES
                          : WAY == HT_WAY_PLAIN     ? 1 << HT_REACH_VECTORS | 1 << HT_REACH_SPLATS
                                                    : 1 << WAY % HT_WAY_REPEATED,
                          SCOPE>;

template <class Index, int VECTORS, class Ways>
struct Operand {
    template <u32 REACH>
    static constexpr bool MAY_BE = Ways::REACHES >> REACH & 1;

    const HtThreadLayout& layout;
    const HtExpressionOperand& own;
    const Position<Index>& at;
    // The address of the thread's first item, but for the first two axes.
    u64 base;

    HT_INLINE static Operand locate(const OuterAxes& outer, const HtExpressionOperand& own, u32 number,
                                    const Position<Index>& at) {
        const HtThreadLayout& layout = outer.header.layout;
        const bool is_rolled = !Ways::IS_KNOWN && own.is_rolled;
        u64 base = own.address;
        HT_EACH_OF(a, HT_INNER_AXES - 2) base = advanced(base, at.first[a + 2], stride_of(own, a + 2));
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

    HT_INLINE static i64 stride_of(const HtExpressionOperand& own, int a) {
        return sizeof(Index) == sizeof(i32) ? i32(own.stride[a]) : i64(u64(own.high_stride[a]) << 32 | own.stride[a]);
    }

    HT_INLINE i64 stride(int a) const { return stride_of(own, a); }

    HT_INLINE i64 vector_stride() const { return stride(HT_INNER_AXES); }

    HT_INLINE i64 item_stride() const { return i64(u64(stride(0)) << layout.item_shift); }

    // The address of the first item, unless one of the first two axes is rolled.
    HT_INLINE u64 start() const { return advanced(advanced(base, at.first[1], stride(1)), at.first[0], stride(0)); }

    // The address of item `k` of vector `v`, which is its value if the operand is an index.
    template <class Word>
    HT_INLINE Word index(u32 v, u32 k) const {
        const Word first = Word(base) + at.first[0] * Word(stride(0)) + at.first[1] * Word(stride(1));
        return first + v * Word(vector_stride()) + k * Word(item_stride());
    }

    // Calls `use` with the items, or with any if the thread has none. Each way has a call of its own, so that the
    // ways do not hold each other's registers.
    template <int WIDTH, class Use>
    HT_INLINE void load(Use use) const {
        Vectors<WIDTH, VECTORS> items;
        if (!Ways::IS_KNOWN && at.vectors == 0) return use(items);
        const u64 first = start();
        if constexpr (MAY_BE<HT_REACH_VECTORS>) {
            if (has_vectors()) {
                HT_EACH_OF(v, VECTORS) items.at[v] = Vector<WIDTH>::load(vector_or_last(first, v));
                return use(items);
            }
        }
        if constexpr (MAY_BE<HT_REACH_SPLATS>) {
            if (!Ways::HAS_EDGES || is(HT_REACH_SPLATS)) {
                HT_EACH_OF(v, VECTORS)
                    items.at[v] = Vector<WIDTH>::splat(global<Stored<WIDTH>>(vector_or_last(first, v)));
                return use(items);
            }
        }
        if constexpr (MAY_BE<HT_REACH_SHIFTED>) {
            if (is(HT_REACH_SHIFTED) && load_shifted<WIDTH>(first, use)) return;
        }
        if (load_rearranged<WIDTH>(first, use)) return;
        if constexpr (Ways::HAS_EDGES) use(load_each<WIDTH>(first));
    }

    // The items of whole pairs or triples, in the order in which they lie.
    template <int WIDTH, int COUNT>
    HT_INLINE Vectors<WIDTH, VECTORS> load_interleaved() const {
        Vectors<WIDTH, VECTORS> items;
        HT_EACH_OF(v, COUNT) items.at[v] = Vector<WIDTH>::load(start() + v * Vector<WIDTH>::BYTES);
        return items;
    }

    // Asks for what probably comes soon. A CPU's own guesses do not keep up with a thread's several streams.
    HT_INLINE void look_ahead() const {
#if HT_CPU
        constexpr u64 AHEAD = 8192;
        HT_EACH_OF(v, VECTORS) __builtin_prefetch(reinterpret_cast<const void*>(vector(start(), v) + AHEAD));
#endif
    }

    // Starts to copy the items to `place` in shared memory; or if `is_single`, only the first vector. PITCH is as for
    // `pitched`.
    template <int WIDTH, u32 PITCH>
    HT_INLINE void stage(const Block& block, u32 place, bool is_single, bool is_repeated) const {
        constexpr int ACCESS = Vector<WIDTH>::ACCESS, PIECES = Vector<WIDTH>::BYTES / ACCESS;
        look_ahead();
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

    // An output is never rolled.
    template <int WIDTH>
    HT_INLINE void store(const Vectors<WIDTH, VECTORS>& items, [[maybe_unused]] const Block& block,
                         [[maybe_unused]] u32 first_outbox) const {
        const u64 first = start();
#if !HT_CPU
        if constexpr (MAY_BE<HT_REACH_TOGETHER>) {
            if (is(HT_REACH_TOGETHER)) return store_together(items, first, block, first_outbox);
        }
        if constexpr (WIDTH >= 4 && MAY_BE<HT_REACH_VECTORS> && Ways::REACHES != WaysOfRows::REACHES) {
            if (is(HT_REACH_VECTORS) && block.threads % 2 == 0) {
                store_in_pairs(items, first, is_whole() ? at.vectors : 0, block.thread);
                if (is_whole()) return;
            }
        }
#endif
        if (at.vectors == 0) return;
        if constexpr (MAY_BE<HT_REACH_VECTORS>) {
            if (!Ways::HAS_EDGES || has_vectors()) {
                HT_EACH_OF(v, VECTORS) {
                    if (v == 0 || u32(v) < at.vectors) store_packed(vector(first, v), items.at[v]);
                }
                return;
            }
        }
        if (store_rearranged(items, first)) return;
        if constexpr (Ways::HAS_EDGES) {
            for_each_in_turn(items, at.vectors, [&](u32 v, const Vector<WIDTH>& elements) HT_INLINED {
                OutputVector{vector(first, v), item_stride(), int(at.count(layout, v)), false}.store_each(elements);
            });
        }
    }

private:
    HT_INLINE bool is(u32 reach) const {
        return Ways::REACHES == 1u << reach || (Ways::REACHES >> reach & 1 && own.reach == reach);
    }

    HT_INLINE bool is_whole() const { return Ways::IS_WHOLE || !at.is_ragged; }

    HT_INLINE bool has_vectors() const { return is(HT_REACH_VECTORS) && is_whole(); }

    // In place of a vector that it lacks, a thread loads its last again. With no branch between them, all its loads
    // start at once.
    HT_INLINE u32 or_last(u32 v) const { return v == 0 ? 0 : least(v, Ways::IS_KNOWN ? at.last : at.vectors - 1); }

    HT_INLINE u64 vector(u64 first, u32 v) const { return advanced(first, v, vector_stride()); }

    HT_INLINE u64 vector_or_last(u64 first, int v) const { return v == 0 ? first : vector(first, or_last(v)); }

    // The place of vector `v` on axis `a`, or of the item that is `further` on.
    HT_INLINE Index stored_index(int a, u32 v, u32 further = 0) const {
        const Index shifted = at.first[a] + v * layout.vector_step[a] + further + own.shift[a];
        return least<Index>(shifted, shifted - Index(layout.axis[a].length));
    }

    HT_INLINE u64 line(u32 v) const { return advanced(base, stored_index(1, v), stride(1)); }

    HT_INLINE bool is_inner_rolled() const { return !Ways::IS_KNOWN && own.shift[0] | own.shift[1]; }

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
                    return advanced(line(v), stored_index(0, v, k << layout.item_shift), stride(0));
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
        const bool is_backwards = !Ways::IS_KNOWN && stride(0) < 0;
        const u64 back = is_backwards ? One::BYTES - WIDTH : 0, least_safe = own.address + own.first_shiftable;
        const auto is_within = [&](u64 address) HT_INLINED { return address - least_safe < own.shiftable_bytes; };
        u64 lowest[VECTORS];
        bool is_safe = true;
        if (is_inner_rolled()) {
            HT_EACH_OF(v, VECTORS) {
                const Index index = stored_index(0, or_last(v));
                lowest[v] = advanced(line(or_last(v)) - back, index, stride(0));
                is_safe &= is_within(lowest[v]) && index + at.count(layout, or_last(v)) <= Index(layout.axis[0].length);
            }
        } else {
            // A thread that has no items is put on the operand's first, which are too near its edge to shift. Its whole
            // wave would then have to wait for the slow way.
            if (Ways::IS_KNOWN && at.vectors == 0) first = least_safe;
            HT_EACH_OF(v, VECTORS) lowest[v] = vector_or_last(first - back, v);
            is_safe = is_within(lowest[0]) && is_within(lowest[VECTORS - 1]);
        }
        if (!is_safe) return false;
        Vectors<WIDTH, VECTORS> items;
        // Smaller pieces leave fewer words to choose among.
        constexpr int PIECE = WIDTH < 4 ? 8 : HT_VECTOR_BYTES;
        const auto fetch = [](u64 address) HT_INLINED { return global<Stored<PIECE>>(address); };
        HT_EACH_OF(v, VECTORS) items.at[v] = One::template load_shifted<PIECE>(lowest[v], fetch);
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
    // A vector of wide elements takes two stores for each sector, and the cache is slower for writes of half a sector. So
    // two neighbouring threads swap halves, and store one's sector and then the other's.
    template <int WIDTH>
    HT_INLINE void store_in_pairs(const Vectors<WIDTH, VECTORS>& items, u64 first, u32 vectors, u32 thread) const {
        constexpr int SECTOR = 2 * HT_VECTOR_BYTES, SECTORS = Vector<WIDTH>::BYTES / SECTOR;
        const bool is_odd = thread % 2;
        const u64 their_first = shuffle(thread, first, 1), half = is_odd * HT_VECTOR_BYTES;
        const u32 their_vectors = shuffle(thread, vectors, 1);
        HT_EACH_OF(piece, VECTORS * SECTORS) {
            const int v = piece / SECTORS, offset = piece % SECTORS * SECTOR;
            Items<4, 4> halves[2];
            HT_EACH_OF(k, 4) {
                const u32 low = items.at[v].word[offset / 4 + k], high = items.at[v].word[offset / 4 + 4 + k];
                const u32 received = shuffle(thread, is_odd ? low : high, 1);
                halves[0].word[k] = is_odd ? received : low, halves[1].word[k] = is_odd ? high : received;
            }
            HT_EACH_OF(owner, 2) {
                const bool is_own = is_odd == bool(owner);
                if (u32(v) >= (is_own ? vectors : their_vectors)) continue;
                store_packed(vector((is_own ? first : their_first) + half, v) + offset, halves[owner]);
            }
        }
    }

    // If each thread stored its own misaligned vectors, item by item, every store would touch every sector. So a run
    // of threads lays its stretch out in their outboxes, and stores aligned pieces of that.
    template <int WIDTH>
    HT_INLINE void store_together(Vectors<WIDTH, VECTORS> items, u64 first, const Block& block,
                                  u32 first_outbox) const {
        constexpr u32 OUTBOX_BYTES = HT_OUTBOX_BYTES * (VECTORS == HT_LONG_VECTORS ? 2 : 1);
        constexpr u32 BYTES = Vector<WIDTH>::BYTES, AT_ONCE = least<u32>(VECTORS, OUTBOX_BYTES / BYTES);
        const u32 run = 1u << layout.axis[0].low_bits, lane = block.thread & (run - 1);
        const u32 outbox = first_outbox + (block.thread - lane) * OUTBOX_BYTES +
                           block.thread / HT_SHUFFLE_LANES * HT_OUTBOX_SLACK;
        // Only along axis 0 do a run's vectors continue each other.
        const u32 at_once = layout.vector_step[0] ? AT_ONCE : 1;
        HT_NO_UNROLL for (u32 v = 0;;) {
            const u32 count = least(at.further + 1 - v * layout.vector_step[0], run * at_once * HT_VECTOR_ITEMS);
            const u32 bytes = shuffle(block.thread, v < at.vectors ? count * WIDTH : 0, lane);
            const u64 address = shuffle(block.thread, vector(first, v), lane);
            HT_EACH_OF(k, int(AT_ONCE)) write_shared(block, outbox + (k * run + lane) * BYTES, items.at[k]);
            wave_barrier();
            const u32 head = least<u32>(-u32(address) % HT_VECTOR_BYTES, bytes);
            const u32 tail = (bytes - head) % HT_VECTOR_BYTES, body_end = bytes - tail;
            const u32 own = head + lane * HT_VECTOR_BYTES, pitch = run * HT_VECTOR_BYTES;
            HT_EACH_OF(k, int(AT_ONCE * BYTES + HT_VECTOR_BYTES - 1) / HT_VECTOR_BYTES) {
                if (AT_ONCE * BYTES < HT_VECTOR_BYTES && own >= body_end) break;
                const u32* words = &block.shared<u32>(outbox + own / 4 * 4 + k * pitch);
                const auto piece = Items<4, 4>::from([&](int w) HT_INLINED {
                    return WIDTH < 4 ? u32((u64(words[w + 1]) << 32 | words[w]) >> head % 4 * 8) : words[w];
                });
                if (own + k * pitch < body_end) store_packed(strided(address + own, k, pitch), piece);
            }
            HT_NO_UNROLL for (u32 end = lane * WIDTH; end < head + tail; end += run * WIDTH) {
                const u32 offset = end < head ? end : end - head + body_end;
                global<Stored<WIDTH>>(address + offset) = block.shared<Stored<WIDTH>>(outbox + offset);
            }
            wave_barrier();
            if ((v += at_once) >= VECTORS) return;
            HT_NO_UNROLL for (u32 k = 0; k < at_once; ++k) move_down(items);
        }
    }
#endif

    // Calls `visit(COUNT, PIECE, stride)` if the thread's items lie in memory in the other order: item 0 of each of
    // its first COUNT vectors, then item 1 of each, and so on, in packed pieces of PIECE items, `stride` apart.
    template <int WIDTH, class Visit>
    HT_INLINE bool rearrange([[maybe_unused]] Visit visit) const {
        if constexpr (VECTORS == HT_THREAD_VECTORS && Ways::REACHES >> HT_REACH_TRANSPOSED) {
            const Constant<HT_VECTOR_ITEMS> whole{};
            if (!is_whole()) return false;
            if (is(HT_REACH_TRANSPOSED) && at.vectors == VECTORS)
                return visit(Constant<VECTORS>(), Constant<VECTORS>(), item_stride()), true;
            if (is(HT_REACH_PAIRS)) return visit(Constant<2>(), whole, i64(Vector<WIDTH>::BYTES)), true;
            if (is(HT_REACH_TRIPLES)) return visit(Constant<3>(), whole, i64(Vector<WIDTH>::BYTES)), true;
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
