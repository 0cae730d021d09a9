// The kernels that run any expression. `Kernel::name` in the Rust crate spells the same names.
#include "expression/interpreter.h"

static_assert(sizeof(HtLongExpression) <= 4096, "a launch takes up to 4 KB of arguments");

HT_LARGE_KERNEL(expression, HT_EXPRESSION_THREADS, 80, HtExpression, ht::interpreter_kernel<ht::u32, HtExpression>)
HT_LARGE_KERNEL(wide_expression, HT_EXPRESSION_THREADS, 80, HtLongExpression,
                ht::interpreter_kernel<ht::u64, HtLongExpression>)
