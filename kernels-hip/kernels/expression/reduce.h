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

#if !HT_CPU
// The word of the thread whose number differs by `distance`, which is a power of two within HT_SHUFFLE_LANES.
HT_INLINE u32 shuffle([[maybe_unused]] u32 thread, u32 word, u32 distance) {
#if HT_AMD
    return __builtin_amdgcn_ds_bpermute((thread ^ distance) * sizeof word, word);
#else
    return __shfl_xor_sync(~0u, word, distance);
#endif
}

HT_INLINE u64 shuffle(u32 thread, u64 word, u32 distance) {
    return shuffle(thread, u32(word), distance) | u64(shuffle(thread, u32(word >> 32), distance)) << 32;
}
#endif

// Reduces by the `HtFunction` F. A thread has ROW rows.
template <class Machine, u32 F, class T, int ROW>
struct Reduction {
    using Word = typename Machine::Word;
    using Thread = typename Machine::Thread;
    using Row = Values<Word, ROW>;
    static constexpr int VECTORS = Machine::ITEMS / HT_VECTOR_ITEMS;
    // Only float sums and products round. Other reductions give the same in any order, and take the cheapest.
    static constexpr bool IS_ORDERED = IS_REAL<T> && (F == HT_FN_ADD || F == HT_FN_MUL);

    Machine& machine;
    u32 slot;

    // Adds one iteration's items to what each group has.
    HT_INLINE void accumulate(Word identity, u32 stack) const {
        constexpr int SHUFFLED = ROW > 1 ? ROW : IS_ORDERED ? VECTORS : 1;
        PerThread<Values<Word, SHUFFLED>> totals;
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            Word items[Machine::ITEMS];
            HT_EACH_OF(k, Machine::ITEMS) items[k] = thread.accumulator[k];
            if (!thread.at.has_whole(VECTORS)) {
                HT_EACH_OF(k, Machine::ITEMS) {
                    if (u32(k % HT_VECTOR_ITEMS) >= thread.at.count(k / HT_VECTOR_ITEMS)) items[k] = identity;
                }
            }
            constexpr int LEAVES = Machine::ITEMS / SHUFFLED;
            HT_EACH_OF(k, SHUFFLED) {
                totals[number].at[k] = ROW > 1 ? tree<LEAVES, ROW>(items + k) : tree<LEAVES, 1>(items + k * LEAVES);
            }
        });
        if constexpr (ROW == 1) combine_lanes(totals);
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            const Word* own = totals[number].at;
            push(thread, Row::from([&](int k) HT_INLINED { return tree<SHUFFLED / ROW, 1>(own + k); }), stack);
        });
    }

    // Combines the groups, so that each thread of a row has the whole result, or that of the block's chunk.
    HT_INLINE void finish(u32 reduction) const {
        const HtThreadLayout& layout = machine.layout();
        const HtFrame& frame = machine.header().frame;
        const u32 between_groups = (layout.kept_lanes.value << layout.lane_shift) * frame.bytes;
        PerThread<Row> totals;
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            machine.template read_row<ROW>(thread, slot, totals[number].at);
        });
        HT_NO_UNROLL for (u32 distance = 1; distance < layout.groups; distance *= 2) {
            const u32 exchange = frame.exchange + machine.exchanges++ % 2 * sizeof(Row);
            machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
                write_frame<ROW>(machine.block, thread.frame + exchange, totals[number].at);
            });
            machine.block.barrier();
            machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
                // The first group of the neighbouring subtree, which exists if any of that subtree does.
                const u32 other = (thread.role.group ^ distance) & ~(distance - 1);
                if (other >= layout.groups) return;
                totals[number] = with(totals[number], thread.frame + (other - thread.role.group) * between_groups + exchange);
            });
        }
        machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
            machine.template write_row<ROW>(thread, slot, totals[number].at);
            if (machine.section != machine.header().partial_section || !thread.role.leads_block(layout)) return;
            const u64 address = machine.partials(thread, reduction) + u64(thread.role.chunk) * sizeof(Row);
            HT_EACH_OF(k, ROW) global<Word>(address + k * sizeof(Word)) = totals[number].at[k];
        });
    }

private:
    HT_INLINE static Word combine(Word a, Word b) { return to_word(evaluate<F>(from_word<T>(a), from_word<T>(b))); }

    template <int LEAVES, int STRIDE>
    HT_INLINE static Word tree(const Word* leaves) {
        if constexpr (LEAVES == 1) {
            return leaves[0];
        } else {
            return combine(tree<LEAVES / 2, STRIDE>(leaves), tree<LEAVES / 2, STRIDE>(leaves + LEAVES / 2 * STRIDE));
        }
    }

    // `row`, combined with the one at an offset in shared memory.
    HT_INLINE Row with(const Row& row, u32 offset) const {
        Row other;
        read_frame<ROW>(machine.block, offset, other.at);
        return Row::from([&](int k) HT_INLINED { return combine(other.at[k], row.at[k]); });
    }

    template <int COUNT>
    HT_INLINE void combine_lanes(PerThread<Values<Word, COUNT>>& totals) const {
        HT_NO_UNROLL for (u32 distance = 1; distance < 1u << machine.layout().lane_shift; distance *= 2) {
            machine.block.for_each_thread([&](u32 number) HT_INLINED {
                HT_EACH_OF(k, COUNT) {
                    Word& own = totals[number].at[k];
#if HT_CPU
                    // The later lane of each pair does the work of both.
                    Word& other = totals[number ^ distance].at[k];
                    if (number & distance) own = other = combine(other, own);
#else
                    own = combine(own, shuffle(number, own, distance));
#endif
                }
            });
        }
    }

    // An ordered total waits at level `n` of the stack until the 2^n iterations beside it are done, as the
    // digits of a binary counter carry.
    HT_INLINE void push(Thread& thread, Row total, u32 stack) const {
        if constexpr (IS_ORDERED) {
            const HtFrame& frame = machine.header().frame;
            u32 offset = thread.frame + frame.stacks + stack * frame.stack_bytes;
            HT_NO_UNROLL for (u32 digits = machine.iteration; digits; digits /= 2, offset += sizeof(Row)) {
                if (digits % 2 == 0 && !machine.is_last_iteration) break;
                if (digits % 2) total = with(total, offset);
            }
            if (!machine.is_last_iteration) write_frame<ROW>(machine.block, offset, total.at);
        } else if (machine.iteration > 0) {
            Row earlier;
            machine.template read_row<ROW>(thread, slot, earlier.at);
            HT_EACH_OF(k, ROW) total.at[k] = combine(earlier.at[k], total.at[k]);
        }
        machine.template write_row<ROW>(thread, slot, total.at);
    }
};

// Runs a step whose action is `HT_DO_REDUCE` or `HT_DO_FINISH`.
template <class Machine, class Step>
HT_INLINE void reduce(Machine& machine, const Step& step) {
    for_row_items(machine.program.row_items(), [&](auto row) HT_INLINED {
        choose<HT_FN_ADD, HT_FN_MAXIMUM>(step.function, [&](auto function) HT_INLINED {
            choose<0, LAST_TYPE<typename Machine::Word>>(step.type, [&](auto type) HT_INLINED {
                using T = TypeOf<decltype(type)>;
                constexpr u32 F = decltype(function)::VALUE;
                // Integer sums and products have 64 bits.
                if constexpr (IS_REAL<T> || sizeof(T) == 8 || F >= HT_FN_MINIMUM) {
                    const Reduction<Machine, F, T, decltype(row)::VALUE> reduction{machine, step.save};
                    if (step.action == HT_DO_FINISH) return reduction.finish(step.extra);
                    reduction.accumulate(machine.constant(step.index), step.extra);
                }
            });
        });
    });
}

}  // namespace ht

#endif
