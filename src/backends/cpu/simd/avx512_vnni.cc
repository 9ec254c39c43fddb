#define EDGEWISE_VNNI
#include "backends/cpu/simd/avx512_integers.h"

#include "backends/cpu/integer/dot.h"

namespace edgewise::cpu {

constinit const DotMicrokernels kAvx512VnniDots = micro::make_dot_table<avx512::Integers>();

}  // namespace edgewise::cpu
