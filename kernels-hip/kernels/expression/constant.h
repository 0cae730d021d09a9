// Numbers that are known either at compile time or at run time, so that one source serves both.
#ifndef HIP_TENSOR_EXPRESSION_CONSTANT_H
#define HIP_TENSOR_EXPRESSION_CONSTANT_H

#include "integers.h"
#include "expression/arguments.h"

namespace ht {

template <u32 NUMBER>
struct Constant {
    static constexpr u32 VALUE = NUMBER;
    HT_INLINE constexpr operator u32() const { return NUMBER; }
};

// Calls `visit` with the `Constant` that `number` equals, which is one of the powers of two, or else one of all
// the numbers, from FIRST to LAST. A number that is a `Constant` already compiles no other case.
template <u32 FIRST, u32 LAST, bool POWERS = false, class Visit>
HT_INLINE void choose(u32 number, Visit visit) {
    if constexpr (FIRST == LAST) {
        visit(Constant<FIRST>());
    } else {
        constexpr u32 UPPER = POWERS ? LAST : (FIRST + LAST + 1) / 2;
        if (number >= UPPER) return choose<UPPER, LAST, POWERS>(number, visit);
        choose<FIRST, POWERS ? UPPER / 2 : UPPER - 1, POWERS>(number, visit);
    }
}

template <u32 FIRST, u32 LAST, bool POWERS = false, u32 NUMBER, class Visit>
HT_INLINE void choose(Constant<NUMBER> number, [[maybe_unused]] Visit visit) {
    if constexpr (FIRST <= NUMBER && NUMBER <= LAST) visit(number);
}

// Calls `visit(k)` for the first `count` of N items, where `count` is 1, a vector's worth, or N.
template <int N, class Visit>
HT_INLINE void for_items([[maybe_unused]] u32 count, Visit visit) {
#if HT_CPU
    // The host's compiler makes vector instructions of a plain loop.
    for (int k = 0; k < N; ++k) visit(k);
#else
    visit(0);
    if (count == 1) return;
    HT_EACH_OF(k, HT_VECTOR_ITEMS - 1) visit(1 + k);
    if (count == HT_VECTOR_ITEMS) return;
    HT_EACH_OF(k, N - HT_VECTOR_ITEMS) visit(HT_VECTOR_ITEMS + k);
#endif
}

}  // namespace ht

#endif
