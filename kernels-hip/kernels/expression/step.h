// One step of a folded program in one thread, other than those that reduce.
#ifndef HIP_TENSOR_EXPRESSION_STEP_H
#define HIP_TENSOR_EXPRESSION_STEP_H

#include "expression/machine.h"

namespace ht {

// A step on rows has one vector, of which only an item for each of the thread's rows matters.
template <class Machine, class Step, bool IS_ON_ITEMS>
struct Execution {
    using Word = typename Machine::Word;
    static constexpr int VECTORS = IS_ON_ITEMS ? Machine::VECTORS : 1, N = VECTORS * HT_VECTOR_ITEMS;
    static constexpr u32 ROWS = Machine::Program::ROWS, ACTION = Step::ACTION, FUNCTION = Step::FUNCTION;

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
    HT_INLINE void compute_with(Word* b) const {
        constexpr bool IS_UNIFORM = ACTION <= HT_DO_CONSTANT || (ACTION == HT_DO_ROW_SLOT && ROWS == 1);
        compute<FUNCTION, TypeOf<Constant<Step::TYPE>>, N, IS_UNIFORM, false>(
            thread.accumulator, b, b[0], Constant<(IS_ON_ITEMS ? N : ROWS)>(),
            [&](Word* condition) HT_INLINED { read_slot<!IS_ON_ITEMS>(Step::EXTRA, condition); });
    }

    template <bool IS_ROW>
    HT_INLINE void read_slot(u32 slot, Word* words) const {
        HT_EACH_OF(k, N)
            words[k] =
                IS_ROW ? thread.slots.rows[slot][ROWS > 1 ? k % HT_VECTOR_ITEMS : 0] : thread.slots.items[slot][k];
    }

    HT_INLINE auto operand() const {
        return machine.template operand<VECTORS, (IS_ON_ITEMS ? Machine::WAYS : Ways::OF_ROWS)>(thread, Step::INDEX);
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
        if constexpr (ACTION == HT_DO_LOAD) {
            operand().template load<WIDTH>([&](const auto& loaded) HT_INLINED { elements = loaded; });
        } else {
            for_format<WIDTH>([&](auto format)
                                  HT_INLINED { pack(thread.accumulator, Constant<Step::EXTRA>(), format, elements); });
        }
        if constexpr (ACTION == HT_DO_STORE) {
            const HtFrame& frame = machine.header().frame;
            operand().store(elements, machine.block, thread.frame + frame.outbox, frame.bytes);
        } else {
            for_format<WIDTH>([&](auto format) HT_INLINED {
                Word b[N];
                unpack(elements, format, b);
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
