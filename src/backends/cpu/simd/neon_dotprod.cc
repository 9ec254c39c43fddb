#define EDGEWISE_DOTPROD
#include "backends/cpu/simd/neon_integers.h"

#include "backends/cpu/integer/dot.h"

namespace edgewise::cpu {

constinit const DotMicrokernels kNeonDotprodDots = micro::make_dot_table<neon::Integers>();

}  // namespace edgewise::cpu
