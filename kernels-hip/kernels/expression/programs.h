// The two forms of a program. An interpreted one is read from the kernel's arguments, and keeps its slots in shared
// memory, which can be indexed. A folded one is a type, so the compiler makes straight code of its steps and
// registers of its slots. Both run the same code, in expression.hip, and so give the same bits.
#ifndef HIP_TENSOR_EXPRESSION_PROGRAMS_H
#define HIP_TENSOR_EXPRESSION_PROGRAMS_H

#include "items.h"
#include "expression/constant.h"

namespace ht {

// Copies 1, 8 or more words between registers and a thread's frame, 16 bytes at a time where there are enough.
template <int COUNT, class Word>
HT_INLINE void read_frame(const Block& block, u32 offset, Word* words) {
    using Packed = Items<sizeof(Word), COUNT>;
    const Packed packed = Packed::load(offset, [&](u32 at) HT_INLINED { return block.shared<Stored<Packed::ACCESS>>(at); });
    HT_EACH_OF(k, COUNT) words[k] = packed.get(k);
}

template <int COUNT, class Word>
HT_INLINE void write_frame(const Block& block, u32 offset, const Word* words) {
    using Packed = Items<sizeof(Word), COUNT>;
    const Packed packed = Packed::from([&](int k) HT_INLINED { return words[k]; });
    HT_EACH_OF(k, Packed::BYTES / Packed::ACCESS) {
        block.shared<Stored<Packed::ACCESS>>(offset + k * Packed::ACCESS) = packed.template get<Packed::ACCESS>(k);
    }
}

// A machine whose word has 32 bits takes only programs whose values and elements do. The wide one takes any.
template <class MachineWord, class KernelArguments>
struct Interpreted {
    using Arguments = KernelArguments;
    using Word = MachineWord;
    using Index = Word;
    static constexpr int VECTORS = sizeof(Word) == 4 ? HT_THREAD_VECTORS : 1;
    // Row steps run the same code as the others, which stops after their few items.
    static constexpr int ROW_VECTORS = VECTORS;
    static constexpr bool IS_PLAIN = false;

    const HtExpressionHeader& header;
    const u64* words;

    HT_INLINE u32 row_items() const { return header.row_items; }

    HT_INLINE u32 operands() const { return header.operands; }

    struct Section {
        HtSection steps;
        const u64* words;

        HT_INLINE u32 kind() const { return steps.kind; }

        template <class Visit>
        HT_INLINE void for_each_step(bool restores, Visit visit) const {
            HT_NO_UNROLL for (u32 number = restores ? steps.restore : steps.begin; number < steps.end; ++number) {
                visit(bit_cast<HtStep>(words[number]));
            }
        }
    };

    template <class Visit>
    HT_INLINE void for_each_section(Visit visit) const {
        HT_NO_UNROLL for (u32 number = 0; number < header.sections; ++number) {
            visit(number, Section{bit_cast<HtSection>(words[header.first_section + number]), words + header.first_step});
        }
    }

    // COUNT tells the kinds of slot apart: a row slot has 1 or 8 words.
    struct Slots {
        template <int COUNT>
        HT_INLINE static u32 offset(u32 frame, u32 slot) {
            return frame + slot * COUNT * sizeof(Word);
        }

        template <int COUNT, bool IS_ROW>
        HT_INLINE void read(const Block& block, u32 frame, u32 slot, Word* words) const {
            read_frame<COUNT>(block, offset<COUNT>(frame, slot), words);
        }

        template <int COUNT, bool IS_ROW>
        HT_INLINE void write(const Block& block, u32 frame, u32 slot, const Word* words) {
            write_frame<COUNT>(block, offset<COUNT>(frame, slot), words);
        }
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
};

// The first RESTORING of its steps restore slots.
template <u32 KIND, u32 RESTORING, u64... STEPS>
struct Section {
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
    // ROW_ITEMS is as in `HtExpressionHeader`. PLAIN leaves out the code for operands that are not aligned.
    template <u32 ROW_ITEMS, bool PLAIN>
    struct Folded {
        using Arguments = HtExpression;
        using Word = Held<WORD_BYTES>;
        using Index = u32;
        static constexpr int VECTORS = HT_THREAD_VECTORS, ROW_VECTORS = 1;
        static constexpr bool IS_PLAIN = PLAIN;

        const HtExpressionHeader& header;
        const u64* words;

        HT_INLINE Constant<ROW_ITEMS> row_items() const { return {}; }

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
        };
    };
};

}  // namespace ht

#endif
