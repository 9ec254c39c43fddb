#define EDGEWISE_VNNI
#include "backends/cpu/simd/avx2_integers.h"

#include "backends/cpu/integer/table.h"

namespace edgewise::cpu {

constinit const IntegerMicrokernels kAvxVnniIntegers = micro::make_integer_table<avx2::Integers>();

}  // namespace edgewise::cpu
