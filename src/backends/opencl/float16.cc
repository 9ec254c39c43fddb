#include "backends/opencl/float16.h"

#include <algorithm>
#include <bit>

namespace edgewise::opencl {
namespace {

// Magnitudes, as the bits of a float32.
constexpr uint32_t kInfinity = 0x7f800000;
constexpr uint32_t kRoundsToInfinity = std::bit_cast<uint32_t>(65520.0F);
constexpr uint32_t kSmallestNormal = std::bit_cast<uint32_t>(0x1p-14F);
/// The difference between the biases of the two exponents.
constexpr uint32_t kRebias = (127 - 15) << 23;
constexpr int kDroppedBits = 13;

uint32_t half_magnitude(uint32_t bits) {
  if (bits >= kRoundsToInfinity) return bits > kInfinity ? 0x7e00 : 0x7c00;
  // Next to 0.5, a float32 has the spacing of a subnormal float16, so the addition rounds.
  if (bits < kSmallestNormal)
    return std::bit_cast<uint32_t>(std::bit_cast<float>(bits) + 0.5F) & 0x7ff;
  return (bits - kRebias + 0xfff + (bits >> kDroppedBits & 1)) >> kDroppedBits;
}

uint32_t float_magnitude(uint32_t bits) {
  if (bits < 0x400) return std::bit_cast<uint32_t>(static_cast<float>(bits) * 0x1p-24F);
  return bits >= 0x7c00 ? bits << kDroppedBits | kInfinity : (bits << kDroppedBits) + kRebias;
}

}  // namespace

Fit to_float16(std::span<const float> from, uint16_t* to, float least) {
  uint32_t largest = 0;
  for (const float value : from) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & 0x7fffffff;
    largest = std::max(largest, magnitude < kInfinity ? magnitude : 0);
    *to++ = static_cast<uint16_t>((bits >> 16 & 0x8000) | half_magnitude(magnitude));
  }
  if (largest >= kRoundsToInfinity) return Fit::kTooLarge;
  return largest > 0 && largest < std::bit_cast<uint32_t>(least) ? Fit::kTooSmall : Fit::kFits;
}

void to_float32(std::span<const uint16_t> from, float* to) {
  for (const uint32_t bits : from) {
    *to++ = std::bit_cast<float>((bits & 0x8000) << 16 | float_magnitude(bits & 0x7fff));
  }
}

}  // namespace edgewise::opencl
