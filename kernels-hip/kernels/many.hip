// Several operations in one launch: each block finds its member, and runs that member's plan.

namespace ht {

template <template <int> class Formula, int NARROWEST, int WIDEST>
HT_INLINE void many_kernel(Block block, const HtMany& many) {
    const HtMember* members = reinterpret_cast<const HtMember*>(many.words);
    u32 round = block.index;
    const u32 slot = take_digit(round, many.slots);
    u32 found = 0;
    HT_NO_UNROLL for (u32 left = many.members; left > 1; left -= left / 2) {
        if (members[found + left / 2].first_slot <= slot) found += left / 2;
    }
    const HtMember& member = members[found];

    const auto share_start = [&](u32 round) { return u32(u64(round) * member.blocks >> many.round_shift); };
    block.index = share_start(round) + slot - member.first_slot;
    if (block.index >= share_start(round + 1)) return;

    const HtFormula* formula = reinterpret_cast<const HtFormula*>(many.words + member.recipe);
    const void* plan = formula + 1;
    // Only moves have both kernels here, to keep the code object small.
    if constexpr (Formula<WIDEST>::IS_MOVE) {
        if (member.tile_input) {
            const auto* input = reinterpret_cast<const HtTileInput*>(many.words + member.recipe + member.tile_input);
            return run_tile<Formula, NARROWEST, WIDEST>(Tile<true, false>{
                block, member.operands.address, *formula, *static_cast<const HtTilePlan*>(plan), input});
        }
    }
    for_width<NARROWEST, WIDEST>(many.element_bytes, [&](auto width) {
        block.index *= many.turns;
        HT_NO_UNROLL for (u32 turn = 0; turn < many.turns; ++turn, ++block.index) {
            run_direct<typename Formula<width.BYTES>::Member>(block, member.operands, *formula,
                                                              *static_cast<const HtDirectPlan*>(plan));
        }
    });
}

}  // namespace ht
