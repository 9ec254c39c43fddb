// The machine that this runs on.
#pragma once

#include "backends/cpu/isa.h"
#include "edgewise/profile.h"

namespace edgewise::cpu {

/// The processor's make and model, as far as the system tells.
std::string processor_name();

/// Measures the limits of one core, for about `milliseconds` each. `isa` must run here.
Machine measure_machine(const Isa& isa, double milliseconds);

}  // namespace edgewise::cpu
