// Prints the billions of multiply-accumulates per second that one core reaches.
#include <fmt/core.h>

#include "backends/cpu/peak.h"

int main() {
  using namespace edgewise::cpu;
  fmt::print("{:.1f}\n", measure_macs_per_nanosecond(find_isa(""), 500));
}
