// One block's tile of index space, and where its elements lie in the operands.
#ifndef HIP_TENSOR_TILE_H
#define HIP_TENSOR_TILE_H

#include "indices.h"

namespace ht {

template <class Visit>
HT_INLINE void for_axes(HtAxisList list, Visit visit) {
    HT_NO_UNROLL for (; list; list >>= 4) visit(list % 16 - 1);
}

// Spreads the rows of a tile over the banks, by XORing three higher bits of an offset into the three that choose a
// vector within 128 bytes. Times 0x10001 a mask is in both halves of a word, so this also does two offsets at once.
HT_INLINE u32 swizzle(u32 offsets, u32 shift) { return offsets ^ (offsets >> shift & HT_SWIZZLE_MASK * 0x10001); }

// An element of an input, found one axis at a time.
struct Cursor {
    u64 address;
    u32 offset;
    bool exists;
};

// A block and its arguments, which the phases of the tile kernel share.
// It has up to INPUTS inputs, each of its own width.
template <int MOST_INPUTS, bool MAY_INDEX = false, bool IS_CONCAT = false>
struct Tile {
    static_assert(MOST_INPUTS <= HT_MAX_TILE_INPUTS);
    // Each input is staged apart, except in a concat, where each fills its part of one staged tile.
    static constexpr int INPUTS = MOST_INPUTS, STAGED_TILES = IS_CONCAT ? 1 : INPUTS;

    static constexpr bool SHARES_TILE = IS_CONCAT;

    const Block& block;
    const u64* operands;
    const HtFormula& formula;
    const HtTilePlan& plan;
    const HtTileInput* inputs;

    HT_INLINE u32 staged_tiles() const { return least<u32>(plan.inputs, STAGED_TILES); }

    HT_INLINE HtBounds& bounds() const { return block.shared<HtBounds>(0); }

    HT_INLINE HtStretch along(u32 a) const { return bit_cast<HtStretch>(block.shared<u64>(a * sizeof(HtStretch))); }

    // Moves `at` into the `source`th of the input's sources, of which only a concat has several. Returns its address.
    HT_INLINE u64 enter_source(Cursor& at, const HtTileInput& input, u32 source) const {
        const u64 base = operands[input.operand + (IS_CONCAT ? source : 0)];
        at.address += base;
        if (IS_CONCAT) at.offset += source * input.source_pitch;
        return base;
    }

    HT_INLINE bool has_indices() const { return MAY_INDEX && follows_indices(formula); }

    // Follows the `index`th of the indices that this tile has.
    HT_INLINE Jump jump(u32 index) const {
        const u32 a = plan.indexed_axis;
        await_earlier_kernels();
        const u32 stored = wrap(along(a).start + index, plan.index_shift, plan.axis[a].length);
        return follow_index(operands, formula, strided(operands[2], stored, plan.index_stride));
    }

    // Moves `at` to the `index`th element of axis `a` that both the tile and the input have. Returns how many
    // there are from that one on.
    HT_INLINE i32 advance(Cursor& at, const HtTileInput& input, u32 a, u32 index) const {
        const HtInputAxis& axis = input.axis[a];
        const HtStretch stretch = along(a);
        const u32 begin = IS_CONCAT ? axis.begin : 0;
        if (IS_CONCAT) index += greatest(begin, stretch.start) - stretch.start;
        const u32 own_index = stretch.start + index - begin;
        const i32 in_tile = i32(stretch.extent - index);
        const i32 left = IS_CONCAT ? least(in_tile, i32(axis.length - own_index)) : in_tile;
        at.address += wrap(own_index, axis.shift, axis.length) * axis.stride;
        at.offset += index * axis.pitch;
        at.exists &= left > 0;
        return left;
    }

    // Reads `number` as one digit for each of `axes`, and moves `at` to those indices. The rest stays in `number`.
    HT_INLINE void descend(Cursor& at, const HtTileInput& input, HtAxisList axes, u32& number) const {
        i32 selected = -1;
        for_axes(axes, [&](u32 a) {
            const u32 index = take_digit(number, input.axis[a].count);
            advance(at, input, a, index);
            if (a == plan.indexed_axis) selected = i32(index);
        });
        if (has_indices() && (formula.flags & HT_INDEXES_INPUT) && selected >= 0 && at.exists) {
            const Jump row = jump(selected);
            at.address += row.distance;
            at.exists = row.is_valid;
        }
    }

    HT_INLINE u32 tile_number() const {
        if (block.index >= plan.dealt_blocks) return block.index;
        u32 turn = block.index;
        const u32 die = take_digit(turn, plan.dies);
        return (turn / HT_DIE_TILES * plan.dies.value + die) * HT_DIE_TILES + turn % HT_DIE_TILES;
    }

    // Finds the block's stretch of axis `a`. A tile that lies on a seam is two blocks', one for each side.
    HT_INLINE void locate_along(u32 a) const {
        const HtTileAxis& axis = plan.axis[a];
        u32 start = 0, end = axis.length;
        i32 own_start = 0;
        if (axis.tiles.value > 1) {
            u32 number = tile_number();
            const u32 faster = take_digit(number, axis.grid_stride);
            if (a == plan.diagonal_axis) number += faster;
            const u32 position = take_digit(number, axis.tiles), seam = axis.seam, on_seam = axis.tiles_on_seam;
            const bool past_seam = position >= axis.tiles_before_seam;
            own_start = i32((position - (past_seam ? on_seam : 0)) * axis.step);
            const i32 halo = i32(axis.extent.value - axis.step);
            start = u32(greatest(own_start - halo, past_seam ? i32(seam) : 0));
            end = least(own_start + axis.step, past_seam ? end : seam);
        }
        bounds().along[a] = {start, end - start};
        if (a != plan.top_axis) return;
        bounds().own_start = own_start - i32(start);
        HT_EACH_OF(input, STAGED_TILES) bounds().misalignment[input] = 0;
    }

    // Once every axis has been located.
    HT_INLINE void locate_output() const {
        u64 output = operands[0];
        HT_NO_UNROLL for (u32 a = 0; a < plan.rank; ++a) output += along(a).start * plan.axis[a].stride;
        bounds().output = output;
    }
};

}  // namespace ht

#endif
