#include "backends/cpu/simd/avx2_integers.h"

#include "backends/cpu/integer/table.h"

namespace edgewise::cpu {

constinit const IntegerMicrokernels kAvx2Integers = micro::make_integer_table<avx2::Integers>();

}  // namespace edgewise::cpu
