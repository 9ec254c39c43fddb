#pragma once

#include <algorithm>
#include "edgewise/profile.h"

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
  /// The set that this one extends by int8 dot products, or else its own name. Plans without
  /// integer steps are the same for both, and go by that name.
  std::string_view base;
  DotForm dot_form;
  /// Whether it has the sparse GEMMs, which need a load beside each multiply.
  bool skips_zeros;
  /// Whether it has the GEMM of integer/acc16.h.
  bool has_acc16;
  const IntegerMicrokernels* integers;
  const DotMicrokernels* dots;
  const Acc16Microkernels* acc16;
  /// Of the float GEMM.
  RowAccess access = RowAccess::kBroadcast;
};

/// What sets apart the kernels that one job class serves.
struct Variant {
  const Isa& isa;
  /// The width of the register tile of a GEMM.
  int vectors = 1;
  /// The side of Winograd's output tile.
  int side = 0;
  int spare_registers = 0;
  RowAccess access = isa.access;

  static Variant for_integers(const Isa& isa) {
    return {.isa = isa, .spare_registers = kSpareIntegerRegisters, .access = isa.dot_form.access};
  }

  int64_t tile_width() const { return vectors * isa.lanes; }
  int64_t tile_height() const { return tile_height(vectors); }
  /// Of a last panel, which may be narrower.
  int64_t tile_height(int own_vectors) const {
    return std::max(tile_rows(isa.registers - spare_registers, own_vectors, access), 1);
  }
};

/// Best first.
std::span<const Isa> all_isas();

/// An empty name means the one in the environment variable EDGEWISE_CPU, or else the best that
/// runs here. Throws if the name is unknown.
const Isa& find_isa(std::string_view name);

/// The processor's make and model, as far as the system tells.
std::string processor_name();

/// Measures the limits of one core, for about `milliseconds` each. `isa` must run here.
Machine measure_machine(const Isa& isa, double milliseconds);

}  // namespace edgewise::cpu
