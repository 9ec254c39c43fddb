// Between float32 on the host and float16 on the device.
#pragma once

#include <cstdint>
#include <span>

#include "base/half_limits.h"

namespace edgewise::opencl {

/// What becomes of a tensor in float16.
enum class Fit : uint8_t {
  kFits,
  kTooLarge,  ///< A finite value turns infinite.
  kTooSmall,  ///< It is not all zero, but even its largest value is below `least`.
};

/// Rounds to the nearest, and ties to even.
Fit to_float16(std::span<const float> from, uint16_t* to, float least = kSmallestNormalHalf);
void to_float32(std::span<const uint16_t> from, float* to);

}  // namespace edgewise::opencl
