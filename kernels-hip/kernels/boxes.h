// Where a block's box lies, and the tables of its runs.
//
// All that depends on rank, edges and rolls is settled here, outside the loops that move the data.
#ifndef HIP_TENSOR_BOXES_H
#define HIP_TENSOR_BOXES_H

#include "lanes.h"

namespace ht {

// Where one box lies. The same for all threads of a block.
struct Box {
    // The address of its first staged element, in each operand.
    u64 output, inputs[HT_INPUTS];
    // Its extent along each axis, 16 bits each; an array would need scratch memory.
    u64 low_extents, high_extents;
    // The first index of the top axis that is this box's to write, relative to the first staged one.
    i32 own_start;

    HT_INLINE u32 extent(u32 axis) const {
        return u16((axis < 4 ? low_extents : high_extents) >> axis % 4 * 16);
    }

    // The place in shared memory of the first staged element.
    HT_INLINE u32 origin(const HtTilePlan& plan, int input) const {
        return plan.input[input].origin + u32(pick(inputs, input) % HT_CHUNK_BYTES);
    }
};

template <class Visit>
HT_INLINE void for_axes(HtAxisList list, Visit visit) {
    HT_NO_UNROLL for (; list; list >>= 4) visit(list % 16 - 1);
}

template <int INPUTS, class Visit>
HT_INLINE void for_inputs(const HtTilePlan& plan, Visit visit) {
    HT_EACH_OF(input, INPUTS) {
        if (u32(input) < plan.inputs) visit(input);
    }
}

// The same as a real loop, for long visits: unrolled, they would be a sixth of the code object.
template <int INPUTS, class Visit>
HT_INLINE void loop_over_inputs(const HtTilePlan& plan, Visit visit) {
    if constexpr (INPUTS == 1) {
        for_inputs<INPUTS>(plan, visit);
    } else {
        HT_NO_UNROLL for (u32 input = 0; input < plan.inputs; ++input) visit(input);
    }
}

// Spreads the rows of a tile over the banks. Works on two 16-bit places at once, too.
HT_INLINE u32 swizzle(u32 places, const HtTileInput& staged) {
    return places ^ (places >> staged.swizzle & HT_SWIZZLE_MASK * 0x10001);
}

template <int INPUTS>
HT_INLINE Box locate_box(const HtOperands& operands, const HtTilePlan& plan, u32 number) {
    Box box{};
    box.output = operands.address[0];
    HT_EACH_OF(input, INPUTS) box.inputs[input] = operands.address[1 + input];
    for_axes(plan.grid_axes, [&](u32 a) {
        const HtTileAxis& axis = plan.axis[a];
        const u32 position = take_digit(number, axis.boxes);
        const bool past_seam = position >= axis.boxes_before_seam;
        const i32 own_start = i32((position - (past_seam ? axis.boxes_on_seam : 0)) * axis.step);
        const i32 halo = i32(axis.extent.value - axis.step);
        const u32 start = u32(greatest(own_start - halo, past_seam ? i32(axis.seam) : 0));
        const u32 end = least(own_start + axis.step, past_seam ? axis.length : axis.seam);

        const u64 extent = u64(end - start) << a % 4 * 16;
        box.low_extents |= a < 4 ? extent : 0;
        box.high_extents |= a < 4 ? 0 : extent;
        if (a == plan.top_axis) box.own_start = own_start - i32(start);
        box.output += start * axis.stride[0];
        for_inputs<INPUTS>(plan, [&](int input) {
            const u32 stored = axis.wraps ? 0 : wrap(start, axis.shift[input], axis.length);
            box.inputs[input] += stored * axis.stride[1 + input];
        });
    });
    return box;
}

// How far along an input's tile the box's index `index` of an axis lies.
HT_INLINE i32 tile_offset(const HtTileAxis& axis, int input, u32 index) {
    return i32(axis.wraps ? wrap(index, axis.shift[input], axis.length) : index) * axis.pitch[input];
}

HT_INLINE void list_input_runs(const Block& block, const HtOperands& operands, const HtTilePlan& plan,
                               const Box& box, int input) {
    const HtTileInput& staged = plan.input[input];
    const u64 span_begin = operands.address[1 + input] + staged.span.begin;
    const u64 span_end = operands.address[1 + input] + staged.span.end;
    block.for_each(staged.runs, [&](u32 run) {
        u64 address = pick(box.inputs, input);
        u32 place = box.origin(plan, input), rest = run, bytes = staged.element_bytes;
        bool exists = true;
        for_axes(staged.run_axes, [&](u32 a) {
            const i32 reach = i32(box.extent(a) - 1) * plan.axis[a].pitch[input];
            address += least(reach, 0);
            place += least(reach, 0);
            bytes += greatest(reach, -reach);
        });
        for_axes(staged.row_axes, [&](u32 a) {
            const u32 index = take_digit(rest, plan.axis[a].extent);
            exists &= index < box.extent(a);
            address += index * plan.axis[a].stride[1 + input];
            place += index * plan.axis[a].pitch[input];
        });

        const u32 to_place = place - u32(address);
        // A pad's runs start and end outside the input.
        const u64 end = least(address + bytes, span_end);
        address = greatest(address, span_begin);

        // An aligned chunk may reach outside the buffer; such ends are copied a byte at a time.
        u64 chunks_begin = address & ~u64(HT_CHUNK_BYTES - 1);
        u64 chunks_end = (end + HT_CHUNK_BYTES - 1) & ~u64(HT_CHUNK_BYTES - 1);
        if (exists && (chunks_begin < span_begin || chunks_end > span_end)) {
            if (chunks_begin < span_begin) chunks_begin += HT_CHUNK_BYTES;
            if (chunks_end > span_end) chunks_end = greatest(chunks_end - HT_CHUNK_BYTES, chunks_begin);
            await_earlier_kernels();
            HT_NO_UNROLL for (u64 byte = address; byte < end; ++byte) {
                if (byte >= chunks_begin && byte < chunks_end) byte = chunks_end;
                if (byte < end) block.shared<u8>(swizzle(u32(byte) + to_place, staged)) = global<u8>(byte);
            }
        }
        const u32 chunks = exists ? u32(chunks_end - chunks_begin) / HT_CHUNK_BYTES : 0;
        block.shared<u32x4>(staged.run_table + run * sizeof(HtInputRun)) =
            bit_cast<u32x4>(HtInputRun{chunks_begin, u32(chunks_begin) + to_place, chunks});
    });
}

template <int INPUTS, int WIDTH>
HT_INLINE void list_output_runs(const Block& block, const HtTilePlan& plan, const Box& box) {
    block.for_each(plan.runs, [&](u32 run) {
        u64 address = box.output;
        u32 place[INPUTS] = {}, rest = run;
        bool exists = true;
        for_axes(plan.row_axes, [&](u32 a) {
            const u32 index = take_digit(rest, plan.axis[a].extent);
            exists &= index < box.extent(a);
            address += index * plan.axis[a].stride[0];
            for_inputs<INPUTS>(plan, [&](int input) { place[input] += tile_offset(plan.axis[a], input, index); });
        });

        const auto sector_start = [&](i32 element) {
            return element - i32((u32(address) / WIDTH + element) % (HT_SECTOR_BYTES / WIDTH));
        };
        const i32 inner = i32(plan.inner.value);
        const i32 first = plan.spread ? 0 : sector_start(greatest(box.own_start, 0) * inner);
        i32 end = (box.own_start + i32(plan.axis[plan.top_axis].step)) * inner;
        end = least(plan.halo ? sector_start(end) : end, i32(box.extent(plan.top_axis)) * inner);
        if (exists && !plan.spread && end > greatest(first, 0)) {
            if (first < 0) prefetch(address);
            if (sector_start(end) != end) prefetch(address + (end - 1) * WIDTH);
        }
        block.shared<u32x4>(plan.run_table + run * sizeof(HtOutputRun)) =
            bit_cast<u32x4>(HtOutputRun{address, first, exists ? end : 0});
        for_inputs<INPUTS>(plan, [&](int input) {
            block.shared<u16>(plan.input[input].start_table + run * sizeof(u16)) =
                u16(box.origin(plan, input) + place[input]);
        });
    });
}

// Lists, for each phase at which a chunk can start within the inner axes, the offsets of its elements:
// two to a word, so that one addition and one swizzle serve both.
template <int COUNT>
HT_INLINE void list_gathers(const Block& block, const HtTilePlan& plan, int input) {
    constexpr u32 WORDS = (COUNT + 1) / 2;
    const HtTileInput& staged = plan.input[input];
    if (staged.access == HT_SPLAT || staged.access == HT_SHIFTED) return;
    block.for_each((plan.inner.value - plan.plain_phases) * WORDS, [&](u32 word) {
        const u32 spread = greatest(plan.spread, 1u);
        u32 low = plan.plain_phases + word / WORDS + word % WORDS * 2 * spread, high = low + spread;
        u32 pair = 0u - plan.plain_phases * staged.lead_pitch * 0x10001;
        for_axes(plan.inner_axes, [&](u32 a) {
            pair += tile_offset(plan.axis[a], input, take_digit(low, plan.axis[a].extent));
            pair += u32(tile_offset(plan.axis[a], input, take_digit(high, plan.axis[a].extent))) << 16;
        });
        block.shared<u32>(staged.gather_table + word * sizeof(u32)) = pair + (low + (high << 16)) * staged.top_pitch;
    });
}

}  // namespace ht

#endif
