// The expression kernel: every thread runs a program's sections, step by step, on its own items.
#include "expression/reduce.h"

namespace ht {

// One step of one thread. It works on VECTORS vectors, of which a row step uses only the first few items.
template <int VECTORS, class Machine, class Step>
struct Execution {
    using Word = typename Machine::Word;
    static constexpr int N = VECTORS * HT_VECTOR_ITEMS;

    const Machine& machine;
    typename Machine::Thread& thread;
    const Step& step;
    bool is_row_step;

    HT_INLINE u32 count() const { return is_row_step ? machine.program.row_items() : N; }

    HT_INLINE void run() const {
        Word* const a = thread.accumulator;
#if HT_CPU
        Word b[N] = {};
#else
        // Clearing it would cost an instruction an item.
        Word b[N];
#endif
        fetch(b);
        if (step.function == HT_FN_TAKE) {
            for_items<N>(count(), [&](int k) HT_INLINED { a[k] = b[k]; });
        } else if (step.function == HT_FN_WHERE) {
            Word condition[N];
            read_slot(is_row_step, step.extra, condition);
            for_items<N>(count(), [&](int k) HT_INLINED { a[k] = u32(condition[k]) ? a[k] : b[k]; });
        } else if (step.function != HT_FN_NONE) {
            const bool is_uniform = step.action == HT_DO_CONSTANT ||
                                    (step.action == HT_DO_ROW_SLOT && machine.program.row_items() == 1);
            apply_function<N>(step.function, step.type, a, b, count(), is_uniform);
        }
        if (step.save == HT_NO_SLOT) return;
        if (!is_row_step) return thread.slots.template write<N, false>(machine.block, thread.frame, step.save, a);
        for_row_items(machine.program.row_items(), [&](auto row) HT_INLINED {
            machine.template write_row<decltype(row)::VALUE>(thread, step.save, a);
        });
    }

private:
    HT_INLINE auto operand() const {
        return Operand<typename Machine::Index, VECTORS>::locate(machine.outer_axes(), step.index, thread.at);
    }

    HT_INLINE void read_slot(bool is_row, u32 slot, Word* words) const {
        if (!is_row) return thread.slots.template read<N, false>(machine.block, thread.frame, slot, words);
        for_row_items(machine.program.row_items(), [&](auto row) HT_INLINED {
            constexpr int ROW = decltype(row)::VALUE;
            Word own[ROW];
            machine.template read_row<ROW>(thread, slot, own);
            for_items<N>(count(), [&](int k) HT_INLINED { words[k] = own[k % ROW]; });
        });
    }

    HT_INLINE void fetch(Word* b) const {
        choose<HT_DO_NOTHING, HT_DO_PARTIALS>(merge_element_actions(step.action), [&](auto action) HT_INLINED {
            constexpr u32 ACTION = decltype(action)::VALUE;
            if constexpr (ACTION == HT_DO_CONSTANT) {
                const Word constant = machine.constant(step.index);
                for_items<N>(count(), [&](int k) HT_INLINED { b[k] = constant; });
            } else if constexpr (ACTION == HT_DO_SLOT || ACTION == HT_DO_ROW_SLOT) {
                read_slot(ACTION == HT_DO_ROW_SLOT, step.index, b);
            } else if constexpr (ACTION == HT_DO_INDEX) {
                operand().indices(b);
            } else if constexpr (ACTION == HT_DO_PARTIALS) {
                load_partials(b);
            } else if constexpr (ACTION == HT_DO_LOAD) {
                choose<1, sizeof(Word), true>(step.width, [&](auto width) HT_INLINED { convert<decltype(width)::VALUE>(b); });
            }
        });
    }

    // Loads, casts and stores share their conversions.
    HT_INLINE static u32 merge_element_actions(u32 action) {
        return action == HT_DO_CAST || action == HT_DO_STORE ? u32(HT_DO_LOAD) : action;
    }

    template <u32 ACTION>
    HT_INLINE static Constant<ACTION == HT_DO_CAST || ACTION == HT_DO_STORE ? u32(HT_DO_LOAD) : ACTION>
    merge_element_actions(Constant<ACTION>) {
        return {};
    }

    template <int WIDTH>
    HT_INLINE void convert(Word* b) const {
        // The outputs that have the reduced shape are seldom whole vectors.
        constexpr bool IS_PLAIN = Machine::IS_PLAIN && N == Machine::ITEMS;
        Vectors<WIDTH, VECTORS> packed;
        if (step.action == HT_DO_LOAD) {
            packed = operand().template load<WIDTH, IS_PLAIN>();
        } else {
            packed = pack<WIDTH, VECTORS>(thread.accumulator, step.extra, step.format);
            if (step.action == HT_DO_STORE) return operand().template store<IS_PLAIN>(packed);
        }
        unpack(packed, step.format, b);
    }

    HT_INLINE void load_partials(Word* b) const {
        const u64 first = machine.partials(thread, step.extra) + thread.at.first[0] * sizeof(Word);
        HT_EACH_OF(v, VECTORS) {
            Vector<sizeof(Word)> vector;
            if (thread.at.count(v)) vector = vector.load(first + (v * sizeof vector << machine.layout().lane_shift));
            HT_EACH_OF(k, HT_VECTOR_ITEMS) b[v * HT_VECTOR_ITEMS + k] = vector.get(k);
        }
    }
};

template <class Program, class Section>
HT_INLINE void run_section(Machine<Program>& machine, const Section& section) {
    using Thread = typename Machine<Program>::Thread;
    using At = Position<typename Program::Index>;
    constexpr int VECTORS = Program::VECTORS;
    const HtThreadLayout& layout = machine.layout();
    const u32 kind = section.kind(), row_items = machine.program.row_items();
    const bool is_row_section = kind == HT_ON_ROWS || kind == HT_ON_ROW_OUTPUTS;
    const u32 iterations = !row_items || is_row_section ? 1
                           : kind == HT_ON_ITEMS        ? layout.iterations
                                                        : layout.partial_iterations;
    // Other threads may still have to read what an output that is updated in place holds now.
    if (kind == HT_ON_ROW_OUTPUTS && layout.row_threads.value > 1) machine.block.barrier();

    HT_NO_UNROLL for (machine.iteration = 0; machine.iteration < iterations; ++machine.iteration) {
        machine.is_last_iteration = machine.iteration + 1 == iterations;
        machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
            if (kind == HT_ON_ROW_OUTPUTS) {
                thread.at = At::of_rows(layout, row_items, thread.role);
            } else if (kind == HT_ON_PARTIALS) {
                thread.at = At::template of_partials<VECTORS>(layout, row_items, thread.role, machine.iteration);
            } else if (kind == HT_ON_ITEMS && (machine.section == 0 || machine.header().restores)) {
                thread.at = At::template of_items<VECTORS>(machine.outer_axes(), row_items, thread.role, machine.iteration);
            }
        });
        section.for_each_step(machine.header().restores, [&](const auto step) HT_INLINED {
            if (step.action == HT_DO_REDUCE || step.action == HT_DO_FINISH) return reduce(machine, step);
            machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
                using Step = decltype(step);
                if (Program::ROW_VECTORS != VECTORS && is_row_section) {
                    return Execution<Program::ROW_VECTORS, Machine<Program>, Step>{machine, thread, step, true}.run();
                }
                Execution<VECTORS, Machine<Program>, Step>{machine, thread, step, is_row_section}.run();
            });
        });
    }
}

template <class Program>
HT_INLINE void expression_kernel(const Block& block, const typename Program::Arguments& arguments) {
    using Thread = typename Machine<Program>::Thread;
    const HtExpressionHeader& header = arguments.header;
    const Program program{header, arguments.words};
    PerThread<Thread> threads;
    Machine<Program> machine{block, program, threads, 0, 0, false, 0};
    machine.for_each_thread([&](Thread& thread, u32 number) HT_INLINED {
        thread = {Role::of(header.layout, program.row_items(), block.index, number), {}, number * header.frame.bytes, {}, {}};
    });
    await_earlier_kernels();
    program.for_each_section([&](u32 number, const auto& section) HT_INLINED {
        machine.section = number;
        if (!program.row_items() || header.active_sections >> number & 1) run_section(machine, section);
    });
}

}  // namespace ht

// Defines the kernel of one `Program`, for one value of `HtExpressionHeader::row_items`.
#define HT_FOLDED(id, ROW_ITEMS, ...)                                                   \
    namespace ht {                                                                      \
    using Folded_##id##_##ROW_ITEMS = __VA_ARGS__::Folded<ROW_ITEMS, false>;            \
    }                                                                                   \
    HT_KERNEL(folded_##id##_##ROW_ITEMS, 0, HtExpression, ht::expression_kernel<ht::Folded_##id##_##ROW_ITEMS>)
