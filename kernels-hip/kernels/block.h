// Blocks, shared memory and entry points, on each platform.
#ifndef HIP_TENSOR_BLOCK_H
#define HIP_TENSOR_BLOCK_H

#include "integers.h"

namespace ht {

#if !HT_CPU
extern __attribute__((shared, aligned(128))) u8 shared_memory[];
#endif

#if HT_AMD && defined(__GFX9__)
constexpr u32 WAVE = 64;
#else
constexpr u32 WAVE = 32;
#endif

// An aligned copy from device memory to shared memory.
struct Copy {
    bool wanted;
    u64 address;
    u32 offset;
};

#if HT_NVIDIA && __CUDA_ARCH__ >= 800
#define HT_COPIES_ASYNCHRONOUSLY 1
#else
#define HT_COPIES_ASYNCHRONOUSLY 0
#endif

// Whether a thread goes on without waiting for a copy of this size. No two such copies may have one destination.
template <int BYTES>
constexpr bool IS_ASYNCHRONOUS = HT_COPIES_ASYNCHRONOUSLY && BYTES >= 4;

// The threads of one block. A kernel is a series of phases with barriers between them; on the CPU a
// phase is a plain loop.
struct Block {
    u32 index;
    u32 threads;
    u8* memory;
    u32 thread;

    template <class T>
    HT_INLINE T& shared(u32 offset) const {
        return *reinterpret_cast<T*>(memory + offset);
    }

    // The same block, with the address of its shared memory in a register that the wave shares. nvcc would
    // otherwise work that out again in each loop, and add it to each offset. All threads must call this.
    HT_INLINE Block anchored() const {
#if HT_NVIDIA
        return with_window(__shfl_sync(~0u, window(0), 0));
#else
        return *this;
#endif
    }

    // As `anchored`, but by a reduction across the wave, which the assembler for `sm_90` cannot optimise away as it
    // does the shuffle. It costs a register.
    HT_INLINE Block firmly_anchored() const {
#if HT_NVIDIA && __CUDA_ARCH__ >= 900
        return with_window(__reduce_or_sync(~0u, window(0)));
#else
        return anchored();
#endif
    }

    // The same block with all offsets `bytes` further on, which must be alike for its threads. On NVIDIA an access
    // then adds that for nothing.
    HT_INLINE Block displaced(u32 bytes) const {
#if HT_NVIDIA
        u32 start = window(bytes);
        asm("" : "+r"(start));
        return with_window(start);
#else
        return {index, threads, memory + i32(bytes), thread};
#endif
    }

    // The same block with its threads renumbered, so that a later quarter of them comes first. Several short loops
    // in a row then go to different waves, and run side by side.
    HT_INLINE Block turned(u32 quarters) const {
        return {index, threads, memory, (thread - threads / 4 * quarters) & (threads - 1)};
    }

    // One of a table of 16-byte records, in a single access.
    template <class Record>
    HT_INLINE Record record(u32 table, u32 number) const {
        return bit_cast<Record>(shared<u32x4>(table + number * sizeof(Record)));
    }

    template <class Record>
    HT_INLINE void set_record(u32 table, u32 number, const Record& record) const {
        shared<u32x4>(table + number * sizeof(Record)) = bit_cast<u32x4>(record);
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

    // The same for each `visit(row, column)` of a table.
    template <class Divisor, class Visit>
    HT_INLINE void for_each_cell(u32 rows, const Divisor& columns, Visit visit) const {
#if HT_CPU
        for_each(rows, [&](u32 row) { for_each(value_of(columns), [&](u32 column) { visit(row, column); }); });
#else
        for_each(rows * value_of(columns), [&](u32 row) {
            const u32 column = take_digit(row, columns);
            visit(row, column);
        });
#endif
    }

    // The same for a few long visits that take different paths. Each goes to a wave of its own.
    template <class Visit>
    HT_INLINE void for_each_apart(u32 count, Visit visit) const {
#if HT_CPU
        for_each(count, visit);
#else
#if HT_AMD
        // A number that the wave is known to share lets it read the arguments through the scalar cache.
        const u32 wave = __builtin_amdgcn_readfirstlane(thread / WAVE);
#else
        const u32 wave = thread / WAVE;
#endif
        if (thread % WAVE == 0) Block{index, (threads + WAVE - 1) / WAVE, memory, wave}.for_each(count, visit);
#endif
    }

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

    // Starts this thread's copies `find(0)` to `find(COUNT - 1)`, each of one `T`. `finish_staging` completes them.
    // IS_STREAMED says that no other copy wants their sectors, which then need no room in the L1 cache.
    template <class T, int COUNT, bool IS_STREAMED = false, class Find>
    HT_INLINE void stage(Find find) const {
        Copy copy[COUNT];
        HT_EACH_OF(k, COUNT) copy[k] = find(k);
#if HT_COPIES_ASYNCHRONOUSLY
        if constexpr (IS_ASYNCHRONOUS<sizeof(T)>) {
            HT_EACH_OF(k, COUNT) {
                if (!copy[k].wanted) continue;
                const u32 place = window(copy[k].offset);
                if constexpr (IS_STREAMED) {
                    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(place), "l"(copy[k].address));
                } else {
                    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(place), "l"(copy[k].address),
                                 "n"(sizeof(T)));
                }
            }
        } else
#endif
        {
            T value[COUNT];
            HT_EACH_OF(k, COUNT) value[k] = copy[k].wanted ? global<T>(copy[k].address) : T();
            HT_EACH_OF(k, COUNT) {
                if (copy[k].wanted) shared<T>(copy[k].offset) = value[k];
            }
        }
    }

    // Shares the copies of a table of vectors, each `find(row, column)`, among the threads.
    template <class Divisor, class Find>
    HT_INLINE void stage_vectors(u32 rows, const Divisor& columns, Find find) const {
#if HT_COPIES_ASYNCHRONOUSLY
        for_each_cell(rows, columns, [&](u32 row, u32 column) {
            const Copy copy = find(row, column);
            if (!copy.wanted) return;
            // The whole line is fetched into the cache, as the tiles that continue a run mostly come soon.
            asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(window(copy.offset)),
                         "l"(copy.address));
        });
#else
        // A thread waits for its loads, so it issues several before it stores the first.
        constexpr int IN_FLIGHT = 4;
        const u32 count = rows * value_of(columns);
        for_each_thread([&](u32 own) {
            HT_NO_UNROLL for (u32 first = own; first < count; first += IN_FLIGHT * threads) {
                stage<u32x4, IN_FLIGHT>([&](int k) {
                    u32 row = least(first + k * threads, count - 1);
                    const u32 column = take_digit(row, columns);
                    Copy copy = find(row, column);
                    copy.wanted &= first + k * threads < count;
                    return copy;
                });
            }
        });
#endif
    }

#if HT_NVIDIA
    // An offset as an address in the window on shared memory, such as `cp.async` takes.
    HT_INLINE u32 window(u32 offset) const { return u32(__cvta_generic_to_shared(memory)) + offset; }

    HT_INLINE Block with_window(u32 start) const {
        return {index, threads, static_cast<u8*>(__cvta_shared_to_generic(start)), thread};
    }
#endif

    HT_INLINE void await_own_copies() const {
#if HT_COPIES_ASYNCHRONOUSLY
        asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    }

    HT_INLINE void finish_staging() const {
        await_own_copies();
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

#if HT_NVIDIA
constexpr bool CAN_PREFETCH = true;
#else
constexpr bool CAN_PREFETCH = false;
#endif

// Starts to fetch a cache line that is about to be read, or written in part. Without this, such a write makes the
// cache wait for the rest of the sector, and filling a window with gaps takes nearly twice as long on an H200.
HT_INLINE void prefetch([[maybe_unused]] u64 address) {
#if HT_NVIDIA
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// The same for just one sector. It spares device memory, but a wave's lanes must ask one after another.
HT_INLINE void prefetch_sector(u64 address) {
#if HT_NVIDIA && __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], 16;" ::"l"(address & ~u64(HT_VECTOR_BYTES - 1)));
#else
    prefetch(address);
#endif
}

// Asks for the first BYTES of a kernel's arguments all at once, in the blocks that start first. AMD's runtime may keep
// them in the host's memory, where each load that waits for another would be a trip across PCIe.
template <int BYTES>
HT_INLINE void fetch_arguments([[maybe_unused]] const Block& block, [[maybe_unused]] const void* arguments) {
#if HT_AMD
    constexpr int CACHE_LINE = 64, LINES = (BYTES + CACHE_LINE - 1) / CACHE_LINE, FIRST_BLOCKS = 1024;
    if (block.index >= FIRST_BLOCKS) return;
    u32 any = 0;
    HT_EACH_OF(line, LINES) any |= static_cast<const u32*>(arguments)[line * CACHE_LINE / 4];
    asm volatile("" ::"s"(any));
#endif
}

// The address of part of a kernel's arguments, for threads that each read another piece of it. NVIDIA's constant cache
// would serve them one at a time.
HT_INLINE u64 argument_address(const void* part) {
    u64 address = reinterpret_cast<u64>(part);
#if HT_NVIDIA
    asm("" : "+l"(address));
#endif
    return address;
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

// Defines the kernel `name`, which runs `body(block, arguments)`. The arguments are read where the launch put them: a
// copy that is indexed at run time would go to scratch memory.
//
// On NVIDIA, an HT_KERNEL is held to the registers that let BLOCKS of the largest blocks share a multiprocessor; 0 sets
// no limit. An HT_LARGE_KERNEL takes blocks of up to THREADS, and is held to REGISTERS.
#if HT_AMD
#define HT_LARGE_KERNEL(name, THREADS, REGISTERS, Arguments, ...)                                      \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, THREADS))) void name(Arguments) { \
        const Arguments& arguments = ht::arguments<Arguments>();                                       \
        __VA_ARGS__(ht::enter_block(ht::u32(arguments.threads)), arguments);                           \
    }
#define HT_KERNEL(name, BLOCKS, ...) HT_LARGE_KERNEL(name, HT_MAX_THREADS, 0, __VA_ARGS__)
#elif HT_NVIDIA
#define HT_BOUNDED_KERNEL(name, bounds, Arguments, ...)                                  \
    extern "C" __global__ bounds void name(const __grid_constant__ Arguments arguments) { \
        __VA_ARGS__(ht::enter_block(ht::u32(arguments.threads)), arguments);              \
    }
// Up to `sm_100`, the first chip of each generation runs that many on a multiprocessor. The others run fewer.
#define HT_HOLDS_2048_THREADS (__CUDA_ARCH__ % 100 == 0 && __CUDA_ARCH__ <= 1000)
#define HT_KERNEL(name, BLOCKS, ...) \
    HT_BOUNDED_KERNEL(name, __launch_bounds__(HT_MAX_THREADS, HT_HOLDS_2048_THREADS ? BLOCKS : 0), __VA_ARGS__)
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
#define HT_LARGE_KERNEL(name, THREADS, REGISTERS, ...) HT_BOUNDED_KERNEL(name, __maxnreg__(REGISTERS), __VA_ARGS__)
#else
#define HT_LARGE_KERNEL(name, THREADS, REGISTERS, ...) HT_BOUNDED_KERNEL(name, __launch_bounds__(THREADS), __VA_ARGS__)
#endif
#endif

#endif
