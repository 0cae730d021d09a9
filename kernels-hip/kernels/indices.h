// Indices that are held on the device.
#ifndef HIP_TENSOR_INDICES_H
#define HIP_TENSOR_INDICES_H

#include "items.h"

namespace ht {

HT_INLINE bool follows_indices(const HtFormula& formula) {
    return formula.operation == HT_SELECT || formula.operation == HT_SCATTER;
}

// How far an index moves along the indexed dim.
struct Jump {
    bool is_valid;
    u64 distance;
};

// Reads the index at `address`. One that is out of range raises the flag, which is the last operand.
HT_INLINE Jump follow_index(const u64* operands, const HtFormula& formula, u64 address) {
    u64 index = formula.flags & HT_WIDE_INDICES ? global<u64>(address) : global<u32>(address);
    if (formula.from == HT_SIGNED && !(formula.flags & HT_WIDE_INDICES)) index = i32(index);
    if (index >= formula.constant[0]) {
        global<volatile u32>(operands[HT_OPERANDS - 1]) = 1;
        return {false, 0};
    }
    const u64 shifted = index + formula.constant[2];
    return {true, least(shifted, shifted - formula.constant[0]) * formula.constant[1]};
}

}  // namespace ht

#endif
