// The floating-point functions of expressions, for float and double.
//
// Each gives the same bits on every device, but for which NaN. So they are made of IEEE sums, products and explicit
// fused multiply-adds, and a GPU's approximations appear only on the way to a correctly rounded result.
#ifndef HIP_TENSOR_MATHS_H
#define HIP_TENSOR_MATHS_H

#include "prelude.h"

// Each builds on those before it. They include nothing themselves, as NVRTC finds a header only by its full name.
#include "maths/ieee.h"
#include "maths/coefficients.h"
#include "maths/division.h"
#include "maths/roots.h"
#include "maths/exponential.h"
#include "maths/logarithm.h"
#include "maths/power.h"
#include "maths/trigonometric.h"
#include "maths/activations.h"

#endif
