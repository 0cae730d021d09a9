// The state of one block that runs a program.
#ifndef HIP_TENSOR_EXPRESSION_MACHINE_H
#define HIP_TENSOR_EXPRESSION_MACHINE_H

#include "expression/operands.h"
#include "expression/programs.h"

namespace ht {

// A variable that outlasts a barrier. On the CPU, where a block's threads are a loop, that takes an array.
template <class T>
struct PerThread {
#if HT_CPU
    T all[HT_MAX_THREADS];
    HT_INLINE T& operator[](u32 thread) HT_INLINED { return all[thread]; }
#else
    T own;
    HT_INLINE T& operator[](u32) HT_INLINED { return own; }
#endif
};

// Calls `visit` with the `Constant` of a reducing program's row items.
template <class RowItems, class Visit>
HT_INLINE void for_row_items(RowItems row_items, Visit visit) {
    if (row_items == 1) return choose<1, 1>(row_items, visit);
    choose<HT_VECTOR_ITEMS, HT_VECTOR_ITEMS>(row_items, visit);
}

template <class Program>
struct Machine {
    using Word = typename Program::Word;
    using Index = typename Program::Index;
    static constexpr int ITEMS = Program::VECTORS * HT_VECTOR_ITEMS;
    static constexpr bool IS_PLAIN = Program::IS_PLAIN;

    struct Thread {
        Role role;
        Position<Index> at;
        // The offset of its frame in shared memory.
        u32 frame;
        Word accumulator[ITEMS];
        typename Program::Slots slots;
    };

    const Block& block;
    const Program& program;
    PerThread<Thread>& threads;
    u32 section;
    u32 iteration;
    bool is_last_iteration;
    // Exchanges use two places in turn, so that each needs only one barrier.
    u32 exchanges;

    template <class Visit>
    HT_INLINE void for_each_thread(Visit visit) const {
        block.for_each_thread([&](u32 number) HT_INLINED { visit(threads[number], number); });
    }

    HT_INLINE const HtExpressionHeader& header() const { return program.header; }

    HT_INLINE const HtThreadLayout& layout() const { return program.header.layout; }

    HT_INLINE OuterAxes outer_axes() const { return {program.header, program.words}; }

    HT_INLINE Word constant(u32 number) const {
        return Word(program.words[program.operands() * (sizeof(HtExpressionOperand) / sizeof(u64)) + number]);
    }

    template <int ROW>
    HT_INLINE void read_row(const Thread& thread, u32 slot, Word* words) const {
        thread.slots.template read<ROW, true>(block, thread.frame + header().frame.row_slots, slot, words);
    }

    template <int ROW>
    HT_INLINE void write_row(Thread& thread, u32 slot, const Word* words) const {
        thread.slots.template write<ROW, true>(block, thread.frame + header().frame.row_slots, slot, words);
    }

    // The address of the partial results of one reduction, for the thread's rows. Each line of them is whole vectors.
    HT_INLINE u64 partials(const Thread& thread, u32 reduction) const {
        const u32 vectors = (layout().chunks * program.row_items() + HT_VECTOR_ITEMS - 1) / HT_VECTOR_ITEMS;
        const u64 line = u64(reduction) * layout().kept_count + thread.role.kept;
        return header().workspace + line * vectors * HT_VECTOR_ITEMS * sizeof(Word);
    }
};

}  // namespace ht

#endif
