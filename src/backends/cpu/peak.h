// The limits of one core of this machine, for the roofline. `isa` must run here.
#pragma once

#include "backends/cpu/isa.h"

namespace edgewise::cpu {

/// Multiplies in registers for about `milliseconds`, and gives the best rate that it saw.
double measure_macs_per_nanosecond(const Isa& isa, double milliseconds);

/// Copies within `bytes` of memory for about `milliseconds`. Reads and writes both count.
double measure_bytes_per_nanosecond(const Isa& isa, int64_t bytes, double milliseconds);

}  // namespace edgewise::cpu
