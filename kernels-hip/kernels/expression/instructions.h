// The instructions of an interpreter that one thread carries out alone, on its accumulator and its stage.
#ifndef HIP_TENSOR_EXPRESSION_INSTRUCTIONS_H
#define HIP_TENSOR_EXPRESSION_INSTRUCTIONS_H

#include "expression/reduce.h"

namespace ht {

// An `HtInstruction` that has been read in one access. Each opcode takes out only the fields that it needs.
struct Decoded {
    u64 bytes;

    // clang-format off
    HT_INLINE u32 opcode() const { return u32(bytes) & 0xff; }
    HT_INLINE u32 code() const { return u32(bytes) >> 8 & 0xff; }
    HT_INLINE u32 function() const { return code() / HT_VALUE_TYPES; }
    HT_INLINE u32 type() const { return code() % HT_VALUE_TYPES; }
    HT_INLINE u32 number() const { return third() & 0xff; }
    HT_INLINE u32 detail() const { return third() >> 8; }
    HT_INLINE u32 third() const { return u32(bytes) >> 16; }
    HT_INLINE u32 place() const { return u32(bytes >> 32) & 0xffff; }
    HT_INLINE u32 other() const { return u32(bytes >> 32) >> 16; }
    // clang-format on
};

HT_INLINE u32 holding(u32 place) { return place % HT_HOLDINGS; }

// PITCH is that of the stage, as for `pitched`.
template <class Machine, u32 PITCH>
struct Instruction {
    using Word = typename Machine::Word;
    static constexpr int VECTORS = Machine::VECTORS, N = Machine::ITEMS, ONE = HT_VECTOR_ITEMS;
    // From one vector of words to the next, in the stage.
    static constexpr u32 VECTOR_PITCH = pitched<PITCH>(ONE * sizeof(Word));

    const Machine& machine;
    typename Machine::Thread& thread;
    const Decoded& own;

    template <u32 OPCODE>
    HT_INLINE void execute() const {
        // clang-format off
        if constexpr (OPCODE == HT_OP_APPLY) apply();
        else if constexpr (OPCODE == HT_OP_WIDEN) widen();
        else if constexpr (OPCODE == HT_OP_PACK) pack_any();
        else if constexpr (OPCODE == HT_OP_TAKE) take();
        else if constexpr (OPCODE == HT_OP_SAVE) save();
        else if constexpr (OPCODE == HT_OP_SQUARE) compute_all<HT_FN_MUL, HT_F32, false>(thread.accumulator, 0);
        else if constexpr (OPCODE == HT_OP_TO_F32) to_f32();
        else if constexpr (OPCODE == HT_OP_TAKE_BYTES) take_bytes();
        else if constexpr (OPCODE == HT_OP_PACK_F16) pack_all<HT_F32, 2, HT_IEEE>();
        else if constexpr (OPCODE == HT_OP_PACK_BF16) pack_all<HT_F32, 2, HT_BF16>();
        else if constexpr (OPCODE == HT_OP_PACK_E4M3) pack_all<HT_F32, 1, HT_E4M3>();
        else if constexpr (OPCODE == HT_OP_PACK_U8) pack_all<HT_F32, 1, HT_UNSIGNED>();
        else if constexpr (OPCODE == HT_OP_PACK_BOOL) pack_all<HT_I32, 1, HT_BOOL>();
        else if constexpr (OPCODE <= HT_OP_BF16) with_halves<OPCODE - HT_OP_F16, HT_IEEE>();
        else if constexpr (OPCODE < HT_OP_UNIFORM) with_halves<OPCODE - HT_OP_BF16, HT_BF16>();
        else if constexpr (OPCODE < HT_OP_WORDS) with_uniform<OPCODE - HT_OP_UNIFORM>();
        else with_words<OPCODE - HT_OP_WORDS>();
        // clang-format on
    }

private:
    HT_INLINE u32 offset(u32 place) const { return thread.slots.offset(place); }

    // Of a place that holds a word or a constant.
    HT_INLINE Word uniform(u32 place) const {
        if (holding(place) == HT_HOLDS_CONSTANT) return machine.constant(place / HT_HOLDINGS);
        return machine.block.template shared<Word>(offset(place));
    }

    // Of a place that holds a vector or items. Those are numbered so that the first gives each `v` the same words.
    HT_INLINE void read_vector(u32 place, u32 v, Word* words) const {
        read_words<ONE, PITCH>(machine.block, offset(place) + holding(place) * v * VECTOR_PITCH, words);
    }

    HT_INLINE void read_any(u32 place, u32 v, Word* words) const {
        if (holding(place) <= HT_HOLDS_ITEMS) return read_vector(place, v, words);
        const Word same = uniform(place);
        HT_EACH_OF(k, ONE) words[k] = same;
    }

    // Calls `visit` with the number of each vector that `place` holds.
    template <class Visit>
    HT_INLINE void for_each_vector(Visit visit) const {
        HT_NO_UNROLL for (u32 v = 0; v < (holding(own.place()) == HT_HOLDS_ITEMS ? VECTORS : 1); ++v) visit(v);
    }

    HT_INLINE void write_vector(u32 v, const Word* words) const {
        write_words<ONE, PITCH>(machine.block, offset(own.place()) + v * VECTOR_PITCH, words);
    }

    // A row's one value has no room for more.
    HT_INLINE void write_result(u32 v, const Word* words) const {
        if (holding(own.place()) == HT_HOLDS_WORD) return write_words<1>(machine.block, offset(own.place()), words);
        write_vector(v, words);
    }

    // Calls `visit` with the `Constant` of the function, and a zero of its type.
    template <class Visit>
    HT_INLINE void for_function(Visit visit) const {
        jump<HT_FUNCTIONS * HT_VALUE_TYPES>(own.code(), [&](auto code) HT_INLINED {
            constexpr u32 F = decltype(code)::VALUE / HT_VALUE_TYPES, TYPE = decltype(code)::VALUE % HT_VALUE_TYPES;
            if constexpr (TYPE <= LAST_TYPE<Word> && F != HT_FN_WHERE) visit(Constant<F>(), TypeOf<Constant<TYPE>>());
        });
    }

    HT_INLINE void apply() const {
        for_each_vector([&](u32 v) HT_INLINED {
            Word a[ONE], b[ONE];
            read_any(own.other(), v, a);
            read_any(own.third(), v, b);
            const u32 count = holding(own.place()) == HT_HOLDS_WORD ? 1 : ONE;
            if (own.code() == HT_FN_WHERE * HT_VALUE_TYPES) {
                Word chosen[ONE];
                read_any(own.place(), v, chosen);
                compute<HT_FN_WHERE, i32, ONE, false, true>(chosen, b, b[0], count, [&](Word* condition) HT_INLINED {
                    HT_EACH_OF(k, ONE) condition[k] = a[k];
                });
                return write_result(v, chosen);
            }
#if HT_AMD
            // Each item that is carried across a jump costs AMD's compiler time and registers, so they go one by one.
            apply_in_turn<ONE, true>(a, b, count, [&](Word x, Word y) HT_INLINED {
                for_function([&](auto function, auto zero) HT_INLINED {
                    compute<decltype(function)::VALUE, decltype(zero), 1, false, true>(&x, &y, y, Constant<1>(),
                                                                                       nullptr);
                });
                return x;
            });
#else
            for_function([&](auto function, auto zero) HT_INLINED {
                compute<decltype(function)::VALUE, decltype(zero), ONE, false, true>(a, b, b[0], count, nullptr);
            });
#endif
            write_result(v, a);
        });
    }

    HT_INLINE void widen() const {
        choose<1, sizeof(Word) / 2, true>(own.detail(), [&](auto width) HT_INLINED {
            constexpr int WIDTH = decltype(width)::VALUE;
            for_each_vector([&](u32 v) HT_INLINED {
                const u32 from = offset(own.other()) + pitched<PITCH>(v * ONE * WIDTH);
                Word words[ONE];
                unpack(Vectors<WIDTH, 1>{{read_shared<WIDTH, ONE, PITCH>(machine.block, from)}}, own.number(), words);
                write_vector(v, words);
            });
        });
    }

    HT_INLINE void save() const { write_words<N, PITCH>(machine.block, offset(own.place()), thread.accumulator); }

    // Packs `values` as the thread's vector `v`.
    template <int WIDTH, class Type, class Format>
    HT_INLINE void pack_vector(const Word* values, u32 v, Type type, Format format) const {
        Vectors<WIDTH, 1> packed;
        pack(values, type, format, packed);
        write_shared<PITCH>(machine.block, offset(own.place()) + pitched<PITCH>(v * ONE * WIDTH), packed.at[0]);
    }

    HT_INLINE void pack_any() const {
        for_each_vector([&](u32 v) HT_INLINED {
            Word values[ONE];
            read_any(own.other(), v, values);
            choose<1, sizeof(Word), true>(own.detail(), [&](auto width) HT_INLINED {
                pack_vector<decltype(width)::VALUE>(values, v, own.type(), own.number());
            });
        });
    }

    HT_INLINE void take() const {
        // The other opcodes serve a machine that has them.
        if constexpr (VECTORS == 1) read_any(own.place(), 0, thread.accumulator);
    }

    // Vector by vector, a conversion needs few registers.
    template <u32 TYPE, int WIDTH, u32 FORMAT>
    HT_INLINE void pack_all() const {
        HT_EACH_OF(v, VECTORS)
            pack_vector<WIDTH>(thread.accumulator + v * ONE, v, Constant<TYPE>(), Constant<FORMAT>());
    }

    HT_INLINE void to_f32() const {
        HT_EACH_OF(k, N) thread.accumulator[k] = to_word(to_single<4>(from_word<i32>(thread.accumulator[k])));
    }

    HT_INLINE void take_bytes() const {
        const auto bytes = read_shared<1, N, PITCH>(machine.block, offset(own.place()));
        unpack(Vectors<1, VECTORS>::from(bytes), own.number(), thread.accumulator);
    }

    template <u32 F, u32 TYPE, bool IS_UNIFORM, int COUNT = N>
    HT_INLINE void compute_all([[maybe_unused]] Word* b, [[maybe_unused]] Word same,
                               [[maybe_unused]] int first = 0) const {
        using T = TypeOf<Constant<TYPE>>;
        if constexpr (!IS_LONG<F, T>) {
            compute<F, T, COUNT, IS_UNIFORM, false>(
                thread.accumulator + first, b, same, Constant<COUNT>(), [&](Word* words) HT_INLINED {
                    HT_EACH_OF(v, COUNT / ONE) read_vector(own.other(), first / ONE + v, words + v * ONE);
                });
        }
    }

    template <u32 F, u32 FORMAT>
    HT_INLINE void with_halves() const {
        Vectors<2, VECTORS> halves;
        HT_EACH_OF(v, VECTORS)
            halves.at[v] = read_shared<2, ONE>(machine.block, offset(own.place()) + holding(own.place()) * v * PITCH);
        Word b[N];
        unpack(halves, Constant<FORMAT>(), b);
        compute_all<F, HT_F32, false>(b, 0);
    }

    template <u32 NUMBER>
    HT_INLINE void with_uniform() const {
        constexpr u32 F = NUMBER / HT_NARROW_TYPES, TYPE = NUMBER % HT_NARROW_TYPES;
        if constexpr (F > HT_FN_EXP_OF_NONPOSITIVE && TYPE == HT_F32 && !IS_LONG<F, float>) {
            // Half of the items at a time: that halves the longest code, for one more instruction an item.
            HT_NO_UNROLL for (int half = 0; half < 2; ++half, rotate<N, N / 2>(thread.accumulator)) {
                compute_all<F, TYPE, true, N / 2>(nullptr, 0);
            }
        } else {
            compute_all<F, TYPE, true>(nullptr, IS_BINARY<F> ? uniform(own.place()) : 0);
        }
    }

    template <u32 NUMBER>
    HT_INLINE void with_words() const {
        HT_EACH_OF(v, VECTORS) {
            Word b[ONE];
            read_vector(own.place(), v, b);
            compute_all<NUMBER / HT_NARROW_TYPES, NUMBER % HT_NARROW_TYPES, false, ONE>(b, 0, v * ONE);
        }
    }
};

}  // namespace ht

#endif
