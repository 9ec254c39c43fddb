// Prints the billions of multiply-accumulates per second that one core reaches.
#include <fmt/core.h>

#include "backends/cpu/isa.h"

int main() {
  using namespace edgewise::cpu;
  fmt::print("{:.1f}\n", measure_machine(find_isa(""), 300).gmacs_per_second);
}
