// The tile kernel: a block stages one box of each input in shared memory, then gathers from there the
// aligned chunks of the output.
#include "formulas.h"
#include "gathering.h"
#include "staging.h"

namespace ht {

// Calls `visit` with each chunk of the box's output.
template <class Formula, class Tile, class Visit>
HT_INLINE void for_chunks(const Tile& tile, Visit visit) {
    constexpr int WIDTH = Formula::OUT, COUNT = LANES<Formula>;
    const HtTilePlan& plan = tile.plan;
    const i64 stride = plan.axis[0].stride, stride_in_chunk = stride * greatest(plan.spread, 1u);
    tile.block.for_each_cell(plan.runs.value, plan.chunks_per_run, [&](u32 row, i32 column) {
        TileChunk chunk{tile.block, plan, tile.inputs, {}, row * plan.chunks_per_run.value + column, row, 0};
        const auto run = tile.block.template record<HtOutputRun>(plan.run_table, chunk.run);
        if (plan.spread) {
            if (column >= run.end) return;
            chunk.first = column;
            const int count = int(divide(run.end - column - 1, plan.chunks_per_run) + 1);
            chunk.output = {run.address + chunk.first * stride, stride_in_chunk, least(count, COUNT), false};
            chunk.output.prefetch_each(COUNT);
        } else {
            const i32 aligned = run.first + column * COUNT;
            chunk.first = greatest(aligned, 0);
            const int count = least(aligned + COUNT, run.end) - i32(chunk.first);
            if (count <= 0) return;
            chunk.output = {run.address + chunk.first * WIDTH, stride_in_chunk, count, count == COUNT};
        }
        visit(chunk);
    });
}

template <class Formula, class Tile>
HT_INLINE void write_output(const Tile& tile) {
    for_chunks<Formula>(tile, [&](const TileChunk& chunk) {
        const auto result = Formula::template apply<LANES<Formula>>(tile.formula, chunk);
        if (Formula::OUT > HT_NARROW_WIDTH || chunk.output.is_vector) return chunk.output.store(result);
        if constexpr (Formula::OUT <= HT_NARROW_WIDTH) {
            tile.plan.spread ? chunk.output.store_in_turn(result) : chunk.output.store_packed_part(result);
        }
    });
}

// A real loop: unrolled, the visits would be a sixth of the code object.
template <int MOST, class Visit>
HT_INLINE void for_inputs(u32 inputs, Visit visit) {
    if constexpr (MOST == 1) {
        if (inputs > 0) visit(0);
    } else {
        HT_NO_UNROLL for (u32 input = 0; input < inputs; ++input) visit(input);
    }
}

// Runs `Formula<width>`, for the width of the first input.
template <template <int> class Formula, int NARROWEST, int WIDEST, bool MAY_INDEX, bool IS_JOIN>
HT_INLINE void run_tile(const Tile<MAY_INDEX, IS_JOIN>& tile) {
    // A move's indices are not staged, and a join's inputs share one tile.
    constexpr int TILES = Formula<WIDEST>::IS_MOVE ? 1 : Formula<WIDEST>::INPUTS;
    constexpr int STAGED = IS_JOIN ? HT_JOIN_INPUTS : TILES;
    const Block& block = tile.block;
    const u32 inputs = tile.plan.inputs, tiles = least<u32>(inputs, TILES);
    const auto is_by_chunks = [&](u32 input) { return !tile.inputs[input].spread.value; };

    block.for_each_apart(tile.plan.rank, [&](u32 a) { tile.locate_along(a); });
    block.barrier();
    block.turned(3).for_each(1, [&](u32) { tile.locate_output(); });
    for_inputs<STAGED>(inputs, [&](u32 input) {
        if (is_by_chunks(input)) return list_runs(tile, input);
        list_sheaves(tile, input);
    });
    block.barrier();

    if constexpr (CAN_PREFETCH && NARROWEST <= HT_NARROW_WIDTH) {
        for_inputs<STAGED>(inputs, [&](u32 input) {
            if (!is_by_chunks(input)) prefetch_rows(block.turned(input), tile.inputs[input]);
        });
    }
    await_earlier_kernels();
    for_inputs<STAGED>(inputs, [&](u32 input) {
        if (is_by_chunks(input)) return stage_runs(block, tile.inputs[input]);
        for_width<NARROWEST, WIDEST>(tile.inputs[input].element_bytes,
                                     [&](auto width) { stage_sheaves<width.BYTES>(block, tile.inputs[input]); });
    });
    list_output_runs<TILES>(tile, tiles);
    for_inputs<TILES>(tiles, [&](u32 input) { list_gathers(block.turned(input), tile.plan, tile.inputs[input]); });
    if constexpr (Formula<WIDEST>::IS_BLEND && CAN_PREFETCH) {
        if ((tile.formula.flags & HT_READS_OUTPUT) && !tile.plan.spread) {
            block.barrier();
            for_chunks<Formula<WIDEST>>(tile, [](const TileChunk& chunk) { prefetch(chunk.output.address); });
        }
    }
    block.finish_staging();

    for_width<NARROWEST, WIDEST>(tile.inputs[0].element_bytes,
                                 [&](auto width) { write_output<Formula<width.BYTES>>(tile); });
}

template <template <int> class Formula, int NARROWEST, int WIDEST>
HT_INLINE void tile_kernel(const Block& block, const HtTile& arguments) {
    run_tile<Formula, NARROWEST, WIDEST>(Tile<Formula<WIDEST>::IS_MOVE, false>{
        block.anchored(), arguments.operands.address, arguments.formula, arguments.plan, arguments.input});
}

// A cat, stack or pad, whose inputs each fill a part of one tile. Written apart, narrow parts would write each
// sector many times over.
HT_INLINE void join_kernel(const Block& block, const HtJoin& join) {
    const u32x4 fill = Move<HT_CHUNK_BYTES>::fill<1>(join.formula).get(0);
    block.for_each(join.fill_chunks, [&](u32 chunk) { block.set_record(join.input[0].origin, chunk, fill); });
    run_tile<Move, 1, HT_CHUNK_BYTES>(
        Tile<false, true>{block.anchored(), join.operands, join.formula, join.plan, join.input});
}

}  // namespace ht
