// What users' kernels get from the library: its float types, its functions, vector accesses to a view, and
// reductions over a block. Each is the same on AMD and NVIDIA, and gives the library's own bits.
//
// They include this file as "hip_tensor/kernel.h". Only the namespace `hip_tensor` and descriptor.h are public.
#ifndef HIP_TENSOR_USERS_H
#define HIP_TENSOR_USERS_H

#include "maths.h"
#include "numbers.h"
#include "expression/threads.h"

namespace hip_tensor {

// COUNT values, which a thread keeps in registers as long as it indexes them in unrolled loops.
template <int COUNT>
struct Floats : ht::Values<float, COUNT> {
    HT_INLINE float& operator[](int k) { return this->at[k]; }
    HT_INLINE float operator[](int k) const { return this->at[k]; }
};

// A float of 8 or 16 bits, as it is stored. It reads as a `float`, and is made from one as `Stream::cast` does.
template <class Bits, HtType TYPE>
struct Narrow {
    Bits bits;

    Narrow() = default;
    // The conversions work on whole words, so one value takes the place of four.
    HT_INLINE explicit Narrow(float x)
        : bits(ht::to_float<sizeof(Bits)>(ht::Values<float, 4>{{x}}, TYPE, false).get(0)) {}
    HT_INLINE operator float() const {
        return ht::from_float<float>(ht::Items<sizeof(Bits), 4>::splat(bits), TYPE).at[0];
    }
};

using f16 = Narrow<ht::u16, HT_IEEE>;
using bf16 = Narrow<ht::u16, HT_BF16>;
using f8e4m3 = Narrow<ht::u8, HT_E4M3>;
using f8e5m2 = Narrow<ht::u8, HT_E5M2>;
using f8e4m3fnuz = Narrow<ht::u8, HT_E4M3FNUZ>;
using f8e5m2fnuz = Narrow<ht::u8, HT_E5M2FNUZ>;

// The functions of expressions, by the same names, for `float` and `double`.
#define HT_USER_UNARY(name)                                         \
    HT_INLINE float name(float x) { return ht::maths::name(x); }    \
    HT_INLINE double name(double x) { return ht::maths::name(x); }
#define HT_USER_BINARY(name, function)                                   \
    HT_INLINE float name(float x, float y) { return function(x, y); }    \
    HT_INLINE double name(double x, double y) { return function(x, y); }
// clang-format off
HT_USER_UNARY(abs) HT_USER_UNARY(floor) HT_USER_UNARY(ceil) HT_USER_UNARY(trunc) HT_USER_UNARY(round)
HT_USER_UNARY(sqrt) HT_USER_UNARY(rsqrt) HT_USER_UNARY(recip)
HT_USER_UNARY(exp) HT_USER_UNARY(exp2) HT_USER_UNARY(expm1) HT_USER_UNARY(log) HT_USER_UNARY(log2) HT_USER_UNARY(log1p)
HT_USER_UNARY(sin) HT_USER_UNARY(cos) HT_USER_UNARY(tanh) HT_USER_UNARY(erf) HT_USER_UNARY(sigmoid)
HT_USER_UNARY(silu) HT_USER_UNARY(gelu) HT_USER_UNARY(gelu_tanh) HT_USER_UNARY(softplus)
HT_USER_BINARY(div, ht::maths::div) HT_USER_BINARY(rem, ht::maths::rem) HT_USER_BINARY(pow, ht::maths::pow)
HT_USER_BINARY(minimum, ht::extreme<false>) HT_USER_BINARY(maximum, ht::extreme<true>)
// clang-format on
#undef HT_USER_UNARY
#undef HT_USER_BINARY

namespace detail {

template <class T>
struct Format;
template <>
struct Format<float> {
    static constexpr HtType CODE = HT_IEEE;
};
template <class Bits, HtType TYPE>
struct Format<Narrow<Bits, TYPE>> {
    static constexpr HtType CODE = TYPE;
};

// The address of elements `i` to `i + COUNT - 1` if they lie side by side and are aligned, and otherwise 0.
template <class T, int COUNT>
HT_INLINE ht::u64 vector_address(const HtDescriptor& view, ht::u64 i) {
    static_assert(COUNT == 4 || COUNT == 8 || COUNT == 16, "a vector has 4, 8 or 16 elements");
    bool is_packed = view.rank == 1 && view.strides[0] == 1 && view.shifts[0] == 0;
    if (view.rank > 1) {
        // Indexing with `view.rank` would put the descriptor in scratch memory.
        HT_EACH_OF(dim, HT_MAX_RANK) {
            if (dim + 1 != int(view.rank)) continue;
            is_packed = view.strides[dim] == 1 && (view.lens[dim] | view.shifts[dim] | i) % COUNT == 0;
        }
    }
    if (!is_packed || view.flat_shift != 0 || i + COUNT > view.count) return 0;
    const ht::u64 address = view.address + ht_offset(view, i) * sizeof(T);
    return address % ht::Items<sizeof(T), COUNT>::ACCESS == 0 ? address : 0;
}

// Moves the items one place towards the first. With this, a loop that is not unrolled can still work in registers.
template <int COUNT>
HT_INLINE void push(Floats<COUNT>& values, float last) {
    HT_EACH_OF(k, COUNT - 1) values[k] = values[k + 1];
    values[COUNT - 1] = last;
}

// Combines the values of up to HT_SHUFFLE_LANES neighbouring threads, of which `count` exist. The first has the result.
template <class T, class Combine>
HT_INLINE T reduce_lanes(T value, ht::u32 thread, ht::u32 count, Combine combine) {
    HT_UNROLL for (ht::u32 distance = 1; distance < HT_SHUFFLE_LANES; distance *= 2) {
        const T other = ht::bit_cast<T>(ht::shuffle(thread, ht::bit_cast<ht::Held<sizeof(T)>>(value), distance));
        if ((thread ^ distance) < count) value = combine(value, other);
    }
    return value;
}

}  // namespace detail

// Elements `i` to `i + COUNT - 1` of a view of `T`, which is `float` or one of the narrow floats. Those past the
// view's end read as 0. It takes any view, and reads whole vectors where the elements lie side by side and are aligned.
template <class T, int COUNT>
HT_INLINE Floats<COUNT> load(const HtDescriptor& view, unsigned long long i) {
    if (const ht::u64 address = detail::vector_address<T, COUNT>(view, i)) {
        return {ht::from_float<float>(ht::Items<sizeof(T), COUNT>::load(address), detail::Format<T>::CODE)};
    }
    Floats<COUNT> values = {};
    HT_NO_UNROLL for (int k = 0; k < COUNT; ++k) {
        detail::push(values, i + k < view.count ? float(ht_at<T>(view, i + k)) : 0.0f);
    }
    return values;
}

// The reverse of `load`. Nothing is written past the view's end.
template <class T, int COUNT>
HT_INLINE void store(const HtDescriptor& view, unsigned long long i, Floats<COUNT> values) {
    if (const ht::u64 address = detail::vector_address<T, COUNT>(view, i)) {
        constexpr int ACCESS = ht::Items<sizeof(T), COUNT>::ACCESS;
        const auto items = ht::to_float<sizeof(T), float, COUNT>(values, detail::Format<T>::CODE, false);
        HT_EACH_OF(k, int(sizeof(T)) * COUNT / ACCESS) {
            ht::store_whole<ht::Stored<ACCESS>>(address + k * ACCESS, items.template get<ACCESS>(k));
        }
        return;
    }
    HT_NO_UNROLL for (int k = 0; k < COUNT && i + k < view.count; ++k) {
        ht_at<T>(view, i + k) = T(values[0]);
        detail::push(values, 0.0f);
    }
}

// Combines one value from each thread of the block, and gives every thread the result. All of them must call it.
//
// `T` has 4 or 8 bytes. The block may have any size and shape. Neighbouring threads are combined first, then
// neighbouring pairs, and so on, whatever the size of a wave. That is the order of the library's own sums.
template <class T, class Combine>
HT_INLINE T block_reduce(T value, Combine combine) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a value has 4 or 8 bytes");
    using Word = ht::Held<sizeof(T)>;
    constexpr ht::u32 LANES = HT_SHUFFLE_LANES;
    static_assert(LANES * LANES >= 1024, "two rounds must cover the largest block");
    __shared__ Word partials[LANES], total;
    const ht::u32 threads = blockDim.x * blockDim.y * blockDim.z, groups = (threads + LANES - 1) / LANES;
    const ht::u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;

    value = detail::reduce_lanes(value, thread, threads, combine);
    if (thread % LANES == 0) partials[thread / LANES] = ht::bit_cast<Word>(value);
    __syncthreads();
    if (thread < LANES) {
        value = detail::reduce_lanes(ht::bit_cast<T>(partials[thread < groups ? thread : 0]), thread, groups, combine);
        if (thread == 0) total = ht::bit_cast<Word>(value);
    }
    __syncthreads();
    return ht::bit_cast<T>(total);
}

template <class T>
HT_INLINE T block_sum(T value) {
    return block_reduce(value, [](T a, T b) { return a + b; });
}

// Of floats, these two give NaN if any value is NaN.
template <class T>
HT_INLINE T block_max(T value) {
    return block_reduce(value, [](T a, T b) { return ht::extreme<true>(a, b); });
}

template <class T>
HT_INLINE T block_min(T value) {
    return block_reduce(value, [](T a, T b) { return ht::extreme<false>(a, b); });
}

}  // namespace hip_tensor

#endif
