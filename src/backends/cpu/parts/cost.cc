#include "backends/cpu/parts/cost.h"

namespace edgewise::cpu {
namespace {

constexpr double kNearBytesPerCycle = 40;
constexpr double kFarBytesPerCycle = 16;
constexpr double kWeightBytesPerCycle = 7;

double panel_cycles(const Isa& isa, int vectors, int64_t rows, int64_t depth) {
  // A step along the depth is bound by its multiplies, its loads, or the latency of one multiply.
  constexpr double kLatency = 4;
  const auto tiles = static_cast<double>(ceil_div(rows, tile_rows(isa.registers, vectors)));
  const double height = static_cast<double>(rows) / tiles;
  const double multiplies = height * vectors / 2, loads = (height + vectors + 1) / 2;
  const double step = std::max(kLatency, std::max(multiplies, loads) + 0.15 * loads);
  return tiles * (static_cast<double>(depth) * step + height * (vectors + 1) + 10) + 30;
}

}  // namespace

double traffic_cycles(const Isa& isa, const Step& step) {
  int64_t bytes = step.output().type.bytes();
  for (const Operand& input : step.inputs) {
    if (input.space != Space::kWeights) bytes += input.stored_bytes();
  }
  return static_cast<double>(bytes) /
         (bytes < isa.cache_bytes ? kNearBytesPerCycle : kFarBytesPerCycle);
}

double weight_cycles(int64_t bytes) { return static_cast<double>(bytes) / kWeightBytesPerCycle; }

double overlapped(double a, double b) { return std::max(a, b) + 0.3 * std::min(a, b); }

double row_cycles(const Isa& isa, int64_t rows, int64_t columns, double operations) {
  return static_cast<double>(rows) *
         (4 + static_cast<double>(ceil_div(columns, isa.lanes)) * operations / 2);
}

double product_cycles(const Variant& variant, int64_t rows, int64_t depth, int64_t columns) {
  const int64_t whole = columns / variant.tile_width(), rest = columns % variant.tile_width();
  const auto last_vectors = static_cast<int>(ceil_div(rest, variant.isa.lanes));
  return static_cast<double>(whole) * panel_cycles(variant.isa, variant.vectors, rows, depth) +
         (rest == 0 ? 0 : panel_cycles(variant.isa, last_vectors, rows, depth));
}

}  // namespace edgewise::cpu
