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

template <class Number>
constexpr bool IS_CONSTANT = false;
template <u32 NUMBER>
constexpr bool IS_CONSTANT<Constant<NUMBER>> = true;
template <class Number>
constexpr bool IS_CONSTANT<const Number> = IS_CONSTANT<Number>;
template <class Number>
constexpr bool IS_CONSTANT<Number&> = IS_CONSTANT<Number>;
// 0 for a number that is not a `Constant`.
template <class Number>
constexpr u32 VALUE_OF = 0;
template <u32 NUMBER>
constexpr u32 VALUE_OF<Constant<NUMBER>> = NUMBER;
template <class Number>
constexpr u32 VALUE_OF<const Number> = VALUE_OF<Number>;
template <class Number>
constexpr u32 VALUE_OF<Number&> = VALUE_OF<Number>;

// `if (number test)`, as in `HT_IF(step.action, == HT_DO_LOAD)`. For a `Constant` that fails the test, the statement
// is not even instantiated. The optimiser would drop it too, but compiling would take several times as long.
#define HT_IF(number, test) \
    HT_ELSE(number, test)   \
        if (u32(number) test)
// The last of several cases, each of which returns. Only a `Constant` needs the test.
#define HT_ELSE(number, test) if constexpr (!IS_CONSTANT<decltype(number)> || bool(VALUE_OF<decltype(number)> test))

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

// The same number, hidden anew each time. A compiler would otherwise work out all that follows from it before an
// interpreter's loop, and keep that in registers throughout.
HT_INLINE u32 afresh(u32 number) {
#if HT_AMD
    asm volatile("" : "+v"(number));
#elif HT_NVIDIA
    asm volatile("" : "+r"(number));
#endif
    return number;
}

// Has `words` computed within one branch of a `choose`. Otherwise nvcc would do the last step after the branches meet,
// and so hold all its operands in registers at once.
template <u32 BRANCH, int N, class Word>
HT_INLINE void keep_apart([[maybe_unused]] Word* words) {
#if HT_NVIDIA
    if constexpr (sizeof(Word) == 4)
        HT_EACH_OF(k, N) asm volatile("// %0 %1" : "+r"(words[k]) : "n"(BRANCH));
#endif
}

#if HT_AMD
// Inlining by force comes before unrolling, whose time for each loop grows with the size of the function. So a case
// is not forced: its loops are unrolled apart, and it is then inlined because it has one caller. Clang 15 takes minutes
// over the result, so there the cases stay calls, and the items stay in scratch memory.
template <u32 CASE, class Visit>
#if __clang_major__ < 16
__attribute__((noinline))
#endif
__attribute__((device)) static inline void run_case(const Visit& visit) {
    visit(Constant<CASE>());
}

// As the `jump` below, among the SPAN numbers from FIRST. AMD's compiler makes no jump tables. It turns a `switch`
// into a chain of branches that each carry all the items, and for 32-lane waves takes minutes over that. It leaves
// an `if` with no `else` alone, so this is a tree of those, four at each level.
template <u32 COUNT, u32 FIRST = 0, u32 SPAN = 256, class Visit>
HT_INLINE bool jump(u32 number, const Visit& visit) {
    static_assert(COUNT <= 256, "add a level");
    if constexpr (SPAN == 1) {
        run_case<FIRST>(visit);
    } else {
        constexpr u32 PART = SPAN / 4;
        const auto try_part = [&](auto part) HT_INLINED {
            constexpr u32 INDEX = decltype(part)::VALUE;
            if constexpr (FIRST + INDEX * PART < COUNT) {
                // Hidden anew for each test, or the compiler would see that they exclude each other.
                u32 hidden = __builtin_amdgcn_readfirstlane(number / PART % 4);
                asm volatile("" : "+s"(hidden));
                if (hidden == INDEX) jump<COUNT, FIRST + INDEX * PART, PART>(number, visit);
            }
        };
        try_part(Constant<0>()), try_part(Constant<1>()), try_part(Constant<2>()), try_part(Constant<3>());
    }
    return number < COUNT;
}
#else
// The host's compiler takes far longer over one large function than over many small ones.
template <u32 CASE, class Visit>
#if HT_CPU
__attribute__((noinline))
#else
HT_INLINE
#endif
void run_case(const Visit& visit) {
    visit(Constant<CASE>());
}

#define HT_CASE(n)                                                \
    case n:                                                       \
        if constexpr (n < COUNT) return run_case<n>(visit), true; \
        break;
#define HT_CASES_4(n) HT_CASE(n) HT_CASE(n + 1) HT_CASE(n + 2) HT_CASE(n + 3)
#define HT_CASES_16(n) HT_CASES_4(n) HT_CASES_4(n + 4) HT_CASES_4(n + 8) HT_CASES_4(n + 12)
#define HT_CASES_64(n) HT_CASES_16(n) HT_CASES_16(n + 16) HT_CASES_16(n + 32) HT_CASES_16(n + 48)

// As `choose`, for one of many numbers. Returns whether it is below COUNT, and so was visited. It is a `switch`, so
// that a compiler can make a jump table of it.
template <u32 COUNT, class Visit>
HT_INLINE bool jump(u32 number, Visit visit) {
    static_assert(COUNT <= 256, "add cases");
    switch (number) { HT_CASES_64(0) HT_CASES_64(64) HT_CASES_64(128) HT_CASES_64(192) }
    return false;
}
#endif

// Calls `visit`. In an interpreter, this has AMD's compiler unroll its loops apart, as `run_case` explains.
template <class Visit>
HT_INLINE void apart(Visit visit) {
#if HT_CPU || (HT_AMD && __clang_major__ >= 16)
    run_case<0>([&](auto) HT_INLINED { visit(); });
#else
    visit();
#endif
}

}  // namespace ht

#endif
