// Between the values of an expression and the element types, by the rules of a cast.
#ifndef HIP_TENSOR_EXPRESSION_CONVERSIONS_H
#define HIP_TENSOR_EXPRESSION_CONVERSIONS_H

#include "expression/functions.h"

namespace ht {

template <int WIDTH>
using Vector = Items<WIDTH, HT_VECTOR_ITEMS>;

// A thread's items of one operand, packed as they are in memory.
template <int WIDTH, int VECTORS>
struct Vectors {
    Vector<WIDTH> at[VECTORS];
};

// Floats become f32 or f64, and integers i32, or else i64 or u64.
template <int WIDTH, int VECTORS, class Word>
HT_INLINE void unpack(const Vectors<WIDTH, VECTORS>& packed, u32 format, Word* values) {
    const auto each = [&](auto value) HT_INLINED {
        HT_EACH_OF(v, VECTORS) {
            HT_EACH_OF(k, HT_VECTOR_ITEMS) values[v * HT_VECTOR_ITEMS + k] = to_word(value(packed.at[v].get(k)));
        }
    };
    const auto each_float = [&](u32 known_format) HT_INLINED {
        HT_EACH_OF(v, VECTORS) {
            const auto reals = from_float<float>(packed.at[v], known_format);
            HT_EACH_OF(k, HT_VECTOR_ITEMS) values[v * HT_VECTOR_ITEMS + k] = to_word(reals.at[k]);
        }
    };
    if (WIDTH >= 4 || format == HT_UNSIGNED) return each([](auto bits) HT_INLINED { return bits; });
    if (format == HT_SIGNED) return each([](auto bits) HT_INLINED { return i32(Signed<WIDTH>(bits)); });
    if (WIDTH == 1 && format == HT_BOOL) return each([](auto bits) HT_INLINED { return bits != 0; });
    // Naming the format here keeps its branch out of the loop over the vectors.
    if (WIDTH == 2) return format == HT_BF16 ? each_float(HT_BF16) : each_float(HT_IEEE);
    each_float(format);
}

// The f32 from which a float of WIDTH bytes is rounded: for a narrower one, rounded to odd, so that the value is
// in effect rounded only once.
template <int WIDTH, class T>
HT_INLINE float to_single(T x) {
    if constexpr (WIDTH == 4 || (IS_REAL<T> && sizeof(T) == 4)) {
        return float(x);
    } else if constexpr (IS_REAL<T> || sizeof(T) == 4) {
        return round_to_odd(double(x));
    } else {
        return round_to_odd(double(T(round_to_odd(u64(x), T(-1) < T(1)))));
    }
}

// Devices differ in which NaN their arithmetic gives. Every NaN is stored as NVIDIA's, so that results can be compared
// by their digests. Conversions to narrower floats give that one anyway.
template <class Real>
HT_INLINE Held<sizeof(Real)> with_one_nan(Real x) {
    return x != x ? ~Held<sizeof(Real)>(0) >> 1 : to_word(x);
}

template <int WIDTH, int VECTORS, class Word, class Type>
HT_INLINE Vectors<WIDTH, VECTORS> pack(const Word* values, Type type, u32 format) {
    constexpr int N = VECTORS * HT_VECTOR_ITEMS;
    Items<WIDTH, N> all;
    Values<float, N> singles = {};
    const bool to_real = format & HT_FLOAT;
    choose<0, LAST_TYPE<Word>>(type, [&](auto tag) HT_INLINED {
        using T = TypeOf<decltype(tag)>;
        const auto x = Values<T, N>::from([&](int k) HT_INLINED { return from_word<T>(values[k]); });
        if (to_real) {
            if constexpr (WIDTH == 8) {
                all = all.from([&](int k) HT_INLINED { return with_one_nan(double(x.at[k])); });
            } else {
                singles = singles.from([&](int k) HT_INLINED { return to_single<WIDTH>(x.at[k]); });
            }
        } else if constexpr (IS_REAL<T>) {
            all = to_integer<WIDTH>(x, format, false);
        } else if (WIDTH == 1 && format == HT_BOOL) {
            all = all.from([&](int k) HT_INLINED { return u32(x.at[k] != 0); });
        } else {
            all = all.from([&](int k) HT_INLINED { return Held<WIDTH>(x.at[k]); });
        }
    });
    if constexpr (WIDTH == 4) {
        if (to_real) all = all.from([&](int k) { return with_one_nan(singles.at[k]); });
    } else if constexpr (WIDTH < 4) {
#if HT_AMD
        // This one keeps a NaN's sign and payload.
        if (WIDTH == 2 && format == HT_IEEE) singles = singles.from([&](int k) { return as_float(with_one_nan(singles.at[k])); });
#endif
        if (to_real) all = to_float<WIDTH>(singles, format, false);
    }
    constexpr int WORDS = Vector<WIDTH>::WORDS;
    Vectors<WIDTH, VECTORS> vectors;
    HT_EACH_OF(v, VECTORS) HT_EACH_OF(k, WORDS) vectors.at[v].word[k] = all.word[v * WORDS + k];
    return vectors;
}

}  // namespace ht

#endif
