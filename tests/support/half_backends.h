#pragma once

#include "backends/cpu/backend.h"

namespace edgewise::testing {

/// One for each 16-bit type of each processor here. The first two are for float16 and bfloat16 on a
/// made-up one, which runs the same templates on any machine.
const std::vector<cpu::CpuBackend>& half_backends();

}  // namespace edgewise::testing
