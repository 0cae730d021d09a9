// The operations that every device rounds correctly, and the layout of a float's bits.
#ifndef HIP_TENSOR_MATHS_IEEE_H
#define HIP_TENSOR_MATHS_IEEE_H

namespace ht::maths {

template <class Real>
struct Format;
template <>
struct Format<float> {
    using Bits = u32;
    using SignedBits = i32;
    static constexpr int MANTISSA_BITS = 23, BIAS = 127;
};
template <>
struct Format<double> {
    using Bits = u64;
    using SignedBits = i64;
    static constexpr int MANTISSA_BITS = 52, BIAS = 1023;
};

template <class Real>
using Bits = typename Format<Real>::Bits;
template <class Real>
constexpr bool IS_SINGLE = sizeof(Real) == 4;
template <class Real>
constexpr int MANTISSA_BITS = Format<Real>::MANTISSA_BITS;
template <class Real>
constexpr int BIAS = Format<Real>::BIAS;
// What doubling a normal number adds to its bits.
template <class Real>
constexpr Bits<Real> EXPONENT_UNIT = Bits<Real>(1) << MANTISSA_BITS<Real>;
// Its last place is 1. So adding it rounds to a whole number, and leaves that number in the sum's low bits.
template <class Real>
constexpr Real ROUNDER = Real(1.5) * EXPONENT_UNIT<Real>;

template <class Real>
HT_INLINE Bits<Real> bits_of(Real x) {
    return bit_cast<Bits<Real>>(x);
}

// For the exponent of a normal number.
template <class Real>
HT_INLINE Real two_to_the(int exponent) {
    return bit_cast<Real>(Bits<Real>(exponent + BIAS<Real>) * EXPONENT_UNIT<Real>);
}

template <class Real>
HT_INLINE Real infinity() {
    return two_to_the<Real>(BIAS<Real> + 1);
}

template <class Real>
HT_INLINE Real not_a_number() {
    return bit_cast<Real>(bits_of(infinity<Real>()) + EXPONENT_UNIT<Real> / 2);
}

// NVRTC lacks the builtins, and AMD's compiler lacks the C library's names.
#if HT_NVIDIA
#define HT_C_NAME(name) ::name
#else
#define HT_C_NAME(name) __builtin_##name
#endif

#define HT_RETURN_C_FUNCTION(name, ...)         \
    if constexpr (IS_SINGLE<Real>) {            \
        return HT_C_NAME(name##f)(__VA_ARGS__); \
    } else {                                    \
        return HT_C_NAME(name)(__VA_ARGS__);    \
    }

template <class Real>
HT_INLINE Real fma(Real a, Real b, Real c) {
    HT_RETURN_C_FUNCTION(fma, a, b, c)
}

template <class Real>
HT_INLINE Real abs(Real x) {
    HT_RETURN_C_FUNCTION(fabs, x)
}

template <class Real>
HT_INLINE Real copysign(Real x, Real sign) {
    HT_RETURN_C_FUNCTION(copysign, x, sign)
}

template <class Real>
HT_INLINE Real floor(Real x) {
    HT_RETURN_C_FUNCTION(floor, x)
}

template <class Real>
HT_INLINE Real ceil(Real x) {
    HT_RETURN_C_FUNCTION(ceil, x)
}

template <class Real>
HT_INLINE Real trunc(Real x) {
    HT_RETURN_C_FUNCTION(trunc, x)
}

// Ties go to even.
template <class Real>
HT_INLINE Real round(Real x) {
    return nearest_whole(x);
}

// Keeps NaN.
template <class Real>
HT_INLINE Real at_least(Real x, Real low) {
#if HT_NATIVE_EXTREMES
    if constexpr (IS_SINGLE<Real>) return native_maximum(x, low);
#endif
    return x < low ? low : x;
}

// Keeps NaN.
template <class Real>
HT_INLINE Real at_most(Real x, Real high) {
#if HT_NATIVE_EXTREMES
    if constexpr (IS_SINGLE<Real>) return native_minimum(x, high);
#endif
    return x > high ? high : x;
}

// By Horner's rule. The constant term comes first.
template <class Real, class... Rest>
HT_INLINE Real polynomial([[maybe_unused]] Real x, Real first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
        return first;
    } else {
        return fma(polynomial(x, rest...), x, first);
    }
}

// A number of twice the precision: `high + low`, where `low` is much the smaller.
template <class Real>
struct Wide {
    Real high, low;
};

template <class Real>
HT_INLINE Wide<Real> exact_sum(Real a, Real b) {
    const Real sum = a + b, b_part = sum - a;
    return {sum, (a - (sum - b_part)) + (b - b_part)};
}

template <class Real>
HT_INLINE Wide<Real> exact_product(Real a, Real b) {
    const Real product = a * b;
    return {product, fma(a, b, -product)};
}

template <class Real>
HT_INLINE Wide<Real> operator+(Wide<Real> a, Wide<Real> b) {
    const Wide<Real> sum = exact_sum(a.high, b.high);
    return {sum.high, sum.low + (a.low + b.low)};
}

template <class Real>
HT_INLINE Wide<Real> operator*(Wide<Real> a, Wide<Real> b) {
    const Wide<Real> product = exact_product(a.high, b.high);
    return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

}  // namespace ht::maths

#endif
