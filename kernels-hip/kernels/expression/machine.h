// The state of one block that runs a program.
#ifndef HIP_TENSOR_EXPRESSION_MACHINE_H
#define HIP_TENSOR_EXPRESSION_MACHINE_H

#include "expression/operands.h"

namespace ht {

template <class OwnProgram>
struct Machine {
    using Program = OwnProgram;
    using Word = typename Program::Word;
    using Index = typename Program::Index;
    static constexpr int VECTORS = Program::VECTORS, ITEMS = VECTORS * HT_VECTOR_ITEMS;
    static constexpr bool IS_RESIDENT = Program::IS_RESIDENT, IS_MAP = Program::IS_MAP;
    static constexpr Ways WAYS = Program::IS_PLAIN ? Ways::PLAIN : Ways::ALL;

    struct Thread {
        Role role;
        Position<Index> at;
        // The offset of its frame, in shared memory.
        u32 frame;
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
        thread.slots.template read_rows<ROWS>(block, slot, rows.at);
        return rows;
    }

    template <int ROWS>
    HT_INLINE void write_rows(Thread& thread, u32 slot, const Values<Word, ROWS>& rows) const {
        thread.slots.template write_rows<ROWS>(block, slot, rows.at);
    }

    // What comes before a kernel's first access to device memory.
    HT_INLINE void start() const {
#if HT_HAS_CLUSTERS
        const u32 number = block.index * gridDim.y + place_in_cluster();
        if (number < header().prefetching_blocks && block.thread < program.operands())
            prefetch(record(block.thread), number);
        if (program.thread_rows() == 1 && layout().is_clustered) inbox().open(block.thread);
#endif
        await_earlier_kernels();
    }

    HT_INLINE void take_role(Thread& thread, u32 number) const {
        thread.role = Role::of(layout(), program.thread_rows(), block.index, number);
        thread.frame = number * header().frame.bytes;
    }

    // Finds a thread's items in this iteration.
    HT_INLINE void place_on_items(Thread& thread) const {
        const auto place = [&](auto rows) HT_INLINED {
            thread.at = Position<Index>::template of_items<VECTORS>(outer_axes(), rows, thread.role, iteration);
        };
        const auto rows = program.thread_rows();
        HT_IF(rows, == 0) return place(Constant<0>());
        for_thread_rows(place);
    }

    // Moves the threads to their rows' outputs. Returns false on a GPU's thread that has no part in storing them.
    HT_INLINE bool place_on_rows() const {
        // Other threads may still have to read what an output that is updated in place holds now.
        if (header().updates_rows) block.barrier();
        for_each_thread([&](Thread& thread, u32) HT_INLINED {
            thread.at = Position<Index>::of_rows(layout(), program.thread_rows(), thread.role);
        });
#if HT_CPU
        return true;
#else
        return threads[0].at.vectors > 0;
#endif
    }

private:
#if HT_HAS_CLUSTERS
    // Asks for the part of an operand that block `number` is to prefetch. The planner's `prefetch.rs` says why.
    HT_INLINE void prefetch(const HtExpressionOperand& operand, u32 number) const {
        constexpr u32 LINE_BYTES = 128;
        const u32 bytes = operand.prefetched_pieces * HT_VECTOR_BYTES;
        const u64 offset = u64(number) * bytes + operand.lines_ahead * LINE_BYTES;
        if (bytes == 0 || offset + bytes > operand.shiftable_bytes) return;
        // The shiftable bytes are the operand's, less a few at each end.
        const u64 address = operand.address + operand.first_shiftable + offset - 1;
        prefetch_range(address - address % HT_VECTOR_BYTES, bytes);
    }
#endif
};

}  // namespace ht

#endif
