#define EDGEWISE_I8MM
#include "backends/cpu/simd/neon_integers.h"

#include "backends/cpu/integer/dot.h"

namespace edgewise::cpu {

constinit const DotMicrokernels kNeonI8mmDots = micro::make_dot_table<neon::Integers>();

}  // namespace edgewise::cpu
