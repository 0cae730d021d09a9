// Reductions. A row's items are the leaves of one binary tree: neighbours are combined first, then neighbouring
// pairs, and so on, with the identity standing in beyond the row's end. Every part of the machine takes some levels
// of that tree, in this order, and so no choice of the planner can change the bits of a sum:
//
//   the items of a vector, the lanes of a group, a thread's vectors, its iterations, the groups, the chunks
//
// Where rows lie across the vectors, each item of a vector is another row, and the first two have no levels.
#ifndef HIP_TENSOR_EXPRESSION_REDUCE_H
#define HIP_TENSOR_EXPRESSION_REDUCE_H

#include "expression/machine.h"

namespace ht {

// Only float sums and products round. Other reductions give the same in any order, and take the cheapest.
HT_INLINE constexpr bool is_ordered(u32 function, u32 type) {
    return (function == HT_FN_ADD || function == HT_FN_MUL) && (type == HT_F32 || type == HT_F64);
}

// Calls `visit` with the `Constant`s of a reducing step's function and type.
template <class Word, class Function, class Type, class Visit>
HT_INLINE void for_reduction(Function function, Type type, Visit visit) {
    choose<HT_FN_ADD, HT_FN_MAXIMUM>(function, [&](auto chosen) HT_INLINED {
        using Chosen = decltype(chosen);
        choose<0, LAST_TYPE<Word>>(type, [&](auto tag) HT_INLINED {
            using T = TypeOf<decltype(tag)>;
            // Integer sums and products have 64 bits.
            if constexpr (IS_REAL<T> || sizeof(T) == 8 || Chosen::VALUE >= HT_FN_MINIMUM) visit(Chosen(), tag);
        });
    });
}

template <class Function, class Type, class Word, int COUNT>
HT_INLINE Values<Word, COUNT> combined(Function function, Type type, Values<Word, COUNT> a,
                                       const Values<Word, COUNT>& b) {
    for_reduction<Word>(function, type, [&](auto chosen, auto tag) HT_INLINED {
        using T = TypeOf<decltype(tag)>;
        HT_EACH_OF(k, COUNT)
            a.at[k] = to_word(evaluate<decltype(chosen)::VALUE>(from_word<T>(a.at[k]), from_word<T>(b.at[k])));
    });
    return a;
}

#if HT_NVIDIA
// As a call. With the cases of all five types at each use, the wide interpreter would be an eighth longer.
template <class Values>
__attribute__((device, noinline)) Values combined_apart(u32 function, u32 type, Values a, Values b) {
    return combined(function, type, a, b);
}
#endif

// Reduces by `function` values of `type`, which are `Constant`s except in some of an interpreter's. A thread has ROWS
// rows.
template <class Machine, class Function, class Type, int ROWS>
struct Reduction {
    using Word = typename Machine::Word;
    using Thread = typename Machine::Thread;
    using Rows = Values<Word, ROWS>;
    static constexpr int ITEMS = Machine::ITEMS;
    // What a thread has of its rows before the lanes are combined. Across the vectors, there are no lanes.
    static constexpr int VECTORS = Machine::VECTORS,
                         PARTS = ROWS == 1 && is_ordered(VALUE_OF<Function>, VALUE_OF<Type>) ? VECTORS : 1;
    using Parts = Values<Word, PARTS * ROWS>;
    // Whether no vector is short. Across the vectors, a short one lacks only rows that nobody asks for.
    static constexpr bool ARE_WHOLE = Machine::WAYS == Ways::PLAIN || ROWS > 1;

    Machine& machine;
    Function function;
    Type type;
    u32 slot;

    // Adds one iteration's items to what each group has.
    HT_INLINE void accumulate(Word identity, u32 stack) const {
        PerThread<Parts> parts;
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            const auto filler = [&](int) HT_INLINED { return identity; };
            if constexpr (ROWS == 1) {
                // Nothing else needs the items that a thread lacks, so they can be replaced where they are.
                Word* const items = thread.accumulator;
                if (!ARE_WHOLE && thread.at.is_ragged) pad(thread, filler, items);
                const auto of_vectors = Values<Word, VECTORS>::from([&](int v) HT_INLINED {
                    const Word total = tree<HT_VECTOR_ITEMS, 1>(items + v * HT_VECTOR_ITEMS);
                    return u32(v) < thread.at.vectors ? total : identity;
                });
                parts[number] = parts_of<VECTORS>(of_vectors.at);
            } else {
                with_padded(thread, filler,
                            [&](const Word* items) HT_INLINED { parts[number] = parts_of<ITEMS>(items); });
            }
        });
        absorb(parts, stack, machine.iteration, machine.iterations());
    }

    // See `HT_DO_RANK`. It reduces the keys, and `Item` is the type of the items. `indices_of` gives a thread's index
    // operand.
    template <bool IS_MAX, class Item, class Indices>
    HT_INLINE void rank(Indices indices_of) const {
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            const auto indices = indices_of(thread, number);
            // A repeat of a row's first item cannot win.
            Word* const items = thread.accumulator;
            Word padded[ITEMS];
            with_padded(
                thread, [&](int k) HT_INLINED { return items[k % ROWS]; },
                [&](const Word* all) HT_INLINED {
                    HT_EACH_OF(k, ITEMS) padded[k] = all[k];
                });
            const Rows keys = Rows::from([&](int row) HT_INLINED {
                const auto item = [&](int k) HT_INLINED { return from_word<Item>(padded[k * ROWS + row]); };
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
        if (!is_ordered(function, type)) combine_lanes(totals, 1, lanes());
        combine_groups(totals, identity);
#if HT_HAS_CLUSTERS
        if constexpr (ROWS == 1 && IS_CONSTANT<Function>) {
            if (layout.is_clustered) combine_cluster(totals, identity, reduction);
        }
#endif
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            machine.write_rows(thread, slot, totals[number]);
            if (machine.is_straight() || machine.section != machine.header().partial_section ||
                !thread.role.leads_block(layout))
                return;
            const u64 address = partial(thread, reduction, thread.role.chunk);
            HT_EACH_OF(k, ROWS) global<Word>(address + k * sizeof(Word)) = totals[number].at[k];
        });
    }

private:
    template <int COUNT>
    HT_INLINE Values<Word, COUNT> combine(const Values<Word, COUNT>& a, const Values<Word, COUNT>& b) const {
#if HT_NVIDIA
        if constexpr (!IS_CONSTANT<Function> && sizeof(Word) == 8) return combined_apart(function, type, a, b);
#endif
        return combined(function, type, a, b);
    }

    HT_INLINE Word combine(Word a, Word b) const { return combine<1>({a}, {b}).at[0]; }

    template <int LEAVES, int STRIDE>
    HT_INLINE Word tree(const Word* leaves) const {
        if constexpr (LEAVES == 1) {
            return leaves[0];
        } else {
            return combine(tree<LEAVES / 2, STRIDE>(leaves), tree<LEAVES / 2, STRIDE>(leaves + LEAVES / 2 * STRIDE));
        }
    }

    // The parts of COUNT values. With several rows, those take turns.
    template <int COUNT>
    HT_INLINE Parts parts_of(const Word* values) const {
        constexpr int LEAVES = COUNT / (PARTS * ROWS);
        return Parts::from([&](int k) HT_INLINED { return tree<LEAVES, ROWS>(values + (ROWS == 1 ? k * LEAVES : k)); });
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

    HT_INLINE u32 lanes() const { return 1u << machine.layout().lane_shift; }

    // Copies the accumulator to `items`, but with `filler(k)` for each item that the thread lacks.
    template <class Filler>
    HT_INLINE void pad(const Thread& thread, Filler filler, Word* items) const {
        const u32 bits = thread.at.item_bits(machine.layout());
        HT_EACH_OF(k, ITEMS) {
            const bool exists = ARE_WHOLE ? u32(k / HT_VECTOR_ITEMS) < thread.at.vectors : bits >> k & 1;
            // Both are read first. AMD's compiler would choose between addresses, and so keep the thread in memory.
            const Word own = thread.accumulator[k], other = filler(k);
            items[k] = exists ? own : other;
        }
    }

    // Calls `visit` with such a copy, if one is needed.
    template <class Filler, class Visit>
    HT_INLINE void with_padded(const Thread& thread, Filler filler, Visit visit) const {
        if (thread.at.vectors == VECTORS && (ARE_WHOLE || !thread.at.is_ragged)) return visit(thread.accumulator);
        Word items[ITEMS];
        pad(thread, filler, items);
        visit(items);
    }

    // The address of one chunk's results for the thread's rows.
    HT_INLINE u64 partial(const Thread& thread, u32 reduction, u32 chunk) const {
        const u64 line = u64(reduction) * machine.layout().kept_count + thread.role.kept;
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
                const u64 line = partial(thread, reduction, 0);
                Word totals[VECTORS * ROWS];
                HT_EACH_OF(v, VECTORS) {
                    const u32 chunk = ((turn * VECTORS + v) << layout.lane_shift) + thread.role.lane;
                    auto loaded = Items<sizeof(Word), ROWS>::splat(identity);
                    if (chunk < chunks) loaded = loaded.load(line + u64(chunk) * sizeof(Rows));
                    HT_EACH_OF(row, ROWS) totals[v * ROWS + row] = loaded.get(row);
                }
                parts[number] = parts_of<VECTORS * ROWS>(totals);
            });
            absorb(parts, 0, iteration, layout.partial_iterations);
        }
    }

    HT_INLINE void absorb(PerThread<Parts>& parts, u32 stack, u32 iteration, u32 iterations) const {
#if !HT_CPU
        if constexpr (PARTS == 4) {
            if (lanes() >= PARTS) return push(machine.threads[0], shared_out(parts[0]), stack, iteration, iterations);
        }
#endif
        if (is_ordered(function, type)) combine_lanes(parts, 1, lanes());
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            const auto of_row = [&](int row) HT_INLINED { return tree<PARTS, 1>(parts[number].at + row); };
            push(thread, Rows::from(of_row), stack, iteration, iterations);
        });
    }

#if !HT_CPU
    // The same tree in half the shuffles: each of four neighbouring lanes ends up with one of the parts.
    HT_INLINE Rows shared_out(const Parts& parts) const {
        const u32 thread = machine.block.thread;
        const auto keep_one = [&](Word first, Word second, u32 distance) HT_INLINED {
            return combine(thread & distance ? second : first,
                           shuffle(thread, thread & distance ? first : second, distance));
        };
        PerThread<Rows> total;
        total[0] = {keep_one(keep_one(parts.at[0], parts.at[1], 1), keep_one(parts.at[2], parts.at[3], 1), 2)};
        combine_lanes(total, PARTS, lanes());
        combine_lanes(total, 1, PARTS);
        return total[0];
    }
#endif

    // Combines the values of lanes that are `first` apart, then twice that, and so on below `end`.
    template <int COUNT>
    HT_INLINE void combine_lanes([[maybe_unused]] PerThread<Values<Word, COUNT>>& totals, [[maybe_unused]] u32 first,
                                 [[maybe_unused]] u32 end) const {
        if constexpr (ROWS == 1) {
#if HT_CPU
            for (u32 distance = first; distance < end; distance *= 2) {
                machine.block.for_each_thread([&](u32 number) {
                    // The later lane of each pair does the work of both.
                    Values<Word, COUNT>&own = totals[number], &partner = totals[number ^ distance];
                    if (number & distance) own = partner = combine(partner, own);
                });
            }
#else
            Values<Word, COUNT>& own = totals[0];
            const auto with_partner = [&](u32 distance) HT_INLINED {
                const u32 thread = machine.block.thread;
                return combine(own, own.from([&](int k) HT_INLINED { return shuffle(thread, own.at[k], distance); }));
            };
            if constexpr (COUNT == 1 && IS_CONSTANT<Function>) {
                // A shuffle too many costs less than a branch.
                HT_UNROLL for (u32 distance = first; distance < HT_SHUFFLE_LANES; distance *= 2) {
                    const Word both = with_partner(distance).at[0];
                    own.at[0] = distance < end ? both : own.at[0];
                }
            } else {
                HT_NO_UNROLL for (u32 distance = first; distance < end; distance *= 2) own = with_partner(distance);
            }
#endif
        }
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
                if (digits % 2) total = combine(read(offset), total);
            }
            if (!is_last) write_words<ROWS>(machine.block, offset, total.at);
        } else if (iteration > 0) {
            total = combine(machine.template read_rows<ROWS>(thread, slot), total);
        }
        machine.write_rows(thread, slot, total);
    }

    HT_INLINE Rows read(u32 offset) const {
        Rows rows;
        read_words<ROWS>(machine.block, offset, rows.at);
        return rows;
    }

    HT_INLINE void combine_groups(PerThread<Rows>& totals, Word identity) const {
        constexpr u32 RADIX = 4;
        const HtThreadLayout& layout = machine.layout();
        const HtFrame& frame = machine.header().frame;
        if (layout.groups == 1) return;
        const u32 between_groups = (ROWS == 1 ? lanes() : layout.kept_lanes.value) * frame.bytes;
        const auto publish = [&]() HT_INLINED {
            const u32 exchange = frame.exchange + machine.exchanges++ % 2 * sizeof(Rows);
            machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
                write_words<ROWS>(machine.block, thread.frame + exchange, totals[number].at);
            });
            machine.block.barrier();
            return exchange;
        };
        if (ROWS == 1 && layout.groups <= lanes()) {
            // Each lane fetches one group's total.
            const u32 exchange = publish();
            machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
                const u32 group = least(thread.role.lane, layout.groups - 1);
                const Word total = read(thread.frame + exchange + (group - thread.role.group) * between_groups).at[0];
                totals[number].at[0] = thread.role.lane < layout.groups ? total : identity;
            });
            return combine_lanes(totals, 1, lanes());
        }
        // Each round takes two levels of the tree.
        HT_NO_UNROLL for (u32 distance = 1; distance < layout.groups; distance *= RADIX) {
            const u32 exchange = publish();
            machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
                // Any group of a subtree has its total, and the first exists if any does.
                const u32 first = thread.role.group & -(RADIX * distance);
                const u32 offset = thread.frame + exchange + (first - thread.role.group) * between_groups;
                const auto exists = [&](u32 k) HT_INLINED { return first + k * distance < layout.groups; };
                const auto subtree = [&](u32 k) HT_INLINED { return read(offset + k * distance * between_groups); };
                const auto pair = [&](u32 k) HT_INLINED {
                    Rows total = subtree(k);
                    if (exists(k + 1)) total = combine(total, subtree(k + 1));
                    return total;
                };
                totals[number] = pair(0);
                if (exists(2)) totals[number] = combine(totals[number], pair(2));
            });
        }
    }

#if HT_HAS_CLUSTERS
    HT_INLINE void combine_cluster(PerThread<Rows>& totals, Word identity, u32 reduction) const {
        const u32 chunks = machine.layout().chunks, chunk = machine.block.thread % HT_CLUSTER_BLOCKS;
        Word& total = totals[0].at[0];
        const Word* table = machine.inbox().exchange(reduction, machine.block.thread, chunks, total);
        total = chunk < chunks ? table[chunk] : identity;
        combine_lanes(totals, 1, HT_CLUSTER_BLOCKS);
    }
#endif
};

// Calls `visit` with the `Reduction` into a row slot. The flags say whether an interpreter has a copy of its code for
// each function and type, where rows lie along the vectors and across them. That pays only where much is combined.
template <bool FOLDS_ALONG, bool FOLDS_ACROSS, class Machine, class Function, class Type, class Visit>
HT_INLINE void with_reduction(Machine& machine, Function function, Type type, u32 slot, Visit visit) {
    machine.for_thread_rows([&](auto rows) HT_INLINED {
        constexpr u32 ROWS = decltype(rows)::VALUE;
        const auto run = [&](auto chosen, auto tag) HT_INLINED {
            using Own = Reduction<Machine, decltype(chosen), decltype(tag), ROWS>;
            if constexpr (IS_CONSTANT<Function>) {
                visit(Own{machine, chosen, tag, slot});
            } else {
                apart([&]() HT_INLINED { visit(Own{machine, chosen, tag, slot}); });
            }
        };
        if constexpr (ROWS == 1 ? FOLDS_ALONG : FOLDS_ACROSS) {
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
