// The range of IEEE 754 binary16, and fast conversions that agree with those of dtype.h.
#pragma once

#include <bit>
#include <cstdint>

namespace edgewise {

inline constexpr double kLargestHalf = 65504;
inline constexpr double kSmallestHalf = 0x1p-24;
inline constexpr double kSmallestNormalHalf = 0x1p-14;

/// Why a node stays in float32. Of several reasons, it has the last.
enum class HalfHazard : uint8_t {
  kNone,
  kLargeMask,    ///< It makes or reads an attention mask that is beyond float16.
  kLargeResult,  ///< A value may overflow, and would stay as large until it is clipped or output.
  kTooCoarse,    ///< It needs more than 11 bits, as an angle or a large integer does.
  kTooSmall,     ///< A value may vanish, and it or a later node would magnify the loss.
  kTooLarge,     ///< A value may overflow, and it or a later node would scale that down.
};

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

/// The same for bfloat16, which is the upper half of a float32.
inline uint16_t bfloat16_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return (is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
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
