// All that differs between the compilers: AMD's clang, nvcc, and the host's for the CPU device.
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

#if HT_CPU
#define HT_INLINE __attribute__((always_inline)) inline
#define HT_UNROLL _Pragma("GCC unroll 16")
#define HT_NO_UNROLL
#else
#define HT_INLINE __attribute__((device, always_inline)) inline
#define HT_UNROLL _Pragma("unroll")
#define HT_NO_UNROLL _Pragma("unroll 1")
#endif

// A loop whose index is a constant in each pass, as indices into registers must be.
#define HT_EACH_OF(index, count) HT_UNROLL for (int index = 0; index < (count); ++index)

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
#else
HT_INLINE float nearest_whole(float x) { return __builtin_rintf(x); }
HT_INLINE double nearest_whole(double x) { return __builtin_rint(x); }
#endif

// For numbers that are not NaN. nvcc makes one instruction of these, and two of a comparison.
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

// Hides where a value came from, so that AMD's compiler cannot merge that with what is done next.
template <class T>
HT_INLINE T opaque(T value) {
#if HT_AMD
    asm("" : "+v"(value));
#endif
    return value;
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

// Conversions that a GPU does in one instruction. numbers.h has the portable form of each.
#if HT_AMD
#define HT_NATIVE_F16 1
HT_INLINE float native_from_f16(u32 bits) { return bit_cast<_Float16>(u16(bits)); }
HT_INLINE u32 native_to_f16(float x) {
    // Otherwise clang 19 to 22 fuse a product into the conversion, and lose the sign of -0.
    return bit_cast<u16>(_Float16(opaque(x)));
}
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
#if __CUDA_ARCH__ >= 800
#define HT_NATIVE_BF16 1
HT_INLINE u32 native_to_bf16_pair(float low, float high) {
    u32 bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}
#endif
#if __CUDA_ARCH__ >= 890
#define HT_NATIVE_E4M3 1
HT_INLINE u32 native_to_saturated_e4m3_pair(float low, float high) {
    u16 bits;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
    return bits;
}
#endif
#endif

#if !HT_CPU
extern __attribute__((shared, aligned(128))) u8 shared_memory[];
#endif

// A 16-byte copy from device memory to shared memory, both aligned.
struct ChunkCopy {
    bool wanted;
    u64 address;
    u32 place;
};

// The threads of one block. A kernel is a series of phases with barriers between them; on the CPU a
// phase is a plain loop.
struct Block {
    u32 index;
    u32 threads;
    u8* memory;
    u32 thread;

    template <class T>
    HT_INLINE T& shared(u32 place) const {
        return *reinterpret_cast<T*>(memory + place);
    }

    // Shares `visit(0)` to `visit(count - 1)` among the threads.
    template <class Visit>
    HT_INLINE void for_each(u32 count, Visit visit) const {
#if HT_CPU
        for (u32 i = 0; i < count; ++i) visit(i);
#else
        HT_NO_UNROLL for (u32 i = thread; i < count; i += threads) visit(i);
#endif
    }

    // Whether `for_each(count, ...)` gives this thread anything to do.
    HT_INLINE bool takes_part(u32 count) const { return thread < count; }

    template <class Visit>
    HT_INLINE void for_each_thread(Visit visit) const {
#if HT_CPU
        for_each(threads, visit);
#else
        visit(thread);
#endif
    }

    HT_INLINE void barrier() const {
#if HT_AMD
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
        __builtin_amdgcn_s_barrier();
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
#elif HT_NVIDIA
        __syncthreads();
#endif
    }

    // Starts the copies `find(0)` to `find(count - 1)`; `finish_staging` completes them.
    template <class Find>
    HT_INLINE void stage(u32 count, Find find) const {
#if HT_AMD || (HT_NVIDIA && __CUDA_ARCH__ < 800)
        constexpr int IN_FLIGHT = 4;
        HT_NO_UNROLL for (u32 first = thread; first < count; first += IN_FLIGHT * threads) {
            ChunkCopy copy[IN_FLIGHT];
            u32x4 chunk[IN_FLIGHT];
            HT_EACH_OF(k, IN_FLIGHT) {
                const u32 i = first + k * threads;
                copy[k] = i < count ? find(i) : ChunkCopy{};
                if (copy[k].wanted) chunk[k] = global<u32x4>(copy[k].address);
            }
            HT_EACH_OF(k, IN_FLIGHT) {
                if (copy[k].wanted) shared<u32x4>(copy[k].place) = chunk[k];
            }
        }
#else
        for_each(count, [&](u32 i) {
            const ChunkCopy copy = find(i);
            if (!copy.wanted) return;
#if HT_NVIDIA
            const u32 place = u32(__cvta_generic_to_shared(memory)) + copy.place;
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(copy.address));
#else
            shared<u32x4>(copy.place) = global<u32x4>(copy.address);
#endif
        });
#endif
    }

    HT_INLINE void finish_staging() const {
#if HT_NVIDIA && __CUDA_ARCH__ >= 800
        asm volatile("cp.async.wait_all;" ::: "memory");
#endif
        barrier();
    }
};

// A kernel may start while the one before it on the stream is ending, on cards that allow it. Each
// thread must call this before it touches device memory.
HT_INLINE void await_earlier_kernels() {
#if HT_NVIDIA && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    // Any earlier, and many kernels would crowd in at once and spread unevenly over the card.
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Starts to fetch a sector that is about to be written in part. On an H100 such a write otherwise costs
// several times as much.
HT_INLINE void prefetch([[maybe_unused]] u64 address) {
#if HT_NVIDIA
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

#if HT_AMD
template <class Arguments>
HT_INLINE const Arguments& arguments() {
    return *(const Arguments*)__builtin_amdgcn_kernarg_segment_ptr();
}

HT_INLINE Block enter_block(u32 threads) {
    return {__builtin_amdgcn_workgroup_id_x(), threads, shared_memory, __builtin_amdgcn_workitem_id_x()};
}
#elif HT_NVIDIA
HT_INLINE Block enter_block(u32 threads) {
    return {blockIdx.x, threads, shared_memory, threadIdx.x};
}
#endif

}  // namespace ht

// Defines the kernel `name`, which runs `body(block, arguments)`. The arguments are read where the
// launch put them: a copy that is indexed at run time would go to scratch memory. A LEAN
// kernel is held to the registers that let it fill a multiprocessor.
#if HT_AMD
#define HT_KERNEL(name, LEAN, Arguments, ...)                                                            \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, HT_MAX_THREADS))) void name(    \
        Arguments) {                                                                                 \
        const Arguments& arguments = ht::arguments<Arguments>();                                     \
        __VA_ARGS__(ht::enter_block(arguments.threads), arguments);                                  \
    }
#elif HT_NVIDIA
#define HT_FULL_BLOCKS (__CUDA_ARCH__ % 100 == 0 && __CUDA_ARCH__ <= 1000 ? 2048 / HT_MAX_THREADS : 0)
#define HT_KERNEL(name, LEAN, Arguments, ...)                                                            \
    extern "C" __global__ __launch_bounds__(HT_MAX_THREADS, LEAN ? HT_FULL_BLOCKS : 0) void name(                               \
        const __grid_constant__ Arguments arguments) {                                               \
        __VA_ARGS__(ht::enter_block(arguments.threads), arguments);                                  \
    }
#endif

#endif
