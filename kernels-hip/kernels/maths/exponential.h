// Exponentials. Each writes its argument's power as 2^n times that of a small remainder, which a polynomial gives.
#ifndef HIP_TENSOR_MATHS_EXPONENTIAL_H
#define HIP_TENSOR_MATHS_EXPONENTIAL_H

namespace ht::maths {

// Powers of 2 are 0 below the first, and infinite above the second.
template <class Real>
constexpr Real LEAST_EXPONENT = -(BIAS<Real> + MANTISSA_BITS<Real> + 2);
template <class Real>
constexpr Real GREATEST_EXPONENT = BIAS<Real> + 2;
// The same for powers of e.
template <class Real>
constexpr Real EXP_FLOOR = LEAST_EXPONENT<Real> * LN2<Real>;
template <class Real>
constexpr Real EXP_CEILING = GREATEST_EXPONENT<Real> * LN2<Real>;

// The bits of 2^(n + offset), where `rounded` is n + ROUNDER. An exponent too large carries into the sign.
template <class Real>
HT_INLINE Bits<Real> power_bits(Real rounded, int offset) {
    return bits_of(rounded) * EXPONENT_UNIT<Real> + Bits<Real>(offset + BIAS<Real>) * EXPONENT_UNIT<Real>;
}

// The number `fraction * 2^(n + HEADROOM)`, where `rounded` is n + ROUNDER.
template <class Real>
struct Power {
    Real rounded, fraction;

    // `near_one * 2^n`.
    HT_INLINE static Power from(Real rounded, Real near_one) {
        return {rounded, near_one * two_to_the<Real>(-HEADROOM)};
    }

    // Times 2^offset. For n up to BIAS - HEADROOM, one factor holds the whole power of two.
    HT_INLINE Real small_value(int offset = 0) const {
        return fraction * bit_cast<Real>(power_bits(rounded, HEADROOM + offset));
    }

    HT_INLINE Real value() const {
        const Bits<Real> all = power_bits(rounded, HEADROOM), most = bits_of(two_to_the<Real>(BIAS<Real>));
        const Bits<Real> first = all < most ? all : most, second = all - first + bits_of(Real(1));
        return fraction * bit_cast<Real>(first) * bit_cast<Real>(second);
    }
};

// x as `n * ln(2) + remainder`, where `rounded` is n + ROUNDER.
template <class Real>
struct ReducedByLn2 {
    Real rounded, remainder;

    HT_INLINE explicit ReducedByLn2(Real x) : rounded(fma(x, LOG2_E<Real>, ROUNDER<Real>)) {
        // ln(2) takes more bits than a Real has. As a product and not a sum, it needs no step of its own: taking
        // ROUNDER away multiplies by one factor, exactly.
        const Real multiple = fma(rounded, LN2_WHOLE<Real>, -ROUNDER<Real> * LN2_WHOLE<Real>);
        remainder = fma(multiple, -LN2_FACTOR<Real>, x);
    }
};

template <class Real>
HT_INLINE Power<Real> power_of_e(Real x) {
    const ReducedByLn2<Real> reduced(x);
    return {reduced.rounded, fma(exp_series(reduced.remainder), reduced.remainder, two_to_the<Real>(-HEADROOM))};
}

// 2^(a * b), without rounding the product.
template <class Real>
HT_INLINE Power<Real> power_of_2(Real a, Real b) {
    const Real rounded = fma(a, b, ROUNDER<Real>), remainder = fma(a, b, ROUNDER<Real> - rounded);
    return {rounded, fma(exp2_series(remainder), remainder, two_to_the<Real>(-HEADROOM))};
}

template <class Real>
HT_INLINE Real exp(Real x) {
    return power_of_e(at_most(at_least(x, EXP_FLOOR<Real>), EXP_CEILING<Real>)).value();
}

// The same bits as `exp` in fewer steps, where x <= 0 or is NaN, as in a softmax.
template <class Real>
HT_INLINE Real exp_of_nonpositive(Real x) {
    return power_of_e(at_least(x, EXP_FLOOR<Real>)).small_value();
}

template <class Real>
HT_INLINE Real exp2(Real x) {
    return power_of_2(at_most(at_least(x, LEAST_EXPONENT<Real>), GREATEST_EXPONENT<Real>), Real(1)).value();
}

// Below this, e^x is lost beside 1.
template <class Real>
constexpr Real EXPM1_FLOOR = -40;

// Quicker and a little less exact than `expm1`, for x from EXPM1_FLOOR to 0. It may lose the sign of zero.
template <class Real>
HT_INLINE Real expm1_of_nonpositive(Real x) {
    const ReducedByLn2<Real> reduced(x);
    const Real r = reduced.remainder, scale = bit_cast<Real>(power_bits(reduced.rounded, 0));
    return fma(scale, fma(r * r, expm1_series(r), r), scale - 1);
}

template <class Real>
HT_INLINE Real expm1(Real x) {
    const ReducedByLn2<Real> reduced(at_most(at_least(x, EXPM1_FLOOR<Real>), EXP_CEILING<Real>));
    // Working on a quarter of the result keeps 2^n finite.
    const Real r = reduced.remainder, scale = bit_cast<Real>(power_bits(reduced.rounded, -2));
    const Wide<Real> constant = exact_sum(scale, Real(-0.25));
    const Real quarter = fma(scale, r, constant.high) + fma(scale * (r * r), expm1_series(r), constant.low);
    return abs(x) < two_to_the<Real>(-MANTISSA_BITS<Real> - 2) ? x : 4 * quarter;
}

}  // namespace ht::maths

#endif
