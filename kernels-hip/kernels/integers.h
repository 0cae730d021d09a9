// Integers: their widths, and the arithmetic of indices.
#ifndef HIP_TENSOR_INTEGERS_H
#define HIP_TENSOR_INTEGERS_H

#include "prelude.h"

namespace ht {

// `Stored` is the type of one access of BYTES; `Held` and `Signed` hold such a value in registers.
template <int BYTES>
struct Width;
// clang-format off
template <> struct Width<1> { using Stored = u8; using Held = u32; using Signed = i8; };
template <> struct Width<2> { using Stored = u16; using Held = u32; using Signed = i16; };
template <> struct Width<4> { using Stored = u32; using Held = u32; using Signed = i32; };
template <> struct Width<8> { using Stored = u64; using Held = u64; using Signed = i64; };
template <> struct Width<16> { using Stored = u32x4; using Held = u32x4; };
// clang-format on

template <int BYTES>
using Stored = typename Width<BYTES>::Stored;
template <int BYTES>
using Held = typename Width<BYTES>::Held;
template <int BYTES>
using Signed = typename Width<BYTES>::Signed;

template <int WIDTH>
struct WidthTag {
    static constexpr int BYTES = WIDTH;
};

// Calls `visit` with the `WidthTag` of `bytes`, which is a power of two within the bounds.
template <int NARROWEST, int WIDEST, class Visit>
HT_INLINE void for_width(u32 bytes, Visit visit) {
    if constexpr (WIDEST > NARROWEST) {
        if (bytes < WIDEST) return for_width<NARROWEST, WIDEST / 2>(bytes, visit);
    }
    visit(WidthTag<WIDEST>());
}

// Times a byte, that byte four times.
constexpr u32 EACH_BYTE = 0x01010101;

template <class T>
HT_INLINE constexpr T least(T a, T b) {
    return a < b ? a : b;
}

template <class T>
HT_INLINE constexpr T greatest(T a, T b) {
    return a > b ? a : b;
}

// `values[index]`, without the scratch memory that a run-time index into registers would need.
template <int COUNT>
HT_INLINE u64 choose(const u64 (&values)[COUNT], int index) {
    u64 chosen = values[COUNT - 1];
    HT_EACH_OF(k, COUNT - 1) {
        const u64 value = values[k];
        chosen = index == k ? value : chosen;
    }
    return chosen;
}

// The place of the lowest bit that is set.
HT_INLINE u32 lowest_bit(u32 bits) {
#if HT_NVIDIA
    return __ffs(bits) - 1;
#else
    return __builtin_ctz(bits);
#endif
}

// The low or the high half of a word. As a dot product it leaves NVIDIA's integer units free for other work.
HT_INLINE u32 half_of(u32 word, bool is_high) {
#if HT_NVIDIA && __CUDA_ARCH__ >= 610
    return __dp2a_lo(word, is_high ? 0x100u : 1u, 0u);
#else
    return is_high ? word >> 16 : word & 0xffff;
#endif
}

// Any number at all. On a GPU, unlike a zero, it takes no instruction.
HT_INLINE u32 unset() {
    u32 any = 0;
#if HT_NVIDIA
    asm("" : "=r"(any));
#elif HT_AMD
    asm("" : "=v"(any));
#endif
    return any;
}

HT_INLINE u32 value_of(const HtDivisor& divisor) { return divisor.value; }
HT_INLINE u32 value_of(const HtShortDivisor& divisor) { return 0 - divisor.minus_value; }

HT_INLINE u32 divide(u32 n, const HtDivisor& divisor) {
    return u32(u64(n) * divisor.magic >> divisor.shift);
}

// Returns `n % divisor`, and leaves the quotient in `n`.
HT_INLINE u32 take_digit(u32& n, const HtDivisor& divisor) {
    const u32 whole = n;
    n = divide(whole, divisor);
    return whole - n * divisor.value;
}

HT_INLINE u32 take_digit(u32& n, const HtShortDivisor& divisor) {
    const u32 whole = n;
    n = u32(u64(whole) * divisor.magic >> 32);
    return whole + n * divisor.minus_value;
}

// `(index + shift) % length`, where both are below `length`. If the sum is too, the difference wraps and is huge.
HT_INLINE u32 wrap(u32 index, u32 shift, u32 length) {
    return least(index + shift, index + shift - length);
}

}  // namespace ht

#endif
