#pragma once

#include <span>
#include <string_view>

#include "backends/cpu/integer/acc16.h"
#include "backends/cpu/integer/microkernels.h"

namespace edgewise::cpu {

/// An instruction set, and a typical processor that has it. Plans depend on these figures alone
/// and never on the machine that makes them.
struct Isa {
  std::string_view name;
  int lanes;
  int registers;
  double cycles_per_nanosecond;
  /// The second-level cache of one core.
  int64_t cache_bytes;
  /// Null if this build or this processor cannot run it.
  const Microkernels* micro;
  /// The set that this one extends by integer products, or else its own name. Plans without
  /// integer steps are the same for both, and go by that name.
  std::string_view base;
  DotForm dot_form;
  /// Whether it has the sparse products, which need a load beside each multiply.
  bool skips_zeros;
  /// Whether it has the products of integer/acc16.h.
  bool has_acc16;
  const IntegerMicrokernels* integers;
  const DotMicrokernels* dots;
  const Acc16Microkernels* acc16;
};

/// Best first.
std::span<const Isa> all_isas();

/// An empty name means the one in the environment variable EDGEWISE_CPU, or else the best that
/// runs here. Throws if the name is unknown.
const Isa& find_isa(std::string_view name);

}  // namespace edgewise::cpu
