#define EDGEWISE_VNNI
#include "backends/cpu/simd/avx512_integers.h"

#include "backends/cpu/integer/table.h"

namespace edgewise::cpu {

constinit const IntegerMicrokernels kAvx512VnniIntegers =
    micro::make_integer_table<avx512::Integers>();

}  // namespace edgewise::cpu
