// The S-shaped functions, and the activations made of them. Each works on the side where its exponential is at most 1,
// so that nothing overflows or cancels, and gets the other side by symmetry.
#ifndef HIP_TENSOR_MATHS_ACTIVATIONS_H
#define HIP_TENSOR_MATHS_ACTIVATIONS_H

namespace ht::maths {

template <class Real>
HT_INLINE Real tanh(Real x) {
    const Real less_one = expm1_of_nonpositive(at_least(-2 * abs(x), EXPM1_FLOOR<Real>));
    return copysign(less_one * recip_of_normal(less_one + 2), x);
}

// 1 - erfc(x), where the logarithm of erfc is smooth enough for one polynomial.
template <class Real>
HT_INLINE Real erf(Real x) {
    const Real a = at_most(abs(x), ERF_LIMIT<Real>);
    return copysign(expm1_of_nonpositive(a * erfc_exponent_series(a)), x);
}

// sigmoid(x), given e^-|x|.
template <class Real>
HT_INLINE Real sigmoid_from(Real decay, bool is_negative) {
    const Real upper = recip_of_normal(1 + decay);
    return is_negative ? decay * upper : upper;
}

template <class Real>
HT_INLINE Real sigmoid(Real x) {
    // With `exp`, the error would be just over 4 ULP. The polynomial of `expm1` has one more term.
    const ReducedByLn2<Real> reduced(at_least(-abs(x), EXP_FLOOR<Real>));
    const Real r = reduced.remainder, power = polynomial(r, Real(1), Real(1), expm1_series(r));
    return sigmoid_from(Power<Real>::from(reduced.rounded, power).small_value(), x < 0);
}

// Like the two forms of gelu, this is NaN at -infinity, as its formula is, and as in PyTorch.
template <class Real>
HT_INLINE Real silu(Real x) {
    return x * sigmoid_from(exp_of_nonpositive(-abs(x)), x < 0);
}

// x times the normal distribution's share below x.
template <class Real>
HT_INLINE Real gelu(Real x) {
    const Real a = lesser_number(abs(x), GELU_LIMIT<Real>);
    const Real tail = power_of_2(a, gelu_exponent_series(a)).small_value(-1);
    return x * (x < 0 ? tail : 1 - tail);
}

// x / 2 * (1 + tanh(u)), which is x * sigmoid(2 * u), where u = sqrt(2 / pi) * (x + 0.044715 * x^3).
template <class Real>
HT_INLINE Real gelu_tanh(Real x) {
    const Real a = lesser_number(abs(x), GELU_TANH_LIMIT<Real>);
    const Real decay = power_of_2(a, fma(a * a, GELU_TANH_CUBIC<Real>, GELU_TANH_LINEAR<Real>)).small_value();
    return x * sigmoid_from(decay, x < 0);
}

// ln(1 + e^x).
template <class Real>
HT_INLINE Real softplus(Real x) {
    const Real decay = exp_of_nonpositive(-abs(x));
    return fma(decay, softplus_series(decay), greater_number(x, Real(0)));
}

}  // namespace ht::maths

#endif
