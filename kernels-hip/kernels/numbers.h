// Conversions between the element types and the types that arithmetic is done in.
//
// Each function branches on the type once, outside its loop over the items; all threads agree.
#ifndef HIP_TENSOR_NUMBERS_H
#define HIP_TENSOR_NUMBERS_H

#include "items.h"

namespace ht {

template <class Real, int COUNT>
struct Values {
    Real at[COUNT];

    template <class Element>
    HT_INLINE static Values from(Element element) {
        Values values;
        HT_VECTORISE for (int k = 0; k < COUNT; ++k) values.at[k] = Real(element(k));
        return values;
    }
};

constexpr u32 SIGN_BIT = 0x80000000;
constexpr u32 INFINITY_BITS = 0x7f800000;
// The NaN that NVIDIA's conversions give. Those in software give the same.
constexpr u32 NAN_BITS = 0x7fffffff;

HT_INLINE float as_float(u32 bits) { return bit_cast<float>(bits); }
HT_INLINE u32 as_bits(float x) { return bit_cast<u32>(x); }
HT_INLINE float power_of_two(int exponent) { return as_float(u32(exponent + 127) << 23); }

template <class T>
constexpr bool IS_REAL = T(0.5) != 0;

// The greater or the lesser. Of floats: NaN if either is, and -0 is below +0.
template <bool IS_MAX, class T>
HT_INLINE T extreme(T a, T b) {
    if constexpr (!IS_REAL<T>) {
        return IS_MAX ? greatest(a, b) : least(a, b);
#if HT_NATIVE_EXTREMES
    } else if constexpr (sizeof(T) == 4) {
        return IS_MAX ? native_maximum(a, b) : native_minimum(a, b);
#elif HT_CPU
    } else if constexpr (sizeof(T) == 4) {
        // Each choice is one instruction, where a branch would be a guess. They differ only in the sign of zero.
        const u32 x = as_bits((IS_MAX ? a > b : a < b) ? a : b), y = as_bits((IS_MAX ? b > a : b < a) ? b : a);
        return as_float(__builtin_isunordered(a, b) ? NAN_BITS : IS_MAX ? x & y : x | y);
#endif
    } else {
        // Equal numbers differ at most in the sign of zero.
        const auto x = bit_cast<Held<sizeof(T)>>(a), y = bit_cast<Held<sizeof(T)>>(b);
        const bool takes_a = (IS_MAX ? a > b : a < b) || a != a;
        return bit_cast<T>(a == b ? (IS_MAX ? x & y : x | y) : takes_a ? x : y);
    }
}

// Keeps NaN.
template <class Real>
HT_INLINE Real clamp(Real x, Real low, Real high) {
#if HT_NATIVE_EXTREMES
    if constexpr (sizeof(Real) == 4) return native_minimum(native_maximum(x, low), high);
#endif
    return x < low ? low : x > high ? high : x;
}

// Nearly always all are finite, which one sum shows. If that overflows, the answer is no.
template <int COUNT>
HT_INLINE bool are_surely_finite(const Values<float, COUNT>& x) {
    // Two totals, as AMD can add two pairs at once.
    float total[2] = {x.at[0], x.at[COUNT - 1]};
    HT_EACH_OF(k, COUNT / 2) total[k % 2] = mix(x.at[k], x.at[COUNT / 2 + k], total[k % 2]);
    return magnitude(total[0] + total[1]) < as_float(INFINITY_BITS);
}

// A float narrower than f32 in both exponent and mantissa.
struct SmallFloat {
    int mantissa_bits;
    int bias;
    float largest;

    // The value of a finite code whose fields have been moved to their places in an f32.
    HT_INLINE float rebiased(u32 bits) const { return as_float(bits) * power_of_two(127 - bias); }

    // In the low bits, the code nearest to `min(|x|, limit)`.
    HT_INLINE u32 encode_magnitude(float x, float limit) const {
        const float limited = lesser_number(magnitude(x), limit);
        const u32 least_exponent = 128 - bias, exponent = greatest(as_bits(limited) >> 23, least_exponent);
        // Adding a number whose last place is the format's does the rounding. Its low bits supply the exponent.
        const u32 offset = (u32(23 - mantissa_bits) << 23) - (least_exponent << mantissa_bits);
        return as_bits(limited + as_float(exponent * ((1u << 23) + (1u << mantissa_bits)) + offset));
    }
};

// The magnitude whose code, in f16 and e5m2, is that of infinity.
constexpr float HALF_OVERFLOW = 65536.0f;
// Half way there from the largest e5m2, and so the least that rounds up to it.
constexpr float E5M2_OVERFLOW = 61440.0f;

HT_INLINE SmallFloat f16_format() { return {10, 15, 65504.0f}; }

HT_INLINE SmallFloat f8_format(u32 type) {
    // With no default, so that a new type does not compile until it is placed here. Only 8-bit floats are asked for.
    switch (HtType(type)) {
        case HT_E4M3: return {3, 7, 448.0f};
        case HT_E4M3FNUZ: return {3, 8, 240.0f};
        case HT_E5M2: return {2, 15, 57344.0f};
        case HT_E5M2FNUZ: case HT_BOOL: case HT_UNSIGNED: case HT_SIGNED: case HT_IEEE: case HT_BF16: break;
    }
    return {2, 16, 57344.0f};
}

// The magnitude to which a finite number is clamped before it is rounded.
HT_INLINE float f8_limit(u32 type, bool saturate) {
    return type == HT_E5M2 && !saturate ? HALF_OVERFLOW : f8_format(type).largest;
}

HT_INLINE bool has_two_mantissa_bits(u32 f8_type) { return (f8_type & ~HT_FNUZ) == HT_E5M2; }

HT_INLINE float from_f16(u32 bits) {
#if HT_NATIVE_F16
    return native_from_f16(bits);
#else
    const u32 as_finite = as_bits(f16_format().rebiased((bits & 0x8000) << 16 | (bits & 0x7fff) << 13));
    return as_float(as_finite | ((bits & 0x7c00) == 0x7c00 ? INFINITY_BITS : 0));
#endif
}

HT_INLINE u32 to_f16(float x) {
#if HT_NATIVE_F16
    return native_to_f16(x);
#else
    const u32 code = f16_format().encode_magnitude(x, HALF_OVERFLOW) & 0x7fff;
    return x != x ? NAN_BITS >> 16 : code | (as_bits(x) & SIGN_BIT) >> 16;
#endif
}

template <bool IS_BF16, int COUNT>
HT_INLINE Items<2, COUNT> to_half(const Values<float, COUNT>& x) {
#if HT_NATIVE_HALF_PAIRS
    Items<2, COUNT> items;
    HT_EACH_OF(k, COUNT / 2) items.word[k] = native_to_half_pair(x.at[2 * k], x.at[2 * k + 1], IS_BF16);
    return items;
#else
#if HT_NATIVE_F16_VECTORS
    if constexpr (!IS_BF16 && COUNT % 8 == 0) {
        Items<2, COUNT> items;
        HT_EACH_OF(k, COUNT / 8) {
            f32x8 singles;
            __builtin_memcpy(&singles, x.at + 8 * k, sizeof singles);
            const f16x8 halves = native_to_f16(singles == singles ? singles : as_float(NAN_BITS) + f32x8{});
            __builtin_memcpy(items.word + 4 * k, &halves, sizeof halves);
        }
        return items;
    }
#endif
    if (!IS_BF16) return Items<2, COUNT>::from([&](int k) { return to_f16(x.at[k]); });
#if HT_NATIVE_FINITE_BF16
    if (COUNT % 2 == 0 && are_surely_finite(x)) {
        Items<2, COUNT> items;
        HT_EACH_OF(k, COUNT / 2) items.word[k] = native_finite_to_bf16_pair(x.at[2 * k], x.at[2 * k + 1]);
        return items;
    }
#endif
    return Items<2, COUNT>::template from<2>([&](int k) {
        // Adding just under half of the last place kept, plus that place's own bit, rounds ties to even.
        const u32 bits = as_bits(x.at[k]);
        return x.at[k] != x.at[k] ? NAN_BITS : bits + 0x7fff + (bits >> 16 & 1);
    });
#endif
}

#if HT_NATIVE_F8_IN_RANGE
template <bool IS_E5M2, int COUNT>
HT_INLINE Values<float, COUNT> native_from_f8(const Items<1, COUNT>& x) {
    return Values<float, COUNT>::from([&](int k) {
        const u32 codes = x.word[k / 4];
        if (k % 4 < 2) return float(native_from_f8_pair<IS_E5M2, false>(codes)[k % 2]);
        return float(native_from_f8_pair<IS_E5M2, true>(codes)[k % 2]);
    });
}
#endif

template <int COUNT>
HT_INLINE Values<float, COUNT> from_finite_f8(const Items<1, COUNT>& x, u32 type) {
#if HT_NATIVE_F8_IN_RANGE
    if (type == (NATIVE_F8_IS_FNUZ ? HT_E4M3FNUZ : HT_E4M3)) return native_from_f8<false>(x);
    if (NATIVE_F8_IS_FNUZ && type == HT_E5M2FNUZ) return native_from_f8<true>(x);
#endif
    const SmallFloat format = f8_format(type);
    return Values<float, COUNT>::from([&](int k) {
        // Two codes at a time become bf16s: their magnitudes move up to its exponent, and their signs to its sign.
        const u32 pair = x.word[k / 4] >> k % 2 * 8 & 0x00ff00ff, up = 0x80 >> format.mantissa_bits;
        const u32 halves = pair * up + (pair & 0x00800080) * (0x100 - up);
        return format.rebiased(k % 4 < 2 ? halves << 16 : halves & 0xffff0000);
    });
}

template <int COUNT>
HT_INLINE Values<float, COUNT> from_f8(const Items<1, COUNT>& x, u32 type) {
    using Floats = Values<float, COUNT>;
    if (type == HT_E5M2) return Floats::from([&](int k) { return from_f16(x.get(k) << 8); });
#if HT_NATIVE_F8
    if (type == HT_E4M3) {
        return Floats::from([&](int k) {
            return from_f16(native_e4m3_pair_to_f16(x.template get<2>(k / 2)) >> k % 2 * 16);
        });
    }
#endif
    auto y = from_finite_f8(x, type);

    // NaNs are rare, so they are looked for four at a time: they are the zero bytes of `differences`.
    const u32 nan = type == HT_E4M3 ? 0x7f : 0x80, nan_mask = type == HT_E4M3 ? 0x7f : 0xff;
    Items<1, COUNT> differences;
    u32 borrows = 0;
    HT_EACH_OF(k, differences.WORDS) {
        differences.word[k] = (x.word[k] & nan_mask * EACH_BYTE) ^ nan * EACH_BYTE;
        borrows |= (differences.word[k] - EACH_BYTE) & ~differences.word[k];
    }
    if (borrows & 0x80 * EACH_BYTE) HT_EACH_OF(k, COUNT) y.at[k] = differences.get(k) ? y.at[k] : as_float(NAN_BITS);
    return y;
}

#if HT_NATIVE_F8
// Whether `native_to_f8` can take them.
template <int COUNT>
HT_INLINE bool suit_native_f8(const Values<float, COUNT>& x, u32 type, bool) {
    return !(type & HT_FNUZ) || are_surely_finite(x);
}

// The codes of four numbers in an fnuz format, but for the sign of zero. A number has the code there that twice that
// number has in the other format, as far as that one reaches. The last few follow from the number's own code.
HT_INLINE u32 native_to_fnuz_word(const float* x, bool is_e5m2) {
    const float twice[] = {2 * x[0], 2 * x[1], 2 * x[2], 2 * x[3]};
    const u32 codes = native_to_saturated_f8_word(twice, is_e5m2), own = native_to_saturated_f8_word(x, is_e5m2);
    // In e4m3 only the largest, 240, is beyond. Its own code is 0x77, which carries into the top bit.
    if (!is_e5m2) return codes + (((own & 0x7f * EACH_BYTE) + (0x80 - 0x77) * EACH_BYTE) >> 7 & EACH_BYTE);
    // From 2 up, a number's own code lacks just 1 in the exponent.
    const u32 large = (own >> 6 & EACH_BYTE) * 0xff;
    return (codes & ~large) | ((own + 4 * EACH_BYTE) & large);
}

template <int COUNT>
HT_INLINE Items<1, COUNT> native_to_f8(const Values<float, COUNT>& x, u32 type, bool saturate) {
    constexpr u32 MAGNITUDES = 0x7f * EACH_BYTE;
    Items<1, COUNT> codes;
    const auto convert = [&](bool is_e5m2) {
        if (type & HT_FNUZ) {
            HT_EACH_OF(k, COUNT / 4) codes.word[k] = native_to_fnuz_word(x.at + 4 * k, is_e5m2);
        } else {
            HT_EACH_OF(k, COUNT / 4) codes.word[k] = native_to_saturated_f8_word(x.at + 4 * k, is_e5m2);
        }
    };
    has_two_mantissa_bits(type) ? convert(true) : convert(false);
    if (type & HT_FNUZ) {
        // There is no -0, so a sign is kept only if its magnitude carries into it.
        HT_EACH_OF(k, COUNT / 4) codes.word[k] &= ((codes.word[k] & MAGNITUDES) + MAGNITUDES) | MAGNITUDES;
    } else if (!saturate && (type == HT_E5M2 || !are_surely_finite(x))) {
        // The instruction saturates. The code after the largest is infinity in e5m2, and NaN in e4m3, whose sign
        // is dropped, as it is in software.
        const float overflow = type == HT_E5M2 ? E5M2_OVERFLOW : as_float(INFINITY_BITS);
        HT_EACH_OF(k, COUNT) {
            if (magnitude(x.at[k]) >= overflow) codes.word[k / 4] += 1 << k % 4 * 8;
        }
        if (type == HT_E4M3) {
            HT_EACH_OF(k, COUNT / 4) {
                codes.word[k] &= ~((codes.word[k] & MAGNITUDES) + EACH_BYTE) | MAGNITUDES;
            }
        }
    }
    return codes;
}
#elif HT_NATIVE_F8_IN_RANGE
// AMD's instructions are given only finite numbers that their own formats hold, so that no mode of theirs matters.
template <int COUNT>
HT_INLINE bool suit_native_f8(const Values<float, COUNT>& x, u32 type, bool saturate) {
    const bool is_held = NATIVE_F8_IS_FNUZ || type == HT_E4M3 || (type == HT_E5M2 && saturate);
    return is_held && are_surely_finite(x);
}

template <int COUNT>
HT_INLINE Items<1, COUNT> native_to_f8(const Values<float, COUNT>& x, u32 type, bool saturate) {
    auto held = x.from([&](int k) { return native_clamp_finite(x.at[k], f8_limit(type, saturate)); });
    // A number has the code in another format that half of it has in the fnuz one, but for the sign of -0.
    const bool is_other = NATIVE_F8_IS_FNUZ && !(type & HT_FNUZ);
    if (is_other) HT_EACH_OF(k, COUNT) held.at[k] *= 0.5f;
    Items<1, COUNT> codes;
    if (has_two_mantissa_bits(type)) {
        HT_EACH_OF(k, COUNT / 4) codes.word[k] = native_in_range_to_f8_word<true>(held.at + 4 * k);
    } else {
        HT_EACH_OF(k, COUNT / 4) codes.word[k] = native_in_range_to_f8_word<false>(held.at + 4 * k);
    }
    if (is_other) {
        const auto signs = codes.template from<3>([&](int k) { return as_bits(held.at[k]); });
        HT_EACH_OF(k, COUNT / 4) codes.word[k] |= signs.word[k] & 0x80 * EACH_BYTE;
    }
    return codes;
}
#endif

template <int COUNT>
HT_INLINE Items<1, COUNT> to_f8(const Values<float, COUNT>& x, u32 type, bool saturate) {
#if HT_NATIVE_F8 || HT_NATIVE_F8_IN_RANGE
    if (suit_native_f8(x, type, saturate)) return native_to_f8(x, type, saturate);
#endif
    using Codes = Items<1, COUNT>;
    const SmallFloat format = f8_format(type);
    const bool is_fnuz = type & HT_FNUZ, has_infinity = type == HT_E5M2;
    const float limit = f8_limit(type, saturate);
    auto codes = Codes::from([&](int k) { return format.encode_magnitude(x.at[k], limit); });

    // In the fnuz formats the code of -0 is taken by NaN, so a sign is kept only if its code carries into it.
    const auto signs = Codes::template from<3>([&](int k) { return as_bits(x.at[k]); });
    const u32 carrier = (is_fnuz ? 0x7f : 0x80) * EACH_BYTE;
    HT_EACH_OF(k, Codes::WORDS) codes.word[k] |= signs.word[k] & (codes.word[k] + carrier) & 0x80 * EACH_BYTE;

    if (are_surely_finite(x)) return codes;
    const u32 last_number = has_infinity || saturate ? INFINITY_BITS : INFINITY_BITS - 1;
    return Codes::from([&](int k) {
        return (as_bits(x.at[k]) & ~SIGN_BIT) <= last_number ? codes.get_unmasked(k) : is_fnuz ? 0x80 : 0x7f;
    });
}

template <class Real, int WIDTH, int COUNT>
HT_INLINE Values<Real, COUNT> from_float(const Items<WIDTH, COUNT>& x, u32 type) {
    using Result = Values<Real, COUNT>;
    if constexpr (WIDTH == 1) {
        const auto single = from_f8(x, type);
        return Result::from([&](int k) { return single.at[k]; });
    } else if constexpr (WIDTH == 2) {
        if (type == HT_BF16) return Result::from([&](int k) { return as_float(x.get(k) << 16); });
#if HT_NATIVE_F16_VECTORS
        if constexpr (COUNT == 8 && sizeof(Real) == 4) return bit_cast<Result>(native_from_f16(bit_cast<f16x8>(x)));
#endif
        return Result::from([&](int k) { return from_f16(x.get(k)); });
    } else if constexpr (WIDTH == 4) {
        return Result::from([&](int k) { return as_float(x.get(k)); });
    } else {
        return Result::from([&](int k) { return bit_cast<double>(x.get(k)); });
    }
}

template <class Real, int WIDTH, int COUNT>
HT_INLINE Values<Real, COUNT> from_any(const Items<WIDTH, COUNT>& x, u32 type) {
    using Result = Values<Real, COUNT>;
    if (type & HT_FLOAT) return from_float<Real>(x, type);
    if (type == HT_SIGNED) return Result::from([&](int k) { return Signed<WIDTH>(x.get(k)); });
    if (WIDTH == 1 && type == HT_BOOL) return Result::from([&](int k) { return x.get(k) != 0; });
    return Result::from([&](int k) { return x.get(k); });
}

// Rounds to nearest even. A double goes only to f64.
template <int WIDTH, class Real, int COUNT>
HT_INLINE Items<WIDTH, COUNT> to_float(Values<Real, COUNT> x, u32 type, bool saturate) {
    using Result = Items<WIDTH, COUNT>;
    if constexpr (WIDTH == 1) {
        return to_f8(x, type, saturate);
    } else if constexpr (WIDTH == 8) {
        const double top = saturate ? 1.7976931348623157e308 : double(as_float(INFINITY_BITS));
        return Result::from([&](int k) { return bit_cast<u64>(clamp<double>(x.at[k], -top, top)); });
    } else {
        if (saturate) {
            const float top = WIDTH == 4 ? as_float(INFINITY_BITS - 1)
                              : type == HT_BF16 ? as_float(INFINITY_BITS - 0x10000)
                                                : f16_format().largest;
            HT_EACH_OF(k, COUNT) x.at[k] = clamp(x.at[k], -top, top);
        }
        if constexpr (WIDTH == 4) {
            return Result::from([&](int k) { return as_bits(x.at[k]); });
        } else {
            return type == HT_BF16 ? to_half<true>(x) : to_half<false>(x);
        }
    }
}

#if HT_NATIVE_NARROWING
template <int WIDTH, class Real, int COUNT>
HT_INLINE Items<WIDTH, COUNT> native_to_narrow(const Values<Real, COUNT>& x, u32 type, bool nearest) {
    using Wholes = Values<i32, COUNT>;
    const Wholes whole = nearest ? Wholes::from([&](int k) { return native_to_i32<true>(x.at[k]); })
                                 : Wholes::from([&](int k) { return native_to_i32<false>(x.at[k]); });
    Items<WIDTH, COUNT> items;
    if (type == HT_SIGNED) {
        HT_EACH_OF(k, items.WORDS) items.word[k] = native_to_narrow_word<WIDTH, true>(whole.at + 4 / WIDTH * k);
    } else {
        HT_EACH_OF(k, items.WORDS) items.word[k] = native_to_narrow_word<WIDTH, false>(whole.at + 4 / WIDTH * k);
    }
    return items;
}
#endif

// Truncates and clamps; NaN gives 0.
template <int WIDTH, class Real, int COUNT>
HT_INLINE Items<WIDTH, COUNT> to_integer(Values<Real, COUNT> x, u32 type, bool nearest) {
    using Result = Items<WIDTH, COUNT>;
    if (WIDTH == 1 && type == HT_BOOL) return Result::from([&](int k) { return x.at[k] != 0; });
#if HT_NATIVE_NARROWING
    if constexpr (WIDTH < 4) return native_to_narrow<WIDTH>(x, type, nearest);
#endif
#if HT_NATIVE_TRUNCATION
    if constexpr (WIDTH >= 4) {
        if (nearest) HT_EACH_OF(k, COUNT) x.at[k] = nearest_whole(x.at[k]);
        if (type == HT_SIGNED) return Result::from([&](int k) { return native_truncate<WIDTH, true>(x.at[k]); });
        return Result::from([&](int k) { return native_truncate<WIDTH, false>(x.at[k]); });
    }
#endif
    const Held<WIDTH> half_range = Held<WIDTH>(1) << (8 * WIDTH - 1);
    const Real low = type == HT_SIGNED ? -Real(half_range) : 0, above = low + 2 * Real(half_range);
    HT_EACH_OF(k, COUNT) x.at[k] = greater_number<Real>(x.at[k] == x.at[k] ? x.at[k] : 0, low);
    if constexpr (WIDTH < 4) {
        HT_EACH_OF(k, COUNT) x.at[k] = lesser_number(x.at[k], above - 1);
        if (!nearest) return Result::from([&](int k) { return i32(x.at[k]); });
        // Adding a number whose last place is 1 rounds, and leaves the integer in the low bits.
        const Real rounder = sizeof(Real) == 4 ? Real(0x1.8p23) : Real(0x1.8p52);
        return Result::from([&](int k) { return bit_cast<Held<sizeof(Real)>>(x.at[k] + rounder); });
    } else {
        if (nearest) HT_EACH_OF(k, COUNT) x.at[k] = nearest_whole(x.at[k]);
        return Result::from([&](int k) -> Held<WIDTH> {
            if (type == HT_SIGNED) return x.at[k] < above ? Signed<WIDTH>(x.at[k]) : half_range - 1;
            return x.at[k] < above ? Held<WIDTH>(x.at[k]) : 2 * half_range - 1;
        });
    }
}

// Rounding to odd keeps enough that a later rounding, to a shorter mantissa, is as good as the first.
HT_INLINE float round_to_odd(double x) {
    const float nearest = float(x);
    if (double(nearest) == x || x != x) return nearest;
    const bool rounded_away = (double(nearest) > x) == (x > 0);
    return as_float((as_bits(nearest) - rounded_away) | 1);
}

// The same for a 64-bit integer on its way into a double, which keeps 53 of its bits and may lose the low 11.
HT_INLINE u64 round_to_odd(u64 x, bool is_signed) {
    const u64 exact = u64(1) << 53, lost = 0x7ff;
    const bool fits = is_signed ? x + exact < 2 * exact : x < exact;
    return fits || !(x & lost) ? x : (x & ~lost) | (lost + 1);
}

}  // namespace ht

#endif
