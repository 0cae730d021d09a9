// What differs between the compilers (AMD's clang, nvcc, and the host's for the CPU device) in single
// values and accesses. block.h has the rest.
#ifndef HIP_TENSOR_PRELUDE_H
#define HIP_TENSOR_PRELUDE_H

#include "parameters.h"

#if defined(__HIP__)
#define HT_AMD 1
#elif defined(__CUDACC__)
#define HT_NVIDIA 1
#else
#define HT_CPU 1
#endif

// HT_INLINED marks a large lambda. Left to itself nvcc would call it, and keep all that it captures in memory.
#if HT_CPU && HT_INTERPRETERS && defined(__x86_64__) && !defined(__FMA__)
// Few hosts run this build, so it is the quickest to compile.
#define HT_INLINE inline
#define HT_INLINED
#define HT_UNROLL
#define HT_NO_UNROLL
#elif HT_CPU && HT_INTERPRETERS
// Unrolled by force, these take the host's compiler several times as long.
#define HT_INLINE __attribute__((always_inline)) inline
#define HT_INLINED __attribute__((always_inline))
#define HT_UNROLL
#define HT_NO_UNROLL
#elif HT_CPU
#define HT_INLINE __attribute__((always_inline)) inline
#define HT_INLINED
#define HT_UNROLL _Pragma("GCC unroll 16")
#define HT_NO_UNROLL
#else
#define HT_INLINE __attribute__((device, always_inline)) inline
#define HT_INLINED __attribute__((always_inline))
#define HT_UNROLL _Pragma("unroll")
#define HT_NO_UNROLL _Pragma("unroll 1")
#endif

// The CPU's interpreters are fast only where the compiler makes vector instructions of a loop over items. It needs the
// loop left whole, and elements in an array of their own type.
#if HT_CPU && HT_INTERPRETERS
#define HT_VECTORISE _Pragma("GCC unroll 1")
#define HT_IS_VECTORISED true
#else
#define HT_VECTORISE HT_UNROLL
#define HT_IS_VECTORISED false
#endif

// A loop whose index is a constant in each pass, as indices into registers must be.
#define HT_EACH_OF(index, count) HT_UNROLL for (int index = 0; index < (count); ++index)

#if HT_CPU && defined(__F16C__)
#include <immintrin.h>
#endif

namespace ht {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

#if HT_AMD
// clang splits a struct's loads, but not a vector's.
using u32x2 = u32 __attribute__((ext_vector_type(2)));
using u32x4 = u32 __attribute__((ext_vector_type(4)));
#else
struct alignas(8) u32x2 {
    u32 x, y;
};
struct alignas(16) u32x4 {
    u32 x, y, z, w;
};
#endif

template <class To, class From>
HT_INLINE To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
#if HT_NVIDIA
    // nvcc turns a memcpy from shared memory into single bytes, but allows this.
    union {
        From from;
        To to;
    } both = {from};
    return both.to;
#else
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
#endif
}

#if HT_NVIDIA
HT_INLINE float nearest_whole(float x) { return rintf(x); }
HT_INLINE double nearest_whole(double x) { return rint(x); }
HT_INLINE float magnitude(float x) { return fabsf(x); }
#else
HT_INLINE float nearest_whole(float x) { return __builtin_rintf(x); }
HT_INLINE double nearest_whole(double x) { return __builtin_rint(x); }
HT_INLINE float magnitude(float x) { return __builtin_fabsf(x); }
#endif

// `b` is not NaN, and is the result if `a` is. nvcc makes one instruction of these, and two of a comparison.
template <class Real>
HT_INLINE Real lesser_number(Real a, Real b) {
#if HT_NVIDIA
    return fmin(a, b);
#else
    return a < b ? a : b;
#endif
}

template <class Real>
HT_INLINE Real greater_number(Real a, Real b) {
#if HT_NVIDIA
    return fmax(a, b);
#else
    return a > b ? a : b;
#endif
}

// The lesser and the greater: NaN if either is, and -0 is below +0. Each caller has a portable form.
#if HT_NVIDIA && __CUDA_ARCH__ >= 800
#define HT_NATIVE_EXTREMES 1
HT_INLINE float native_minimum(float a, float b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
HT_INLINE float native_maximum(float a, float b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#endif

// A result that is infinite or NaN if any of the three is, in the fewest instructions.
HT_INLINE float mix(float a, float b, float total) {
#if HT_NVIDIA
    return fmaf(a, b, total);
#else
    return a + b + total;
#endif
}

// BYTES of `low` and then BYTES of `high`, each from its byte FIRST on. What follows them is arbitrary.
// Each digit of the selector, or on AMD each byte, names a source byte: 0 to 3 of `low`, 4 to 7 of `high`.
template <int BYTES, int FIRST = 0>
HT_INLINE u32 pair_up(u32 low, u32 high) {
#if HT_AMD
    return __builtin_amdgcn_perm(high, low, (BYTES == 1 ? 0x0400 : 0x05040100) + FIRST * 0x01010101);
#elif HT_NVIDIA
    return __byte_perm(low, high, (BYTES == 1 ? 0x40 : 0x5410) + FIRST * 0x1111);
#else
    return (low >> 8 * FIRST & (BYTES == 1 ? 0xff : 0xffff)) | high >> 8 * FIRST << 8 * BYTES;
#endif
}

// Hides where a value came from, so that AMD's compiler cannot merge that with what is done next.
template <class T>
HT_INLINE T opaque(T value) {
#if HT_AMD
    asm("" : "+v"(value));
#endif
    return value;
}

// `address + count * stride`. Only in this form does nvcc make one instruction of it.
HT_INLINE u64 strided(u64 address, i32 count, i32 stride) {
#if HT_NVIDIA
    asm("{ .reg .s32 low, high; mov.b64 {low, high}, %0;"
        "mad.lo.cc.s32 low, %1, %2, low; madc.hi.s32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
        : "+l"(address) : "r"(count), "r"(stride));
    return address;
#else
    return address + i64(count) * stride;
#endif
}

// The object at a device address.
template <class T>
HT_INLINE T& global(u64 address) {
#if HT_AMD
    return *(T*)(__attribute__((address_space(1))) T*)address;
#else
    // On NVIDIA the access stays generic: with `__cvta_global_to_generic`, nvcc 13.0 never finishes.
    return *reinterpret_cast<T*>(address);
#endif
}

// `global<T>(address) = value`, in one instruction. nvcc would split a vector of f32 results into four.
template <class T>
HT_INLINE void store_whole(u64 address, const T& value) {
#if HT_NVIDIA
    if constexpr (sizeof value == 16) {
        asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(value.x), "r"(value.y),
                     "r"(value.z), "r"(value.w) : "memory");
        return;
    }
#endif
    global<T>(address) = value;
}

// The same, with the hint that the caches need not keep it. On an H100 such hints lose, so only AMD's kernels give it.
template <class T>
HT_INLINE void store_non_temporal(u64 address, const T& value) {
#if HT_AMD
    // Without an `asm` on each side, clang would merge this with a plain store on another branch, and drop the hint.
    asm("; before");
    __builtin_nontemporal_store(value, (__attribute__((address_space(1))) T*)address);
    asm("; after");
#else
    global<T>(address) = value;
#endif
}

// Sets each pair of 16-bit floats in `a` to its sum or its product with that in `b`.
#if HT_AMD
#define HT_NATIVE_HALF_ARITHMETIC 1
constexpr bool HAS_NATIVE_BF16_ARITHMETIC = false;
template <int WORDS>
HT_INLINE void native_half_arithmetic(u32 (&a)[WORDS], const u32 (&b)[WORDS], bool is_product, bool) {
    using Pair = _Float16 __attribute__((ext_vector_type(2)));
    HT_EACH_OF(k, WORDS) {
        const Pair x = bit_cast<Pair>(a[k]), y = bit_cast<Pair>(b[k]);
        a[k] = bit_cast<u32>(is_product ? x * y : x + y);
    }
}
#elif HT_NVIDIA && __CUDA_ARCH__ >= 900
#define HT_NATIVE_HALF_ARITHMETIC 1
constexpr bool HAS_NATIVE_BF16_ARITHMETIC = true;
template <int WORDS>
HT_INLINE void native_half_arithmetic(u32 (&a)[WORDS], const u32 (&b)[WORDS], bool is_product, bool is_bf16) {
    if (is_bf16) {
        if (is_product) HT_EACH_OF(k, WORDS) asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a[k]) : "r"(b[k]));
        if (!is_product) HT_EACH_OF(k, WORDS) asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(a[k]) : "r"(b[k]));
    } else {
        if (is_product) HT_EACH_OF(k, WORDS) asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a[k]) : "r"(b[k]));
        if (!is_product) HT_EACH_OF(k, WORDS) asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a[k]) : "r"(b[k]));
    }
}
#endif

// Conversions that a processor does in one instruction. numbers.h has the portable form of each.
#if HT_CPU && defined(__F16C__)
#define HT_NATIVE_F16_VECTORS 1
using f32x8 = float __attribute__((vector_size(32)));
using f16x8 = i16 __attribute__((vector_size(16)));
HT_INLINE f32x8 native_from_f16(f16x8 halves) { return _mm256_cvtph_ps(__m128i(halves)); }
// To the nearest. A NaN keeps its sign and payload.
HT_INLINE f16x8 native_to_f16(f32x8 singles) { return f16x8(_mm256_cvtps_ph(singles, _MM_FROUND_TO_NEAREST_INT)); }
#endif
#if HT_AMD
#define HT_NATIVE_F16 1
HT_INLINE float native_from_f16(u32 bits) { return bit_cast<_Float16>(u16(bits)); }
HT_INLINE u32 native_to_f16(float x) {
    // Otherwise clang 19 to 22 fuse a product into the conversion, and lose the sign of -0.
    return bit_cast<u16>(_Float16(opaque(x)));
}
using f32x2 = float __attribute__((ext_vector_type(2)));
#if defined(__gfx950__) || defined(__gfx1250__)
#define HT_NATIVE_FINITE_BF16 1
HT_INLINE u32 native_finite_to_bf16_pair(float low, float high) {
    using Pair = __bf16 __attribute__((ext_vector_type(2)));
    return bit_cast<u32>(__builtin_convertvector(f32x2{opaque(low), opaque(high)}, Pair));
}
#endif
#if defined(__gfx942__) || defined(__gfx950__) || defined(__gfx1200__) || defined(__gfx1201__)
#define HT_NATIVE_F8_IN_RANGE 1
// The same instructions take the fnuz formats on CDNA 3, and the others on later chips.
#ifdef __gfx942__
constexpr bool NATIVE_F8_IS_FNUZ = true;
#else
constexpr bool NATIVE_F8_IS_FNUZ = false;
#endif
template <bool IS_E5M2>
HT_INLINE u32 native_in_range_to_f8_word(const float* x) {
    // Each instruction sets half of a word, and keeps the rest.
    const int any = bit_cast<int>(x[0]);
    if (IS_E5M2) {
        const int low = __builtin_amdgcn_cvt_pk_bf8_f32(x[0], x[1], any, false);
        return __builtin_amdgcn_cvt_pk_bf8_f32(x[2], x[3], low, true);
    }
    const int low = __builtin_amdgcn_cvt_pk_fp8_f32(x[0], x[1], any, false);
    return __builtin_amdgcn_cvt_pk_fp8_f32(x[2], x[3], low, true);
}
template <bool IS_E5M2, bool IS_HIGH>
HT_INLINE f32x2 native_from_f8_pair(u32 codes) {
    return IS_E5M2 ? __builtin_amdgcn_cvt_pk_f32_bf8(codes, IS_HIGH) : __builtin_amdgcn_cvt_pk_f32_fp8(codes, IS_HIGH);
}
HT_INLINE float native_clamp_finite(float x, float limit) { return __builtin_amdgcn_fmed3f(x, -limit, limit); }
#endif
#elif HT_NVIDIA
#define HT_NATIVE_F16 1
HT_INLINE float native_from_f16(u32 bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(u16(bits)));
    return x;
}
HT_INLINE u32 native_to_f16(float x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#define HT_NATIVE_TRUNCATION 1
// To an integer of 4 or 8 bytes. It clamps, and gives 0 for NaN, as the instructions do only from and to 4 bytes.
template <int WIDTH, bool IS_SIGNED>
HT_INLINE auto native_truncate(float x) {
    if constexpr (WIDTH == 4) {
        return IS_SIGNED ? u32(__float2int_rz(x)) : __float2uint_rz(x);
    } else {
        return x != x ? 0 : IS_SIGNED ? u64(__float2ll_rz(x)) : __float2ull_rz(x);
    }
}
template <int WIDTH, bool IS_SIGNED>
HT_INLINE auto native_truncate(double x) {
    if constexpr (WIDTH == 4) {
        return x != x ? 0 : IS_SIGNED ? u32(__double2int_rz(x)) : __double2uint_rz(x);
    } else {
        return x != x ? 0 : IS_SIGNED ? u64(__double2ll_rz(x)) : __double2ull_rz(x);
    }
}
#if __CUDA_ARCH__ >= 720
#define HT_NATIVE_NARROWING 1
// The same, or to the nearest.
template <bool NEAREST>
HT_INLINE i32 native_to_i32(float x) {
    return NEAREST ? __float2int_rn(x) : __float2int_rz(x);
}
template <bool NEAREST>
HT_INLINE i32 native_to_i32(double x) {
    return x != x ? 0 : NEAREST ? __double2int_rn(x) : __double2int_rz(x);
}
// Four bytes or two halves, each clamped.
template <int WIDTH, bool IS_SIGNED>
HT_INLINE u32 native_to_narrow_word(const i32* x) {
    u32 word = 0;
    HT_EACH_OF(k, 2 / WIDTH) {
        const i32 low = x[4 / WIDTH - 2 * k - 2], high = x[4 / WIDTH - 2 * k - 1];
        if (WIDTH == 1 && IS_SIGNED) asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
        if (WIDTH == 1 && !IS_SIGNED) asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
        if (WIDTH == 2 && IS_SIGNED) asm("cvt.pack.sat.s16.s32 %0, %1, %2;" : "=r"(word) : "r"(high), "r"(low));
        if (WIDTH == 2 && !IS_SIGNED) asm("cvt.pack.sat.u16.s32 %0, %1, %2;" : "=r"(word) : "r"(high), "r"(low));
    }
    return word;
}
#endif
#if __CUDA_ARCH__ >= 800
#define HT_NATIVE_HALF_PAIRS 1
HT_INLINE u32 native_to_half_pair(float low, float high, bool is_bf16) {
    u32 bits;
    if (is_bf16) {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    } else {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    }
    return bits;
}
#endif
#if __CUDA_ARCH__ >= 890
#define HT_NATIVE_F8 1
HT_INLINE u32 native_e4m3_pair_to_f16(u16 codes) {
    u32 bits;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(bits) : "h"(codes));
    return bits;
}
HT_INLINE u32 native_to_saturated_f8_word(const float* x, bool is_e5m2) {
    u16 pair[2];
    HT_EACH_OF(k, 2) {
        if (is_e5m2) {
            asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair[k]) : "f"(x[2 * k + 1]), "f"(x[2 * k]));
        } else {
            asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair[k]) : "f"(x[2 * k + 1]), "f"(x[2 * k]));
        }
    }
    u32 bits;
    asm("mov.b32 %0, {%1, %2};" : "=r"(bits) : "h"(pair[0]), "h"(pair[1]));
    return bits;
}
#endif
#endif

}  // namespace ht

#endif
