// The runs of a tile's output, and how each of their vectors is gathered from the tiles.
#ifndef HIP_TENSOR_GATHERING_H
#define HIP_TENSOR_GATHERING_H

#include "tile.h"

namespace ht {

// What the tile's `index`th element along axis `a` adds to an offset in a staged input.
HT_INLINE u32 tile_offset(const HtTilePlan& plan, const HtTileInput& input, u32 a, u32 index) {
    return wrap(index, input.axis[a].tile_shift, plan.axis[a].length) * input.axis[a].pitch;
}

// Lists, for each run of the output, its address and length, and where it starts in each staged input.
template <class Tile>
HT_INLINE void list_output_runs(const Tile& tile) {
    constexpr int INPUTS = Tile::STAGED_TILES;
    const HtTilePlan& plan = tile.plan;
    const u32 staged_tiles = tile.staged_tiles();
    tile.block.turned(2).for_each(plan.runs.value, [&](u32 run) {
        u64 address = tile.bounds().output;
        u32 offset[INPUTS] = {}, stepped_run = run * plan.run_step, selected = 0;
        u32 rest = take_digit(stepped_run, plan.runs);
        bool exists = true;
        for_axes(plan.row_axes, [&](u32 a) {
            const u32 index = take_digit(rest, plan.axis[a].extent);
            exists &= index < tile.along(a).extent;
            address += index * plan.axis[a].stride;
            if (a == plan.indexed_axis) selected = index;
            HT_EACH_OF(input, INPUTS) {
                if (u32(input) < staged_tiles) offset[input] += tile_offset(plan, tile.inputs[input], a, index);
            }
        });
        Jump jump{true, 0};
        if (tile.has_indices() && exists) jump = tile.jump(selected);
        if (tile.formula.flags & HT_INDEXES_OUTPUT) address += jump.distance;

        // Vectors are counted from the sector in which the run starts, so `first` may be negative. With a halo the run
        // also stops at a sector boundary, and leaves the rest to the next tile.
        const u32 scale = plan.element_shift;
        const auto sector_start = [&](i32 element) {
            return element - i32((u32(address) + (u32(element) << scale)) % HT_SECTOR_BYTES >> scale);
        };
        const i32 inner = i32(plan.inner.value), own_start = tile.bounds().own_start;
        const i32 first = plan.spread ? 0 : sector_start(greatest(own_start, 0) * inner);
        i32 end = (own_start + i32(plan.axis[plan.top_axis].step)) * inner;
        end = least(plan.halo ? sector_start(end) : end, i32(tile.along(plan.top_axis).extent) * inner);
        if (exists && jump.is_valid && plan.prefetches_ends && end > greatest(first, 0)) {
            if (first < 0) prefetch(address);
            if (sector_start(end) != end) prefetch(address + ((end - 1) << scale));
        }
        if (!jump.is_valid && (tile.formula.flags & HT_ZERO_STRAYS)) {
            HT_NO_UNROLL for (i32 byte = greatest(first, 0) << scale; byte < end * (1 << scale); ++byte) {
                global<u8>(address + (byte >> scale) * plan.axis[0].stride + (byte & ((1 << scale) - 1))) = 0;
            }
        }
        tile.block.set_record(plan.run_table, run, HtOutputRun{address, first, exists && jump.is_valid ? end : 0});
        HT_EACH_OF(input, INPUTS) {
            if (u32(input) >= staged_tiles) continue;
            const u32 start = tile.inputs[input].origin + tile.bounds().misalignment[input] + offset[input];
            tile.block.template shared<u16>(tile.inputs[input].start_table + run * sizeof(u16)) = u16(start);
        }
    });
}

// The offset of the `word`th word of a gather table with `words` to a row. Neighbouring threads read rows that are
// a vector's length apart, so the table is swizzled too: rows of 32 bytes by a shift of 5, and shorter ones by 3.
HT_INLINE u32 gather_word(const HtTileInput& input, u32 word, u32 words) {
    return input.gather_table + swizzle(word * sizeof(u32), words == 8 ? 5 : 3);
}

// Lists, for each phase at which a vector can start within the inner axes, the offsets of its elements:
// two to a word, so that one addition and one swizzle serve both.
HT_INLINE void list_gathers(const Block& block, const HtTilePlan& plan, const HtTileInput& input) {
    if (input.access != HT_EACH) return;
    block.for_each((plan.inner.value - plan.plain_phases) * plan.gather_words.value, [&](u32 word) {
        const u32 spread = greatest(plan.spread, 1u);
        u32 phase = word;
        const u32 element = 2 * take_digit(phase, plan.gather_words);
        u32 low = plan.plain_phases + phase + element * spread, high = low + spread;
        u32 pair = 0u - plan.plain_phases * input.axis[0].pitch * 0x10001;
        for_axes(plan.inner_axes, [&](u32 a) {
            pair += tile_offset(plan, input, a, take_digit(low, plan.axis[a].extent));
            pair += tile_offset(plan, input, a, take_digit(high, plan.axis[a].extent)) << 16;
        });
        block.shared<u32>(gather_word(input, word, plan.gather_words.value)) =
            pair + (low + (high << 16)) * input.top_pitch;
    });
}

// One vector of the output, through which a formula reads the staged inputs.
template <class Inputs>
struct TileVector {
    static constexpr bool IS_TILED = true;

    const Block& block;
    const HtTilePlan& plan;
    Inputs staged;
    OutputVector output;
    // Its index among the tile's vectors.
    u32 number;
    u32 run;
    // Its first element within the run.
    u32 first;

    HT_INLINE u32 inputs() const { return plan.inputs; }

    HT_INLINE u32 width(int input) const { return staged[input].element_bytes; }

    HT_INLINE bool has_splat_factors() const { return plan.factor_access == HT_SPLAT; }

    HT_INLINE u32 start_of_run(const HtTileInput& input) const {
        return block.shared<u16>(input.start_table + run * sizeof(u16));
    }

    // If a cast's factors are packed and aligned, calls `apply` with each and returns true.
    template <int WIDTH, int COUNT, class Apply>
    HT_INLINE bool apply_aligned_factors(Apply apply) const {
        using Factor = Items<WIDTH, COUNT>;
        if (plan.factor_access != HT_VECTOR) return false;
        const u32 scale = packed_start<WIDTH>(staged[1]), bias = inputs() > 2 ? packed_start<WIDTH>(staged[2]) : 0;
        if ((scale | bias) % Factor::ACCESS) return false;
        apply(1, Factor::load(scale, fetcher<Factor::ACCESS>(staged[1])));
        if (inputs() > 2) apply(2, Factor::load(bias, fetcher<Factor::ACCESS>(staged[2])));
        return true;
    }

    template <int BYTES>
    HT_INLINE auto fetcher(const HtTileInput& input) const {
        return [this, &input](u32 offset) { return block.shared<Stored<BYTES>>(swizzle(offset, input.swizzle)); };
    }

    // The offset of the first item, in an input that is staged in the output's order. A cyclic one wraps round.
    template <int WIDTH>
    HT_INLINE u32 packed_start(const HtTileInput& input) const {
        return start_of_run(input) + first * WIDTH - divide(first, plan.period) * input.period_bytes;
    }

    template <int WIDTH>
    HT_INLINE Stored<WIDTH> read_splat(int input) const {
        return fetcher<WIDTH>(staged[input])(start_of_run(staged[input]));
    }

    template <int WIDTH, int COUNT>
    HT_INLINE Items<WIDTH, COUNT> read(int input) const {
        if (staged[input].access == HT_EACH) return gather<WIDTH, COUNT>(staged[input]);
        if (staged[input].access == HT_SPLAT) return Items<WIDTH, COUNT>::splat(read_splat<WIDTH>(input));
        return read_packed<WIDTH, COUNT>(staged[input]);
    }

    template <int WIDTH, int COUNT>
    HT_INLINE Items<WIDTH, COUNT> read_packed(const HtTileInput& input) const {
        using Result = Items<WIDTH, COUNT>;
        const u32 start = packed_start<WIDTH>(input);
        if constexpr (Result::BYTES < 4) {
            return Result::from([&](int k) { return fetcher<WIDTH>(input)(start + k); });
        } else {
            const auto fetch = fetcher<Result::ACCESS>(input);
            const bool is_aligned = WIDTH == Result::ACCESS || start % Result::ACCESS == 0;
            return is_aligned ? Result::load(start, fetch) : Result::load_shifted(start, fetch);
        }
    }

    // A short vector is gathered whole; the planner leaves room for what lies past the run's end.
    template <int WIDTH, int COUNT>
    HT_INLINE Items<WIDTH, COUNT> gather(const HtTileInput& input) const {
        using Offsets = Items<2, (COUNT + 1) / 2 * 2>;
        u32 top = first;
        const u32 phase = take_digit(top, plan.inner), lead = least(phase, plan.plain_phases);
        const u32 start = start_of_run(input) + top * input.top_pitch + lead * input.axis[0].pitch;
        // Some threads may take the halves of 16 elements in the other order, and so use other banks.
        const bool swaps_halves = COUNT == 16 && (number & input.swap_bit);
        Offsets offsets = Offsets::load(0u, [&](u32 offset) {
            const u32 word = ((phase - lead) * Offsets::WORDS + offset / 4) ^ (swaps_halves ? 4 : 0);
            return block.shared<Stored<Offsets::ACCESS>>(gather_word(input, word, Offsets::WORDS));
        });
        // Times 0x10001, `start` is added to both offsets of a word.
        HT_EACH_OF(k, Offsets::WORDS) offsets.word[k] = swizzle(offsets.word[k] + start * 0x10001, input.swizzle);
        auto items = Items<WIDTH, COUNT>::from([&](int k) { return block.shared<Stored<WIDTH>>(offsets.get(k)); });
        if constexpr (COUNT == 16) items.swap_halves_if(swaps_halves);
        return items;
    }
};

}  // namespace ht

#endif
