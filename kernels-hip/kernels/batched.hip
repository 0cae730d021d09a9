// Several operations in one launch: each block finds its member, and runs that member's plan.

namespace ht {

template <template <int> class Formula, int NARROWEST, int WIDEST, bool MAY_TILE>
HT_INLINE void run_member(Block block, const HtRounds& rounds, const u64* words) {
    const auto member_at = [&](u32 number) -> const HtMember& {
        return *reinterpret_cast<const HtMember*>(words + number * rounds.member_words);
    };
    u32 round = block.index;
    const u32 slot = take_digit(round, rounds.slots);
    u32 found = 0;
    HT_NO_UNROLL for (u32 left = rounds.members; left > 1; left -= left / 2) {
        if (member_at(found + left / 2).first_slot <= slot) found += left / 2;
    }
    const HtMember& member = member_at(found);
    const HtRecipe& recipe = *reinterpret_cast<const HtRecipe*>(words + member.recipe);

    const auto share_start = [&](u32 round) { return u32(u64(round) * recipe.blocks >> rounds.round_shift); };
    block.index = share_start(round) + slot - member.first_slot;
    if (block.index >= share_start(round + 1)) return;

    const u64* plan = words + member.recipe + sizeof recipe / sizeof *words;
    if constexpr (MAY_TILE) {
        if (recipe.tile_input) {
            const auto* input = reinterpret_cast<const HtTileInput*>(plan + recipe.tile_input);
            const auto& tiling = *reinterpret_cast<const HtTilePlan*>(plan);
            return run_tile<Formula, NARROWEST, WIDEST>(
                Tile<1>{block.anchored(), member.operands.address, recipe.formula, tiling, input});
        }
    }
    for_width<NARROWEST, WIDEST>(rounds.element_bytes, [&](auto width) {
        block.index *= rounds.turns;
        HT_NO_UNROLL for (u32 turn = 0; turn < rounds.turns; ++turn, ++block.index) {
            run_direct<typename Formula<width.BYTES>::Member>(block, member.operands, recipe.formula,
                                                              *reinterpret_cast<const HtDirectPlan*>(plan));
        }
    });
}

// To keep the code object small, only moves have the tile kernel here, and they follow no indices in it.
template <template <int> class Formula, int NARROWEST, int WIDEST>
HT_INLINE void batched_kernel(const Block& block, const HtBatched& batched) {
    run_member<Formula, NARROWEST, WIDEST, Formula<WIDEST>::IS_MOVE>(block, batched.rounds, batched.words);
}

HT_INLINE void small_batched_kernel(const Block& block, const HtSmallBatched& small_batched) {
    run_member<Move, 1, HT_VECTOR_BYTES, false>(block, small_batched.rounds, small_batched.words);
}

}  // namespace ht
