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
    static constexpr u32 SCOPE = Program::SCOPE, FULL_VECTORS = Program::full_vectors();
    static constexpr bool IS_RESIDENT = SCOPE & HT_SCOPE_RESIDENT, IS_MAP = Program::IS_MAP;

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
        if constexpr (IS_CONSTANT<decltype(rows)>) {
            visit(rows);
        } else {
            if (rows == HT_ROWS_ALONG) return visit(Constant<HT_ROWS_ALONG>());
            visit(Constant<HT_ROWS_ACROSS>());
        }
    }

    HT_INLINE const HtExpressionHeader& header() const { return program.header; }

    HT_INLINE const HtThreadLayout& layout() const { return program.header.layout; }

    HT_INLINE OuterAxes outer_axes() const { return {program.header, program.words, !(SCOPE & HT_SCOPE_INNER)}; }

    // Whether there is sure to be only one launch, with one iteration of each section.
    HT_INLINE bool is_straight() const { return IS_RESIDENT || IS_MAP; }

    HT_INLINE bool is_active(u32 number) const { return is_straight() || header().active_sections >> number & 1; }

    HT_INLINE u32 iterations() const { return is_straight() ? 1 : layout().iterations; }

    HT_INLINE const HtExpressionOperand& record(u32 number) const {
        return reinterpret_cast<const HtExpressionOperand*>(program.words)[number];
    }

    template <int OWN_VECTORS = VECTORS, class Ways = AnyWay>
    HT_INLINE auto operand(const Thread& thread, u32 number) const {
        return Operand<Index, OWN_VECTORS, Ways>::locate(outer_axes(), record(number), number, thread.at);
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
        if (block.thread < program.operands()) prefetch(record(block.thread));
        if (program.thread_rows() == HT_ROWS_ALONG && layout().is_clustered) inbox().open(block.thread);
#endif
        await_earlier_kernels();
    }

    HT_INLINE void take_role(Thread& thread, u32 number) const {
        thread.role = Role::of(layout(), program.thread_rows(), SCOPE, block.index, number);
        thread.frame = number * header().frame.bytes;
    }

    // Finds a thread's items in this iteration.
    HT_INLINE void place_on_items(Thread& thread) const {
        const auto place = [&](auto rows) HT_INLINED {
            thread.at.template go_to_items<VECTORS, FULL_VECTORS, bool(SCOPE & HT_SCOPE_KNOWN)>(
                outer_axes(), rows, thread.role, iteration, iterations());
        };
        const auto rows = program.thread_rows();
        if (!IS_CONSTANT<decltype(rows)> && rows == 0) return place(Constant<0>());
        for_thread_rows(place);
    }

    // Whether a row slot is true of every row of the wave. On the CPU, that is the block.
    HT_INLINE bool holds_of_rows(u32 slot) const {
        bool holds = true;
        for_thread_rows([&](auto rows) HT_INLINED {
            constexpr int ROWS = HELD_ROWS<decltype(rows)::VALUE>;
            for_each_thread([&](const Thread& thread, u32) HT_INLINED {
                const auto conditions = read_rows<ROWS>(thread, slot);
                HT_EACH_OF(k, ROWS) holds &= u32(conditions.at[k]) != 0;
            });
        });
#if HT_CPU
        return holds;
#else
        return holds_in_wave(holds);
#endif
    }

    // Moves the threads to their rows' outputs. Returns false on a GPU's thread that has no part in storing them.
    HT_INLINE bool place_on_rows() const {
        // Other threads may still have to read what an output that is updated in place holds now.
        if (header().updates_rows) block.barrier();
        for_each_thread([&](Thread& thread, u32) HT_INLINED {
            thread.at.go_to_rows(outer_axes(), program.thread_rows(), thread.role);
        });
#if HT_CPU
        return true;
#else
        return threads[0].at.vectors > 0;
#endif
    }

private:
#if HT_HAS_CLUSTERS
    // Asks for the part of an operand that this block is to prefetch. The planner's `prefetch.rs` says why.
    HT_INLINE void prefetch(const HtExpressionOperand& operand) const {
        constexpr u32 LINE_BYTES = 128;
        const u32 number = block.index * gridDim.y + place_in_cluster();
        const u32 bytes = operand.prefetched_pieces * HT_VECTOR_BYTES;
        const u64 offset = u64(number) * bytes + operand.lines_ahead * LINE_BYTES;
        if (number >= header().prefetching_blocks || bytes == 0 || offset + bytes > operand.shiftable_bytes) return;
        // The shiftable bytes are the operand's, less a few at each end.
        const u64 address = operand.address + operand.first_shiftable + offset - 1;
        prefetch_range(address - address % HT_VECTOR_BYTES, bytes);
    }
#endif
};

}  // namespace ht

#endif
