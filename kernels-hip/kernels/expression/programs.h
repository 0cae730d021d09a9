// A folded program is a type, so the compiler makes straight code of its steps and registers of its slots.
#ifndef HIP_TENSOR_EXPRESSION_PROGRAMS_H
#define HIP_TENSOR_EXPRESSION_PROGRAMS_H

#include "expression/constant.h"
#include "expression/threads.h"

namespace ht {

// An `HtStep` whose fields are constants.
template <u64 BYTES>
struct Step {
    static constexpr u32 ACTION = u8(BYTES), INDEX = u8(BYTES >> 8), EXTRA = u8(BYTES >> 16), WIDTH = u8(BYTES >> 24),
                         FORMAT = u8(BYTES >> 32), FUNCTION = u8(BYTES >> 40), TYPE = u8(BYTES >> 48),
                         SAVE = u8(BYTES >> 56);
    static constexpr bool LOADS_WORDS = ACTION == HT_DO_LOAD && WIDTH == 4 && FUNCTION != HT_FN_TAKE;
};

// The first RESTORING of its steps restore slots.
template <u32 OWN_KIND, u32 RESTORING, u64... STEPS>
struct Section {
    // Whether it holds a whole register for each item of an input, beside the accumulator.
    static constexpr bool LOADS_WORDS = (Step<STEPS>::LOADS_WORDS || ...);

    static constexpr u32 KIND = OWN_KIND;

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
    // Left to itself nvcc takes 128, and half as many waves then hide each other's waits. Measured on an H200, these
    // are the fewest that spill little.
    HT_INLINE static constexpr int registers(bool is_plain, bool is_resident, bool is_short) {
        if (is_short) return SLOTS > 2 ? 80 : 64;
        if (SLOTS > 2 || (WORD_BYTES == 8 && OPERANDS > 3)) return 128;
        if (SLOTS == 2 || (!is_plain && OPERANDS > 3)) return 96;
        return (SLOTS == 1 && !(is_resident && is_plain)) || (Sections::LOADS_WORDS || ...) ? 80 : 64;
    }

    // THREAD_ROWS is as in `HtExpressionHeader`, and SCOPE is an `HtScope`.
    template <u32 THREAD_ROWS, u32 SCOPE>
    struct Folded {
        using Word = Held<WORD_BYTES>;
        using Index = u32;
        static constexpr int VECTORS = SCOPE & HT_SCOPE_SHORT ? HT_SHORT_VECTORS : HT_THREAD_VECTORS;
        static constexpr u32 ROWS = THREAD_ROWS;
        static constexpr bool IS_PLAIN = SCOPE & HT_SCOPE_PLAIN, IS_RESIDENT = SCOPE & HT_SCOPE_RESIDENT;
        static constexpr bool IS_MAP = THREAD_ROWS == 0, IS_RESTORING = SCOPE & HT_SCOPE_RESTORING;
        static constexpr int REGISTERS = registers(IS_PLAIN, IS_RESIDENT, VECTORS < HT_THREAD_VECTORS);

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

            template <int ROWS>
            HT_INLINE void read_rows(const Block&, u32 slot, Word* words) const {
                HT_EACH_OF(k, ROWS) words[k] = rows[slot][k];
            }

            template <int ROWS>
            HT_INLINE void write_rows(const Block&, u32 slot, const Word* words) {
                HT_EACH_OF(k, ROWS) rows[slot][k] = words[k];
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
