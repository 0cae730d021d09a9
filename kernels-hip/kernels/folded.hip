// The kernels of the common expressions, folded at build time.
#include "expression/expression.hip"
#include "expression/common.h"
