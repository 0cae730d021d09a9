// Several operations in one launch: each block finds its member, and runs that member's plan.

namespace ht {

template <template <int> class Formula, int NARROWEST, int WIDEST>
HT_INLINE void batched_kernel(const Block& launched, const HtBatched& batch) {
    Block block = launched;
    const auto member_at = [&](u32 number) -> const HtMember& {
        return *reinterpret_cast<const HtMember*>(batch.words + number * batch.member_words);
    };
    // A binary search for the last member that starts at or before this block's slot in its round.
    u32 round = block.index, found = 0;
    const u32 slot = take_digit(round, batch.slots);
    HT_NO_UNROLL for (u32 left = batch.members; left > 1; left -= left / 2) {
        if (member_at(found + left / 2).place >> HT_RECIPE_BITS <= slot) found += left / 2;
    }
    const HtMember& member = member_at(found);
    const u64* words = batch.words + member.place % (1 << HT_RECIPE_BITS);
    const HtRecipe& recipe = *reinterpret_cast<const HtRecipe*>(words);
    const u32 blocks = ((member.size - 1) >> recipe.block_shift) + 1;

    // The member's blocks may not divide evenly among the rounds, so its last slot is idle in some.
    const auto share_start = [&](u32 round) { return u32(u64(round) * blocks >> batch.round_shift); };
    block.index = share_start(round) + slot - (member.place >> HT_RECIPE_BITS);
    if (block.index >= share_start(round + 1)) return;

    const u64* plan = words + sizeof recipe / sizeof(u64);
    // To keep the code object small, only moves have the tile kernel here, and they follow no indices in it.
    if constexpr (Formula<WIDEST>::IS_MOVE) {
        if (recipe.tile_input) {
            const auto* input = reinterpret_cast<const HtTileInput*>(plan + recipe.tile_input);
            const auto& tiling = *reinterpret_cast<const HtTilePlan*>(plan);
            return run_tile<Formula, NARROWEST, WIDEST>(
                Tile<1>{block.firmly_anchored(), member.operands.address, recipe.formula, tiling, input});
        }
    }
    for_width<NARROWEST, WIDEST>(batch.element_bytes, [&](auto width) {
        block.index *= batch.turns;
        const auto& direct = *reinterpret_cast<const HtDirectPlan*>(plan);
        HT_NO_UNROLL for (u32 turn = 0; turn < batch.turns; ++turn, ++block.index) {
            run_direct<typename Formula<width.BYTES>::Member>(block, member.operands, recipe.formula, direct,
                                                              member.size);
        }
    });
}

}  // namespace ht
