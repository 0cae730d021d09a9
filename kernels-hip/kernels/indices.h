// Indices that are held on the device.
#ifndef HIP_TENSOR_INDICES_H
#define HIP_TENSOR_INDICES_H

#include "items.h"

namespace ht {

HT_INLINE bool follows_indices(const HtFormula& formula) {
    return formula.flags & (HT_INDEXES_INPUT | HT_INDEXES_OUTPUT);
}

// How far an index moves along the indexed dim.
struct Jump {
    bool is_valid;
    u64 distance;
};

// Reads the index at `address`. One that is out of range raises the flag, which is the last operand.
HT_INLINE Jump follow_index(const u64* operands, const HtFormula& formula, u64 address) {
    u64 index = formula.flags & HT_WIDE_INDICES ? global<u64>(address) : global<u32>(address);
    if ((formula.flags & (HT_SIGNED_INDICES | HT_WIDE_INDICES)) == HT_SIGNED_INDICES) index = i32(index);
    const u64 length = formula.constant[1], stride = formula.constant[2];
    if (index >= length) {
        const bool is_skipped = (formula.flags & HT_SKIPS_NEGATIVE) && i64(index) < 0;
        if (!is_skipped) global<volatile u32>(operands[HT_OPERANDS - 1]) = 1;
        return {false, 0};
    }
    const u64 shifted = index + (formula.flags & HT_INDEXES_INPUT ? formula.constant[0] : 0);
    return {true, least(shifted, shifted - length) * stride};
}

}  // namespace ht

#endif
