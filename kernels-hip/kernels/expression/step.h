// One step of a folded program in one thread, other than those that reduce.
#ifndef HIP_TENSOR_EXPRESSION_STEP_H
#define HIP_TENSOR_EXPRESSION_STEP_H

#include "expression/machine.h"
#include "expression/programs.h"

namespace ht {

// A step on rows has one vector, of which only an item for each of the thread's rows matters.
template <class Machine, class Step, bool IS_ON_ITEMS>
struct Execution {
    using Word = typename Machine::Word;
    static constexpr int VECTORS = IS_ON_ITEMS ? Machine::VECTORS : 1, N = VECTORS * HT_VECTOR_ITEMS;
    using Program = typename Machine::Program;
    static constexpr u32 ROWS = Program::ROWS, ACTION = Step::ACTION, FUNCTION = Step::FUNCTION;

    const Machine& machine;
    typename Machine::Thread& thread;

    HT_INLINE void run() const {
        if constexpr (ACTION < HT_DO_LOAD) {
            fetch_words();
        } else if constexpr (Step::WIDTH == HT_AS_OPERAND) {
            choose<2, 4, true>(machine.record(Step::INDEX).width, [&](auto width) HT_INLINED { convert(width); });
        } else {
            convert(Constant<Step::WIDTH>());
        }
        if constexpr (Step::SAVE != HT_NO_SLOT) {
            HT_EACH_OF(k, IS_ON_ITEMS ? N : int(ROWS)) {
                (IS_ON_ITEMS ? thread.slots.items[Step::SAVE][k] : thread.slots.rows[Step::SAVE][k]) =
                    thread.accumulator[k];
            }
        }
    }

private:
    static constexpr u32 WAY = ACTION == HT_DO_LOAD && IS_ON_ITEMS ? Program::way(Step::INDEX) : HT_WAY_PLAIN;
    // Whether the compiler knows that all the items of each vector of `b` are the same, and that all its vectors are.
    static constexpr bool IS_ROW = ACTION == HT_DO_ROW_SLOT && ROWS == 1;
    static constexpr bool IS_SPLAT = ACTION <= HT_DO_CONSTANT || IS_ROW || WAY % HT_WAY_REPEATED == HT_REACH_SPLATS;
    static constexpr bool IS_REPEATED = ACTION <= HT_DO_CONSTANT || IS_ROW || WAY & HT_WAY_REPEATED;

    HT_INLINE void compute_with(Word* b) const {
        // The compiler then drops whatever led to the repeats.
        constexpr int SAME = (IS_SPLAT ? HT_VECTOR_ITEMS - 1 : 0) | (IS_REPEATED ? -HT_VECTOR_ITEMS : 0);
        if constexpr (SAME != 0) HT_EACH_OF(k, N) b[k] = b[k & ~SAME];
        if constexpr (FUNCTION == HT_FN_DIV && Step::TYPE == HT_F32 && IS_SPLAT && IS_ON_ITEMS) {
            constexpr int COUNT = IS_REPEATED ? N : HT_VECTOR_ITEMS;
            HT_EACH_OF(part, N / COUNT)
                divide_all<COUNT, Step::EXTRA == HT_COARSELY>(thread.accumulator + part * COUNT, b[part * COUNT]);
        } else if constexpr (FUNCTION >= HT_FN_SQRT && VECTORS == HT_LONG_VECTORS &&
                             !(Machine::SCOPE & HT_SCOPE_WHOLE)) {
            // Short rows leave the last vectors empty.
            HT_EACH_OF(v, VECTORS) {
                if (v > HT_THREAD_VECTORS && u32(v) >= machine.layout().most_vectors) break;
                apply<FUNCTION, TypeOf<Constant<Step::TYPE>>, HT_VECTOR_ITEMS, true, false>(
                    thread.accumulator + v * HT_VECTOR_ITEMS, b, b[0], Constant<HT_VECTOR_ITEMS>());
            }
        } else {
            compute<FUNCTION, TypeOf<Constant<Step::TYPE>>, N, IS_SPLAT && IS_REPEATED, false>(
                thread.accumulator, b, b[0], Constant<(IS_ON_ITEMS ? N : ROWS)>(),
                [&](Word* condition) HT_INLINED { read_slot<!IS_ON_ITEMS>(Step::EXTRA, condition); });
        }
    }

    template <bool IS_OF_ROWS>
    HT_INLINE void read_slot(u32 slot, Word* words) const {
        HT_EACH_OF(k, N)
            words[k] =
                IS_OF_ROWS ? thread.slots.rows[slot][ROWS > 1 ? k % HT_VECTOR_ITEMS : 0] : thread.slots.items[slot][k];
    }

    HT_INLINE auto operand() const {
        if constexpr (IS_ON_ITEMS) {
            using Ways = FoldedWays<Machine::SCOPE, Program::way(Step::INDEX)>;
            return machine.template operand<VECTORS, Ways>(thread, Step::INDEX);
        } else {
            return machine.template operand<VECTORS, WaysOfRows>(thread, Step::INDEX);
        }
    }

    HT_INLINE void fetch_words() const {
        Word b[N] = {};
        if constexpr (ACTION == HT_DO_CONSTANT) HT_EACH_OF(k, N) b[k] = machine.constant(Step::INDEX);
        if constexpr (ACTION == HT_DO_SLOT || ACTION == HT_DO_ROW_SLOT)
            read_slot<ACTION == HT_DO_ROW_SLOT>(Step::INDEX, b);
        if constexpr (ACTION == HT_DO_INDEX) {
            const auto indices = operand();
            HT_EACH_OF(k, N) b[k] = indices.template index<Word>(k / HT_VECTOR_ITEMS, k % HT_VECTOR_ITEMS);
        }
        compute_with(b);
    }

    // A load unpacks elements, a store packs them, and a cast does both.
    template <u32 WIDTH>
    HT_INLINE void convert(Constant<WIDTH>) const {
        Vectors<WIDTH, VECTORS> elements;
        // Words are put in order for nothing, where narrower elements would have to be moved.
        constexpr int TURNS = Machine::SCOPE & HT_SCOPE_WHOLE ? interleaved(WAY) : 0;
        if constexpr (TURNS > 0) {
            elements = operand().template load_interleaved<WIDTH, TURNS>();
        } else if constexpr (ACTION == HT_DO_LOAD) {
            operand().template load<WIDTH>([&](const auto& loaded) HT_INLINED { elements = loaded; });
        } else {
            for_format<WIDTH>([&](auto format)
                                  HT_INLINED { pack(thread.accumulator, Constant<Step::EXTRA>(), format, elements); });
        }
        if constexpr (ACTION == HT_DO_STORE) {
            operand().store(elements, machine.block, machine.header().frame.first_outbox);
        } else {
            for_format<WIDTH>([&](auto format) HT_INLINED {
                Word words[N], b[N];
                unpack(elements, format, words);
                HT_EACH_OF(k, N)
                    b[k] = words[k < TURNS * HT_VECTOR_ITEMS ? k % HT_VECTOR_ITEMS * TURNS + k / HT_VECTOR_ITEMS : k];
                compute_with(b);
            });
        }
    }

    // Calls `visit` with the format of the step's elements.
    template <u32 WIDTH, class Visit>
    HT_INLINE void for_format(Visit visit) const {
        if constexpr (Step::FORMAT != HT_AS_OPERAND) {
            visit(Constant<Step::FORMAT>());
        } else if constexpr (WIDTH == 1) {
            visit(u32(machine.record(Step::INDEX).format | HT_FLOAT));
        } else {
            choose<HT_IEEE, WIDTH == 2 ? HT_BF16 : HT_IEEE>(
                machine.record(Step::INDEX).format, [&](auto format) HT_INLINED {
                    visit(format);
                    if constexpr (FUNCTION > HT_FN_TAKE) keep_apart<decltype(format)::VALUE, N>(thread.accumulator);
                });
        }
    }
};

}  // namespace ht

#endif
