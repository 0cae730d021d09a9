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
        rest += stepped_run * plan.lap_step;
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
        const i32 inner = i32(plan.inner), own_start = tile.bounds().own_start;
        const i32 first = plan.spread ? 0 : sector_start(greatest(own_start, 0) * inner);
        i32 end = (own_start + i32(plan.axis[plan.top_axis].step)) * inner;
        end = least(plan.halo ? sector_start(end) : end, i32(tile.along(plan.top_axis).extent) * inner);
        if (exists && jump.is_valid && plan.run_ends != HT_IGNORED && end > greatest(first, 0)) {
            const auto fetch = [&](u64 at) { plan.run_ends == HT_BY_SECTOR ? prefetch_sector(at) : prefetch(at); };
            if (first < 0) fetch(address);
            if (sector_start(end) != end) fetch(address + ((end - 1) << scale));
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
    if (input.access != HT_EACH || input.item_pitch) return;
    block.for_each(plan.table_words, [&](u32 word) {
        const u32 spread = greatest(plan.spread, 1u);
        u32 phase = word;
        const u32 element = 2 * take_digit(phase, plan.gather_words);
        u32 low = plan.plain_phases + (phase << plan.phase_shift) + element * spread, high = low + spread;
        u32 pair = 0u - plan.plain_phases * input.axis[0].pitch * 0x10001;
        for_axes(plan.inner_axes, [&](u32 a) {
            pair += tile_offset(plan, input, a, take_digit(low, plan.axis[a].extent));
            pair += tile_offset(plan, input, a, take_digit(high, plan.axis[a].extent)) << 16;
        });
        block.shared<u32>(gather_word(input, word, plan.gather_words.value)) =
            pair + (low + (high << 16)) * input.top_pitch;
    });
}

// Where one vector of a run lies. Nearly all are whole, and the rest is worked out only for those that are not.
struct RunVector {
    const HtTilePlan& plan;
    HtOutputRun run;
    // Its first element, and how many it would have if it were packed.
    i32 first;
    i32 packed_count;

    HT_INLINE bool is_whole() const { return packed_count == plan.whole_count; }

    HT_INLINE u64 address(u32 width) const { return run.address + first * width; }

    template <int COUNT>
    HT_INLINE OutputVector part() const {
        u32 later = run.end - first - 1;
        take_digit(later, plan.vectors_per_run);
        const i32 count = plan.spread ? least<i32>(later + 1, COUNT) : packed_count, stride = plan.element_stride;
        return {strided(run.address, first, stride), i64(stride) * greatest(plan.spread, 1u), count, false};
    }

    template <int WIDTH, int COUNT>
    HT_INLINE Items<WIDTH, COUNT> load() const {
        return is_whole() ? Items<WIDTH, COUNT>::load(address(WIDTH)) : part<COUNT>().template load<WIDTH, COUNT>();
    }

    template <int WIDTH, int COUNT>
    HT_INLINE void store(const Items<WIDTH, COUNT>& items) const {
        if (is_whole()) {
            const Stored<WIDTH * COUNT> vector = items.template get<WIDTH * COUNT>(0);
#if HT_AMD
            if (plan.is_non_temporal) return store_non_temporal(address(WIDTH), vector);
#endif
            return store_whole(address(WIDTH), vector);
        }
        const OutputVector packed{address(WIDTH), WIDTH, least(packed_count, COUNT - 1), false};
        if constexpr (WIDTH > HT_NARROW_WIDTH) {
            plan.spread ? part<COUNT>().store_each(items) : packed.store_each(items);
        } else {
            plan.spread ? part<COUNT>().store_in_turn(items) : packed.store_packed_part(items);
        }
    }
};

// What is known, when a loop is compiled, of how it reads: nothing, that it gathers no input, or that it gathers its
// one input in a certain way.
enum class Reading { ANY, WHOLE, EVENLY, BY_TABLE };

// Whether a gather tests for `HT_NO_SWIZZLE`, and then saves those instructions. Wider ones have them to spare.
HT_INLINE constexpr bool skips_swizzle(int width, int count) { return width <= HT_NARROW_WIDTH && count >= 4; }

// Whether threads may take its quarters in different orders. In a loop that is not a move's own, choosing costs as
// much as it saves on 8 items.
HT_INLINE constexpr bool has_quarters(int width, int count, bool has_own_loop) {
    return width <= HT_NARROW_WIDTH && count >= (has_own_loop ? 8 : 16);
}

// Puts quarter `q ^ turn` of the items in the place of quarter `q`.
template <int WIDTH, int COUNT>
HT_INLINE Items<WIDTH, COUNT> turn_quarters(Items<WIDTH, COUNT> items, u32 turn) {
    static_assert(WIDTH * COUNT >= HT_VECTOR_BYTES, "a quarter is whole words");
    items.swap_halves_if(turn & 2);
    Items<WIDTH, COUNT> turned;
    HT_EACH_OF(k, items.WORDS) {
        const u32 own = items.word[k], other = items.word[k ^ items.WORDS / 4];
        turned.word[k] = turn & 1 ? other : own;
    }
    return turned;
}

// One vector of the output, through which a formula reads the staged inputs.
template <Reading READING>
struct TileVector {
    static constexpr bool IS_TILED = true, GATHERS = READING == Reading::EVENLY || READING == Reading::BY_TABLE;

    const Block& block;
    const HtTilePlan& plan;
    const HtTileInput* staged;
    RunVector output;
    // Its index among the tile's vectors.
    u32 number;
    u32 run;

    HT_INLINE u32 inputs() const { return GATHERS ? 1 : plan.inputs; }

    HT_INLINE u32 factors() const { return plan.inputs - 1; }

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
        u32 byte = output.first * WIDTH;
        return start_of_run(input) + take_digit(byte, input.period);
    }

    template <int WIDTH>
    HT_INLINE Stored<WIDTH> read_splat(int input) const {
        return fetcher<WIDTH>(staged[input])(start_of_run(staged[input]));
    }

    template <int WIDTH, int COUNT>
    HT_INLINE Items<WIDTH, COUNT> read(int input) const {
        if (GATHERS || (READING == Reading::ANY && staged[input].access == HT_EACH)) {
            return gather<WIDTH, COUNT>(staged[input]);
        }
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
        if constexpr (has_quarters(WIDTH, COUNT, GATHERS)) {
            const u32 turn = number / HT_TURN_THREADS & input.turn_mask;
            const auto items = gather_turned<WIDTH, COUNT>(input, turn);
            return input.turn_mask ? turn_quarters(items, turn) : items;
        } else {
            return gather_turned<WIDTH, COUNT>(input, 0);
        }
    }

    // Times this, a number is added to both offsets of a word.
    static constexpr u32 BOTH = 0x10001;

    template <int COUNT>
    using Offsets = Items<2, (COUNT + 1) / 2 * 2>;

    // The items, with quarter `q ^ turn` in the place of quarter `q`.
    template <int WIDTH, int COUNT>
    HT_INLINE Items<WIDTH, COUNT> gather_turned(const HtTileInput& input, u32 turn) const {
        using Result = Items<WIDTH, COUNT>;
        constexpr int PART = has_quarters(WIDTH, COUNT, GATHERS) ? COUNT / 4 : COUNT;
        const bool is_plain = skips_swizzle(WIDTH, COUNT) && input.swizzle == HT_NO_SWIZZLE;
        Offsets<COUNT> offsets;
        if (GATHERS ? READING == Reading::EVENLY : input.item_pitch != 0) {
            const u32 pitch = input.item_pitch, start = start_of_run(input) + output.first * input.top_pitch;
            const auto part = [&](int k) { return start + (k / PART ^ turn) * (PART * pitch); };
            if (is_plain) {
                return Result::from(
                    [&](int k) { return block.displaced(k % PART * pitch).template shared<Stored<WIDTH>>(part(k)); });
            }
            HT_EACH_OF(k, offsets.WORDS) offsets.word[k] = (part(2 * k) + 2 * k % PART * pitch) * BOTH + (pitch << 16);
        } else {
            offsets = look_up<COUNT, COUNT / PART>(input, turn);
        }
        if (!is_plain) HT_EACH_OF(k, offsets.WORDS) offsets.word[k] = swizzle(offsets.word[k], input.swizzle);
        return Result::from([&](int k) { return block.shared<Stored<WIDTH>>(half_of(offsets.word[k / 2], k % 2)); });
    }

    // The offsets of the items, from the gather table. If there are several PARTS, they are turned.
    template <int COUNT, int PARTS>
    HT_INLINE Offsets<COUNT> look_up(const HtTileInput& input, u32 turn) const {
        u32 top = output.first;
        const u32 phase = take_digit(top, plan.phases), lead = least(phase, plan.plain_phases);
        const u32 start = start_of_run(input) + top * input.top_pitch + lead * input.axis[0].pitch;
        Offsets<COUNT> offsets;
        // The table's swizzle moves a row's pieces only among themselves.
        const u32 row = gather_word(input, ((phase - lead) >> plan.phase_shift) * offsets.WORDS, offsets.WORDS);
        if (PARTS > 1 && input.turn_mask) {
            constexpr int BYTES = least(Offsets<COUNT>::BYTES / PARTS, HT_VECTOR_BYTES);
            HT_EACH_OF(k, PARTS) offsets.template put<BYTES>(k, block.shared<Stored<BYTES>>(row ^ (k ^ turn) * BYTES));
        } else {
            using Piece = Stored<Offsets<COUNT>::ACCESS>;
            offsets = offsets.load(0u, [&](u32 byte) { return block.shared<Piece>(row ^ byte); });
        }
        HT_EACH_OF(k, offsets.WORDS) offsets.word[k] += start * BOTH;
        return offsets;
    }
};

}  // namespace ht

#endif
