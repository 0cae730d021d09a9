// The kernels as an image for the CPU device, laid out as `hip_sys::cpu::Image`.
#include <cstddef>
#include <cstdlib>

// This build is always made, so it is the one that refuses a switch that has missed a new operation or type.
#pragma GCC diagnostic error "-Wswitch"
#include "cpu.h"
#include "expression/arguments.h"
#include "kernels.hip"

extern "C" bool hip_tensor_host_has_fma();

namespace ht {
namespace {

struct CpuKernel {
    const char* name;
    std::size_t argument_bytes;
    RunBlocks* run;
};

struct CpuImage {
    u64 magic;
    std::size_t count;
    const CpuKernel* kernels;
};

template <class Arguments, auto BODY>
__attribute__((flatten)) void run_inlined(const void* arguments, u32 first_block, u32 end_block, u32 threads,
                                          u32 shared_bytes) {
    run_blocks<Arguments, BODY>(arguments, first_block, end_block, threads, shared_bytes);
}

#if defined(__x86_64__)
template <RunBlocks PLAIN, RunBlocks WITH_FMA>
void run_best(const void* arguments, u32 first_block, u32 end_block, u32 threads, u32 shared_bytes) {
    (hip_tensor_host_has_fma() ? WITH_FMA : PLAIN)(arguments, first_block, end_block, threads, shared_bytes);
}
#define HT_INTERPRETER(name, Arguments) {#name, sizeof(Arguments), run_best<name, ht_with_fma::name>},
#else
#define HT_INTERPRETER(name, Arguments) {#name, sizeof(Arguments), name},
#endif

#define HT_KERNEL(name, BLOCKS, Arguments, ...) {#name, sizeof(Arguments), run_inlined<Arguments, __VA_ARGS__>},
#define HT_LARGE_KERNEL(name, THREADS, REGISTERS, ...) HT_KERNEL(name, 0, __VA_ARGS__)
const CpuKernel KERNELS[] = {
    HT_ALL_KERNELS
    HT_INTERPRETER(expression, HtExpression)
    HT_INTERPRETER(wide_expression, HtLongExpression)
};

// A vector of one value, for the host's own conversions.
struct OneValue {
    static constexpr bool IS_TILED = false;

    u64 bits;

    u32 factors() const { return 0; }

    bool has_splat_factors() const { return false; }

    template <int WIDTH>
    u32 read_splat(int) const {
        return 0;
    }

    template <int WIDTH, int COUNT>
    Items<WIDTH, COUNT> read(int) const {
        return Items<WIDTH, COUNT>::from([&](int) { return bits; });
    }
};

}  // namespace

// The magic number is "HIP_CPU" in ASCII, by which the CPU device knows an image from a GPU's code object.
extern "C" const CpuImage hip_tensor_cpu_image = {0x5550435f504948, sizeof KERNELS / sizeof *KERNELS, KERNELS};

// The rules that the planner must share with the kernels.
extern "C" int hip_tensor_items(int output, int input) { return items_per_thread(output, input); }
extern "C" bool hip_tensor_is_worth_shifting(int width, int count) { return is_worth_shifting(width, count); }
extern "C" bool hip_tensor_skips_swizzle(int width, int count) { return skips_swizzle(width, count); }
extern "C" bool hip_tensor_has_quarters(int width, int count, bool own) { return has_quarters(width, count, own); }
extern "C" int hip_tensor_column_items(int width) { return column_items(width); }
extern "C" u32 hip_tensor_swizzle(u32 offsets, u32 shift) { return swizzle(offsets, shift); }

extern "C" u64 hip_tensor_cast_one(const HtFormula* formula, u32 from_bytes, u32 to_bytes, u64 bits) {
    u64 result = 0;
    for_width<1, 8>(from_bytes, [&](auto from) {
        for_width<1, 8>(to_bytes, [&](auto to) {
            result = Cast<decltype(from)::BYTES, to.BYTES>::template apply<1>(*formula, OneValue{bits}).get(0);
        });
    });
    return result;
}

}  // namespace ht
