#include "backends/cpu/simd/avx2.h"

#include "backends/cpu/micro/table.h"

namespace edgewise::cpu {

constinit const Microkernels kAvx2Microkernels = micro::make_table<avx2::Simd>();

}  // namespace edgewise::cpu
