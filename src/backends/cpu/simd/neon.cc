#include "backends/cpu/simd/neon.h"

#include "backends/cpu/micro/table.h"

namespace edgewise::cpu {

constinit const Microkernels kNeonMicrokernels = micro::make_table<neon::Simd>();

}  // namespace edgewise::cpu
