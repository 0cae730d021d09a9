// The packed descriptor of a view, and the function that indexes it.
//
// Users' kernels include this file as "hip_tensor/descriptor.h", so it stands alone.
#ifndef HIP_TENSOR_DESCRIPTOR_H
#define HIP_TENSOR_DESCRIPTOR_H

#define HT_MAX_RANK 8

/// Any view of a buffer. Lengths, strides and shifts count elements.
typedef struct HtDescriptor {
    /// The address that strides count from.
    unsigned long long address;
    /// The number of elements.
    unsigned long long count;
    /// Element `i` of the row-major sequence is stored as element `(i + flat_shift) % count`.
    unsigned long long flat_shift;
    /// The number of dims in use.
    unsigned long long rank;
    /// The length of each dim, outermost first.
    unsigned long long lens[HT_MAX_RANK];
    /// The stride of each dim.
    long long strides[HT_MAX_RANK];
    /// Index `i` of a dim is stored at index `(i + shift) % length`.
    unsigned long long shifts[HT_MAX_RANK];
} HtDescriptor;

#ifdef __cplusplus

#if defined(__HIP__) || defined(__CUDACC__)
#define HT_DESCRIPTOR_FUNCTION __attribute__((device)) inline
#else
#define HT_DESCRIPTOR_FUNCTION inline
#endif

// The distance in elements from `view.address` to element `i` of the row-major sequence.
HT_DESCRIPTOR_FUNCTION long long ht_offset(const HtDescriptor& view, unsigned long long i) {
    i += view.flat_shift;
    if (i >= view.count) i -= view.count;
    if (view.rank == 1) {
        // Most views are like this once they are flattened, and it needs no division.
        i += view.shifts[0];
        return static_cast<long long>(i < view.count ? i : i - view.count) * view.strides[0];
    }
    long long offset = 0;
    // Constant indices keep a by-value descriptor out of scratch memory.
#if defined(__HIP__) || defined(__CUDACC__)
#pragma unroll
#endif
    for (int dim = HT_MAX_RANK - 1; dim >= 0; --dim) {
        if (dim >= static_cast<int>(view.rank)) continue;
        const unsigned long long length = view.lens[dim];
        const unsigned long long outer = dim ? i / length : 0;
        unsigned long long index = i - outer * length + view.shifts[dim];
        if (index >= length) index -= length;
        offset += static_cast<long long>(index) * view.strides[dim];
        i = outer;
    }
    return offset;
}

// Element `i` of the row-major sequence, for `i < view.count`.
template <class T>
HT_DESCRIPTOR_FUNCTION T& ht_at(const HtDescriptor& view, unsigned long long i) {
    return reinterpret_cast<T*>(view.address)[ht_offset(view, i)];
}

#endif
#endif
