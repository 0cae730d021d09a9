// The state of one block that runs a program.
#ifndef HIP_TENSOR_EXPRESSION_MACHINE_H
#define HIP_TENSOR_EXPRESSION_MACHINE_H

#include "expression/operands.h"
#include "expression/programs.h"

namespace ht {

template <class Program>
struct Machine {
    using Word = typename Program::Word;
    using Index = typename Program::Index;
    static constexpr int VECTORS = Program::VECTORS, ITEMS = VECTORS * HT_VECTOR_ITEMS;
    static constexpr bool IS_RESIDENT = Program::IS_RESIDENT, IS_MAP = Program::IS_MAP;
    static constexpr Ways WAYS = Program::IS_PLAIN ? Ways::PLAIN : Ways::ALL;

    struct Thread {
        Role role;
        Position<Index> at;
        // The offsets of its frame and of its stage, in shared memory.
        u32 frame;
        u32 stage;
        Word accumulator[ITEMS];
        typename Program::Slots slots;
    };

    const Block& block;
    const Program& program;
    PerThread<Thread>& threads;
    u32 section;
    u32 iteration;
    // Exchanges use two places in turn, so that each needs only one barrier.
    u32 exchanges;

    template <class Visit>
    HT_INLINE void for_each_thread(Visit visit) const {
        block.for_each_thread([&](u32 number) HT_INLINED { visit(threads[number], number); });
    }

    // Calls `visit` with the `Constant` of the rows that a thread has, in a program that reduces.
    template <class Visit>
    HT_INLINE void for_thread_rows(Visit visit) const {
        const auto rows = program.thread_rows();
        HT_IF(rows, == 1) return visit(Constant<1>());
        HT_ELSE(rows, == HT_VECTOR_ITEMS) visit(Constant<HT_VECTOR_ITEMS>());
    }

    HT_INLINE const HtExpressionHeader& header() const { return program.header; }

    HT_INLINE const HtThreadLayout& layout() const { return program.header.layout; }

    HT_INLINE OuterAxes outer_axes() const { return {program.header, program.words, !Program::IS_RESIDENT}; }

    // Whether there is sure to be only one launch, with one iteration of each section.
    HT_INLINE bool is_straight() const { return IS_RESIDENT || IS_MAP; }

    HT_INLINE bool is_active(u32 number) const { return is_straight() || header().active_sections >> number & 1; }

    HT_INLINE u32 iterations() const { return is_straight() ? 1 : layout().iterations; }

    HT_INLINE const HtExpressionOperand& record(u32 number) const {
        return reinterpret_cast<const HtExpressionOperand*>(program.words)[number];
    }

    template <int OWN_VECTORS = VECTORS, Ways OWN_WAYS = WAYS>
    HT_INLINE auto operand(const Thread& thread, u32 number) const {
        return Operand<Index, OWN_VECTORS, OWN_WAYS>::locate(outer_axes(), record(number), number, thread.at);
    }

#if HT_HAS_CLUSTERS
    // It follows the frames.
    HT_INLINE Inbox<Word>& inbox() const { return block.shared<Inbox<Word>>(block.threads * header().frame.bytes); }
#endif

    HT_INLINE Word constant(u32 number) const {
        return Word(program.words[program.operands() * (sizeof(HtExpressionOperand) / sizeof(u64)) + number]);
    }

    template <int ROWS>
    HT_INLINE Values<Word, ROWS> read_rows(const Thread& thread, u32 slot) const {
        Values<Word, ROWS> rows;
        thread.slots.template read<ROWS, true>(block, thread.frame + header().frame.row_slots, slot, rows.at);
        return rows;
    }

    template <int ROWS>
    HT_INLINE void write_rows(Thread& thread, u32 slot, const Values<Word, ROWS>& rows) const {
        thread.slots.template write<ROWS, true>(block, thread.frame + header().frame.row_slots, slot, rows.at);
    }
};

}  // namespace ht

#endif
