// Reductions. A row's items are the leaves of one binary tree: neighbours are combined first, then neighbouring
// pairs, and so on, with the identity standing in beyond the row's end. Every part of the machine takes some levels
// of that tree, in this order, and so no choice of the planner can change the bits of a sum:
//
//   the items of a vector, the lanes of a group, a thread's vectors, its iterations, the groups, the chunks
//
// Where rows lie across the vectors, each item of a vector is another row, and the first two have no levels. Where they
// are stacked, each vector is another row, and the third has none.
#ifndef HIP_TENSOR_EXPRESSION_REDUCE_H
#define HIP_TENSOR_EXPRESSION_REDUCE_H

#include "expression/combine.h"

namespace ht {

#if HT_CPU
// The `extreme` of some f32s. It compares integers that have their order, which a compiler can do several at a time.
template <bool IS_MAX, int COUNT, class Word>
HT_INLINE Word extreme_of(const Word* items) {
    const auto ordered = [](i32 bits) { return i32(bits ^ (bits >> 31 & ~SIGN_BIT)); };
    i32 lowest = ordered(items[0]), highest = lowest;
    HT_VECTORISE for (int k = 0; k < COUNT; ++k) {
        lowest = least(lowest, ordered(items[k])), highest = greatest(highest, ordered(items[k]));
    }
    const bool has_nan = greatest(highest, ~lowest) > i32(INFINITY_BITS);
    return has_nan ? NAN_BITS : u32(ordered(IS_MAX ? highest : lowest));
}
#endif

// The template's arguments are those of `Combiner`.
template <class Machine, class Function, class Type, u32 THREAD_ROWS>
struct Reduction : Combiner<Machine, Function, Type, THREAD_ROWS> {
    using Base = Combiner<Machine, Function, Type, THREAD_ROWS>;
    using Base::IS_STACKED, Base::ROWS, Base::SIDE_BY_SIDE, Base::machine, Base::function, Base::type;
    using Base::combine, Base::combine_lanes, Base::lanes;
    using typename Base::Rows, typename Base::Thread, typename Base::Word;
    static constexpr int ITEMS = Machine::ITEMS;
    // What a thread has of its rows before the lanes are combined. Across the vectors, there are no lanes.
    static constexpr int VECTORS = Machine::VECTORS,
                         PARTS =
                             IS_STACKED || (ROWS == 1 && is_ordered(VALUE_OF<Function>, VALUE_OF<Type>)) ? VECTORS : 1;
    using Parts = Values<Word, PARTS * ROWS>;
    // Whether no vector is short. Across the vectors, a short one lacks only rows that nobody asks for.
    static constexpr bool ARE_WHOLE = Machine::SCOPE & HT_SCOPE_WHOLE || ROWS > 1;

    u32 slot;

    // Adds one iteration's items to what each group has.
    HT_INLINE void accumulate(Word identity, u32 stack) const {
        PerThread<Parts> parts;
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            const Word* items = thread.accumulator;
            const u32 vectors = Machine::FULL_VECTORS ? Machine::FULL_VECTORS : thread.at.vectors;
#if HT_CPU
            if constexpr (ROWS == 1 && VALUE_OF<Function> >= HT_FN_MINIMUM && VALUE_OF<Type> == HT_F32) {
                if (thread.at.vectors == VECTORS && !thread.at.is_ragged) {
                    parts[number] = {extreme_of<Function::VALUE == HT_FN_MAXIMUM, ITEMS>(items)};
                    return;
                }
            }
#endif
            if constexpr (ROWS == 1) {
                const auto of_vectors = Values<Word, VECTORS>::from([&](int v) HT_INLINED {
                    const Word* own = items + v * HT_VECTOR_ITEMS;
                    const bool is_whole = ARE_WHOLE || !(machine.layout().short_vectors >> v & 1);
                    const Word total = is_whole ? this->template tree<HT_VECTOR_ITEMS, 1>(own)
                                                : tree_of_first<HT_VECTOR_ITEMS>(own, count_of(thread, v)).at[0];
                    return u32(v) < vectors ? total : identity;
                });
                parts[number] = parts_of<VECTORS>(of_vectors.at);
            } else {
                const Rows total = tree_of_first<VECTORS>(items, vectors);
                HT_EACH_OF(k, ROWS) parts[number].at[k] = thread.at.vectors ? total.at[k] : identity;
            }
        });
        absorb(parts, stack, machine.iteration, machine.iterations(), [&](const Thread& thread, Rows total) HT_INLINED {
            // The lanes of a group all have items, or none has.
            if (ROWS == 1 && Machine::FULL_VECTORS && thread.at.vectors == 0) total.at[0] = identity;
            return total;
        });
    }

    // See `HT_DO_RANK`. It reduces the keys, and `Item` is the type of the items. `indices_of` gives a thread's index
    // operand.
    template <bool IS_MAX, class Item, class Indices>
    HT_INLINE void rank(Indices indices_of) const {
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            const auto indices = indices_of(thread, number);
            const Word* items = thread.accumulator;
            if (thread.at.vectors < VECTORS || (!ARE_WHOLE && thread.at.is_ragged)) pad(thread);
            const Rows keys = Rows::from([&](int row) HT_INLINED {
                const auto item = [&](int k) HT_INLINED { return from_word<Item>(items[k * ROWS + row]); };
                Item best = item(0);
                HT_EACH_OF(k, ITEMS / ROWS - 1) best = extreme<IS_MAX>(best, item(k + 1));
                const auto first_that = [&](auto is_best) HT_INLINED {
                    u32 first = 0;
                    HT_EACH_OF(k, ITEMS / ROWS)
                        first = is_best(item(ITEMS / ROWS - 1 - k)) ? ITEMS - (k + 1) * ROWS + row : first;
                    return first;
                };
                u32 winner = first_that([&](Item x) HT_INLINED { return x == best; });
                if (best != best) winner = opaque(first_that([](Item x) HT_INLINED { return x != x; }));
                const u32 index = indices.template index<u32>(winner / HT_VECTOR_ITEMS, winner % HT_VECTOR_ITEMS);
                return thread.at.vectors ? u64(rank_of<IS_MAX>(best)) << 32 | ~index : 0;
            });
            push(thread, keys, 0, machine.iteration, 0);
        });
    }

    // Combines the groups, so that each thread of a row has the whole result, or that of the block's chunk.
    HT_INLINE void finish(Word identity, u32 reduction) const {
        const HtThreadLayout& layout = machine.layout();
        // The section before this has the steps on items. If it did not run, an earlier launch did.
        if (!machine.is_active(machine.section - 1)) gather(identity, reduction);
        PerThread<Rows> totals;
        machine.for_each_thread([&](Thread& thread, u32 number)
                                    HT_INLINED { totals[number] = machine.template read_rows<ROWS>(thread, slot); });
        if (IS_STACKED || is_ordered(function, type)) {
            combine_lanes(totals, lanes(), this->team_lanes());
        } else {
            combine_lanes(totals, Constant<1>(), this->team_lanes());
        }
        if (layout.teams > 1 && !this->combine_cluster(totals, identity, reduction))
            this->combine_teams(totals, identity);
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            machine.write_rows(thread, slot, totals[number]);
            if (machine.is_straight() || machine.section != machine.header().partial_section ||
                !thread.role.leads_block(layout, THREAD_ROWS))
                return;
            const u64 address = partial(thread, reduction, thread.role.lane % SIDE_BY_SIDE, thread.role.chunk);
            HT_EACH_OF(k, ROWS) global<Word>(address + k * sizeof(Word)) = totals[number].at[k];
        });
    }

private:
    // Of LEAVES from FIRST on, each of which has a value for every row. The first exists, and `count` do in all.
    template <int LEAVES, int FIRST = 0>
    HT_INLINE Rows tree_of_first(const Word* leaves, u32 count) const {
        if constexpr (LEAVES == 1) {
            Rows leaf;
            HT_EACH_OF(k, ROWS) leaf.at[k] = leaves[FIRST * ROWS + k];
            return leaf;
        } else {
            constexpr int SECOND = FIRST + LEAVES / 2;
            Rows total = tree_of_first<LEAVES / 2, FIRST>(leaves, count);
            if (SECOND < count) total = combine(total, tree_of_first<LEAVES / 2, SECOND>(leaves, count));
            return total;
        }
    }

    // The parts of COUNT values. With several rows, those take turns.
    template <int COUNT>
    HT_INLINE Parts parts_of(const Word* values) const {
        constexpr int LEAVES = COUNT / (PARTS * ROWS);
        return Parts::from(
            [&](int k) HT_INLINED { return this->template tree<LEAVES, ROWS>(values + (ROWS == 1 ? k * LEAVES : k)); });
    }

    // A number whose order is that of `x`, or the reverse, with NaN on top.
    template <bool IS_MAX, class Item>
    HT_INLINE static u32 rank_of(Item x) {
        u32 rank = to_word(x) ^ SIGN_BIT;
        if constexpr (IS_REAL<Item>) {
            // Adding zero turns -0 into +0. Negative floats count downwards.
            const u32 bits = to_word(x + 0.0f);
            rank = bits ^ (u32(i32(bits) >> 31) | SIGN_BIT);
        }
        return x != x ? ~0u : IS_MAX ? rank : ~rank;
    }

    // The items of vector `v` that belong to its row, if the thread has that vector.
    HT_INLINE u32 count_of(const Thread& thread, u32 v) const {
        return ARE_WHOLE ? HT_VECTOR_ITEMS : thread.at.count(machine.layout(), IS_STACKED ? 0 : v);
    }

    // Repeats a row's first item in place of each that the thread lacks. A repeat cannot win a ranking.
    HT_INLINE void pad(Thread& thread) const {
        HT_EACH_OF(k, ITEMS) {
            const u32 v = k / HT_VECTOR_ITEMS;
            const bool exists = both(v < thread.at.vectors, u32(k % HT_VECTOR_ITEMS) < count_of(thread, v));
            // Both are read first. AMD's compiler would choose between addresses, and so keep the thread in memory.
            const Word own = thread.accumulator[k], first = thread.accumulator[k % ROWS];
            thread.accumulator[k] = exists ? own : first;
        }
    }

    // The address of one chunk's results for the thread's rows, or for the `row`th of those that are stacked.
    HT_INLINE u64 partial(const Thread& thread, u32 reduction, u32 row, u32 chunk) const {
        const u64 line = (u64(reduction) * machine.layout().kept_count + thread.role.kept) * SIDE_BY_SIDE + row;
        return machine.header().workspace + (line * machine.layout().chunks + chunk) * sizeof(Rows);
    }

    // Has the groups hold the results of all the chunks, which are shared among them as the vectors of a row are.
    HT_INLINE void gather(Word identity, u32 reduction) const {
        const HtThreadLayout& layout = machine.layout();
        HT_NO_UNROLL for (u32 iteration = 0; iteration < layout.partial_iterations; ++iteration) {
            PerThread<Parts> parts;
            machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
                const u32 turn = thread.role.group * layout.partial_iterations + iteration;
                const u32 chunks = thread.role.kept < layout.kept_count ? layout.chunks : 0;
                Word totals[VECTORS * ROWS];
                HT_EACH_OF(v, VECTORS) {
                    const u32 chunk =
                        ((IS_STACKED ? turn : turn * VECTORS + v) << layout.lane_shift) + thread.role.lane;
                    const u64 line = partial(thread, reduction, v % SIDE_BY_SIDE, 0);
                    auto loaded = Items<sizeof(Word), ROWS>::splat(identity);
                    if (chunk < chunks) loaded = loaded.load(line + u64(chunk) * sizeof(Rows));
                    HT_EACH_OF(row, ROWS) totals[v * ROWS + row] = loaded.get(row);
                }
                parts[number] = parts_of<VECTORS * ROWS>(totals);
            });
            absorb(parts, 0, iteration, layout.partial_iterations,
                   [](const Thread&, Rows total) HT_INLINED { return total; });
        }
    }

    // Combines the parts of each group, and pushes what `amend` makes of that.
    template <class Amend>
    HT_INLINE void absorb(PerThread<Parts>& parts, u32 stack, u32 iteration, u32 iterations, Amend amend) const {
#if !HT_CPU
        if constexpr (PARTS >= 4) {
            if (IS_STACKED || lanes() >= PARTS)
                return push(machine.threads[0], amend(machine.threads[0], this->shared_out(parts[0])), stack, iteration,
                            iterations);
        }
#endif
        if (is_ordered(function, type)) combine_lanes(parts, 1u, lanes());
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            Rows total;
            HT_EACH_OF(row, ROWS) total.at[row] = this->template tree<PARTS, 1>(parts[number].at + row);
            push(thread, amend(thread, total), stack, iteration, iterations);
        });
    }

    // An ordered total waits at level `n` of the stack until the 2^n iterations beside it are done, as the
    // digits of a binary counter carry.
    HT_INLINE void push(Thread& thread, Rows total, u32 stack, u32 iteration, u32 iterations) const {
        if (is_ordered(function, type)) {
            const HtFrame& frame = machine.header().frame;
            const bool is_last = iteration + 1 == iterations;
            u32 offset = thread.frame + stack * frame.stack_bytes;
            HT_NO_UNROLL for (u32 digits = iteration; is_last ? digits : digits % 2;
                             digits /= 2, offset += sizeof total) {
                if (digits % 2) total = combine(this->read(offset), total);
            }
            if (!is_last) write_words<ROWS>(machine.block, offset, total.at);
        } else if (iteration > 0) {
            total = combine(machine.template read_rows<ROWS>(thread, slot), total);
        }
        machine.write_rows(thread, slot, total);
    }
};

// Calls `visit` with the `Reduction` into a row slot. The flags say whether an interpreter has a copy of its code for
// each function and type, where rows lie along the vectors and across them. That pays only where much is combined.
template <bool FOLDS_ALONG, bool FOLDS_ACROSS, class Machine, class Function, class Type, class Visit>
HT_INLINE void with_reduction(Machine& machine, Function function, Type type, u32 slot, Visit visit) {
    machine.for_thread_rows([&](auto rows) HT_INLINED {
        constexpr u32 ROWS = decltype(rows)::VALUE;
        [[maybe_unused]] const auto run = [&](auto chosen, auto tag) HT_INLINED {
            using Own = Reduction<Machine, decltype(chosen), decltype(tag), ROWS>;
            apart([&]() HT_INLINED { visit(Own{{machine, chosen, tag}, slot}); });
        };
        if constexpr (IS_CONSTANT<Function>) {
            visit(Reduction<Machine, Function, Type, ROWS>{{machine, function, type}, slot});
        } else if constexpr (ROWS == HT_ROWS_ALONG ? FOLDS_ALONG : FOLDS_ACROSS) {
            for_reduction<typename Machine::Word>(function, type, run);
        } else {
            run(function, type);
        }
    });
}

// These do what the `HtAction`s of the same names describe.
template <class Machine, class Function, class Type>
HT_INLINE void reduce(Machine& machine, Function function, Type type, u32 slot, u32 identity, u32 stack) {
    with_reduction<true, (Machine::VECTORS > 1)>(machine, function, type, slot, [&](const auto& own) HT_INLINED {
        own.accumulate(machine.constant(identity), stack);
    });
}

template <class Machine, class Function, class Type, class Indices>
HT_INLINE void rank(Machine& machine, Function function, Type type, u32 slot, Indices indices_of) {
    choose<HT_FN_MINIMUM, HT_FN_MAXIMUM>(function, [&](auto chosen) HT_INLINED {
        choose<HT_I32, HT_F32>(type, [&](auto tag) HT_INLINED {
            with_reduction<true, true>(
                machine, Constant<HT_FN_MAXIMUM>(), Constant<HT_U64>(), slot, [&](const auto& own) HT_INLINED {
                    own.template rank<decltype(chosen)::VALUE == HT_FN_MAXIMUM, TypeOf<decltype(tag)>>(indices_of);
                });
        });
    });
}

template <class Machine, class Function, class Type>
HT_INLINE void finish(Machine& machine, Function function, Type type, u32 slot, u32 identity, u32 reduction) {
    with_reduction<(Machine::VECTORS > 1), false>(machine, function, type, slot, [&](const auto& own) HT_INLINED {
        own.finish(machine.constant(identity), reduction);
    });
}

}  // namespace ht

#endif
