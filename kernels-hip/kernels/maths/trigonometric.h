// sin and cos. An angle is reduced to whole quarter turns and a remainder, which polynomials serve.
#ifndef HIP_TENSOR_MATHS_TRIGONOMETRIC_H
#define HIP_TENSOR_MATHS_TRIGONOMETRIC_H

namespace ht::maths {

// `quarter_turns * pi / 2 + remainder`, but for whole turns. The remainder is at most about pi / 4.
template <class Real>
struct Angle {
    u32 quarter_turns;
    Wide<Real> remainder;
};

// Up to here, three Reals hold enough of pi / 2.
template <class Real>
constexpr Real LARGE_ANGLE = IS_SINGLE<Real> ? Real(0x1p16f) : Real(0x1p30);

// Cody and Waite's reduction.
template <class Real>
HT_INLINE Angle<Real> reduce_small_angle(Real x) {
    const Real rounded = fma(x, TWO_OVER_PI<Real>, ROUNDER<Real>), minus_n = ROUNDER<Real> - rounded;
    const Wide<Real> first = {fma(minus_n, HALF_PI<Real>, x), minus_n * HALF_PI_LOWEST<Real>};
    return {u32(bits_of(rounded)), first + exact_product(minus_n, HALF_PI_LOW<Real>)};
}

HT_INLINE u64 high_product(u64 a, u64 b) {
#if HT_NVIDIA
    return __umul64hi(a, b);
#else
    return u64(__uint128_t(a) * b >> 64);
#endif
}

// 192 bits of a fraction, highest word first, and a word to spare.
struct Window {
    u64 word[4] = {};

    HT_INLINE void slide(u64 next, bool is_wanted) {
        HT_EACH_OF(k, 3) word[k] = is_wanted ? word[k + 1] : word[k];
        word[3] = is_wanted ? next : word[3];
    }
};

// The window that starts `skipped` bits after the point, which is from -128 to MOST_SKIPPED.
template <int MOST_SKIPPED, u64... WORDS>
HT_INLINE Window window_of(Words<WORDS...>, int skipped) {
    const int words_wanted = (skipped + 256) / 64, shift = (skipped + 256) % 64;
    // The words slide past one by one: indexing a table would need memory.
    Window window;
    int place = 0;
    ((window.slide(WORDS, place < (MOST_SKIPPED + 256) / 64 && place < words_wanted), ++place), ...);
    HT_EACH_OF(k, 3) window.word[k] = window.word[k] << shift | window.word[k + 1] >> 1 >> (63 - shift);
    return window;
}

// Payne and Hanek's reduction, for positive x. The leading bits of 2 / pi contribute only whole turns to
// x * 2 / pi, so an integer product with the next 192 is enough.
template <class Real>
HT_INLINE Angle<Real> reduce_large_angle(Real x) {
    constexpr u64 UNIT = EXPONENT_UNIT<double>;
    const u64 bits = bits_of(double(x)), mantissa = bits % UNIT + UNIT;
    const int last_place = int(bits / UNIT) - BIAS<double> - MANTISSA_BITS<double>;
    const Window factor = window_of<BIAS<Real> - MANTISSA_BITS<double> - 2>(WordsOfTwoOverPi{}, last_place - 2);

    // The product's top two bits count quarter turns, and 126 more are a fraction of one.
    const u64 carried = high_product(mantissa, factor.word[2]), low = mantissa * factor.word[1] + carried;
    const u64 high = mantissa * factor.word[0] + high_product(mantissa, factor.word[1]) + (low < carried);

    // Read as signed, the fraction is the distance from the nearest quarter turn. Each piece fits a double.
    Wide<double> fraction = exact_sum(double(i64(high << 2) >> 22) * 0x1p-42,
                                      double(i64((high & 0xfffff) << 32 | low >> 32)) * 0x1p-94);
    fraction.low += double(u32(low)) * 0x1p-126;
    const Wide<double> remainder = fraction * Wide<double>{HALF_PI<double>, HALF_PI_LOW<double>};
    const Real leading = Real(remainder.high);
    return {u32((high + (u64(1) << 61)) >> 62), {leading, Real(remainder.high - leading + remainder.low)}};
}

// sin(x + quarter_turns * pi / 2), for x that is not negative.
template <class Real>
HT_INLINE Real turned_sine(Real x, u32 quarter_turns) {
    const bool is_large = x > LARGE_ANGLE<Real> && x < infinity<Real>();
    const Angle<Real> angle = is_large ? reduce_large_angle(x) : reduce_small_angle(x);
    const Real r = angle.remainder.high, r_low = angle.remainder.low, square = fma(r, r, 2 * r * r_low);
    const Real sine = r + fma(r * square, sin_series(square), r_low);
    const Real cosine = fma(square, cos_series(square), Real(1));
    quarter_turns += angle.quarter_turns;
    const Real result = quarter_turns & 1 ? cosine : sine;
    return quarter_turns & 2 ? -result : result;
}

template <class Real>
HT_INLINE Real sin(Real x) {
    return turned_sine(abs(x), copysign(Real(1), x) < 0 ? 2 : 0);
}

template <class Real>
HT_INLINE Real cos(Real x) {
    return turned_sine(abs(x), 1);
}

}  // namespace ht::maths

#endif
