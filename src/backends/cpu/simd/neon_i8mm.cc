#define EDGEWISE_I8MM
#include "backends/cpu/simd/neon_integers.h"

#include "backends/cpu/integer/table.h"

namespace edgewise::cpu {

constinit const IntegerMicrokernels kNeonI8mmIntegers = micro::make_integer_table<neon::Integers>();

}  // namespace edgewise::cpu
