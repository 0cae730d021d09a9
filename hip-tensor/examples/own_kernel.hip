// The kernels of own_kernel.rs, which defines ITEMS.
#include "hip_tensor/kernel.h"

// From bf16 to f32. A thread takes ITEMS elements, which it reads and writes as whole vectors if the views allow.
extern "C" __global__ void leaky_relu(HtDescriptor x, HtDescriptor y, float slope) {
    const unsigned long long i = (blockIdx.x * blockDim.x + threadIdx.x) * 1ull * ITEMS;
    auto values = hip_tensor::load<hip_tensor::bf16, ITEMS>(x, i);
#pragma unroll
    for (int k = 0; k < ITEMS; ++k) values[k] *= values[k] > 0 ? 1 : slope;
    hip_tensor::store<float>(y, i, values);
}

// A block takes a row, and a thread one element of it.
extern "C" __global__ void softmax(HtDescriptor x, HtDescriptor y) {
    const unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x;
    const float value = ht_at<float>(x, i);
    const float weight = hip_tensor::exp(value - hip_tensor::block_max(value));
    ht_at<float>(y, i) = weight * hip_tensor::recip(hip_tensor::block_sum(weight));
}
