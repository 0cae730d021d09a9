// The interpreters of the CPU device. On x86-64 this is compiled twice: see cpu.h.
#define HT_INTERPRETERS 1
#include "cpu.h"

#define HT_LARGE_KERNEL(name, THREADS, REGISTERS, Arguments, ...)                                    \
    void ht::name(const void* arguments, u32 first_block, u32 end_block, u32 threads, u32 shared_bytes) { \
        run_blocks<Arguments, __VA_ARGS__>(arguments, first_block, end_block, threads, shared_bytes);     \
    }

#include "interpreters.hip"
