// Runs a kernel's blocks on the host, as the CPU device asks.
#ifndef HIP_TENSOR_CPU_H
#define HIP_TENSOR_CPU_H

#include "block.h"

namespace ht {

using RunBlocks = void(const void* arguments, u32 first_block, u32 end_block, u32 threads, u32 shared_bytes);

template <class Arguments, auto BODY>
HT_INLINE void run_blocks(const void* arguments, u32 first_block, u32 end_block, u32 threads, u32 shared_bytes) {
    // With a private copy the compiler knows that stores to the output leave the plan alone.
    const Arguments own = *static_cast<const Arguments*>(arguments);
    u8* memory = static_cast<u8*>(__builtin_alloca_with_align(shared_bytes + 1, 8 * HT_VECTOR_BYTES));
    for (u32 index = first_block; index < end_block; ++index) BODY(Block{index, threads, memory, 0}, own);
}

RunBlocks expression, wide_expression;

}  // namespace ht

// Without x86-64's FMA extension, each `fma` is a call to the C library. So the interpreters are built with it too,
// in this namespace, which keeps the linker from mixing the two builds' inline functions.
namespace ht_with_fma {
ht::RunBlocks expression, wide_expression;
}

#endif
