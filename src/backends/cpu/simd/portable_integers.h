#pragma once

#include "backends/cpu/integer/layer.h"
#include "backends/cpu/simd/portable.h"

namespace edgewise::cpu::portable {

struct Integers : micro::PlainIntegers<Simd, Integers> {};

}  // namespace edgewise::cpu::portable
