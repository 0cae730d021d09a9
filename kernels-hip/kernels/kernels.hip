// Every kernel of a code object. `Kernel::name` in the Rust crate spells the same names.
#include "direct.hip"
#include "general.hip"
#include "row_concat.hip"
#include "row_gather.hip"
#include "tile.hip"
// This one calls the kernels above.
#include "batched.hip"

static_assert(sizeof(HtBatched) == 4096 && sizeof(HtConcat) <= 4096 && sizeof(HtRowConcat) <= 4096,
              "a launch takes up to 4 KB of arguments");

// A formula's kernels are compiled for each width of its output. Most of the code of the tile and batched kernels
// does not depend on the input's width, so they branch on that, which keeps the code object small.
//
// BLOCKS, as in `HT_KERNEL`, is given where nvcc would otherwise take just too many registers to fill a unit.
#define HT_SHARED(formula, BLOCKS, BATCHED_BLOCKS, Formula, NARROWEST, WIDEST)                                  \
    HT_KERNEL(tile_##formula, BLOCKS, HtTile, ht::tile_kernel<ht::Formula, NARROWEST, WIDEST>)                  \
    HT_KERNEL(batched_##formula, BATCHED_BLOCKS, HtBatched, ht::batched_kernel<ht::Formula, NARROWEST, WIDEST>)

#define HT_DIRECT(formula, BLOCKS, ...)                                               \
    HT_KERNEL(direct_##formula, BLOCKS, HtDirect, ht::direct_kernel<ht::__VA_ARGS__>)

#define HT_MOVE(width)                                \
    HT_DIRECT(move_##width, 8, Move<width>)           \
    HT_SHARED(move_##width, 8, 8, Move, width, width)

// A narrow blend with a broadcast input has the fewest bytes in flight, so it needs the most threads.
#define HT_ARITHMETIC(width)                                                                      \
    HT_DIRECT(blend_##width, width == 1 ? 5 : 8, Blend<width>)                                    \
    HT_SHARED(blend_##width, width == 1 ? 0 : 8, 0, Blend, width, width)                          \
    HT_DIRECT(cast_1_##width, 0, Cast<1, width>)                                                  \
    HT_DIRECT(cast_2_##width, 0, Cast<2, width>)                                                  \
    HT_DIRECT(cast_4_##width, 0, Cast<4, width>)                                                  \
    HT_DIRECT(cast_8_##width, 0, Cast<8, width>)                                                  \
    HT_SHARED(cast_to_##width, width == 4 ? 6 : width == 1 ? 5 : 0, 0, CastTo<width>::From, 1, 8)

#define HT_ALL_KERNELS                                                                         \
    HT_MOVE(1) HT_MOVE(2) HT_MOVE(4) HT_MOVE(8) HT_MOVE(16)                                    \
    HT_ARITHMETIC(1) HT_ARITHMETIC(2) HT_ARITHMETIC(4) HT_ARITHMETIC(8)                        \
    HT_KERNEL(concat, 8, HtConcat, ht::concat_kernel)                                          \
    HT_KERNEL(row_concat, 8, HtRowConcat, ht::row_concat_kernel)                               \
    HT_LARGE_KERNEL(row_gather, HT_ROW_GATHER_THREADS, 40, HtRowGather, ht::row_gather_kernel) \
    HT_KERNEL(general, 0, HtGeneral, ht::general_kernel)

#if !HT_CPU
HT_ALL_KERNELS
#endif
