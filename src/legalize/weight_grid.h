#pragma once

#include "base/tensor.h"

namespace edgewise {

/// Weights as int8 multiples of one step for each filter.
struct WeightGrid {
  Tensor integers;
  std::vector<float> steps;
};

/// Recovers the integers behind float weights [groups, outputs, ...] that were quantized
/// symmetrically, however the model wrote that and whatever was folded into them since. Empty if
/// some filter lies on no such grid.
std::optional<WeightGrid> find_weight_grid(const Tensor& weights);

}  // namespace edgewise
