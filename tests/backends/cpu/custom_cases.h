#pragma once

#include "backends/cpu/kernel_cases.h"
#include "support/custom_ops.h"

namespace edgewise::testing {

/// A custom operator for each set of accepted layouts.
inline Cases custom_cases(Dice& dice) {
  Cases cases;
  for (const ew_layout layouts : kLayoutSets) {
    for (const Shape& shape : {Shape{}, Shape{5, 7}, Shape{2, 3, 1, 5}, Shape{2, 17, 11, 13}}) {
      const std::vector<Tensor> inputs = {floats(dice, shape), floats(dice, shape)};
      cases.push_back({ramp(layouts, {{"slope", 0.5}}), inputs});
      cases.push_back({ramp(layouts), {inputs[0]}});
    }
  }
  return cases;
}

}  // namespace edgewise::testing
