#include "backends/cpu/integer/table.h"
#include "backends/cpu/simd/portable.h"

namespace edgewise::cpu {
namespace {

struct Integers : micro::PlainIntegers<portable::Simd, Integers> {};

}  // namespace

constinit const IntegerMicrokernels kPortableIntegers = micro::make_integer_table<Integers>();

}  // namespace edgewise::cpu
