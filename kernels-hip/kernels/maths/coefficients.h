// Written by scripts/fit_coefficients.py. Change that, and not this.
#ifndef HIP_TENSOR_MATHS_COEFFICIENTS_H
#define HIP_TENSOR_MATHS_COEFFICIENTS_H

namespace ht::maths {

// The exponentials' polynomials are divided by 2^HEADROOM, so that a subnormal result is the product of
// two normal numbers.
constexpr int HEADROOM = 64;

// Each LOW is what rounding took from the constant before it.
template <class Real>
constexpr Real LN2 = IS_SINGLE<Real> ? Real(0x1.62e43p-1f) : Real(0x1.62e42fefa39efp-1);
template <class Real>
constexpr Real LN2_LOW = IS_SINGLE<Real> ? Real(-0x1.05c61p-29f) : Real(0x1.abc9e3b39803fp-56);
template <class Real>
constexpr Real LOG2_E = IS_SINGLE<Real> ? Real(0x1.715476p0f) : Real(0x1.71547652b82fep0);
template <class Real>
constexpr Real LOG2_E_LOW = IS_SINGLE<Real> ? Real(0x1.4ae0cp-26f) : Real(0x1.777d0ffda0d24p-56);
template <class Real>
constexpr Real THIRD = IS_SINGLE<Real> ? Real(0x1.555556p-2f) : Real(0x1.5555555555555p-2);
template <class Real>
constexpr Real THIRD_LOW = IS_SINGLE<Real> ? Real(-0x1.555556p-27f) : Real(0x1.5555555555555p-56);
template <class Real>
constexpr Real HALF_PI = IS_SINGLE<Real> ? Real(0x1.921fb6p0f) : Real(0x1.921fb54442d18p0);
template <class Real>
constexpr Real HALF_PI_LOW = IS_SINGLE<Real> ? Real(-0x1.777a5cp-25f) : Real(0x1.1a62633145c07p-54);
template <class Real>
constexpr Real HALF_PI_LOWEST = IS_SINGLE<Real> ? Real(-0x1.ee59dap-50f) : Real(-0x1.f1976b7ed8fbcp-110);
template <class Real>
constexpr Real TWO_OVER_PI = IS_SINGLE<Real> ? Real(0x1.45f306p-1f) : Real(0x1.45f306dc9c883p-1);
template <class Real>
constexpr Real SQRT_HALF = IS_SINGLE<Real> ? Real(0x1.6a09e6p-1f) : Real(0x1.6a09e667f3bcdp-1);

// A whole number of 16 bits, and a factor that makes it ln(2) to about 16 bits more than a Real holds.
template <class Real>
constexpr Real LN2_WHOLE = IS_SINGLE<Real> ? Real(0x1.9608p13f) : Real(0x1.cfbp12);
template <class Real>
constexpr Real LN2_FACTOR = IS_SINGLE<Real> ? Real(0x1.bf8366p-15f) : Real(0x1.87de40bb506ddp-14);

// gelu_tanh(x) is x / (1 + 2^(LINEAR * x + CUBIC * x^3)).
template <class Real>
constexpr Real GELU_TANH_LINEAR = IS_SINGLE<Real> ? Real(-0x1.26aec2p1f) : Real(-0x1.26aec21bce759p1);
template <class Real>
constexpr Real GELU_TANH_CUBIC = IS_SINGLE<Real> ? Real(-0x1.a5a7dp-4f) : Real(-0x1.a5a7cf7572a9ap-4);

// From here on, the function has reached its limit.
template <class Real>
constexpr Real ERF_LIMIT = IS_SINGLE<Real> ? Real(0x1p2f) : Real(0x1.8p2);
template <class Real>
constexpr Real GELU_LIMIT = IS_SINGLE<Real> ? Real(0x1.5ca8p3f) : Real(0x1.6068p3);
template <class Real>
constexpr Real GELU_TANH_LIMIT = IS_SINGLE<Real> ? Real(0x1.5778p3f) : Real(0x1.588p4);

// (e^x - 1) / x / 2^HEADROOM, for |x| <= ln(2) / 2.
HT_INLINE float exp_series(float x) {
    return polynomial(x, 0x1.ffffeep-65f, 0x1.fffdcp-66f, 0x1.555d3cp-67f, 0x1.573c6p-69f, 0x1.0ec0cap-71f);
}
HT_INLINE double exp_series(double x) {
    return polynomial(x, 0x1p-64, 0x1.0000000000008p-65, 0x1.55555555554dfp-67, 0x1.5555555550ed9p-69,
        0x1.111111112da93p-71, 0x1.6c16c1831ad33p-74, 0x1.a01a010dbb45p-77, 0x1.a0199c58c5de4p-80,
        0x1.71df5eede9e1fp-83, 0x1.28abb211b12cbp-86, 0x1.ad2c909f199a7p-90);
}

// (2^x - 1) / x / 2^HEADROOM, for |x| <= 1 / 2.
HT_INLINE float exp2_series(float x) {
    return polynomial(x, 0x1.62e424p-65f, 0x1.ebf9b2p-67f, 0x1.c6babap-69f, 0x1.3cedbp-71f, 0x1.5aae1p-74f);
}
HT_INLINE double exp2_series(double x) {
    return polynomial(x, 0x1.62e42fefa39fp-65, 0x1.ebfbdff82c59ap-67, 0x1.c6b08d7049ddcp-69, 0x1.3b2ab6fba16b7p-71,
        0x1.5d87fe7910e8fp-74, 0x1.4309130b2f3a9p-77, 0x1.ffcbfab3f7a66p-81, 0x1.62bfcfa0574bcp-84,
        0x1.b528170150415p-88, 0x1.e60f08f03232ap-92, 0x1.e5991c7e99e38p-96);
}

// (e^x - 1 - x) / x^2, for |x| <= ln(2) / 2.
HT_INLINE float expm1_series(float x) {
    return polynomial(x, 0x1.fffffep-2f, 0x1.5554b4p-3f, 0x1.5556fp-5f, 0x1.122562p-7f, 0x1.6b9f04p-10f);
}
HT_INLINE double expm1_series(double x) {
    return polynomial(x, 0x1p-1, 0x1.5555555555559p-3, 0x1.5555555555557p-5, 0x1.111111110f701p-7,
        0x1.6c16c16c179d6p-10, 0x1.a01a01afa86d4p-13, 0x1.a01a0198a0928p-16, 0x1.71ddf906f42cbp-19,
        0x1.27e5044113351p-22, 0x1.af5d78efdd1afp-26, 0x1.1f289da5ad947p-29);
}

// (ln(1 + x) - x) / x^2, for 1 + x between the square roots of 1 / 2 and 2.
HT_INLINE float log_series(float x) {
    return polynomial(x, -0x1.fffffap-2f, 0x1.5556f2p-2f, -0x1.0004aep-2f, 0x1.98d33p-3f, -0x1.535aa8p-3f,
        0x1.317eep-3f, -0x1.25113ap-3f, 0x1.66039cp-4f);
}
HT_INLINE double log_series(double x) {
    return polynomial(x, -0x1.0000000000004p-1, 0x1.555555555552ap-2, -0x1.fffffffffd9efp-3, 0x1.999999999f8edp-3,
        -0x1.5555555704182p-3, 0x1.2492492316f1fp-3, -0x1.fffffee92cf29p-4, 0x1.c71c717e8e63fp-4, -0x1.9999ca6aeb657p-4,
        0x1.745d5013390cap-4, -0x1.555063be1ca54p-4, 0x1.3b09ffd370028p-4, -0x1.24dc4b756618ap-4, 0x1.11e06e316120ep-4,
        -0x1.fb801b11d7694p-5, 0x1.cf5edff722552p-5, -0x1.d0a5b808cf077p-5, 0x1.0b95533ca605bp-4, -0x1.ed90386768624p-5,
        0x1.af16cd747b6bp-6);
}

// (atanh(s) - s - s^3 / 3) / s^5, for x = s^2 and |s| <= 3 - sqrt(8).
HT_INLINE float atanh_series(float x) {
    return polynomial(x, 0x1.999ap-3f, 0x1.24527ep-3f, 0x1.dfa1b8p-4f);
}
HT_INLINE double atanh_series(double x) {
    return polynomial(x, 0x1.9999999999b3p-3, 0x1.2492492457d7bp-3, 0x1.c71c722d6284p-4, 0x1.745ce9e4f9a9bp-4,
        0x1.3b1eebb5fd69fp-4, 0x1.0f7ff218e4ebfp-4, 0x1.0e4257a6a5df7p-4);
}

// (sin(r) - r) / r^3, for x = r^2 and |r| <= pi / 4.
HT_INLINE float sin_series(float x) {
    return polynomial(x, -0x1.555544p-3f, 0x1.1106c6p-7f, -0x1.991bf4p-13f);
}
HT_INLINE double sin_series(double x) {
    return polynomial(x, -0x1.5555555555548p-3, 0x1.111111110f6f9p-7, -0x1.a01a019bde537p-13, 0x1.71de3549848a9p-19,
        -0x1.ae5e4113ead3p-26, 0x1.5d8802a15ec0ap-33);
}

// (cos(r) - 1) / r^2, for x = r^2 and |r| <= pi / 4.
HT_INLINE float cos_series(float x) {
    return polynomial(x, -0x1p-1f, 0x1.55554ap-5f, -0x1.6c0c1ap-10f, 0x1.99e0eap-16f);
}
HT_INLINE double cos_series(double x) {
    return polynomial(x, -0x1p-1, 0x1.555555555554bp-5, -0x1.6c16c16c15003p-10, 0x1.a01a019c8b57cp-16,
        -0x1.27e4f7ed4d36bp-22, 0x1.1ee9d7e55644bp-29, -0x1.8fa3fccda3731p-37);
}

// ln(erfc(x)) / x, for 0 <= x <= ERF_LIMIT, as closely as erf needs.
HT_INLINE float erfc_exponent_series(float x) {
    return polynomial(x, -0x1.20dd76p0f, -0x1.45f268p-1f, -0x1.a533bep-4f, 0x1.3de9dp-6f, -0x1.8f92aep-12f,
        -0x1.14e17p-10f, 0x1.154252p-12f, -0x1.7d57eep-18f, -0x1.162fa2p-18f);
}
HT_INLINE double erfc_exponent_series(double x) {
    return polynomial(x, -0x1.20dd750429b6dp0, -0x1.45f306dc9c8a8p-1, -0x1.a4f4e2a1b059ap-4, 0x1.3966859340f24p-6,
        0x1.b6b68f94c77p-13, -0x1.bca67f57bf871p-10, 0x1.35657458aabd3p-11, -0x1.b23cc17483981p-16,
        -0x1.0e7403b36c3cfp-14, 0x1.f24feb8ad7967p-16, -0x1.c486367208003p-19, -0x1.828a5cbcf2de8p-19,
        0x1.df7a6a696d3d6p-20, -0x1.8f5ded684b31fp-22, -0x1.eb67fdd0772f8p-24, 0x1.1742baa53a9f2p-23,
        -0x1.058255e4797b4p-24, 0x1.4ca0dc45c97f8p-26, -0x1.3aa8200e02cf9p-28, 0x1.c44f63914d112p-31,
        -0x1.ea91a1aa3f982p-34, 0x1.862e6d505c9ep-37, -0x1.ae2224be520e6p-41, 0x1.25bc1c2fe3078p-45,
        -0x1.76568254cdbd9p-51);
}

// log2(erfc(x / sqrt(2))) / x, for x >= 0, as closely as gelu needs; further out it only falls.
HT_INLINE float gelu_exponent_series(float x) {
    return polynomial(x, -0x1.26af3cp0f, -0x1.d62c32p-2f, -0x1.af6a2ep-5f, 0x1.de405ep-8f, -0x1.4499f2p-12f,
        -0x1.ec7fbap-14f, 0x1.aa8c34p-16f, -0x1.ca6b1p-20f);
}
HT_INLINE double gelu_exponent_series(double x) {
    return polynomial(x, -0x1.26aec21bce6fdp0, -0x1.d63ed749998f4p-2, -0x1.ad6f35dcbec16p-5, 0x1.c4242c70c4b99p-8,
        0x1.bf8e0dffb6386p-15, -0x1.40c018d7cf372p-12, 0x1.3ba8821ab2b28p-14, -0x1.3b29217d3e8ecp-19,
        -0x1.1278bb5838e26p-18, 0x1.60dc6d94366bcp-20, -0x1.6d6921beb7801p-24, -0x1.5cf3c03e6116p-24,
        0x1.46e6eb7f4dd83p-25, -0x1.2ca0b078bc504p-27, 0x1.d1e48bd511203p-31, 0x1.8ef620f547fe3p-33,
        -0x1.c3bc0e8a29a8cp-34, 0x1.c935db530d9bbp-36, -0x1.3b180421a99fap-38, 0x1.3f1584f3c711cp-41,
        -0x1.dff1ec2765724p-45, 0x1.06925c4cfa938p-48, -0x1.8c9c31ce5741ep-53, 0x1.728085165f3fbp-58,
        -0x1.42ec61e82f6f9p-64);
}

// ln(1 + x) / x, for 0 <= x <= 1.
HT_INLINE float softplus_series(float x) {
    return polynomial(x, 0x1.fffffep-1f, -0x1.fffda6p-2f, 0x1.5519a6p-2f, -0x1.fb56b4p-3f, 0x1.817398p-3f,
        -0x1.0b125p-3f, 0x1.21ab7p-4f, -0x1.966fccp-6f, 0x1.08ce3ap-8f);
}
HT_INLINE double softplus_series(double x) {
    return polynomial(x, 0x1p0, -0x1.fffffffffff9cp-2, 0x1.5555555550ee3p-2, -0x1.fffffffdcc416p-3,
        0x1.9999995128cd7p-3, -0x1.55554fb1a043p-3, 0x1.2491fe53da084p-3, -0x1.fffa83ff8fc92p-4, 0x1.c6f67d30c26b5p-4,
        -0x1.98d1e36fc226ap-4, 0x1.712bb7b89c05ep-4, -0x1.4afc8a1d604a9p-4, 0x1.2023116803c97p-4, -0x1.d6f037398c214p-5,
        0x1.5a61f1006cbffp-5, -0x1.b5eafa4328579p-6, 0x1.c51ca39aee6dfp-7, -0x1.6aebd03dbd5dep-8, 0x1.a1d412fb87fd9p-10,
        -0x1.3185b36410bd5p-12, 0x1.a851d4a426557p-16);
}

// The bits of 2 / pi after the point.
template <u64...>
struct Words {};
using WordsOfTwoOverPi = Words<
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
        0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
        0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
        0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab, 0xf0cfbc209af4361d>;

}  // namespace ht::maths

#endif
