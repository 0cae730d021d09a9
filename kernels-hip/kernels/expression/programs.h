// A folded program is a type, so the compiler makes straight code of its steps and registers of its slots.
#ifndef HIP_TENSOR_EXPRESSION_PROGRAMS_H
#define HIP_TENSOR_EXPRESSION_PROGRAMS_H

#include "expression/position.h"

namespace ht {

// How many vectors take turns in an operand that is reached this way; 0 if they do not.
HT_INLINE constexpr u32 interleaved(u32 way) { return way == HT_REACH_PAIRS ? 2 : way == HT_REACH_TRIPLES ? 3 : 0; }

// An `HtStep` whose fields are constants.
template <u64 BYTES>
struct Step {
    static constexpr u32 ACTION = u8(BYTES), INDEX = u8(BYTES >> 8), EXTRA = u8(BYTES >> 16), WIDTH = u8(BYTES >> 24),
                         FORMAT = u8(BYTES >> 32), FUNCTION = u8(BYTES >> 40), TYPE = u8(BYTES >> 48),
                         SAVE = u8(BYTES >> 56);
    static constexpr bool IS_WIDE_LOAD = ACTION == HT_DO_LOAD && WIDTH > 2;
    static constexpr bool LOADS_WORDS = ACTION == HT_DO_LOAD && WIDTH == 4 && FUNCTION != HT_FN_TAKE;
};

template <u64... STEPS>
struct Steps {
    // Whether they hold a whole register for each item of an input, beside the accumulator.
    static constexpr bool LOADS_WORDS = (Step<STEPS>::LOADS_WORDS || ...);

    // Whether they load only narrow elements, and reduce only what they have just put in a slot, as a softmax does. The
    // slot and the accumulator can then share registers.
    HT_INLINE static constexpr bool is_lean() {
        bool holds = true, has_saved = false;
        ((holds &= Step<STEPS>::ACTION == HT_DO_REDUCE ? has_saved : !Step<STEPS>::IS_WIDE_LOAD,
          has_saved = Step<STEPS>::SAVE != HT_NO_SLOT),
         ...);
        return holds;
    }
};

template <u32 KIND, u32 SKIP, class Restoring, class Own>
struct Section;

// The RESTORING steps restore slots. Where they run, the section is needless for a row of which the row slot SKIP is
// true.
template <u32 KIND, u32 SKIP, u64... RESTORING, u64... OWN>
struct Section<KIND, SKIP, Steps<RESTORING...>, Steps<OWN...>> : Steps<RESTORING..., OWN...> {};

// The host writes out a program as this type.
template <int WORD_BYTES, u32 OPERANDS, u32 SLOTS, u32 ROW_SLOTS, class... Sections>
struct Program {
    // Left to itself nvcc takes 128, and half as many waves then hide each other's waits. Measured on an H200, these
    // are the fewest that spill little.
    HT_INLINE static constexpr int registers(u32 scope, bool is_along) {
        const bool is_plain = (scope & HT_SCOPE_PLAIN) == HT_SCOPE_PLAIN;
        if (scope & HT_SCOPE_LONG) return is_along ? 96 : 128;
        if (scope & HT_SCOPE_SHORT) return 64;
        if (SLOTS > 2 || (WORD_BYTES == 8 && OPERANDS > 3)) return 128;
        if (SLOTS == 2 || (!is_plain && OPERANDS > 3)) return 96;
        const bool is_lean = scope & HT_SCOPE_KNOWN && is_along && OPERANDS == 2 && (Sections::is_lean() && ...);
        const bool keeps_in_place = scope & HT_SCOPE_RESIDENT && (is_plain ? OPERANDS <= (is_along ? 4 : 3) : is_lean);
        return (SLOTS == 1 && !keeps_in_place) || (Sections::LOADS_WORDS || ...) ? 80 : 64;
    }

    // THREAD_ROWS is as in `HtExpressionHeader`, OWN_SCOPE is an `HtScope`, and WAYS has the way of each operand.
    template <u32 THREAD_ROWS, u32 OWN_SCOPE, u64 WAYS>
    struct Folded {
        using Word = Held<WORD_BYTES>;
        using Index = u32;
        static constexpr u32 SCOPE = OWN_SCOPE, ROWS = HELD_ROWS<THREAD_ROWS>;
        static constexpr int VECTORS = SCOPE & HT_SCOPE_SHORT  ? HT_SHORT_VECTORS
                                       : SCOPE & HT_SCOPE_LONG ? HT_LONG_VECTORS
                                                               : HT_THREAD_VECTORS;
        static constexpr int REGISTERS = registers(SCOPE, THREAD_ROWS != HT_ROWS_ACROSS);
        static constexpr bool IS_MAP = THREAD_ROWS == 0;

        // Operands for which there are no bits have `HT_WAY_PLAIN`.
        HT_INLINE static constexpr u32 way(u32 operand) {
            return HT_WAY_BITS * operand < 8 * sizeof WAYS ? (WAYS >> HT_WAY_BITS * operand) % (1 << HT_WAY_BITS) : 0;
        }

        // The vectors of a thread that has any, or 0 if that is not known.
        HT_INLINE static constexpr u32 full_vectors(u32 operand = 0) {
            if (!(SCOPE & HT_SCOPE_FULL) || operand == OPERANDS) return SCOPE & HT_SCOPE_FULL ? VECTORS : 0;
            return interleaved(way(operand)) ? interleaved(way(operand)) : full_vectors(operand + 1);
        }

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
