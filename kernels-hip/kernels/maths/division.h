// Quotients, correctly rounded, and exact remainders.
#ifndef HIP_TENSOR_MATHS_DIVISION_H
#define HIP_TENSOR_MATHS_DIVISION_H

namespace ht::maths {

template <class Real>
HT_INLINE Real div(Real a, Real b) {
    return a / b;
}

template <class Real>
HT_INLINE Real recip(Real x) {
    return 1 / x;
}

// `recip`, where x and its reciprocal are both normal, or NaN.
template <class Real>
HT_INLINE Real recip_of_normal(Real x) {
#if HT_NVIDIA
    // These are the steps of nvcc's own reciprocal, without its branch for the other numbers.
    if constexpr (IS_SINGLE<Real>) {
        float seed;
        asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(seed) : "f"(x));
        return fma(seed, fma(-x, seed, 1.0f), seed);
    }
#elif HT_AMD
    // From the rounded reciprocal or either neighbour, two of Newton's steps give the rounded one for every mantissa.
    // The nudge breaks the tie that a mantissa of all ones ends in.
    if constexpr (IS_SINGLE<Real>) {
        const float seed = __builtin_amdgcn_rcpf(x), closer = fma(seed, fma(-x, seed, 1.0f), seed);
        return fma(closer, fma(-x, closer, 1.0f) + 0x1.01p-48f, closer);
    }
#endif
    return recip(x);
}

// Below this, the remainder of a division would underflow.
constexpr float LEAST_PLAIN_DIVIDEND = 0x1p-100f;

// A product with the rounded reciprocal, corrected once by its remainder, is the correctly rounded quotient of any two
// floats, unless a step overflows or underflows. If `b` is negative, a zero may get the wrong sign.
HT_INLINE float quick_quotient(float a, float b, float reciprocal) {
    const float estimate = a * reciprocal, excess = fma(estimate, b, -a);
    return fma(-excess, reciprocal, estimate);
}

// Whether any value's magnitude is below `least`. Zeros count only if `allows_zero` is false.
template <int COUNT>
HT_INLINE bool any_is_below(const float (&values)[COUNT], float least, bool allows_zero) {
    u32 lowest = ~0u;
    HT_EACH_OF(k, COUNT) {
        // Doubling drops the sign, and taking 1 away wraps a zero round to the top.
        const u32 key = 2 * bits_of(values[k]) - u32(allows_zero);
        lowest = key < lowest ? key : lowest;
    }
    return lowest < 2 * bits_of(least);
}

// `values[k] /= divisors[k]`, for the rare values that the quicker ways below cannot take. On a GPU it is a real loop,
// for short code, and the values take turns in the first register.
template <class Real, int COUNT>
HT_INLINE void div_in_turn(Real (&values)[COUNT], const Real (&divisors)[COUNT]) {
    Real waiting[COUNT];
    HT_EACH_OF(k, COUNT) waiting[k] = divisors[k];
    HT_NO_UNROLL for (int turn = 0; turn < COUNT; ++turn) {
        const Real quotient = values[0] / waiting[0];
        HT_EACH_OF(k, COUNT - 1) values[k] = values[k + 1], waiting[k] = waiting[k + 1];
        values[COUNT - 1] = quotient;
    }
}

// `div` of each pair, in place. On NVIDIA they share one branch.
template <class Real, int COUNT>
HT_INLINE void div_each(Real (&values)[COUNT], const Real (&divisors)[COUNT]) {
#if HT_NVIDIA
    if constexpr (IS_SINGLE<Real>) {
        // `probe` is finite only if every quotient is, and every divisor is below 2^64.
        float quotients[COUNT], probe = 0;
        HT_EACH_OF(k, COUNT) {
            const float a = values[k], b = divisors[k], reciprocal = recip_of_normal(b);
            quotients[k] = copysign(quick_quotient(a, b, reciprocal), a * reciprocal);
            probe = fma(b, b, probe);
        }
        HT_EACH_OF(k, (COUNT + 1) / 2) probe = fma(quotients[k], quotients[COUNT - 1 - k], probe);
        if (abs(probe) < infinity<float>() && !any_is_below(values, 0x1p-60f, true)) {
            HT_EACH_OF(k, COUNT) values[k] = quotients[k];
            return;
        }
        div_in_turn(values, divisors);
    } else
#endif
    {
        HT_EACH_OF(k, COUNT) values[k] /= divisors[k];
    }
}

// Divides many values by one, with the same results as `/`.
struct Divisor {
    float divisor, reciprocal;
    // The magnitudes between which no step of `quick` underflows or overflows.
    float least, too_large;

    HT_INLINE explicit Divisor(float b)
        : divisor(b),
          reciprocal(recip_of_normal(b)),
          least(greater_number(abs(b) * 0x1p-124f, LEAST_PLAIN_DIVIDEND)),
          too_large(abs(b) >= 0x1p-125f && abs(b) <= 0x1p125f ? abs(b) * 0x1p126f : 0) {}

    // Whether `quick` is right for all of them. It is for zeros, if the divisor is positive. If IS_COARSE, a quotient
    // below 2^-40 need only be as small, and have its sign.
    template <bool IS_COARSE, int COUNT>
    HT_INLINE bool are_quick(const float (&values)[COUNT]) const {
        float totals[2] = {abs(values[0]), abs(values[1])};
        HT_EACH_OF(k, COUNT - 2) totals[k % 2] += abs(values[k + 2]);
        const bool are_large_enough = IS_COARSE ? divisor >= 0x1p-60f : !any_is_below(values, least, divisor > 0);
        return totals[0] + totals[1] < too_large && are_large_enough;
    }

    HT_INLINE float quick(float a) const { return quick_quotient(a, divisor, reciprocal); }
};

// C's `fmod`: what is left of `a` after a division toward zero.
template <class Real>
HT_INLINE Real rem(Real a, Real b) {
    const Real modulus = abs(b);
    Real left = abs(a);
    if (!(left < infinity<Real>() && modulus > 0)) return not_a_number<Real>();
    if (left < modulus) return a;

    // Long division, with digits short enough that a rounded quotient is at worst one too large.
    constexpr Real RADIX = EXPONENT_UNIT<Real>;
    Real place = modulus;
    HT_NO_UNROLL while (place * RADIX <= left) place *= RADIX;
    HT_NO_UNROLL for (; place >= modulus; place *= 1 / RADIX) {
        left = fma(-trunc(left / place), place, left);
        if (left < 0) left += place;
    }
    return copysign(left, a);
}

}  // namespace ht::maths

#endif
