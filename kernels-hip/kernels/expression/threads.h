// How the threads of an expression kernel pass values to each other, on each platform.
#ifndef HIP_TENSOR_EXPRESSION_THREADS_H
#define HIP_TENSOR_EXPRESSION_THREADS_H

#include "items.h"
#include "expression/arguments.h"

namespace ht {

// A variable that outlasts a barrier. On the CPU, where a block's threads are a loop, that takes an array.
template <class T>
struct PerThread {
#if HT_CPU
    T all[HT_EXPRESSION_THREADS];
    HT_INLINE T& operator[](u32 thread) { return all[thread]; }
#else
    T own;
    HT_INLINE T& operator[](u32) { return own; }
#endif
};

// A thread's 16-byte pieces of shared memory are PITCH bytes apart. This gives the offset of one of their bytes.
template <u32 PITCH>
HT_INLINE constexpr u32 pitched(u32 byte) {
    return byte / HT_VECTOR_BYTES * PITCH + byte % HT_VECTOR_BYTES;
}

template <u32 PITCH = HT_VECTOR_BYTES, int WIDTH, int COUNT>
HT_INLINE void write_shared(const Block& block, u32 offset, const Items<WIDTH, COUNT>& items) {
    constexpr int ACCESS = Items<WIDTH, COUNT>::ACCESS;
    HT_EACH_OF(k, WIDTH * COUNT / ACCESS) {
        block.shared<Stored<ACCESS>>(offset + pitched<PITCH>(k * ACCESS)) = items.template get<ACCESS>(k);
    }
}

template <int WIDTH, int COUNT, u32 PITCH = HT_VECTOR_BYTES>
HT_INLINE Items<WIDTH, COUNT> read_shared(const Block& block, u32 offset) {
    using Packed = Items<WIDTH, COUNT>;
    return Packed::load(
        0u, [&](u32 at) HT_INLINED { return block.shared<Stored<Packed::ACCESS>>(offset + pitched<PITCH>(at)); });
}

// These two copy words between registers and shared memory, 16 bytes at a time where there are enough.
template <int COUNT, u32 PITCH = HT_VECTOR_BYTES, class Word>
HT_INLINE void write_words(const Block& block, u32 offset, const Word* words) {
    write_shared<PITCH>(block, offset, Items<sizeof(Word), COUNT>::from([&](int k) HT_INLINED { return words[k]; }));
}

template <int COUNT, u32 PITCH = HT_VECTOR_BYTES, class Word>
HT_INLINE void read_words(const Block& block, u32 offset, Word* words) {
    const auto packed = read_shared<sizeof(Word), COUNT, PITCH>(block, offset);
    HT_EACH_OF(k, COUNT) words[k] = packed.get(k);
}

#if !HT_CPU
// The word of the thread whose number differs in the bits of `distance`, which is below HT_SHUFFLE_LANES.
HT_INLINE u32 shuffle([[maybe_unused]] u32 thread, u32 word, u32 distance) {
#if HT_AMD
    return __builtin_amdgcn_ds_bpermute((thread ^ distance) * sizeof word, word);
#else
    return __shfl_xor_sync(~0u, word, distance);
#endif
}

HT_INLINE u64 shuffle(u32 thread, u64 word, u32 distance) {
    return shuffle(thread, u32(word), distance) | u64(shuffle(thread, u32(word >> 32), distance)) << 32;
}

// Whether it is true in every thread of the wave.
HT_INLINE bool holds_in_wave(bool condition) {
#if HT_AMD
    return __builtin_amdgcn_uicmp(condition, 0, /* equal */ 32) == 0;
#else
    return __all_sync(~0u, condition);
#endif
}

// Orders the accesses to shared memory of HT_SHUFFLE_LANES neighbouring threads.
HT_INLINE void wave_barrier() {
#if HT_AMD
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#else
    __syncwarp();
#endif
}
#endif

#if HT_NVIDIA && __CUDA_ARCH__ >= 900
#define HT_HAS_CLUSTERS 1

// The blocks of a cluster differ in their second index.
HT_INLINE u32 place_in_cluster() { return blockIdx.y; }

// Starts to fetch a range into the L2 cache. The address and the size are multiples of 16.
HT_INLINE void prefetch_range(u64 address, u32 bytes) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

// Two tables in each block's shared memory, to which every wave of its cluster sends one word. A table's barrier
// counts the bytes that have arrived. The cluster's own barrier would be simpler, but it empties the L1 cache.
template <class Word>
struct Inbox {
    static constexpr int WORDS = HT_CLUSTER_BLOCKS * HT_EXPRESSION_THREADS / HT_SHUFFLE_LANES;
    Word table[2][WORDS];
    u64 barrier[2];

    // Every thread of the cluster calls this, before any exchange.
    HT_INLINE void open(u32 thread) {
        if (thread < 2) {
            asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" ::"r"(
                window(barrier + thread)));
        }
        asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
    }

    // Gives the table that has each wave's `word`. Exchanges are numbered from 0, and use the tables in turn.
    HT_INLINE const Word* exchange(u32 number, u32 thread, u32 waves, u32 blocks, Word word) {
        // By now the other blocks have long since opened their inboxes.
        if (number == 0) asm volatile("barrier.cluster.wait;" ::: "memory");
        const u32 own = window(barrier + number % 2), bytes = waves * blocks * sizeof word;
        if (thread == 0) asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(own), "r"(bytes));
        const u32 lane = thread % HT_SHUFFLE_LANES, wave = place_in_cluster() * waves + thread / HT_SHUFFLE_LANES;
        if (lane < blocks) {
            const u32 place = in_block(lane, window(table[number % 2] + wave));
            HT_EACH_OF(k, int(sizeof word / 4)) {
                asm volatile(
                    "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];" ::"r"(place + 4 * k),
                    "r"(u32(u64(word) >> 32 * k)), "r"(in_block(lane, own)));
            }
        }
        for (u32 is_full = 0; !is_full;) {
            asm volatile(
                "{ .reg .pred full; mbarrier.try_wait.parity.shared.b64 full, [%1], %2; selp.u32 %0, 1, 0, full; }"
                : "=r"(is_full)
                : "r"(own), "r"(number / 2 % 2)
                : "memory");
        }
        return table[number % 2];
    }

private:
    HT_INLINE static u32 window(const void* shared) { return u32(__cvta_generic_to_shared(shared)); }

    HT_INLINE static u32 in_block(u32 place, u32 address) {
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(place));
        return address;
    }
};
#else
HT_INLINE u32 place_in_cluster() { return 0; }
#endif

}  // namespace ht

#endif
