#pragma once

#include "backends/cpu/isa.h"
#include "base/loop_nest.h"

namespace edgewise::cpu {

/// copy_block() for floats, on whole vectors where the strides allow.
void move_block(const Isa& isa, float* to, const float* from, const Loop& rows,
                const Loop& columns);

double move_cycles(const Isa& isa, const Loop& rows, const Loop& columns);

}  // namespace edgewise::cpu
