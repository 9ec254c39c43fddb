// What a step says of its precision, for a device that may store float32 tensors as float16.
#pragma once

#include <algorithm>

#include "program/step.h"

namespace edgewise {

/// The attribute that lists the operands which stay in float32 there, by their index.
inline constexpr std::string_view kWideOperands = "float32_operands";

inline bool is_wide(const Step& step, size_t operand) {
  return step.attributes.has(kWideOperands) &&
         std::ranges::count(step.attributes.ints(kWideOperands), static_cast<int64_t>(operand)) > 0;
}

}  // namespace edgewise
