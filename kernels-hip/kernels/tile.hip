// The tile kernel: a block stages one tile of each input in shared memory, then gathers from there the
// aligned vectors of the output.
#include "formulas.h"
#include "gathering.h"
#include "staging.h"

namespace ht {

// Calls `visit` with each vector of the tile's output.
template <int WIDTH, int COUNT, class Tile, class Visit>
HT_INLINE void for_vectors(const Tile& tile, Visit visit) {
    const HtTilePlan& plan = tile.plan;
    const i64 stride = plan.axis[0].stride, stride_in_vector = stride * greatest(plan.spread, 1u);
    tile.block.for_each_cell(plan.runs.value, plan.vectors_per_run, [&](u32 row, i32 column) {
        const u32 number = row * plan.vectors_per_run.value + column;
        TileVector<decltype(tile.inputs)> vector{tile.block, plan, tile.inputs, {}, number, row, 0};
        const auto run = tile.block.template record<HtOutputRun>(plan.run_table, vector.run);
        if (plan.spread) {
            if (column >= run.end) return;
            vector.first = column;
            const int count = int(divide(run.end - column - 1, plan.vectors_per_run) + 1);
            vector.output = {run.address + vector.first * stride, stride_in_vector, least(count, COUNT), false};
        } else {
            const i32 aligned = run.first + column * COUNT;
            vector.first = greatest(aligned, 0);
            const int count = least(aligned + COUNT, run.end) - i32(vector.first);
            if (count <= 0) return;
            vector.output = {run.address + vector.first * WIDTH, stride_in_vector, count, count == COUNT};
        }
        visit(vector);
    });
}

// The kernel's second half, after `finish_staging`. `compute` takes a `TileVector`, reads what it needs of the
// inputs through that, and returns the `Items<WIDTH, COUNT>` to store.
template <int WIDTH, int COUNT, class Tile, class Compute>
HT_INLINE void write_output(const Tile& tile, Compute compute) {
    for_vectors<WIDTH, COUNT>(tile, [&](const auto& vector) {
        const Items<WIDTH, COUNT> result = compute(vector);
        if (WIDTH > HT_NARROW_WIDTH || vector.output.is_whole) return vector.output.store(result);
        if constexpr (WIDTH <= HT_NARROW_WIDTH) {
            tile.plan.spread ? vector.output.store_in_turn(result) : vector.output.store_packed_part(result);
        }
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
    for_inputs<Tile::STAGED_TILES>(tile.staged_tiles(), [&](u32 input) {
        list_gathers(block.turned(input), tile.plan, tile.inputs[input]);
    });
}

// Both halves for `Formula<width>`, where that is the width of the first input.
template <template <int> class Formula, int NARROWEST, int WIDEST, class Tile>
HT_INLINE void run_tile(const Tile& tile) {
    stage_inputs<NARROWEST, WIDEST>(tile);
    // The old output is not staged, but it can be on its way to the cache while the inputs arrive.
    if constexpr (Formula<WIDEST>::IS_BLEND && CAN_PREFETCH) {
        if ((tile.formula.flags & HT_READS_OUTPUT) && !tile.plan.spread) {
            tile.block.barrier();
            for_vectors<WIDEST, ITEMS<Formula<WIDEST>>>(tile, [](const auto& own) { prefetch(own.output.address); });
        }
    }
    tile.block.finish_staging();
    for_width<NARROWEST, WIDEST>(tile.inputs[0].element_bytes, [&](auto width) {
        using Chosen = Formula<width.BYTES>;
        write_output<Chosen::OUT, ITEMS<Chosen>>(
            tile, [&](const auto& vector) { return Chosen::template apply<ITEMS<Chosen>>(tile.formula, vector); });
    });
}

template <template <int> class Formula, int NARROWEST, int WIDEST>
HT_INLINE void tile_kernel(const Block& block, const HtTile& arguments) {
    // A move's second input holds indices, which are not staged.
    constexpr bool IS_MOVE = Formula<WIDEST>::IS_MOVE;
    run_tile<Formula, NARROWEST, WIDEST>(Tile<IS_MOVE ? 1 : Formula<WIDEST>::INPUTS, IS_MOVE>{
        block.anchored(), arguments.operands.address, arguments.formula, arguments.plan, arguments.input});
}

// A cat, stack or pad, whose inputs each fill a part of one tile. Written apart, narrow parts would write each
// sector many times over.
HT_INLINE void concat_kernel(const Block& block, const HtConcat& concat) {
    const u32x4 fill = Move<HT_VECTOR_BYTES>::fill<1>(concat.formula).get(0);
    block.for_each(concat.fill_vectors, [&](u32 vector) { block.set_record(concat.input[0].origin, vector, fill); });
    run_tile<Move, 1, HT_VECTOR_BYTES>(Tile<HT_CONCAT_INPUTS, false, true>{
        block.anchored(), concat.operands, concat.formula, concat.plan, concat.input});
}

}  // namespace ht
