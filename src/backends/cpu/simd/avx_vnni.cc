#define EDGEWISE_VNNI
#include "backends/cpu/simd/avx2_integers.h"

#include "backends/cpu/integer/dot.h"

namespace edgewise::cpu {

constinit const DotMicrokernels kAvxVnniDots = micro::make_dot_table<avx2::Integers>();

}  // namespace edgewise::cpu
