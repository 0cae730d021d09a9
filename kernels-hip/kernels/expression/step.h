// One step of one thread, other than those that reduce, and those of staged.h.
#ifndef HIP_TENSOR_EXPRESSION_STEP_H
#define HIP_TENSOR_EXPRESSION_STEP_H

#include "expression/machine.h"

namespace ht {

// Only the first `count` items of its VECTORS vectors matter: in a step on rows, one for each row. `kind` is that of
// the step's section. Either may be a `Constant`.
template <int VECTORS, Ways WAYS, class Machine, class Step, class Kind, class Count>
struct Execution {
    using Word = typename Machine::Word;
    static constexpr int N = VECTORS * HT_VECTOR_ITEMS;
    static constexpr u32 TYPES = LAST_TYPE<Word> + 1;
    // Only steps of few items are interpreted here, and with code that is short rather than fast.
    static constexpr bool IS_COMPACT = !IS_CONSTANT<decltype(Step::action)>;

    const Machine& machine;
    typename Machine::Thread& thread;
    const Step& step;
    Kind kind;
    Count count;

    HT_INLINE void run() const {
        if constexpr (IS_COMPACT) {
            interpret();
        } else {
            fold();
        }
        HT_IF(step.save, != HT_NO_SLOT) save();
    }

private:
    HT_INLINE void interpret() const {
        Word b[N] = {};
        fetch([&](const Word* fetched) HT_INLINED {
            HT_EACH_OF(k, N) b[k] = fetched[k];
        });
#if HT_AMD
        // Every item that is carried across a jump costs AMD's compiler time and registers, so they jump one by one.
        if (step.function == HT_FN_TAKE) compute_as<HT_FN_TAKE, HT_I32, false>(b);
        if (step.function == HT_FN_WHERE) compute_as<HT_FN_WHERE, HT_I32, false>(b);
        if (step.function <= HT_FN_WHERE) return;
        apply_in_turn<N, true>(thread.accumulator, b, count, [&](Word x, Word y) HT_INLINED {
            jump<HT_FUNCTIONS * TYPES>(step.function * TYPES + step.type, [&](auto number) HT_INLINED {
                constexpr u32 F = decltype(number)::VALUE / TYPES, TYPE = decltype(number)::VALUE % TYPES;
                if constexpr (F > HT_FN_WHERE)
                    compute<F, TypeOf<Constant<TYPE>>, 1, false, true>(&x, &y, y, Constant<1>(), nullptr);
            });
            return x;
        });
#else
        jump<HT_FUNCTIONS * TYPES>(step.function * TYPES + step.type, [&](auto number) HT_INLINED {
            compute_as<decltype(number)::VALUE / TYPES, decltype(number)::VALUE % TYPES, false>(b);
        });
#endif
    }

    HT_INLINE void fold() const {
        constexpr u32 ACTION = VALUE_OF<decltype(step.action)>,
                      ROWS = VALUE_OF<decltype(machine.program.thread_rows())>;
        constexpr bool IS_UNIFORM = ACTION <= HT_DO_CONSTANT || (ACTION == HT_DO_ROW_SLOT && ROWS == 1);
        fetch([&](Word* b) HT_INLINED {
            compute_as<VALUE_OF<decltype(step.function)>, VALUE_OF<decltype(step.type)>, IS_UNIFORM>(b);
        });
    }

    template <u32 F, u32 TYPE, bool IS_UNIFORM>
    HT_INLINE void compute_as(Word* b) const {
        const auto read = [&](Word* words) HT_INLINED { read_condition(words); };
        compute<F, TypeOf<Constant<TYPE>>, N, IS_UNIFORM, IS_COMPACT>(thread.accumulator, b, b[0], count, read);
    }

    HT_INLINE void read_condition(Word* words) const {
        HT_IF(kind, == HT_ON_ITEMS) return read_slot(step.extra, words);
        HT_ELSE(kind, != HT_ON_ITEMS)
            machine.for_thread_rows([&](auto rows) HT_INLINED { read_rows(rows, step.extra, words); });
    }

    HT_INLINE void save() const {
        Word* const a = thread.accumulator;
        HT_IF(kind, == HT_ON_ITEMS)
            return thread.slots.template write<N, false>(machine.block, thread.frame, step.save, a);
        HT_ELSE(kind, != HT_ON_ITEMS)
            machine.for_thread_rows([&](auto rows) HT_INLINED {
                const auto of_row = [&](int row) HT_INLINED { return a[row]; };
                machine.write_rows(thread, step.save, Values<Word, decltype(rows)::VALUE>::from(of_row));
            });
    }

    HT_INLINE auto operand() const { return machine.template operand<VECTORS, WAYS>(thread, step.index); }

    HT_INLINE void read_slot(u32 slot, Word* words) const {
        thread.slots.template read<N, false>(machine.block, thread.frame, slot, words);
    }

    template <u32 ROWS>
    HT_INLINE void read_rows(Constant<ROWS>, u32 slot, Word* words) const {
        const auto own = machine.template read_rows<ROWS>(thread, slot);
        HT_EACH_OF(k, N) words[k] = own.at[k % ROWS];
    }

    // Calls `use` with the step's `b`, unless it is a store. Loads, casts and stores share their conversions.
    template <class Use>
    HT_INLINE void fetch(Use use) const {
        HT_IF(step.action, >= HT_DO_LOAD)
            return for_width([&](auto width) HT_INLINED {
                constexpr u32 WIDTH = decltype(width)::VALUE;
                Vectors<WIDTH, VECTORS> elements;
                HT_IF(step.action, == HT_DO_LOAD) operand().load(elements);
                HT_IF(step.action, != HT_DO_LOAD) elements = packed(width);
                HT_IF(step.action, == HT_DO_STORE) {
                    const HtFrame& frame = machine.header().frame;
                    return operand().store(elements, machine.block, thread.frame + frame.outbox, frame.bytes);
                }
                HT_ELSE(step.action, != HT_DO_STORE)
                    for_format<WIDTH>([&](auto format) HT_INLINED {
                        Word b[N];
                        unpack(elements, format, b);
                        use(b);
                    });
            });
        HT_ELSE(step.action, < HT_DO_LOAD) {
            Word b[N] = {};
            HT_IF(step.action, == HT_DO_CONSTANT)
                HT_EACH_OF(k, N) b[k] = machine.constant(step.index);
            HT_IF(step.action, == HT_DO_SLOT) read_slot(step.index, b);
            HT_IF(step.action, == HT_DO_ROW_SLOT)
                machine.for_thread_rows([&](auto rows) HT_INLINED { read_rows(rows, step.index, b); });
            HT_IF(step.action, == HT_DO_INDEX) {
                const auto indices = operand();
                HT_EACH_OF(k, N) b[k] = indices.template index<Word>(k);
            }
            use(b);
        }
    }

    // Calls `visit` with the `Constant` of the width of the step's elements.
    template <class Visit>
    HT_INLINE void for_width(Visit visit) const {
        if constexpr (VALUE_OF<decltype(step.width)> == HT_AS_OPERAND) {
            choose<2, 4, true>(machine.record(step.index).width, visit);
        } else {
            choose<1, sizeof(Word), true>(step.width, visit);
        }
    }

    // Calls `visit` with the format of the step's elements.
    template <u32 WIDTH, class Visit>
    HT_INLINE void for_format(Visit visit) const {
        if constexpr (VALUE_OF<decltype(step.format)> != HT_AS_OPERAND) {
            visit(step.format);
        } else {
            choose<HT_IEEE, WIDTH == 2 ? HT_BF16 : HT_IEEE>(
                machine.record(step.index).format, [&](auto format) HT_INLINED {
                    visit(format);
                    HT_IF(step.function, > HT_FN_TAKE) keep_apart<decltype(format)::VALUE, N>(thread.accumulator);
                });
        }
    }

    // The accumulator, as the step's elements.
    template <u32 WIDTH>
    HT_INLINE Vectors<WIDTH, VECTORS> packed(Constant<WIDTH>) const {
        Vectors<WIDTH, VECTORS> elements;
        for_format<WIDTH>([&](auto format) HT_INLINED { pack(thread.accumulator, step.extra, format, elements); });
        return elements;
    }
};

}  // namespace ht

#endif
