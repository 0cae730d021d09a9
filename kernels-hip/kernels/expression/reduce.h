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

// Clang 15 cannot unroll a loop that has both a `break` and a shuffle, and warns if it is asked to.
#if HT_AMD && __clang_major__ < 16
constexpr bool CAN_UNROLL_PAST_BREAK = false;
#else
constexpr bool CAN_UNROLL_PAST_BREAK = true;
#endif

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

// Reduces by `function` values of `type`, which are `Constant`s except where the wide interpreter finishes: one copy of
// that code for each would double its size. A thread has ROWS rows.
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

    Machine& machine;
    Function function;
    Type type;
    u32 slot;

    // Adds one iteration's items to what each group has.
    HT_INLINE void accumulate(Word identity, u32 stack) const {
        PerThread<Parts> parts;
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            with_padded(
                thread, [&](int) HT_INLINED { return identity; },
                [&](const Word* items) HT_INLINED { parts[number] = parts_of<ITEMS>(items); });
        });
        absorb(parts, stack, machine.iteration, machine.iterations());
    }

    // See `HT_DO_RANK`. It reduces the keys, and `Item` is the type of the items.
    template <bool IS_MAX, class Item>
    HT_INLINE void rank(u32 index_operand) const {
        machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
            // A repeat of a row's first item cannot win.
            Word* const items = thread.accumulator;
            Word padded[ITEMS];
            with_padded(
                thread, [&](int k) HT_INLINED { return items[k % ROWS]; },
                [&](const Word* all) HT_INLINED {
                    HT_EACH_OF(k, ITEMS) padded[k] = all[k];
                });
            const auto indices = machine.operand(thread, index_operand);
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
                return thread.at.vectors ? u64(rank_of<IS_MAX>(best)) << 32 | ~indices.template index<u32>(winner) : 0;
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
        if (!is_ordered(function, type)) combine_lanes(totals);
        combine_groups(totals, identity);
#if HT_HAS_CLUSTERS
        if constexpr (ROWS == 1 && IS_CONSTANT<Function>) {
            if (layout.is_clustered) combine_cluster(totals[0].at[0], identity, reduction);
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
    HT_INLINE Values<Word, COUNT> combine(Values<Word, COUNT> a, const Values<Word, COUNT>& b) const {
        for_reduction<Word>(function, type, [&](auto chosen, auto tag) HT_INLINED {
            using T = TypeOf<decltype(tag)>;
            HT_EACH_OF(k, COUNT)
                a.at[k] = to_word(evaluate<decltype(chosen)::VALUE>(from_word<T>(a.at[k]), from_word<T>(b.at[k])));
        });
        return a;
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

    // Calls `visit` with the accumulator, but with `filler(k)` for each item that the thread lacks.
    template <class Filler, class Visit>
    HT_INLINE void with_padded(const Thread& thread, Filler filler, Visit visit) const {
        // Across the vectors, a short one lacks only rows that nobody asks for.
        constexpr bool ARE_WHOLE = Machine::WAYS == Ways::PLAIN || ROWS > 1;
        if (thread.at.vectors == VECTORS && (ARE_WHOLE || !thread.at.is_ragged)) return visit(thread.accumulator);
        const u32 bits = thread.at.template item_bits<VECTORS>(machine.layout());
        Word items[ITEMS];
        HT_EACH_OF(k, ITEMS) {
            const bool exists = ARE_WHOLE ? u32(k / HT_VECTOR_ITEMS) < thread.at.vectors : bits >> k & 1;
            // Both are read first. AMD's compiler would choose between addresses, and so keep the thread in memory.
            const Word own = thread.accumulator[k], other = filler(k);
            items[k] = exists ? own : other;
        }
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
        if (is_ordered(function, type)) combine_lanes(parts);
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            const auto of_row = [&](int row) HT_INLINED { return tree<PARTS, 1>(parts[number].at + row); };
            push(thread, Rows::from(of_row), stack, iteration, iterations);
        });
    }

    template <int COUNT>
    HT_INLINE void combine_lanes([[maybe_unused]] PerThread<Values<Word, COUNT>>& totals) const {
        if constexpr (ROWS == 1) {
            const auto exchange = [&](u32 distance) HT_INLINED {
                machine.block.for_each_thread([&](u32 number) HT_INLINED {
                    Values<Word, COUNT>& own = totals[number];
#if HT_CPU
                    // The later lane of each pair does the work of both.
                    if (number & distance) own = totals[number ^ distance] = combine(totals[number ^ distance], own);
#else
                    own =
                        combine(own, own.from([&](int k) HT_INLINED { return shuffle(number, own.at[k], distance); }));
#endif
                });
            };
            const u32 lanes = 1u << machine.layout().lane_shift;
            if constexpr (Machine::IS_RESIDENT && CAN_UNROLL_PAST_BREAK) {
                // Unrolled, it is a little faster and much longer. Other kernels have it more often, and need it less.
                HT_UNROLL for (u32 distance = 1; distance < HT_SHUFFLE_LANES; distance *= 2) {
                    if (distance >= lanes) break;
                    exchange(distance);
                }
            } else {
                HT_NO_UNROLL for (u32 distance = 1; distance < lanes; distance *= 2) exchange(distance);
            }
        }
    }

    // An ordered total waits at level `n` of the stack until the 2^n iterations beside it are done, as the
    // digits of a binary counter carry.
    HT_INLINE void push(Thread& thread, Rows total, u32 stack, u32 iteration, u32 iterations) const {
        if (is_ordered(function, type)) {
            const HtFrame& frame = machine.header().frame;
            const bool is_last = iteration + 1 == iterations;
            u32 offset = thread.frame + frame.stacks + stack * frame.stack_bytes;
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

    // Each round takes two levels of the tree, through shared memory.
    HT_INLINE void combine_groups(PerThread<Rows>& totals, Word identity) const {
        constexpr u32 RADIX = 4;
        const HtThreadLayout& layout = machine.layout();
        const HtFrame& frame = machine.header().frame;
        const u32 between_groups = (layout.kept_lanes.value << layout.lane_shift) * frame.bytes;
        HT_NO_UNROLL for (u32 distance = 1; distance < layout.groups; distance *= RADIX) {
            const u32 exchange = frame.exchange + machine.exchanges++ % 2 * sizeof(Rows);
            machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
                write_words<ROWS>(machine.block, thread.frame + exchange, totals[number].at);
            });
            machine.block.barrier();
            machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
                // Any group of a subtree has its total, and the first exists if any does.
                const auto subtree = [&](u32 k) HT_INLINED {
                    const u32 group = (thread.role.group & -(RADIX * distance)) + k * distance;
                    if (k > 0 && group >= layout.groups) return Rows::from([&](int) HT_INLINED { return identity; });
                    return read(thread.frame + exchange + (group - thread.role.group) * between_groups);
                };
                totals[number] = combine(combine(subtree(0), subtree(1)), combine(subtree(2), subtree(3)));
            });
        }
    }

#if HT_HAS_CLUSTERS
    HT_INLINE void combine_cluster(Word& total, Word identity, u32 reduction) const {
        const u32 chunks = machine.layout().chunks;
        const Word* table = machine.inbox().exchange(reduction, machine.block.thread, chunks, total);
        Word totals[HT_CLUSTER_BLOCKS];
        HT_EACH_OF(k, HT_CLUSTER_BLOCKS) totals[k] = u32(k) < chunks ? table[k] : identity;
        total = tree<HT_CLUSTER_BLOCKS, 1>(totals);
    }
#endif
};

// Runs a step whose action is `HT_DO_REDUCE` or a later one.
template <class Machine, class Step, class Kind>
HT_INLINE void reduce(Machine& machine, const Step& step, Kind kind) {
    using Word = typename Machine::Word;
    machine.for_thread_rows([&](auto rows) HT_INLINED {
        const auto reduction = [&](auto function, auto type) HT_INLINED {
            return Reduction<Machine, decltype(function), decltype(type), decltype(rows)::VALUE>{machine, function,
                                                                                                 type, step.save};
        };
        // `HT_DO_FINISH` is a step on rows, and the others are on items.
        HT_IF(kind, != HT_ON_ITEMS) {
            const auto finish = [&](auto function, auto type) HT_INLINED {
                reduction(function, type).finish(machine.constant(step.index), step.extra);
            };
            if constexpr (Machine::VECTORS == 1) {
                return finish(step.function, step.type);
            } else {
                return for_reduction<Word>(step.function, step.type, finish);
            }
        }
        HT_ELSE(kind, == HT_ON_ITEMS)
            for_reduction<Word>(step.function, step.type, [&](auto function, auto type) HT_INLINED {
                using T = TypeOf<decltype(type)>;
                constexpr u32 F = decltype(function)::VALUE;
                if constexpr (F >= HT_FN_MINIMUM && sizeof(T) == 4 && sizeof(Word) == 8) {
                    HT_IF(step.action, == HT_DO_RANK) {
                        return reduction(Constant<HT_FN_MAXIMUM>(), Constant<HT_U64>())
                            .template rank<F == HT_FN_MAXIMUM, T>(step.index);
                    }
                }
                HT_ELSE(step.action, == HT_DO_REDUCE)
                    reduction(function, type).accumulate(machine.constant(step.index), step.extra);
            });
    });
}

}  // namespace ht

#endif
