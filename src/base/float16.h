// Fast conversions between float32 and the bits of a float16. They agree with those of dtype.h.
#pragma once

#include <bit>
#include <cstdint>

namespace edgewise {

/// The least magnitude that rounds to infinity.
inline constexpr float kBeyondFloat16 = 65520;

/// Rounds to the nearest, and ties to even.
inline uint16_t float16_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
  if (magnitude >= std::bit_cast<uint32_t>(kBeyondFloat16))
    return sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00);
  // Next to 0.5, a float32 has the spacing of a subnormal float16, so the addition rounds.
  if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ff);
  }
  // The exponent's bias goes from 127 to 15, and the fraction loses 13 bits.
  return sign | (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
}

inline float float16_value(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16, magnitude = bits & 0x7fffU;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | magnitude << 13 | 0x7f800000);
  if (magnitude >= 0x400)
    return std::bit_cast<float>(sign | ((magnitude << 13) + ((127 - 15) << 23)));
  return std::bit_cast<float>(sign |
                              std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
}

}  // namespace edgewise
