#pragma once

#include <algorithm>
#include "edgewise/compile.h"
#include "edgewise/profile.h"

#include "backends/cpu/integer/acc16.h"
#include "backends/cpu/integer/microkernels.h"
#include "backends/cpu/micro/outer.h"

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
  /// The set that this one extends, or else its own name. Of two extensions of one base, the better
  /// has all that the other has.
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
  bool has_float16 = false;
  bool has_bfloat16 = false;
  bool has_outer_gemm = false;
  const HalfMicrokernels* float16s = nullptr;
  const HalfMicrokernels* bfloat16s = nullptr;
  Microkernel<OuterArgs> outer_gemm = nullptr;

  /// The 16-bit type that `allowed` lets it multiply in, or else float32.
  DType narrowest(CpuPrecision allowed) const;
  /// It and the sets that it extends, best first.
  std::vector<const Isa*> lineage() const;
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
  /// What a float GEMM multiplies in.
  DType precision = DType::kFloat32;

  static Variant for_integers(const Isa& isa) {
    return {.isa = isa, .spare_registers = kSpareIntegerRegisters, .access = isa.dot_form.access};
  }

  /// Null for float32.
  const HalfMicrokernels* halves() const {
    if (precision == DType::kFloat32) return nullptr;
    return precision == DType::kFloat16 ? isa.float16s : isa.bfloat16s;
  }
  /// How many sums a vector holds.
  int lanes() const { return precision == DType::kFloat16 ? 2 * isa.lanes : isa.lanes; }
  /// How many floats' room `count` inputs take in that precision.
  int64_t words(int64_t count) const {
    return precision == DType::kFloat32 ? count : (count + 1) / 2;
  }

  int64_t tile_width() const { return int64_t{vectors} * lanes(); }
  int64_t tile_height() const { return tile_height(vectors); }
  /// Of a last panel, which may be narrower.
  int64_t tile_height(int own_vectors) const {
    if (access == RowAccess::kColumns) return tile_width();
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
