// Logarithms. Each splits its argument into a power of two and a number near 1, which a polynomial serves.
#ifndef HIP_TENSOR_MATHS_LOGARITHM_H
#define HIP_TENSOR_MATHS_LOGARITHM_H

namespace ht::maths {

// A positive, finite number as `2^exponent * (1 + excess)`, where `1 + excess` is within a factor sqrt(2) of 1.
template <class Real>
struct NearOne {
    Real exponent, excess;
    // The number itself, scaled up if it was subnormal or less.
    Real normal;

    HT_INLINE explicit NearOne(Real x) {
        constexpr Real UNIT = EXPONENT_UNIT<Real>;
        const bool is_subnormal = x < two_to_the<Real>(1 - BIAS<Real>);
        normal = is_subnormal ? x * UNIT : x;
        const Bits<Real> shift = (bits_of(normal) - bits_of(SQRT_HALF<Real>)) & ~(EXPONENT_UNIT<Real> - 1);
        const Real signed_shift = Real(typename Format<Real>::SignedBits(shift));
        exponent = fma(signed_shift, 1 / UNIT, is_subnormal ? Real(-MANTISSA_BITS<Real>) : Real(0));
        excess = bit_cast<Real>(bits_of(normal) - shift) - 1;
    }

    // `logarithm`, unless the number was not positive and finite after all.
    HT_INLINE Real unless_special(Real logarithm) const {
#if HT_NVIDIA
        // One instruction knows all the special values.
        if constexpr (IS_SINGLE<Real>) {
            float special;
            asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(special) : "f"(normal));
            return abs(special) < infinity<float>() ? logarithm : special;
        }
#endif
        const Real if_positive = normal < infinity<Real>() ? logarithm : normal;
        return normal > 0 ? if_positive : normal == 0 ? -infinity<Real>() : not_a_number<Real>();
    }
};

template <class Real>
HT_INLINE Real log(Real x) {
    const NearOne<Real> parts(x);
    const Real f = parts.excess;
    return parts.unless_special(fma(parts.exponent, LN2<Real>, fma(f * log_series(f), f, f)));
}

template <class Real>
HT_INLINE Real log2(Real x) {
    const NearOne<Real> parts(x);
    const Real f = parts.excess, rest = f * fma(f * log_series(f), LOG2_E<Real>, LOG2_E_LOW<Real>);
    return parts.unless_special(parts.exponent + fma(f, LOG2_E<Real>, rest));
}

template <class Real>
HT_INLINE Real log1p(Real x) {
    const Wide<Real> sum = exact_sum(Real(1), x);
    const NearOne<Real> parts(sum.high);
    // What the sum lost, times the logarithm's slope.
    const Real f = parts.excess, rest = fma(f * log_series(f), f, sum.low / sum.high);
    return x == 0 ? x : parts.unless_special(fma(parts.exponent, LN2<Real>, f + rest));
}

}  // namespace ht::maths

#endif
