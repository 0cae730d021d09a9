// The functions of expressions, each defined once for every type that it takes.
#ifndef HIP_TENSOR_EXPRESSION_FUNCTIONS_H
#define HIP_TENSOR_EXPRESSION_FUNCTIONS_H

#include "maths.h"
#include "numbers.h"
#include "expression/constant.h"

namespace ht {

template <u32 TYPE>
struct ValueType;
// clang-format off
template <> struct ValueType<HT_I32> { using Type = i32; };
template <> struct ValueType<HT_F32> { using Type = float; };
template <> struct ValueType<HT_I64> { using Type = i64; };
template <> struct ValueType<HT_U64> { using Type = u64; };
template <> struct ValueType<HT_F64> { using Type = double; };
// clang-format on

template <class Tag>
using TypeOf = typename ValueType<Tag::VALUE>::Type;

// The last `HtValueType` that fits a machine's word.
template <class Word>
constexpr u32 LAST_TYPE = sizeof(Word) == 4 ? HT_F32 : HT_F64;

// A value lies in the low bytes of a word.
template <class T, class Word>
HT_INLINE T from_word(Word word) {
    return bit_cast<T>(Held<sizeof(T)>(word));
}

template <class T>
HT_INLINE Held<sizeof(T)> to_word(T value) {
    return bit_cast<Held<sizeof(T)>>(value);
}

HT_INLINE u32 to_word(bool value) { return value; }

// What a function gives for a type that it does not take. The host never asks for that.
struct Undefined {};

// Integers wrap, so their arithmetic is unsigned.
template <u32 F, class T>
HT_INLINE auto integer_function(T a, [[maybe_unused]] T b) {
    using Bits = Held<sizeof(T)>;
    [[maybe_unused]] constexpr Bits WIDTH = 8 * sizeof(T);
    [[maybe_unused]] constexpr bool IS_SIGNED = T(-1) < T(1);
    [[maybe_unused]] const Bits x = a, y = b;
    [[maybe_unused]] const bool is_negative = IS_SIGNED && x >> (WIDTH - 1), negates = IS_SIGNED && b == T(-1);
    // clang-format off
    if constexpr (F == HT_FN_ADD) return x + y;
    else if constexpr (F == HT_FN_SUB) return x - y;
    else if constexpr (F == HT_FN_MUL) return x * y;
    else if constexpr (F == HT_FN_DIV) return b == 0 ? Bits(0) : negates ? 0 - x : Bits(a / b);
    else if constexpr (F == HT_FN_REM) return b == 0 ? x : negates ? Bits(0) : Bits(a % b);
    else if constexpr (F == HT_FN_NEG) return 0 - x;
    else if constexpr (F == HT_FN_ABS) return is_negative ? 0 - x : x;
    else if constexpr (F == HT_FN_SIGN) return is_negative ? ~Bits(0) : Bits(x != 0);
    else if constexpr (F == HT_FN_AND) return x & y;
    else if constexpr (F == HT_FN_OR) return x | y;
    else if constexpr (F == HT_FN_XOR) return x ^ y;
    else if constexpr (F == HT_FN_NOT) return ~x;
    else if constexpr (F == HT_FN_SHL) return y < WIDTH ? x << y : Bits(0);
    else if constexpr (F == HT_FN_SHR) return IS_SIGNED || y < WIDTH ? Bits(a >> least(y, WIDTH - 1)) : Bits(0);
    else return Undefined();
    // clang-format on
}

template <u32 F, class T>
HT_INLINE auto real_function([[maybe_unused]] T a, [[maybe_unused]] T b) {
    // clang-format off
    if constexpr (F == HT_FN_ADD) return a + b;
    else if constexpr (F == HT_FN_SUB) return a - b;
    else if constexpr (F == HT_FN_MUL) return a * b;
    else if constexpr (F == HT_FN_DIV) return maths::div(a, b);
    else if constexpr (F == HT_FN_REM) return maths::rem(a, b);
    else if constexpr (F == HT_FN_POW) return maths::pow(a, b);
    else if constexpr (F == HT_FN_NEG) return -a;
    else if constexpr (F == HT_FN_ABS) return maths::abs(a);
    else if constexpr (F == HT_FN_SIGN) return a > 0 ? T(1) : a < 0 ? T(-1) : a;
    else if constexpr (F == HT_FN_FLOOR) return maths::floor(a);
    else if constexpr (F == HT_FN_CEIL) return maths::ceil(a);
    else if constexpr (F == HT_FN_TRUNC) return maths::trunc(a);
    else if constexpr (F == HT_FN_ROUND) return maths::round(a);
    else if constexpr (F == HT_FN_IS_NAN) return a != a;
    else if constexpr (F == HT_FN_IS_INF) return maths::abs(a) == T(as_float(INFINITY_BITS));
    else if constexpr (F == HT_FN_SQRT) return maths::sqrt(a);
    else if constexpr (F == HT_FN_RECIP) return maths::recip(a);
    else if constexpr (F == HT_FN_RSQRT) return maths::rsqrt(a);
    else if constexpr (F == HT_FN_EXP) return maths::exp(a);
    else if constexpr (F == HT_FN_EXP_OF_NONPOSITIVE) return maths::exp_of_nonpositive(a);
    else if constexpr (F == HT_FN_EXP2) return maths::exp2(a);
    else if constexpr (F == HT_FN_EXPM1) return maths::expm1(a);
    else if constexpr (F == HT_FN_LOG) return maths::log(a);
    else if constexpr (F == HT_FN_LOG2) return maths::log2(a);
    else if constexpr (F == HT_FN_LOG1P) return maths::log1p(a);
    else if constexpr (F == HT_FN_SIN) return maths::sin(a);
    else if constexpr (F == HT_FN_COS) return maths::cos(a);
    else if constexpr (F == HT_FN_TANH) return maths::tanh(a);
    else if constexpr (F == HT_FN_ERF) return maths::erf(a);
    else if constexpr (F == HT_FN_SIGMOID) return maths::sigmoid(a);
    else if constexpr (F == HT_FN_SILU) return maths::silu(a);
    else if constexpr (F == HT_FN_GELU) return maths::gelu(a);
    else if constexpr (F == HT_FN_GELU_TANH) return maths::gelu_tanh(a);
    else if constexpr (F == HT_FN_SOFTPLUS) return maths::softplus(a);
    else return Undefined();
    // clang-format on
}

// The `HtFunction` F. One of a single argument ignores `b`.
template <u32 F, class T>
HT_INLINE auto evaluate(T a, T b) {
    // clang-format off
    if constexpr (F == HT_FN_MINIMUM || F == HT_FN_MAXIMUM) return extreme<F == HT_FN_MAXIMUM>(a, b);
    else if constexpr (F == HT_FN_EQ) return a == b;
    else if constexpr (F == HT_FN_NE) return a != b;
    else if constexpr (F == HT_FN_LT) return a < b;
    else if constexpr (F == HT_FN_LE) return a <= b;
    else if constexpr (F == HT_FN_GT) return a > b;
    else if constexpr (F == HT_FN_GE) return a >= b;
    else if constexpr (IS_REAL<T>) return real_function<F>(a, b);
    else return integer_function<F>(a, b);
    // clang-format on
}

template <class Result>
constexpr bool IS_DEFINED = true;
template <>
inline constexpr bool IS_DEFINED<Undefined> = false;

// Whether a function's code is too long to be repeated for each item of a thread.
template <u32 F, class T>
constexpr bool IS_LONG = ((IS_REAL<T> ? HT_LONG_OF_F32 : HT_LONG_OF_I32) >> F & 1) ||
                         (sizeof(T) == 8 && (F == HT_FN_DIV || F >= HT_FN_SQRT));

// A CPU divides and takes roots in one instruction.
#if HT_CPU
constexpr bool HAS_SLOW_DIVISION = false;
#else
constexpr bool HAS_SLOW_DIVISION = true;
#endif

// Moves the first BY of N items to the end.
template <int N, int BY, class Word>
HT_INLINE void rotate(Word* items) {
    Word moved[N];
    HT_EACH_OF(k, N) moved[k] = items[(k + BY) % N];
    HT_EACH_OF(k, N) items[k] = moved[k];
}

template <u32 F>
constexpr bool IS_BINARY = F < HT_FN_NEG;

// `a[k] = compute(a[k], b[k])` in a real loop. Registers cannot be indexed, so the items take turns in the first.
template <int N, bool READS_B, class Word, class Compute>
HT_INLINE void apply_in_turn(Word* a, Word* b, u32 count, Compute compute) {
#if HT_CPU
    for (u32 k = 0; k < count; ++k) a[k] = compute(a[k], READS_B ? b[k] : 0);
#else
    HT_NO_UNROLL for (u32 first = 0; first < N; first += HT_VECTOR_ITEMS) {
        HT_NO_UNROLL for (u32 k = first; k < first + HT_VECTOR_ITEMS; ++k) {
            a[0] = compute(a[0], READS_B ? b[0] : 0);
            if (count == 1) return;
            rotate<HT_VECTOR_ITEMS, 1>(a);
            if (READS_B) rotate<HT_VECTOR_ITEMS, 1>(b);
        }
        rotate<N, HT_VECTOR_ITEMS>(a);
        if (READS_B) rotate<N, HT_VECTOR_ITEMS>(b);
    }
#endif
}

// Calls `apply` with each COUNT of the N f32s of `a` and `b`, and keeps what it leaves in the first.
template <int N, int COUNT = HT_VECTOR_ITEMS, class Word, class Apply>
HT_INLINE void apply_together(Word* a, const Word* b, Apply apply) {
    HT_EACH_OF(part, N / COUNT) {
        float x[COUNT], y[COUNT];
        const int first = part * COUNT;
        HT_EACH_OF(k, COUNT) x[k] = from_word<float>(a[first + k]), y[k] = from_word<float>(b[first + k]);
        apply(x, y);
        HT_EACH_OF(k, COUNT) a[first + k] = to_word(x[k]);
    }
}

// Divides N f32s by one. See `HT_COARSELY`.
template <int N, bool IS_COARSE, class Word>
HT_INLINE void divide_all(Word* a, Word same) {
    const maths::Divisor divisor(from_word<float>(same));
    const auto x = Values<float, N>::from([&](int k) HT_INLINED { return from_word<float>(a[k]); });
    if (divisor.are_quick<IS_COARSE>(x.at)) {
        HT_EACH_OF(k, N) a[k] = to_word(divisor.quick(x.at[k]));
    } else {
        apply_in_turn<N, false>(a, a, N, [&](Word word, Word) HT_INLINED -> Word {
            return to_word(from_word<float>(word) / divisor.divisor);
        });
    }
}

// `a[k] = F(a[k], b[k])` for at least the first `count` of N items. If IS_UNIFORM, `same` stands for each of `b`.
// IS_COMPACT asks for short code rather than fast.
template <u32 F, class T, int N, bool IS_UNIFORM, bool IS_COMPACT, class Word, class Count>
HT_INLINE void apply(Word* a, Word* b, Word same, [[maybe_unused]] Count count) {
    constexpr bool READS_B = IS_BINARY<F> && !IS_UNIFORM;
    [[maybe_unused]] const auto compute = [&](Word x, Word y) HT_INLINED -> Word {
        return to_word(evaluate<F>(from_word<T>(x), from_word<T>(READS_B ? y : same)));
    };
    if constexpr (VALUE_OF<Count> == 1) {
        a[0] = compute(a[0], READS_B ? b[0] : 0);
    } else if constexpr (IS_LONG<F, T> || (IS_COMPACT && (F == HT_FN_DIV || F >= HT_FN_SQRT))) {
        apply_in_turn<N, READS_B>(a, b, count, compute);
    } else if constexpr (HAS_SLOW_DIVISION && F == HT_FN_SQRT) {
        // This and the divisions check for rare arguments, which costs less for several at once.
        apply_together<N>(a, a, [](auto& x, auto&) HT_INLINED { maths::sqrt_each(x); });
    } else if constexpr (HAS_SLOW_DIVISION && F == HT_FN_DIV && IS_UNIFORM) {
        divide_all<N, false>(a, same);
    } else if constexpr (HAS_SLOW_DIVISION && F == HT_FN_DIV) {
        apply_together<N, HT_VECTOR_ITEMS / 2>(a, b, [](auto& x, auto& y) HT_INLINED { maths::div_each(x, y); });
    } else {
        HT_EACH_OF(k, N) a[k] = compute(a[k], READS_B ? b[k] : 0);
    }
}

// The same for any `HtFunction`. `read_condition` fills an array for `HT_FN_WHERE`.
template <u32 F, class T, int N, bool IS_UNIFORM, bool IS_COMPACT, class Word, class Count, class Read>
HT_INLINE void compute([[maybe_unused]] Word* a, [[maybe_unused]] Word* b, [[maybe_unused]] Word same,
                       [[maybe_unused]] Count count, [[maybe_unused]] Read read_condition) {
    if constexpr (IS_DEFINED<decltype(evaluate<F>(T(), T()))>) {
        apply<F, T, N, IS_UNIFORM, IS_COMPACT>(a, b, same, count);
    } else if constexpr (F == HT_FN_TAKE) {
        HT_EACH_OF(k, N) a[k] = IS_UNIFORM ? same : b[k];
    } else if constexpr (F == HT_FN_WHERE && !IS_REAL<T> && sizeof(T) == 4) {
        // It only moves words, so the host gives it one type.
        Word condition[N];
        read_condition(condition);
        HT_EACH_OF(k, N) a[k] = u32(condition[k]) ? a[k] : IS_UNIFORM ? same : b[k];
    }
}

}  // namespace ht

#endif
