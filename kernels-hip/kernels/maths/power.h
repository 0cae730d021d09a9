// pow, as e^(y * ln(x)). The exponential magnifies the product's error, so that is kept in twice the precision.
#ifndef HIP_TENSOR_MATHS_POWER_H
#define HIP_TENSOR_MATHS_POWER_H

namespace ht::maths {

// For positive, finite x. It uses ln(m) = 2 * atanh(s), where s = (m - 1) / (m + 1).
template <class Real>
HT_INLINE Wide<Real> wide_log(Real x) {
    const NearOne<Real> parts(x);
    const Wide<Real> below = exact_sum(Real(2), parts.excess);
    const Real inverse = 1 / below.high, quotient = parts.excess * inverse;
    const Wide<Real> s = {quotient, fma(-quotient, below.low, fma(-quotient, below.high, parts.excess)) * inverse};

    const Wide<Real> square = s * s;
    const Wide<Real> series = Wide<Real>{THIRD<Real>, THIRD_LOW<Real>} +
                              Wide<Real>{square.high * atanh_series(square.high), 0};
    const Wide<Real> atanh = s + s * square * series;
    return Wide<Real>{parts.exponent, 0} * Wide<Real>{LN2<Real>, LN2_LOW<Real>} +
           Wide<Real>{2 * atanh.high, 2 * atanh.low};
}

// More exact than `exp`, so that a power such as 10^2 is a whole number.
template <class Real>
HT_INLINE Real wide_exp(Wide<Real> x) {
    if (x.high < EXP_FLOOR<Real>) return 0;
    if (x.high > EXP_CEILING<Real>) return infinity<Real>();
    const Real rounded = fma(x.high, LOG2_E<Real>, ROUNDER<Real>), n = rounded - ROUNDER<Real>;
    const Real r = fma(n, -LN2<Real>, x.high), r_low = fma(n, -LN2_LOW<Real>, x.low);
    const Wide<Real> linear = exact_sum(Real(1), r);
    const Real curve = r * r * expm1_series(r);
    const Real power = linear.high + (fma(r_low, linear.high + curve, curve) + linear.low);
    return Power<Real>::from(rounded, power).value();
}

template <class Real>
HT_INLINE Real pow(Real x, Real y) {
    const Real base = abs(x);
    if (y == 0 || x == 1) return 1;
    if (x != x || y != y) return not_a_number<Real>();

    const bool is_whole = trunc(y) == y, is_odd = is_whole && trunc(y * Real(0.5)) != y * Real(0.5);
    Real result;
    if (base == 0 || base == infinity<Real>() || abs(y) == infinity<Real>()) {
        result = base == 1 ? 1 : (base > 1) == (y > 0) ? infinity<Real>() : 0;
    } else if (x < 0 && !is_whole) {
        result = not_a_number<Real>();
    } else {
        result = wide_exp(wide_log(base) * Wide<Real>{y, 0});
    }
    return is_odd ? copysign(result, x) : result;
}

}  // namespace ht::maths

#endif
