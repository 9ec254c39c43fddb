#include "backends/cpu/simd/avx512.h"

#include "backends/cpu/micro/table.h"

namespace edgewise::cpu {

constinit const Microkernels kAvx512Microkernels = micro::make_table<avx512::Simd>();

}  // namespace edgewise::cpu
