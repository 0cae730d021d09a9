// The direct kernel: each thread reads and writes one vector of a row, with no shared memory.
//
// It takes any layout, and runs at memory speed where the rows are aligned and long.
#include "formulas.h"
#include "indices.h"

namespace ht {

static_assert(sizeof(HtDirect) <= 624, "with 640 bytes of arguments, a blend of rank 8 takes 70% longer on an H100");

// One vector of the output, through which a formula reads the inputs from device memory.
template <bool MAY_STEP>
struct DirectVector {
    static constexpr bool IS_TILED = false;

    const HtOperands& operands;
    const HtDirectPlan& plan;
    OutputVector output;
    // The start of the vector's row in each input.
    u64 row[HT_INPUTS];
    // The index in that row of the vector's first element.
    u32 first;

    HT_INLINE u32 inputs() const { return plan.inputs; }

    HT_INLINE u32 factors() const { return plan.factors; }

    HT_INLINE bool has_splat_factors() const { return plan.has_splat_factors; }

    template <int WIDTH>
    HT_INLINE Stored<WIDTH> read_splat(int input) const {
        return global<Stored<WIDTH>>(choose(row, input));
    }

    HT_INLINE u64 address(int input, u32 index) const {
        const HtDirectAxis& axis = plan.axis[0];
        return strided(choose(row, input), wrap(index, axis.shift[input], plan.row_length), axis.stride[1 + input]);
    }

    // Whether the vector is one stretch of the input, with room on either side for aligned loads.
    template <class Result, int COUNT>
    HT_INLINE bool can_shift(int input, u64 lowest) const {
        const HtDirectOperand& operand = plan.operand[1 + input];
        const u32 offset = u32(lowest - operands.address[1 + input]);
        return wrap(first, plan.axis[0].shift[input], plan.row_length) + COUNT <= plan.row_length &&
               offset - operand.span_begin >= Result::ACCESS &&
               operand.span_end - offset >= Result::BYTES + Result::ACCESS;
    }

    template <int WIDTH, int COUNT>
    HT_INLINE Items<WIDTH, COUNT> read(int input) const {
        using Result = Items<WIDTH, COUNT>;
        const u32 access = plan.operand[1 + input].access;
        if (access == HT_VECTOR && output.count >= COUNT) return Result::load(address(input, first));
        if (access == HT_SPLAT) return Result::splat(read_splat<WIDTH>(input));
        if (MAY_STEP && access == HT_STEPPED) {
            u32 period = first;
            const int before_step = int(plan.period.value - take_digit(period, plan.period));
            const i32 stride = plan.axis[0].stride[1 + input];
            const u64 at = strided(choose(row, input), period, stride);
            const auto early = global<Stored<WIDTH>>(at);
            const auto late = global<Stored<WIDTH>>(before_step < output.count ? at + stride : at);
            return Result::from([&](int k) { return k < before_step ? early : late; });
        }
        if constexpr (is_worth_shifting(WIDTH, COUNT)) {
            if (access == HT_SHIFTED) {
                const bool is_backwards = plan.axis[0].stride[1 + input] < 0;
                const u64 lowest = address(input, first) - (is_backwards ? Result::BYTES - WIDTH : 0);
                if (can_shift<Result, COUNT>(input, lowest)) {
                    const auto items = Result::load_shifted(lowest, typename Result::FromDevice());
                    return is_backwards ? items.reversed() : items;
                }
            }
        }
        const u32 spread = plan.operand[0].access == HT_VECTOR ? 1 : plan.axis[0].count.value;
        return Result::load_each(output.count, [&](u32 k) { return address(input, first + k * spread); });
    }
};

// Reads `number` as one digit for each axis, and adds up the addresses that those indices give.
template <class Formula>
HT_INLINE auto locate_vector(const HtOperands& operands, const HtDirectPlan& plan, u32 number) {
    constexpr int INPUTS = Formula::INPUTS, WIDTH = Formula::OUT, COUNT = ITEMS<Formula>;
    const HtDirectAxis& row = plan.axis[0];
    DirectVector<Formula::IS_BLEND> vector{operands, plan, {}, {}, 0};
    if (plan.operand[0].access == HT_VECTOR) {
        vector.first = take_digit(number, row.count) * COUNT;
        const int left = int(plan.row_length - vector.first);
        vector.output = {operands.address[0] + u64(vector.first) * WIDTH, WIDTH, left, left >= COUNT};
    } else {
        // The items are striped across the row, and its digit comes after those of the axes that lie inside it.
        const u32 before_row = take_digit(number, plan.before_row);
        vector.first = take_digit(number, row.count);
        number = number * plan.before_row.value + before_row;
        const int count = int(divide(plan.row_length - vector.first - 1, row.count) + 1);
        const u64 address = strided(operands.address[0], vector.first, row.stride[0]);
        vector.output = {address, i64(row.stride[0]) * row.count.value, count, false};
    }
    vector.output.is_non_temporal = plan.is_non_temporal;
    HT_EACH_OF(input, INPUTS) vector.row[input] = operands.address[1 + input];
    const auto descend = [&](const HtDirectAxis& axis, bool is_rolled) {
        const u32 index = take_digit(number, axis.count);
        vector.output.address = strided(vector.output.address, index, axis.stride[0]);
        HT_EACH_OF(input, INPUTS) {
            const u32 stored = is_rolled ? wrap(index, axis.shift[input], axis.count.value) : index;
            vector.row[input] = strided(vector.row[input], stored, axis.stride[1 + input]);
        }
    };
    if (plan.is_rolled) {
        HT_NO_UNROLL for (u32 a = 1; a < plan.rank; ++a) descend(plan.axis[a], true);
    } else {
        HT_NO_UNROLL for (u32 a = 1; a < plan.rank; ++a) descend(plan.axis[a], false);
    }
    return vector;
}

template <class Formula>
HT_INLINE void run_direct(const Block& block, const HtOperands& operands, const HtFormula& formula,
                          const HtDirectPlan& plan, u32 vectors) {
    constexpr int COUNT = ITEMS<Formula>;
    block.for_each_thread([&](u32 thread) {
        const u32 number = block.index * block.threads + thread;
        if (number >= vectors) return;
        auto vector = locate_vector<Formula>(operands, plan, number);
        if (plan.has_gaps) vector.output.prefetch_each(COUNT);
        await_earlier_kernels();
        if (!Formula::IS_BLEND && Formula::INPUTS > 1 && follows_indices(formula)) {
            // A cast can only scatter.
            const bool selects = Formula::IS_MOVE && (formula.flags & HT_INDEXES_INPUT);
            const Jump jump = follow_index(operands.address, formula, vector.row[1]);
            if (!jump.is_valid) {
                if (selects && (formula.flags & HT_ZERO_STRAYS)) vector.output.store(Items<Formula::OUT, COUNT>());
                return;
            }
            vector.row[0] += selects ? jump.distance : 0;
            vector.output.address += selects ? 0 : jump.distance;
        }
        vector.output.store(Formula::template apply<COUNT>(formula, vector));
    });
}

template <class Formula>
HT_INLINE void direct_kernel(const Block& block, const HtDirect& arguments) {
    fetch_arguments<sizeof arguments>(block, &arguments);
    run_direct<Formula>(block, arguments.operands, arguments.formula, arguments.plan, arguments.vectors);
}

}  // namespace ht
