// Every kernel of a code object. `Kernel::name` in the Rust crate spells the same names.
#include "direct.hip"
#include "general.hip"
#include "tile.hip"
// This one calls the kernels above.
#include "many.hip"

#define HT_FAMILIES(formula, ...)                                                    \
    HT_KERNEL(direct_##formula, HtDirect, ht::direct_kernel<ht::__VA_ARGS__>)        \
    HT_KERNEL(tile_##formula, HtTile, ht::tile_kernel<ht::__VA_ARGS__>)              \
    HT_KERNEL(many_##formula, HtMany, ht::many_kernel<ht::__VA_ARGS__>)

#define HT_WIDTH(width)                              \
    HT_FAMILIES(move_##width, Move<width>)           \
    HT_FAMILIES(blend_##width, Blend<width>)         \
    HT_FAMILIES(cast_##width##_1, Cast<width, 1>)    \
    HT_FAMILIES(cast_##width##_2, Cast<width, 2>)    \
    HT_FAMILIES(cast_##width##_4, Cast<width, 4>)    \
    HT_FAMILIES(cast_##width##_8, Cast<width, 8>)

#define HT_ALL_KERNELS              \
    HT_WIDTH(1)                     \
    HT_WIDTH(2)                     \
    HT_WIDTH(4)                     \
    HT_WIDTH(8)                     \
    HT_FAMILIES(move_16, Move<16>)  \
    HT_KERNEL(general, HtGeneral, ht::general_kernel)

#if !HT_CPU
HT_ALL_KERNELS
#endif
