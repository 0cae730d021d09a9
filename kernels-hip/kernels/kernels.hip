// Every kernel of a code object. `Kernel::name` in the Rust crate spells the same names.
#include "direct.hip"
#include "general.hip"
#include "tile.hip"
#include "weave.hip"
// This one calls the kernels above.
#include "many.hip"

#define HT_FAMILIES(formula, LEAN, ...)                                             \
    HT_KERNEL(direct_##formula, LEAN, HtDirect, ht::direct_kernel<ht::__VA_ARGS__>) \
    HT_KERNEL(tile_##formula, false, HtTile, ht::tile_kernel<ht::__VA_ARGS__>)      \
    HT_KERNEL(many_##formula, false, HtMany, ht::many_kernel<ht::__VA_ARGS__>)

// A 16-bit blend with a broadcast input has the fewest bytes in flight, so it needs every thread.
#define HT_WIDTH(width)                                    \
    HT_FAMILIES(move_##width, false, Move<width>)          \
    HT_FAMILIES(blend_##width, width == 2, Blend<width>)   \
    HT_FAMILIES(cast_##width##_1, false, Cast<width, 1>)   \
    HT_FAMILIES(cast_##width##_2, false, Cast<width, 2>)   \
    HT_FAMILIES(cast_##width##_4, false, Cast<width, 4>)   \
    HT_FAMILIES(cast_##width##_8, false, Cast<width, 8>)

#define HT_ALL_KERNELS                                 \
    HT_WIDTH(1)                                        \
    HT_WIDTH(2)                                        \
    HT_WIDTH(4)                                        \
    HT_WIDTH(8)                                        \
    HT_FAMILIES(move_16, false, Move<16>)              \
    HT_KERNEL(weave, false, HtWeave, ht::weave_kernel) \
    HT_KERNEL(general, false, HtGeneral, ht::general_kernel)

#if !HT_CPU
HT_ALL_KERNELS
#endif
