// The square root, correctly rounded, and its reciprocal.
#ifndef HIP_TENSOR_MATHS_ROOTS_H
#define HIP_TENSOR_MATHS_ROOTS_H

namespace ht::maths {

// Below this the remainder of a root would underflow, so such a number is first multiplied by ROOT_SCALE squared.
template <class Real>
constexpr Real LEAST_PLAIN_SQUARE = IS_SINGLE<Real> ? Real(0x1p-96f) : Real(0x1p-900);
template <class Real>
constexpr Real ROOT_SCALE = IS_SINGLE<Real> ? Real(0x1p32f) : Real(0x1p128);

// One step of Newton's method toward the root of x.
template <class Real>
HT_INLINE Real improved_root(Real x, Real root, Real inverse_root) {
    return fma(fma(-root, root, x), inverse_root * Real(0.5), root);
}

// The correctly rounded root, given it or a neighbour. By Tuckerman's test, x lies between that root's products
// with its two neighbours.
template <class Real>
HT_INLINE Real nearest_root(Real x, Real root) {
    const Real below = bit_cast<Real>(bits_of(root) - 1), above = bit_cast<Real>(bits_of(root) + 1);
    return fma(-root, above, x) > 0 ? above : fma(-root, below, x) <= 0 ? below : root;
}

#if HT_AMD
// Within one ULP.
HT_INLINE float estimated_root(float x) { return __builtin_amdgcn_sqrtf(x); }
HT_INLINE double estimated_root(double x) {
    // Each step gains the 22 or so bits that the seed has.
    const double seed = __builtin_amdgcn_rsq(x);
    double root = x * seed;
    HT_EACH_OF(step, 3) root = improved_root(x, root, seed);
    return x == 0 || x == infinity<double>() ? x : root;
}
#elif HT_NVIDIA
HT_INLINE float estimated_inverse_root(float x) {
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// The steps of nvcc's own root, without its branch. Correctly rounded from LEAST_PLAIN_SQUARE up to the largest
// float; NaN for zero and infinity.
HT_INLINE float root_of_plain(float x) {
    const float seed = estimated_inverse_root(x);
    return improved_root(x, x * seed, seed);
}
#endif

template <class Real>
HT_INLINE Real sqrt(Real x) {
#if HT_AMD
    // Older clangs make the builtin a bare approximation.
    const bool is_tiny = x < LEAST_PLAIN_SQUARE<Real>;
    if (is_tiny) x *= ROOT_SCALE<Real> * ROOT_SCALE<Real>;
    const Real root = nearest_root(x, estimated_root(x));
    return is_tiny ? root * (1 / ROOT_SCALE<Real>) : root;
#else
    HT_RETURN_C_FUNCTION(sqrt, x)
#endif
}

// `sqrt` of each, in place. On NVIDIA they share one branch.
template <class Real, int COUNT>
HT_INLINE void sqrt_each(Real (&values)[COUNT]) {
#if HT_NVIDIA
    if constexpr (IS_SINGLE<Real>) {
        const u32 first_plain = bits_of(LEAST_PLAIN_SQUARE<float>);
        u32 furthest = 0;
        HT_EACH_OF(k, COUNT) furthest = ::max(furthest, bits_of(values[k]) - first_plain);
        if (furthest < bits_of(infinity<float>()) - first_plain) {
            HT_EACH_OF(k, COUNT) values[k] = root_of_plain(values[k]);
            return;
        }
    }
#endif
    HT_EACH_OF(k, COUNT) values[k] = sqrt(values[k]);
}

// The rounded reciprocal of the rounded root, which is within 1.5 ULP.
template <class Real>
HT_INLINE Real rsqrt(Real x) {
#if HT_NVIDIA
    if constexpr (IS_SINGLE<Real>) {
        const bool is_tiny = x < LEAST_PLAIN_SQUARE<float>;
        if (is_tiny) x *= ROOT_SCALE<float> * ROOT_SCALE<float>;
        float result = recip_of_normal(root_of_plain(x));
        if (is_tiny) result *= ROOT_SCALE<float>;
        // The estimate is exact for zero and infinity.
        return result == result ? result : estimated_inverse_root(x);
    }
#endif
    return recip(sqrt(x));
}

}  // namespace ht::maths

#endif
