// The kernels of own_kernel.rs, which between them use all of the users' header.
//
// COUNT comes from an option. The header has template parameters of that name.
#include "hip_tensor/kernel.h"

namespace h = hip_tensor;

#define KERNEL(name) extern "C" __global__ void name(HtDescriptor x, HtDescriptor y)

template <class From, class To>
__device__ __attribute__((always_inline)) inline void convert(const HtDescriptor& x, const HtDescriptor& y) {
    const unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) * COUNT;
    h::store<To>(y, i, h::load<From, COUNT>(x, i));
}

#define CONVERSIONS(type)                                \
    KERNEL(to_##type) { convert<float, h::type>(x, y); } \
    KERNEL(from_##type) { convert<h::type, float>(x, y); }
CONVERSIONS(f16)
CONVERSIONS(bf16)
CONVERSIONS(f8e4m3)
CONVERSIONS(f8e5m2)
CONVERSIONS(f8e4m3fnuz)
CONVERSIONS(f8e5m2fnuz)

// Each result takes a row of `y`.
template <class Real, class... Results>
__device__ void write_rows(const HtDescriptor& y, unsigned thread, Results... results) {
    Real* place = &ht_at<Real>(y, thread);
    ((*place = results, place += y.count / sizeof...(results)), ...);
}

template <class Real>
__device__ void functions(const HtDescriptor& x, const HtDescriptor& y) {
    const Real a = ht_at<Real>(x, threadIdx.x), b = ht_at<Real>(x, x.count - 1 - threadIdx.x);
    write_rows<Real>(y, threadIdx.x, h::abs(a), h::floor(a), h::ceil(a), h::trunc(a), h::round(a), h::sqrt(a),
                     h::rsqrt(a), h::recip(a), h::exp(a), h::exp2(a), h::expm1(a), h::log(a), h::log2(a), h::log1p(a),
                     h::sin(a), h::cos(a), h::tanh(a), h::erf(a), h::sigmoid(a), h::silu(a), h::gelu(a),
                     h::gelu_tanh(a), h::softplus(a), h::div(a, b), h::rem(a, b), h::pow(a, b), h::minimum(a, b),
                     h::maximum(a, b));
}
KERNEL(functions_f32) { functions<float>(x, y); }
KERNEL(functions_f64) { functions<double>(x, y); }

template <class Real>
__device__ void reductions(const HtDescriptor& x, const HtDescriptor& y) {
    const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    const Real a = ht_at<Real>(x, thread);
    // The first sum leaves other values in the shared memory that the second uses.
    h::block_sum(a + 1);
    write_rows<Real>(y, thread, h::block_sum(a), h::block_max(a), h::block_min(a));
}
KERNEL(reductions_f32) { reductions<float>(x, y); }
KERNEL(reductions_f64) { reductions<double>(x, y); }
