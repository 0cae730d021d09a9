// The kernels of the common expressions, folded at build time.
#define HT_FOLDED_ARGUMENTS HtShortExpression
#include "expression/expression.hip"
#include "expression/common.h"
