// The kernels that run any expression. `Kernel::name` in the Rust crate spells the same names.
#include "expression/expression.hip"

static_assert(sizeof(HtLongExpression) <= 4096, "a launch takes up to 4 KB of arguments");

HT_KERNEL(expression, 2, HtExpression, ht::expression_kernel<ht::Interpreted<ht::u32, HtExpression>>)
HT_KERNEL(wide_expression, 2, HtLongExpression, ht::expression_kernel<ht::Interpreted<ht::u64, HtLongExpression>>)
