// Conversions between the element types and the types that arithmetic is done in.
//
// Each function branches on the type once, outside its loop over the lanes; all threads agree.
#ifndef HIP_TENSOR_NUMBERS_H
#define HIP_TENSOR_NUMBERS_H

#include "lanes.h"

namespace ht {

template <class Real, int COUNT>
struct Reals {
    Real at[COUNT];

    template <class Element>
    HT_INLINE static Reals from(Element element) {
        Reals reals;
        HT_EACH_OF(k, COUNT) reals.at[k] = Real(element(k));
        return reals;
    }
};

constexpr u32 SIGN_BIT = 0x80000000;
constexpr u32 INFINITY_BITS = 0x7f800000;
constexpr u32 NAN_BITS = 0x7fc00000;

HT_INLINE float as_float(u32 bits) { return bit_cast<float>(bits); }
HT_INLINE u32 as_bits(float x) { return bit_cast<u32>(x); }
HT_INLINE float power_of_two(int exponent) { return as_float(u32(exponent + 127) << 23); }

// Keeps NaN.
template <class Real>
HT_INLINE Real clamp(Real x, Real low, Real high) {
    return x < low ? low : x > high ? high : x;
}

// A float narrower than f32 in both exponent and mantissa.
struct SmallFloat {
    int mantissa_bits;
    int bias;
    float largest;

    // The value of a finite code whose sign is at the top of `bits`.
    template <int BITS>
    HT_INLINE float decode(u32 bits) const {
        const int exponent_bits = BITS - 1 - mantissa_bits;
        const u32 keep = SIGN_BIT | ((1u << (BITS - 1)) - 1) << (23 - mantissa_bits);
        return as_float(u32(i32(bits) >> (8 - exponent_bits)) & keep) * power_of_two(127 - bias);
    }

    // The code nearest to `min(|x|, limit)`, with the sign of `x`.
    template <int BITS>
    HT_INLINE u32 encode(float x, float limit) const {
        const u32 magnitude = least(as_bits(x) & ~SIGN_BIT, as_bits(limit));
        // Adding a number whose last place is the format's last place does the rounding.
        const u32 binade = greatest(magnitude & INFINITY_BITS, as_bits(power_of_two(1 - bias)));
        const float rounder = as_float(binade + (u32(23 - mantissa_bits) << 23));
        const float rounded = (as_float(magnitude) + rounder) - rounder;
        const u32 code = as_bits(rounded * power_of_two(bias - 127)) >> (23 - mantissa_bits);
        return code | (as_bits(x) & SIGN_BIT) >> (32 - BITS);
    }
};

// The magnitude whose code, in f16 and e5m2, is that of infinity.
constexpr float HALF_OVERFLOW = 65536.0f;

HT_INLINE SmallFloat f16_format() { return {10, 15, 65504.0f}; }

HT_INLINE SmallFloat f8_format(u32 type) {
    if (type == HT_E4M3) return {3, 7, 448.0f};
    if (type == HT_E4M3FNUZ) return {3, 8, 240.0f};
    return {2, type == HT_E5M2 ? 15 : 16, 57344.0f};
}

HT_INLINE float from_f16(u32 bits) {
#if HT_NATIVE_F16
    return native_from_f16(bits);
#else
    const u32 as_finite = as_bits(f16_format().decode<16>(bits << 16));
    return as_float(as_finite | ((bits & 0x7c00) == 0x7c00 ? INFINITY_BITS : 0));
#endif
}

HT_INLINE u32 to_f16(float x) {
#if HT_NATIVE_F16
    return native_to_f16(x);
#else
    return f16_format().encode<16>(x, HALF_OVERFLOW) | (x != x ? 0x200 : 0);
#endif
}

template <int COUNT>
HT_INLINE Lanes<2, COUNT> to_bf16(const Reals<float, COUNT>& x) {
#if HT_NATIVE_BF16
    Lanes<2, COUNT> lanes;
    HT_EACH_OF(k, COUNT / 2) lanes.word[k] = native_to_bf16_pair(x.at[2 * k], x.at[2 * k + 1]);
    return lanes;
#else
    return Lanes<2, COUNT>::from([&](int k) {
        const u32 bits = as_bits(x.at[k]);
        return (x.at[k] != x.at[k] ? NAN_BITS : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    });
#endif
}

template <int COUNT>
HT_INLINE Reals<float, COUNT> from_f8(const Lanes<1, COUNT>& x, u32 type) {
    using Floats = Reals<float, COUNT>;
    if (type == HT_E5M2) return Floats::from([&](int k) { return from_f16(x.get(k) << 8); });
    const SmallFloat format = f8_format(type);
    const u32 nan = type == HT_E4M3 ? 0x7f : 0x80, nan_mask = type == HT_E4M3 ? 0x7f : 0xff;
    return Floats::from([&](int k) {
        return (x.get(k) & nan_mask) == nan ? as_float(NAN_BITS) : format.decode<8>(x.get(k) << 24);
    });
}

template <int COUNT>
HT_INLINE Lanes<1, COUNT> to_f8(const Reals<float, COUNT>& x, u32 type, bool saturate) {
#if HT_NATIVE_E4M3
    if (type == HT_E4M3) {
        // `x * 0 + x` is `x`, except that infinity becomes NaN.
        Reals<float, COUNT> y = x;
        if (!saturate) HT_EACH_OF(k, COUNT) y.at[k] = fmaf(y.at[k], 0.0f, y.at[k]);
        Lanes<1, COUNT> lanes;
        HT_EACH_OF(k, COUNT / 2) {
            lanes.template put<2>(k, native_to_saturated_e4m3_pair(y.at[2 * k], y.at[2 * k + 1]));
        }
        return lanes;
    }
#endif
    const SmallFloat format = f8_format(type);
    const bool is_fnuz = type >= HT_E4M3FNUZ, has_infinity = type == HT_E5M2;
    const float limit = has_infinity && !saturate ? HALF_OVERFLOW : format.largest;
    const u32 last_number = has_infinity || saturate ? INFINITY_BITS : INFINITY_BITS - 1;
    const u32 nan = is_fnuz ? 0x80 : 0x7f;
    // In the fnuz formats the code of -0 is taken by NaN.
    const u32 becomes_zero = is_fnuz ? 0x80 : 0;
    return Lanes<1, COUNT>::from([&](int k) {
        const u32 code = format.encode<8>(x.at[k], limit);
        return (as_bits(x.at[k]) & ~SIGN_BIT) > last_number ? nan : code == becomes_zero ? 0 : code;
    });
}

template <class Real, int WIDTH, int COUNT>
HT_INLINE Reals<Real, COUNT> from_float(const Lanes<WIDTH, COUNT>& x, u32 type) {
    using Result = Reals<Real, COUNT>;
    if constexpr (WIDTH == 1) {
        const auto single = from_f8(x, type);
        return Result::from([&](int k) { return single.at[k]; });
    } else if constexpr (WIDTH == 2) {
        if (type == HT_BF16) return Result::from([&](int k) { return as_float(x.get(k) << 16); });
        return Result::from([&](int k) { return from_f16(x.get(k)); });
    } else if constexpr (WIDTH == 4) {
        return Result::from([&](int k) { return as_float(x.get(k)); });
    } else {
        return Result::from([&](int k) { return bit_cast<double>(x.get(k)); });
    }
}

template <class Real, int WIDTH, int COUNT>
HT_INLINE Reals<Real, COUNT> from_any(const Lanes<WIDTH, COUNT>& x, u32 type) {
    using Result = Reals<Real, COUNT>;
    if (type >= HT_IEEE) return from_float<Real>(x, type);
    if (type == HT_SIGNED) return Result::from([&](int k) { return Signed<WIDTH>(x.get(k)); });
    if (WIDTH == 1 && type == HT_BOOL) return Result::from([&](int k) { return x.get(k) != 0; });
    return Result::from([&](int k) { return x.get(k); });
}

// Rounds to nearest even. A double goes only to f64.
template <int WIDTH, class Real, int COUNT>
HT_INLINE Lanes<WIDTH, COUNT> to_float(Reals<Real, COUNT> x, u32 type, bool saturate) {
    using Result = Lanes<WIDTH, COUNT>;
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
            return type == HT_BF16 ? to_bf16(x) : Result::from([&](int k) { return to_f16(x.at[k]); });
        }
    }
}

// Truncates and clamps; NaN gives 0.
template <int WIDTH, class Real, int COUNT>
HT_INLINE Lanes<WIDTH, COUNT> to_integer(Reals<Real, COUNT> x, u32 type, bool nearest) {
    using Result = Lanes<WIDTH, COUNT>;
    if (WIDTH == 1 && type == HT_BOOL) return Result::from([&](int k) { return x.at[k] != 0; });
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

// The same for a 64-bit integer on its way into a double.
HT_INLINE u64 round_to_odd(u64 x, bool is_signed) {
    const u64 exact = u64(1) << 53, lost = 0x7ff;
    const bool fits = is_signed ? x + exact < 2 * exact : x < exact;
    return fits || !(x & lost) ? x : (x & ~lost) | (lost + 1);
}

}  // namespace ht

#endif
