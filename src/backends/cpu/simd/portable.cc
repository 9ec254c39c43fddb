#include "backends/cpu/simd/portable.h"

#include "backends/cpu/micro/table.h"

namespace edgewise::cpu {

constinit const Microkernels kPortableMicrokernels = micro::make_table<portable::Simd>();

}  // namespace edgewise::cpu
