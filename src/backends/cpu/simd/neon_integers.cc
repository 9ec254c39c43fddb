#include "backends/cpu/simd/neon_integers.h"

#include "backends/cpu/integer/table.h"

namespace edgewise::cpu {

constinit const IntegerMicrokernels kNeonIntegers = micro::make_integer_table<neon::Integers>();

}  // namespace edgewise::cpu
