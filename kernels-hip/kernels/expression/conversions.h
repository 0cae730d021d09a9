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

    // The same bytes, as one list.
    using Flat = Items<WIDTH, VECTORS * HT_VECTOR_ITEMS>;
    static constexpr int WORDS = Vector<WIDTH>::WORDS;

    HT_INLINE static Vectors from(const Flat& all) {
        Vectors vectors;
        HT_EACH_OF(k, Flat::WORDS) vectors.at[k / WORDS].word[k % WORDS] = all.word[k];
        return vectors;
    }

    HT_INLINE Flat flat() const {
        Flat all;
        HT_EACH_OF(k, Flat::WORDS) all.word[k] = at[k / WORDS].word[k % WORDS];
        return all;
    }
};

// Floats become f32 or f64, and integers i32, or else i64 or u64.
template <int WIDTH, int VECTORS, class Format, class Word>
HT_INLINE void unpack(const Vectors<WIDTH, VECTORS>& packed, [[maybe_unused]] Format format, Word* values) {
    [[maybe_unused]] const auto each = [&](auto value) HT_INLINED {
        HT_EACH_OF(v, VECTORS) {
            HT_EACH_OF(k, HT_VECTOR_ITEMS) values[v * HT_VECTOR_ITEMS + k] = to_word(value(packed.at[v].get(k)));
        }
    };
    [[maybe_unused]] const auto each_float = [&](auto known_format) HT_INLINED {
        HT_EACH_OF(v, VECTORS) {
            const auto reals = from_float<float>(packed.at[v], known_format);
            HT_EACH_OF(k, HT_VECTOR_ITEMS) values[v * HT_VECTOR_ITEMS + k] = to_word(reals.at[k]);
        }
    };
    if constexpr (WIDTH >= 4) {
        each([](auto bits) HT_INLINED { return bits; });
    } else {
#if HT_NVIDIA
        // nvcc would shift and mask each byte.
        if constexpr (WIDTH == 1 && VALUE_OF<Format> == HT_UNSIGNED) {
            HT_EACH_OF(k, VECTORS * HT_VECTOR_ITEMS)
                values[k] = __byte_perm(packed.flat().word[k / 4], 0, 0x4440 + k % 4);
        } else
#endif
        HT_IF(format, == HT_UNSIGNED) return each([](auto bits) HT_INLINED { return bits; });
        HT_IF(format, == HT_SIGNED) return each([](auto bits) HT_INLINED { return i32(Signed<WIDTH>(bits)); });
        if constexpr (WIDTH == 1) {
            HT_IF(format, == HT_BOOL) return each([](auto bits) HT_INLINED { return bits != 0; });
            HT_ELSE(format, &HT_FLOAT) each_float(format);
        } else {
            // Choosing the format here keeps its branch out of the loop over the vectors.
            choose<HT_IEEE, HT_BF16>(format, each_float);
        }
    }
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
// by their digests. Most conversions to narrower floats give that one anyway.
template <class Real>
HT_INLINE Held<sizeof(Real)> with_one_nan(Real x) {
#if HT_NATIVE_EXTREMES
    if constexpr (sizeof x == 4) return to_word(native_maximum(x, x));
#endif
    return x != x ? ~Held<sizeof(Real)>(0) >> 1 : to_word(x);
}

// Whether the conversion to f16 keeps a NaN's sign and payload.
#if HT_AMD
constexpr bool KEEPS_NAN_IN_F16 = true;
#else
constexpr bool KEEPS_NAN_IN_F16 = false;
#endif

// As `to_float`, but with short code rather than fast for the rare values that a GPU's own conversion cannot take.
template <int WIDTH, int N, class Format>
HT_INLINE Items<WIDTH, N> to_narrower(Values<float, N> singles, Format format) {
#if HT_NATIVE_F8
    if constexpr (WIDTH == 1 && N > HT_VECTOR_ITEMS) {
        if (suit_native_f8(singles, format, false)) return native_to_f8(singles, format, false);
        Items<WIDTH, N> all;
        HT_NO_UNROLL for (int turn = 0; turn < N / 4; ++turn, rotate<N, 4>(singles.at), rotate<N / 4, 1>(all.word)) {
            const auto four = Values<float, 4>::from([&](int k) HT_INLINED { return singles.at[k]; });
            all.word[0] = to_f8(four, format, false).word[0];
        }
        return all;
    } else
#endif
    {
        return to_float<WIDTH>(singles, format, false);
    }
}

template <int WIDTH, int VECTORS, class Word, class Type, class Format>
HT_INLINE void pack(const Word* values, Type type, Format format, Vectors<WIDTH, VECTORS>& vectors) {
    constexpr int N = VECTORS * HT_VECTOR_ITEMS;
    Items<WIDTH, N> all;
    const auto for_typed = [&](auto visit) HT_INLINED {
        choose<0, LAST_TYPE<Word>>(type, [&](auto tag) HT_INLINED {
            using T = TypeOf<decltype(tag)>;
            visit(Values<T, N>::from([&](int k) HT_INLINED { return from_word<T>(values[k]); }), T());
        });
    };
    HT_IF(format, < HT_FLOAT)
        for_typed([&](const auto& x, auto zero) HT_INLINED {
            if constexpr (IS_REAL<decltype(zero)>) {
                all = to_integer<WIDTH>(x, format, false);
            } else if (WIDTH == 1 && format == HT_BOOL) {
                all = all.from([&](int k) HT_INLINED { return u32(x.at[k] != 0); });
            } else {
                all = all.from([&](int k) HT_INLINED { return Held<WIDTH>(x.at[k]); });
            }
        });
    HT_IF(format, >= HT_FLOAT) {
        if constexpr (WIDTH == 8) {
            for_typed([&](const auto& x, auto) HT_INLINED {
                all = all.from([&](int k) HT_INLINED { return with_one_nan(double(x.at[k])); });
            });
        } else {
            Values<float, N> singles;
            for_typed([&](const auto& x, auto) HT_INLINED {
                HT_EACH_OF(k, N) singles.at[k] = to_single<WIDTH>(x.at[k]);
            });
            const bool may_be_nan = !IS_CONSTANT<Type> || type == HT_F32 || type == HT_F64;
            if (may_be_nan && (WIDTH == 4 || (KEEPS_NAN_IN_F16 && WIDTH == 2 && format == HT_IEEE))) {
                HT_EACH_OF(k, N) singles.at[k] = as_float(with_one_nan(singles.at[k]));
            }
            all = to_narrower<WIDTH>(singles, format);
        }
    }
    vectors = vectors.from(all);
}

}  // namespace ht

#endif
