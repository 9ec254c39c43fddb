#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/half_limits.h"

namespace edgewise::coreml {

using edgewise::kLargestHalf;

/// The bits of the nearest float16, except that a finite number stays finite.
inline uint16_t to_half(float value) {
  constexpr uint32_t kInfinity = 0x7F800000, kSmallestNormal = 0x38800000;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7FFFFFFF;
  if (magnitude >= kInfinity) return sign | (magnitude == kInfinity ? 0x7C00 : 0x7E00);
  if (magnitude < kSmallestNormal) {
    // Beside 0.5, a float's last bit is worth the smallest float16, so the sum does the rounding.
    const float sum = std::bit_cast<float>(magnitude) + 0.5F;
    return sign | (std::bit_cast<uint32_t>(sum) - std::bit_cast<uint32_t>(0.5F));
  }
  const uint32_t rebiased = magnitude - ((127 - 15) << 23);
  return sign | std::min<uint32_t>((rebiased + 0xFFF + (rebiased >> 13 & 1)) >> 13, 0x7BFF);
}

}  // namespace edgewise::coreml
