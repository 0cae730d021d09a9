// The tile kernel: a block stages one tile of each input in shared memory, then gathers from there the
// aligned vectors of the output.
#include "formulas.h"
#include "gathering.h"
#include "staging.h"

namespace ht {

// Calls `visit` with each vector of the tile's output.
template <int COUNT, Reading READING = Reading::ANY, class Tile, class Visit>
HT_INLINE void for_vectors(const Tile& tile, Visit visit) {
    const HtTilePlan& plan = tile.plan;
    tile.block.for_each(plan.vectors, [&](u32 number) {
        u32 row = number;
        const i32 column = take_digit(row, plan.vectors_per_run);
        const auto run = tile.block.template record<HtOutputRun>(plan.run_table, row);
        const i32 aligned = run.first + column * plan.column_step, first = greatest(aligned, 0);
        const i32 packed = least(aligned + COUNT, run.end) - first;
        if (packed <= 0) return;
        visit(TileVector<READING>{tile.block, plan, tile.inputs, {plan, run, first, packed}, number, row});
    });
}

// The kernel's second half, after `finish_staging`.
template <class Formula, Reading READING = Reading::ANY, class Tile>
HT_INLINE void write_output(const Tile& tile) {
    for_vectors<ITEMS<Formula>, READING>(tile, [&](const auto& vector) HT_INLINED {
        const auto items = Formula::template apply<ITEMS<Formula>>(tile.formula, vector);
        RunVector output = vector.output;
#if HT_NVIDIA
        // A cast to bytes has too few registers to keep the run. The `asm` makes nvcc read it again.
        if constexpr (Formula::OUT == 1 && !Formula::IS_MOVE && !Formula::IS_BLEND) {
            asm volatile("" ::: "memory");
            output.run = tile.block.template record<HtOutputRun>(tile.plan.run_table, vector.run);
        }
#endif
        output.store(items);
    });
}

// Calls `visit` with each input's number. It is kept a loop: unrolled, it would be a sixth of the code object.
template <int MOST, class Visit>
HT_INLINE void for_inputs(u32 inputs, Visit visit) {
    if constexpr (MOST == 1) {
        if (inputs > 0) visit(0);
    } else {
        HT_NO_UNROLL for (u32 input = 0; input < inputs; ++input) visit(input);
    }
}

// The kernel's first half: finds the block's tile, starts to stage each input, and makes the tables that
// `write_output` reads. Each input may have any width from NARROWEST to WIDEST.
template <int NARROWEST, int WIDEST, class Tile>
HT_INLINE void stage_inputs(const Tile& tile) {
    const Block& block = tile.block;
    const u32 inputs = tile.plan.inputs;
    const auto is_by_vectors = [&](u32 input) { return !tile.inputs[input].spread.value; };

    block.for_each_apart(tile.plan.rank, [&](u32 a) { tile.locate_along(a); });
    block.barrier();
    block.turned(3).for_each(1, [&](u32) { tile.locate_output(); });
    for_inputs<Tile::INPUTS>(inputs, [&](u32 input) {
        if (is_by_vectors(input)) return list_runs(tile, input);
        list_stripes(tile, input);
    });
    block.barrier();

    await_earlier_kernels();
    for_inputs<Tile::INPUTS>(inputs, [&](u32 input) {
        if (is_by_vectors(input)) return stage_runs(block, tile.inputs[input]);
        for_width<NARROWEST, WIDEST>(tile.inputs[input].element_bytes,
                                     [&](auto width) { stage_stripes<width.BYTES>(block, tile.inputs[input]); });
    });
    list_output_runs(tile);
    if (!tile.plan.table_words) return;
    for_inputs<Tile::STAGED_TILES>(tile.staged_tiles(), [&](u32 input) {
        list_gathers(block.turned(input), tile.plan, tile.inputs[input]);
    });
}

// Given a copy of some arguments, AMD's compiler reads what a loop needs of them once, before it, and nothing else.
#if HT_AMD
template <class Arguments>
using Hoisted = const Arguments;
#else
template <class Arguments>
using Hoisted = const Arguments&;
#endif

// Both halves for `Formula<width>`, where that is the width of the first input.
template <template <int> class Formula, int NARROWEST, int WIDEST, class Tile>
HT_INLINE void run_tile(const Tile& tile) {
    stage_inputs<NARROWEST, WIDEST>(tile);
    // The old output is not staged, but it can be on its way to the cache while the inputs arrive.
    if constexpr (Formula<WIDEST>::IS_BLEND && CAN_PREFETCH) {
        if ((tile.formula.flags & HT_READS_OUTPUT) && !tile.plan.spread) {
            tile.block.barrier();
            for_vectors<ITEMS<Formula<WIDEST>>>(tile, [](const auto& own) { prefetch(own.output.address(WIDEST)); });
        }
    }
    tile.block.finish_staging();
    for_width<NARROWEST, WIDEST>(tile.inputs[0].element_bytes, [&](auto width) {
        using Chosen = Formula<width.BYTES>;
        // Loops of their own save narrow moves a fifth of their instructions. Other formulas are too much code.
        if constexpr (Chosen::IS_MOVE && Chosen::OUT <= 4 && !Tile::SHARES_TILE) {
            if (tile.plan.inputs && tile.inputs[0].access == HT_EACH) {
                Hoisted<HtTilePlan> plan = tile.plan;
                Hoisted<HtTileInput> input = tile.inputs[0];
                const Tile own{tile.block, tile.operands, tile.formula, plan, &input};
                if (input.item_pitch) return write_output<Chosen, Reading::EVENLY>(own);
                return write_output<Chosen, Reading::BY_TABLE>(own);
            }
            write_output<Chosen, Reading::WHOLE>(tile);
        } else {
            write_output<Chosen>(tile);
        }
    });
}

template <template <int> class Formula, int NARROWEST, int WIDEST>
HT_INLINE void tile_kernel(const Block& block, const HtTile& arguments) {
    // A move's second input holds indices, which are not staged.
    constexpr bool IS_MOVE = Formula<WIDEST>::IS_MOVE;
    constexpr int INPUTS = IS_MOVE ? 1 : Formula<WIDEST>::INPUTS;
    fetch_arguments<sizeof(HtTile) - (HT_INPUTS - INPUTS) * sizeof(HtTileInput)>(block, &arguments);
    run_tile<Formula, NARROWEST, WIDEST>(Tile<INPUTS, IS_MOVE>{
        block.firmly_anchored(), arguments.operands.address, arguments.formula, arguments.plan, arguments.input});
}

// A cat, stack or pad, whose inputs each fill a part of one tile. Written apart, narrow parts would write each
// sector many times over.
HT_INLINE void concat_kernel(const Block& block, const HtConcat& concat) {
    const u32x4 fill = Move<HT_VECTOR_BYTES>::fill<1>(concat.formula).get(0);
    block.for_each(concat.fill_vectors, [&](u32 vector) { block.set_record(concat.input[0].origin, vector, fill); });
    run_tile<Move, 1, HT_VECTOR_BYTES>(Tile<HT_CONCAT_INPUTS, false, true>{
        block.firmly_anchored(), concat.operands, concat.formula, concat.plan, concat.input});
}

}  // namespace ht
