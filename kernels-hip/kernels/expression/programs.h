// The two forms of a program. An interpreted one is read from the kernel's arguments, and keeps its slots in shared
// memory, which can be indexed. A folded one is a type, so the compiler makes straight code of its steps and
// registers of its slots. Both run the same code, and so give the same bits.
#ifndef HIP_TENSOR_EXPRESSION_PROGRAMS_H
#define HIP_TENSOR_EXPRESSION_PROGRAMS_H

#include "expression/constant.h"
#include "expression/threads.h"

namespace ht {

// An `HtStep` in whole registers.
struct UnpackedStep {
    u32 action, index, extra, width, format, function, type, save;

    HT_INLINE explicit UnpackedStep(u64 step)
        : action(u8(step)),
          index(u8(step >> 8)),
          extra(u8(step >> 16)),
          width(u8(step >> 24)),
          format(u8(step >> 32)),
          function(u8(step >> 40)),
          type(u8(step >> 48)),
          save(u8(step >> 56)) {}

    HT_INLINE UnpackedStep with_action(u32 own) const {
        UnpackedStep step = *this;
        step.action = own;
        return step;
    }
};

// A machine whose word has 32 bits takes only programs whose values and elements do. The wide one takes any. A LEAN one
// takes no reduction, nor any function that `IS_LONG`, and so needs fewer registers and branches.
template <class MachineWord, class KernelArguments, bool LEAN = false>
struct Interpreted {
    using Arguments = KernelArguments;
    using Word = MachineWord;
    using Index = Word;
    static constexpr int VECTORS = sizeof(Word) == 4 ? HT_THREAD_VECTORS : 1;
    static constexpr bool IS_PLAIN = false, IS_RESIDENT = false, IS_MAP = LEAN, IS_STAGED = VECTORS > 1;

    const HtExpressionHeader& header;
    const u64* words;

    HT_INLINE auto thread_rows() const {
        if constexpr (LEAN) {
            return Constant<0>();
        } else {
            return header.thread_rows;
        }
    }

    HT_INLINE u32 operands() const { return header.operands; }

    struct Section {
        const HtSection& own;
        const u64* steps;

        HT_INLINE auto kind() const {
            if constexpr (LEAN) {
                return Constant<HT_ON_ITEMS>();
            } else {
                return own.kind;
            }
        }

        template <class Visit>
        HT_INLINE void for_each_step(bool, Visit visit) const {
            HT_NO_UNROLL for (u32 number = own.begin; number < own.end; ++number) visit(UnpackedStep(steps[number]));
        }
    };

    template <class Visit>
    HT_INLINE void for_each_section(Visit visit) const {
        const HtSection* sections = reinterpret_cast<const HtSection*>(words + header.first_section);
        HT_NO_UNROLL for (u32 number = 0; number < (LEAN ? 1 : header.sections); ++number) {
            visit(number, Section{sections[number], words + header.first_step});
        }
    }

    // A slot has COUNT words: one for each item, or in a row slot one for each row.
    struct Slots {
        template <int COUNT>
        HT_INLINE static u32 offset(u32 frame, u32 slot) {
            return frame + slot * COUNT * sizeof(Word);
        }

        template <int COUNT, bool IS_ROW>
        HT_INLINE void read(const Block& block, u32 frame, u32 slot, Word* words) const {
            read_words<COUNT>(block, offset<COUNT>(frame, slot), words);
        }

        template <int COUNT, bool IS_ROW>
        HT_INLINE void write(const Block& block, u32 frame, u32 slot, const Word* words) {
            write_words<COUNT>(block, offset<COUNT>(frame, slot), words);
        }

        HT_INLINE void forget_items() {}
    };
};

// An `HtStep` whose fields are constants.
template <u64 BYTES>
struct Step {
    template <int BYTE>
    using Field = Constant<(BYTES >> 8 * BYTE & 0xff)>;
    Field<0> action;
    Field<1> index;
    Field<2> extra;
    Field<3> width;
    Field<4> format;
    Field<5> function;
    Field<6> type;
    Field<7> save;
    static constexpr bool LOADS_WORDS =
        Field<0>::VALUE == HT_DO_LOAD && Field<3>::VALUE == 4 && Field<5>::VALUE != HT_FN_TAKE;
};

// The first RESTORING of its steps restore slots.
template <u32 KIND, u32 RESTORING, u64... STEPS>
struct Section {
    // Whether it holds a whole register for each item of an input, beside the accumulator.
    static constexpr bool LOADS_WORDS = (Step<STEPS>::LOADS_WORDS || ...);

    HT_INLINE Constant<KIND> kind() const { return {}; }

    template <class Visit>
    HT_INLINE void for_each_step([[maybe_unused]] bool restores, [[maybe_unused]] Visit visit) const {
        if constexpr (RESTORING > 0) {
            if (restores) for_range<0, RESTORING>(visit);
        }
        for_range<RESTORING, sizeof...(STEPS)>(visit);
    }

    template <u32 BEGIN, u32 END, class Visit>
    HT_INLINE static void for_range([[maybe_unused]] Visit visit) {
        if constexpr (BEGIN < END) {
            constexpr u64 ALL[] = {STEPS...};
            visit(Step<ALL[BEGIN]>());
            for_range<BEGIN + 1, END>(visit);
        }
    }
};

// The host writes out a program as this type.
template <int WORD_BYTES, u32 OPERANDS, u32 SLOTS, u32 ROW_SLOTS, class... Sections>
struct Program {
    // THREAD_ROWS is as in `HtExpressionHeader`.
    template <u32 THREAD_ROWS, HtScope SCOPE>
    struct Folded {
        using Arguments = HtExpression;
        using Word = Held<WORD_BYTES>;
        using Index = u32;
        static constexpr int VECTORS = HT_THREAD_VECTORS;
        static constexpr bool IS_PLAIN = SCOPE >= HT_SCOPE_PLAIN, IS_RESIDENT = SCOPE == HT_SCOPE_RESIDENT;
        static constexpr bool IS_MAP = THREAD_ROWS == 0, IS_STAGED = false;
        // Left to itself nvcc takes 128, and half as many waves then hide each other's waits. Measured on an H200,
        // these are the fewest that spill little.
        static constexpr int REGISTERS = SLOTS > 2 || (WORD_BYTES == 8 && OPERANDS > 3)                   ? 128
                                         : SLOTS == 2 || (!IS_PLAIN && OPERANDS > 3)                      ? 96
                                         : (SLOTS == 1 && !IS_RESIDENT) || (Sections::LOADS_WORDS || ...) ? 80
                                                                                                          : 64;

        const HtExpressionHeader& header;
        const u64* words;

        HT_INLINE Constant<THREAD_ROWS> thread_rows() const { return {}; }

        HT_INLINE u32 operands() const { return OPERANDS; }

        template <class Visit>
        HT_INLINE void for_each_section(Visit visit) const {
            u32 number = 0;
            (visit(number++, Sections()), ...);
        }

        struct Slots {
            // An array cannot be empty.
            Word items[SLOTS + 1][VECTORS * HT_VECTOR_ITEMS];
            Word rows[ROW_SLOTS + 1][HT_VECTOR_ITEMS];

            template <int COUNT, bool IS_ROW>
            HT_INLINE void read(const Block&, u32, u32 slot, Word* words) const {
                HT_EACH_OF(k, COUNT) words[k] = IS_ROW ? rows[slot][k] : items[slot][k];
            }

            template <int COUNT, bool IS_ROW>
            HT_INLINE void write(const Block&, u32, u32 slot, const Word* words) {
                HT_EACH_OF(k, COUNT) (IS_ROW ? rows[slot][k] : items[slot][k]) = words[k];
            }

            // An iteration needs nothing of the one before. The compiler cannot know, and would keep the registers.
            HT_INLINE void forget_items() {
                HT_EACH_OF(slot, int(SLOTS))
                    HT_EACH_OF(k, VECTORS * HT_VECTOR_ITEMS) items[slot][k] = 0;
            }
        };
    };
};

}  // namespace ht

#endif
