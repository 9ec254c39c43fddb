#include "backends/cpu/parts/weighted.h"

#include "backends/cpu/parts/cost.h"

namespace edgewise::cpu {

using namespace weighted;

bool is_weighted(const Step& step, std::string_view op) {
  return step.op == op && is_plain_float(step) && step.inputs[kWeights].space == Space::kWeights &&
         Epilogue::fused_in(step.attributes);
}

Candidate weighted_candidate(const Step& step, const Operand& weights, size_t residual) {
  Candidate candidate{with_channels_last(step)};
  candidate.step.inputs[kWeights] = weights;
  if (step.inputs.size() > residual) candidate.overwritable = {residual};
  return candidate;
}

double weighted_cycles(const Variant& variant, const Step& step, int64_t depth, double finishing) {
  const Operand& weights = step.inputs[kWeights];
  const Shape& w = weights.shape();
  const int64_t rows = step.output().type.count() / (w[0] * w[1]);
  const double multiply = static_cast<double>(w[0]) * product_cycles(variant, rows, depth, w[1]);
  return overlapped(multiply + finishing, weight_cycles(variant.isa, step, weights.stored_bytes()) +
                                              traffic_cycles(variant.isa, step));
}

ProductShape::ProductShape(const Variant& variant, const Step& step)
    : width_(variant.tile_width()),
      groups_(step.inputs[kWeights].shape()[0]),
      group_outputs_(step.inputs[kWeights].shape()[1]),
      group_inputs_(step.inputs[kWeights].shape()[2]),
      group_panels_(ceil_div(group_outputs_, width_)) {
  const int64_t weight_bytes = step.inputs[kWeights].type.bytes();
  const int64_t tile = variant.tile_height();
  block_rows_ = (weight_bytes > variant.isa.cache_bytes / 4 ? kMaxRows : 48) / tile * tile;
  splits_columns_ = weight_bytes > step.inputs[kInput].type.bytes() && panels() > 1;
}

}  // namespace edgewise::cpu
