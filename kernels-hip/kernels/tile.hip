// The tile kernel: a block stages one box of each input in shared memory, in aligned chunks and in
// the input's order, then gathers from there the aligned chunks of the output.
#include "boxes.h"
#include "formulas.h"

namespace ht {

HT_INLINE void stage_input(const Block& block, const HtTileInput& staged) {
    block.stage(staged.runs * staged.chunks_per_run.value, [&](u32 number) {
        const u32 chunk = take_digit(number, staged.chunks_per_run), offset = chunk * HT_CHUNK_BYTES;
        const auto run = bit_cast<HtInputRun>(block.shared<u32x4>(staged.run_table + number * sizeof(HtInputRun)));
        return ChunkCopy{chunk < run.chunks, run.address + offset, swizzle(run.place + offset, staged)};
    });
}

struct TileChunk {
    const Block& block;
    const HtTilePlan& plan;
    OutputChunk output;
    u32 run;
    // Its first element within the run.
    u32 first;

    HT_INLINE u32 inputs() const { return plan.inputs; }

    HT_INLINE bool has_splat_factors() const { return plan.has_splat_factors; }

    HT_INLINE u32 start_of_run(const HtTileInput& staged) const {
        return block.shared<u16>(staged.start_table + run * sizeof(u16));
    }

    template <int WIDTH>
    HT_INLINE Stored<WIDTH> read_splat(int input) const {
        return block.shared<Stored<WIDTH>>(swizzle(start_of_run(plan.input[input]), plan.input[input]));
    }

    template <int WIDTH, int COUNT>
    HT_INLINE Lanes<WIDTH, COUNT> read(int input) const {
        using Result = Lanes<WIDTH, COUNT>;
        const HtTileInput& staged = plan.input[input];
        const u32 run_start = start_of_run(staged);
        if (staged.access != HT_EACH) {
            if (staged.access == HT_SPLAT) return Result::splat(read_splat<WIDTH>(input));
            const u32 start = run_start + first * WIDTH;
            const auto fetch = [&](u32 place) {
                return block.shared<Stored<Result::ACCESS>>(swizzle(place, staged));
            };
            if (start % Result::ACCESS == 0) return Result::load(start, fetch);
            if constexpr (Result::SHIFTS) return Result::load_shifted(start, fetch);
        }
        return gather<WIDTH, COUNT>(staged, run_start);
    }

    template <int WIDTH, int COUNT>
    HT_INLINE Lanes<WIDTH, COUNT> gather(const HtTileInput& staged, u32 run_start) const {
        constexpr int WORDS = (COUNT + 1) / 2;
        u32 top = first;
        const u32 phase = take_digit(top, plan.inner), lead = least(phase, plan.plain_phases);
        const u32 start = run_start + top * staged.top_pitch + lead * staged.lead_pitch;
        const u32 offsets = staged.gather_table + (phase - lead) * 4 * WORDS;
        Lanes<2, 2 * WORDS> places;
        places.template put<4 * WORDS>(0, block.shared<Stored<4 * WORDS>>(offsets));
        HT_EACH_OF(k, WORDS) places.word[k] = swizzle(places.word[k] + start * 0x10001, staged);
        if (output.count < COUNT) {
            // Elements past the run's end may lie outside shared memory.
            HT_EACH_OF(k, WORDS) {
                places.word[k] &= 2 * k + 1 < output.count ? ~0u : 2 * k < output.count ? 0xffff : 0;
            }
        }
        return Lanes<WIDTH, COUNT>::from([&](int k) { return block.shared<Stored<WIDTH>>(places.get(k)); });
    }
};

// A pad copies rows that are as long as the output's, and then covers what lay beyond their ends. Such
// rows are at least as long as a chunk.
template <int WIDTH, int COUNT>
HT_INLINE Lanes<WIDTH, COUNT> with_borders(const Lanes<WIDTH, COUNT>& copied, const Lanes<WIDTH, COUNT>& fill,
                                           const HtTilePlan& plan, u32 first) {
    const u32 phase = take_digit(first, plan.inner);
    const u32 row = plan.inner.value, kept = plan.kept_end - plan.kept_begin;
    const u32 past_begin = wrap(phase, row - plan.kept_begin, row);
    return copied.from([&](int k) { return wrap(past_begin, k, row) < kept ? copied.get(k) : fill.get(k); });
}

template <class Formula, int COUNT>
HT_INLINE void write_output(const Block& block, const HtFormula& formula, const HtTilePlan& plan) {
    const i64 stride = plan.axis[0].stride[0], stride_in_chunk = stride * greatest(plan.spread, 1u);
    block.for_each(plan.runs * plan.chunks_per_run.value, [&](u32 number) {
        const i32 column = i32(take_digit(number, plan.chunks_per_run));
        const auto run = bit_cast<HtOutputRun>(block.shared<u32x4>(plan.run_table + number * sizeof(HtOutputRun)));
        u32 first;
        OutputChunk output;
        if (plan.spread) {
            if (column >= run.end) return;
            first = column;
            const int count = int(divide(run.end - column - 1, plan.chunks_per_run) + 1);
            output = {run.address + first * stride, stride_in_chunk, count, false};
            output.prefetch_each(COUNT);
        } else {
            const i32 aligned = run.first + column * COUNT;
            first = greatest(aligned, 0);
            const int count = least(aligned + COUNT, run.end) - i32(first);
            if (count <= 0) return;
            output = {run.address + first * Formula::OUT, stride_in_chunk, count, count == COUNT};
        }
        auto result = Formula::template apply<COUNT>(formula, TileChunk{block, plan, output, number, first});
        if constexpr (Formula::IS_MOVE) {
            if (plan.kept_end) result = with_borders(result, Formula::template fill<COUNT>(formula), plan, first);
        }
        output.store(result);
    });
}

template <class Formula>
HT_INLINE void run_tile(const Block& block, const HtOperands& operands, const HtFormula& formula,
                        const HtTilePlan& plan) {
    // A move's second input holds indices, which only the direct kernel follows.
    constexpr int INPUTS = Formula::IS_MOVE ? 1 : Formula::INPUTS;
    constexpr int COUNT = LANES<Formula, HT_TILE_LANES>;
    const Box box = block.takes_part(plan.most_runs) ? locate_box<INPUTS>(operands, plan, block.index) : Box{};

    loop_over_inputs<INPUTS>(plan, [&](int input) { list_input_runs(block, operands, plan, box, input); });
    block.barrier();
    await_earlier_kernels();
    loop_over_inputs<INPUTS>(plan, [&](int input) { stage_input(block, plan.input[input]); });
    list_output_runs<INPUTS, Formula::OUT>(block, plan, box);
    loop_over_inputs<INPUTS>(plan, [&](int input) { list_gathers<COUNT>(block, plan, input); });
    block.finish_staging();
    write_output<Formula, COUNT>(block, formula, plan);
}

template <class Formula>
HT_INLINE void tile_kernel(const Block& block, const HtTile& arguments) {
    run_tile<Formula>(block, arguments.operands, arguments.formula, arguments.plan);
}

}  // namespace ht
