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

template <class T>
constexpr bool IS_REAL = T(0.5) != 0;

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

// Of floats: NaN if either is, and -0 is below +0.
template <bool IS_MAX, class T>
HT_INLINE T extreme(T a, T b) {
    if constexpr (!IS_REAL<T>) return IS_MAX ? greatest(a, b) : least(a, b);
#if HT_NATIVE_EXTREMES
    if constexpr (IS_REAL<T> && sizeof(T) == 4) return IS_MAX ? native_maximum(a, b) : native_minimum(a, b);
#endif
    // Equal numbers differ at most in the sign of zero.
    const auto x = to_word(a), y = to_word(b);
    const bool takes_a = (IS_MAX ? a > b : a < b) || a != a;
    return bit_cast<T>(a == b ? (IS_MAX ? x & y : x | y) : takes_a ? x : y);
}

// See HT_FN_ARGMAX_KEY.
template <bool IS_MAX, class T>
HT_INLINE u64 ranking_key(T x, u32 index) {
    u32 rank = to_word(x) ^ SIGN_BIT;
    if constexpr (IS_REAL<T>) {
        // Adding zero turns -0 into +0. Negative floats count downwards.
        const u32 bits = to_word(x + 0.0f);
        rank = bits ^ (u32(i32(bits) >> 31) | SIGN_BIT);
    }
    return u64(x != x ? ~0u : IS_MAX ? rank : ~rank) << 32 | ~index;
}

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
    else if constexpr (F == HT_FN_SHR) return y < WIDTH ? Bits(a >> y) : Bits(0) - is_negative;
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
    constexpr bool IS_KEY = F == HT_FN_ARGMAX_KEY || F == HT_FN_ARGMIN_KEY;
    // clang-format off
    if constexpr (F == HT_FN_MINIMUM || F == HT_FN_MAXIMUM) return extreme<F == HT_FN_MAXIMUM>(a, b);
    else if constexpr (F == HT_FN_EQ) return a == b;
    else if constexpr (F == HT_FN_NE) return a != b;
    else if constexpr (F == HT_FN_LT) return a < b;
    else if constexpr (F == HT_FN_LE) return a <= b;
    else if constexpr (F == HT_FN_GT) return a > b;
    else if constexpr (F == HT_FN_GE) return a >= b;
    else if constexpr (IS_KEY && sizeof(T) == 4) return ranking_key<F == HT_FN_ARGMAX_KEY>(a, to_word(b));
    else if constexpr (IS_REAL<T>) return real_function<F>(a, b);
    else return integer_function<F>(a, b);
    // clang-format on
}

template <class Result, class Word>
constexpr bool FITS = sizeof(Result) <= sizeof(Word);
template <class Word>
constexpr bool FITS<Undefined, Word> = false;

// Whether a function's code is too long to be repeated for each item of a thread.
template <u32 F, class T>
constexpr bool IS_LONG = F == HT_FN_REM || F == HT_FN_POW || F == HT_FN_SIN || F == HT_FN_COS ||
                         (F == HT_FN_DIV && !(IS_REAL<T> && sizeof(T) == 4)) || (F >= HT_FN_SQRT && sizeof(T) == 8);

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

// `a[k] = compute(a[k], b[k])` in a real loop. Registers cannot be indexed, so the items take turns in the first.
template <int N, bool IS_BINARY, class Word, class Compute>
HT_INLINE void apply_in_turn(Word* a, Word* b, u32 count, Compute compute) {
#if HT_CPU
    for (u32 k = 0; k < count; ++k) a[k] = compute(a[k], b[k]);
#else
    HT_NO_UNROLL for (u32 first = 0; first < N; first += HT_VECTOR_ITEMS) {
        HT_NO_UNROLL for (u32 k = first; k < first + HT_VECTOR_ITEMS; ++k) {
            if (k < count) a[0] = compute(a[0], b[0]);
            rotate<HT_VECTOR_ITEMS, 1>(a);
            if (IS_BINARY) rotate<HT_VECTOR_ITEMS, 1>(b);
        }
        rotate<N, HT_VECTOR_ITEMS>(a);
        if (IS_BINARY) rotate<N, HT_VECTOR_ITEMS>(b);
    }
#endif
}

// Calls `apply` with each vector of the first `count` of N f32s of `a` and `b`, and keeps what it leaves in the first.
template <int N, class Word, class Apply>
HT_INLINE void apply_by_vectors(Word* a, const Word* b, u32 count, Apply apply) {
    constexpr int STRETCH = HT_VECTOR_ITEMS;
    HT_EACH_OF(part, N / STRETCH) {
        if (u32(part * STRETCH) >= count) return;
        float x[STRETCH], y[STRETCH];
        HT_EACH_OF(k, STRETCH) x[k] = from_word<float>(a[part * STRETCH + k]), y[k] = from_word<float>(b[part * STRETCH + k]);
        apply(x, y);
        HT_EACH_OF(k, STRETCH) a[part * STRETCH + k] = to_word(x[k]);
    }
}

template <u32 F, class T, int N, class Word>
HT_INLINE void apply(Word* a, Word* b, u32 count, [[maybe_unused]] bool is_b_uniform) {
    constexpr bool IS_BINARY = F < HT_FN_NEG;
    const auto compute = [](Word x, Word y) HT_INLINED -> Word {
        return to_word(evaluate<F>(from_word<T>(x), from_word<T>(y)));
    };
    if constexpr (IS_LONG<F, T>) {
        apply_in_turn<N, IS_BINARY>(a, IS_BINARY ? b : a, count, compute);
    } else if constexpr (HAS_SLOW_DIVISION && (F == HT_FN_DIV || F == HT_FN_SQRT)) {
        // Each of these checks for rare arguments, which costs less for several at once.
        if (count == 1) {
            a[0] = compute(a[0], IS_BINARY ? b[0] : 0);
        } else if (F == HT_FN_SQRT) {
            apply_by_vectors<N>(a, a, count, [](auto& x, auto&) HT_INLINED { maths::sqrt_each(x); });
        } else if (is_b_uniform) {
            const maths::Divisor<float> divisor(from_word<float>(b[0]));
            apply_by_vectors<N>(a, a, count, [&](auto& x, auto&) HT_INLINED { divisor.divide(x); });
        } else {
            apply_by_vectors<N>(a, b, count, [](auto& x, auto& y) HT_INLINED { maths::div_each(x, y); });
        }
    } else {
        for_items<N>(count, [&](int k) HT_INLINED { a[k] = compute(a[k], IS_BINARY ? b[k] : 0); });
    }
}

// `a[k] = function(a[k], b[k])` for the first `count` of N items. `is_b_uniform` says that all of `b` are equal.
template <int N, class Word, class Function, class Type>
HT_INLINE void apply_function(Function function, Type type, Word* a, Word* b, u32 count, bool is_b_uniform) {
    choose<HT_FN_ADD, HT_FUNCTIONS - 1>(function, [&](auto chosen) HT_INLINED {
        using Chosen = decltype(chosen);
        choose<0, LAST_TYPE<Word>>(type, [&](auto tag) HT_INLINED {
            using T = TypeOf<decltype(tag)>;
            if constexpr (FITS<decltype(evaluate<Chosen::VALUE>(T(), T())), Word>) {
                apply<Chosen::VALUE, T, N>(a, b, count, is_b_uniform);
            }
        });
    });
}

}  // namespace ht

#endif
