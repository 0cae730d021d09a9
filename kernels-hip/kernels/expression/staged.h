// The steps on items of the two narrow interpreters, whose words have 32 bits.
//
// A wave waits at every branch, so an interpreter is fast only with few branches, and with many waves, which means few
// registers. So a thread first copies all its inputs, raw, to its stage in shared memory, and leaves its outputs there
// to be stored at the end. The steps between touch only the stage, and one jump takes each to code that is folded for
// its `HtOpcode`.
#ifndef HIP_TENSOR_EXPRESSION_STAGED_H
#define HIP_TENSOR_EXPRESSION_STAGED_H

#include "expression/reduce.h"

namespace ht {

template <class Machine>
struct Staged {
    using Thread = typename Machine::Thread;
    static constexpr int VECTORS = Machine::VECTORS, N = Machine::ITEMS;
    static constexpr u32 TYPES = LAST_TYPE<u32> + 1;

    // The stages of neighbouring threads take turns, piece by piece. What they load together then lands together,
    // without which NVIDIA's asynchronous copies fetch each sector twice.
    static constexpr u32 PITCH = HT_SHUFFLE_LANES * HT_VECTOR_BYTES;

    Machine& machine;

    // Runs one iteration of a section.
    HT_INLINE void run(const HtSection& section, const u64* steps) const {
        machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
            for_operands(thread, section.loads, [&](auto width, const auto& operand, u32 place) HT_INLINED {
                operand.template stage<decltype(width)::VALUE, PITCH>(machine.block, place);
            });
            machine.block.await_own_copies();
            HT_EACH_OF(k, N) thread.accumulator[k] = 0;
        });
        const HtStep* const all = reinterpret_cast<const HtStep*>(steps);
        HT_NO_UNROLL for (u32 number = section.begin; number < section.end; ++number) {
            // Each opcode reads only the fields that it needs.
            const HtStep& step = all[number];
            jump<HT_OPCODES>(step.action, [&](auto chosen) HT_INLINED {
                if constexpr (decltype(chosen)::VALUE == HT_OP_REDUCE) {
                    if constexpr (!Machine::IS_MAP)
                        reduce(machine, UnpackedStep(steps[number]).with_action(HT_DO_REDUCE), Constant<HT_ON_ITEMS>());
                } else {
                    machine.for_each_thread([&](Thread& thread, u32)
                                                HT_INLINED { execute<decltype(chosen)::VALUE>(thread, step); });
                }
            });
        }
        machine.for_each_thread([&](Thread& thread, u32) HT_INLINED {
            for_operands(thread, section.stores, [&](auto width, const auto& operand, u32 place) HT_INLINED {
                const HtFrame& frame = machine.header().frame;
                operand.store(read_vectors<decltype(width)::VALUE>(place), machine.block, thread.frame + frame.outbox,
                              frame.bytes);
            });
        });
    }

private:
    // Calls `visit(WIDTH, operand, place)` for each operand that has a bit.
    template <class Visit>
    HT_INLINE void for_operands(const Thread& thread, u32 bits, Visit visit) const {
        HT_NO_UNROLL for (; bits; bits &= bits - 1) {
            const auto operand = machine.operand(thread, lowest_bit(bits));
            choose<1, 4, true>(operand.own.width, [&](auto width) HT_INLINED {
                visit(width, operand, thread.stage + operand.own.place * PITCH);
            });
        }
    }

    template <int WIDTH>
    HT_INLINE Vectors<WIDTH, VECTORS> read_vectors(u32 offset) const {
        return Vectors<WIDTH, VECTORS>::from(read_shared<WIDTH, N, PITCH>(machine.block, offset));
    }

    template <u32 OPCODE>
    HT_INLINE void execute(Thread& thread, const HtStep& step) const {
        u32* const a = thread.accumulator;
        const auto offset = [&](u32 place) HT_INLINED { return thread.stage + place * PITCH; };
        if constexpr (OPCODE < HT_OP_WORDS) {
            u32 same = 0;
            if constexpr (IS_BINARY<OPCODE / TYPES>) {
                same = !Machine::IS_MAP && step.width ? machine.template read_rows<1>(thread, step.index).at[0]
                                                      : machine.constant(step.index);
            }
            compute<OPCODE / TYPES, OPCODE % TYPES, true>(a, nullptr, same, offset(step.extra));
        } else if constexpr (OPCODE < HT_OP_F16) {
            u32 b[N];
            read_words<N, PITCH>(machine.block, offset(step.index), b);
            compute<(OPCODE - HT_OP_WORDS) / TYPES, (OPCODE - HT_OP_WORDS) % TYPES, false>(a, b, 0, offset(step.extra));
        } else if constexpr (OPCODE < HT_OP_LOAD) {
            constexpr u32 FUSED[] = {HT_FN_TAKE, HT_FN_ADD, HT_FN_SUB, HT_FN_MUL};
            u32 b[N];
            unpack(read_vectors<2>(offset(step.index)), Constant<(OPCODE < HT_OP_BF16 ? HT_IEEE : HT_BF16)>(), b);
            compute<FUSED[(OPCODE - HT_OP_F16) % (HT_OP_BF16 - HT_OP_F16)], HT_F32, false>(a, b, 0, 0);
        } else if constexpr (OPCODE == HT_OP_SAVE) {
            write_words<N, PITCH>(machine.block, offset(step.save), a);
        } else if constexpr (OPCODE == HT_OP_SPREAD) {
            if constexpr (!Machine::IS_MAP) {
                const auto rows = machine.template read_rows<HT_VECTOR_ITEMS>(thread, step.index);
                const auto repeated = Items<4, N>::from([&](int k) HT_INLINED { return rows.at[k % HT_VECTOR_ITEMS]; });
                write_shared<PITCH>(machine.block, offset(step.save), repeated);
            }
        } else if constexpr (OPCODE == HT_OP_INDEX) {
            const auto indices = machine.operand(thread, step.index);
            HT_EACH_OF(k, N) a[k] = indices.template index<u32>(k);
        } else if constexpr (OPCODE == HT_OP_LOAD) {
            choose<1, 2, true>(step.width, [&](auto width) HT_INLINED {
                unpack(read_vectors<decltype(width)::VALUE>(offset(step.index)), u32(step.format), a);
            });
        } else {
            // The commonest stores have their type and format folded, and the last takes any.
            const auto store = [&](auto width, auto type, auto format) HT_INLINED {
                // Vector by vector, a conversion needs few registers.
                HT_EACH_OF(v, VECTORS) {
                    Vectors<decltype(width)::VALUE, 1> packed;
                    pack(a + v * HT_VECTOR_ITEMS, type, format, packed);
                    write_shared<PITCH>(machine.block, offset(step.index) + pitched<PITCH>(v * sizeof packed),
                                        packed.at[0]);
                }
            };
            if constexpr (OPCODE == HT_OP_STORE) {
                choose<1, 4, true>(step.width,
                                   [&](auto width) HT_INLINED { store(width, u32(step.extra), u32(step.format)); });
            } else {
                store(Constant<2>(), Constant<HT_F32>(), Constant<(OPCODE == HT_OP_STORE_F16 ? HT_IEEE : HT_BF16)>());
            }
        }
    }

    template <u32 F, u32 TYPE, bool IS_UNIFORM>
    HT_INLINE void compute(u32* a, u32* b, u32 same, u32 condition) const {
        const auto read_condition = [&](u32* words)
                                        HT_INLINED { read_words<N, PITCH>(machine.block, condition, words); };
        using T = TypeOf<Constant<TYPE>>;
        // To keep it short, the interpreter that reduces unrolls only the functions that softmax and the norms meet.
        constexpr bool IS_COMPACT =
            !Machine::IS_MAP && F != HT_FN_DIV && F != HT_FN_EXP_OF_NONPOSITIVE && F != HT_FN_SILU;
        if constexpr (!Machine::IS_MAP || !IS_LONG<F, T>) {
            ht::compute<F, T, N, IS_UNIFORM, IS_COMPACT>(a, b, same, Constant<N>(), read_condition);
        }
    }
};

}  // namespace ht

#endif
