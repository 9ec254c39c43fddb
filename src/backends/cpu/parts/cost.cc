#include "backends/cpu/parts/cost.h"

#include <cmath>

namespace edgewise::cpu {
namespace {

constexpr double kNearBytesPerCycle = 40;
constexpr double kFarBytesPerCycle = 16;
constexpr double kMemoryBytesPerCycle = 7;
/// The share of the last-level cache that one model can count on.
constexpr int64_t kFarCacheBytes = 8 << 20;

double bytes_per_cycle(const Isa& isa, int64_t working_set) {
  if (working_set < isa.cache_bytes) return kNearBytesPerCycle;
  return working_set < kFarCacheBytes ? kFarBytesPerCycle : kMemoryBytesPerCycle;
}

double panel_cycles(const Variant& variant, int vectors, int64_t rows, int64_t depth) {
  // A step along the depth is bound by its multiplies, its loads, or the latency of one multiply.
  constexpr double kLatency = 4;
  const auto tiles = static_cast<double>(ceil_div(rows, variant.tile_height(vectors)));
  const double height = static_cast<double>(rows) / tiles;
  double multiplies = height * vectors / 2, loads = (height + vectors + 1) / 2;
  if (variant.access == RowAccess::kLanes) loads = (height / 4 + vectors + 1) / 2;
  if (variant.access == RowAccess::kPairs) {
    // Pairing two rows takes a turn of the multipliers too.
    multiplies = std::ceil(height / 2) * (2 * vectors + 1) / 2;
    loads = (height / 2 + 2 * vectors + 1) / 2;
  }
  const double step = std::max(kLatency, std::max(multiplies, loads) + 0.15 * loads);
  return tiles * (static_cast<double>(depth) * step + height * (vectors + 1) + 10) + 30;
}

}  // namespace

double call_nanoseconds(const Isa& isa, double cycles) {
  constexpr double kCallCycles = 200;
  return (cycles + kCallCycles) / isa.cycles_per_nanosecond;
}

double traffic_cycles(const Isa& isa, const Step& step) {
  // What a tile passes on stays as close as its size allows. The rest is part of a whole batch.
  int64_t passed_on = 0, stored = 0;
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const Operand& operand = step.operand(i);
    if (operand.space == Space::kWeights) continue;
    (operand.space == Space::kTile ? passed_on : stored) += operand.stored_bytes();
  }
  const int64_t working_set = (passed_on + stored) * step.tiles;
  // Results that no cache keeps are read from memory first, and then written back.
  if (working_set >= kFarCacheBytes && step.output().space != Space::kTile) {
    stored += step.output().stored_bytes();
  }
  return static_cast<double>(passed_on) / bytes_per_cycle(isa, working_set / step.tiles) +
         static_cast<double>(stored) / bytes_per_cycle(isa, working_set);
}

double weight_cycles(const Isa& isa, const Step& step, int64_t bytes, int64_t passes) {
  const auto tiles = static_cast<double>(step.tiles);
  const double again = bytes <= isa.cache_bytes / 2 ? 0 : static_cast<double>(passes) * tiles - 1;
  return static_cast<double>(bytes) * (1 / kMemoryBytesPerCycle + again / kFarBytesPerCycle) /
         tiles;
}

double overlapped(double a, double b) { return std::max(a, b) + 0.3 * std::min(a, b); }

double row_cycles(const Isa& isa, int64_t rows, int64_t columns, double operations) {
  return static_cast<double>(rows) *
         (4 + static_cast<double>(ceil_div(columns, isa.lanes)) * operations / 2);
}

double gemm_cycles(const Variant& variant, int64_t rows, int64_t depth, int64_t columns) {
  const int64_t whole = columns / variant.tile_width(), rest = columns % variant.tile_width();
  const auto last_vectors = static_cast<int>(ceil_div(rest, variant.lanes()));
  return static_cast<double>(whole) * panel_cycles(variant, variant.vectors, rows, depth) +
         (rest == 0 ? 0 : panel_cycles(variant, last_vectors, rows, depth));
}

}  // namespace edgewise::cpu
