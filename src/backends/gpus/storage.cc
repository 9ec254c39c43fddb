#include "backends/gpus/storage.h"

#include <cstring>

#include "ops/convolution.h"

namespace edgewise::gpus {
namespace {

/// The plan keeps in float32 what would vanish for inputs of 1/256. Below this, more might.
constexpr float kQuietestInput = 0x1p-10F;

/// A bias is added to something larger, so it does no harm if it rounds to zero.
bool is_bias(const Step& step, size_t i) {
  return (step.op.as<ops::Convolution>() || step.op.is(Op::kLayerNorm, Op::kRmsNorm)) &&
         i == weighted::kBias;
}

}  // namespace

Fit to_float16(std::span<const float> from, uint16_t* to, float least) {
  // Magnitudes compare as their bits do.
  uint32_t largest = 0;
  for (const float value : from) {
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    largest = std::max(largest, magnitude < 0x7f800000 ? magnitude : 0);
    *to++ = float16_bits(value);
  }
  if (largest >= std::bit_cast<uint32_t>(kBeyondFloat16)) return Fit::kTooLarge;
  return largest > 0 && largest < std::bit_cast<uint32_t>(least) ? Fit::kTooSmall : Fit::kFits;
}

std::vector<uint16_t> weights_in_float16(const Bytes& bytes, const Step& step, size_t i) {
  std::vector<uint16_t> converted(bytes.size / sizeof(float));
  const Fit fit = to_float16({reinterpret_cast<const float*>(bytes.data.get()), converted.size()},
                             converted.data());
  if (fit == Fit::kTooLarge) throw OutOfRange("a weight is too large");
  if (fit == Fit::kTooSmall && !is_bias(step, i)) throw OutOfRange("some weights are too small");
  return converted;
}

void Storage::stage(const Step& upload, const std::byte* from, std::byte* to) const {
  const TensorType& type = upload.output().type;
  if (!is_float16(upload, 1)) {
    std::memcpy(to, from, type.bytes());
    return;
  }
  const Fit fit = to_float16(std::span(reinterpret_cast<const float*>(from), type.count()),
                             reinterpret_cast<uint16_t*>(to), kQuietestInput);
  if (fit == Fit::kFits) return;
  throw OutOfRange(fit == Fit::kTooLarge ? "an input is too large" : "an input is too small");
}

void Storage::unstage(const Step& download, const std::byte* from, std::byte* to) const {
  const TensorType& type = download.output().type;
  if (is_float16(download, 0)) {
    std::ranges::transform(std::span(reinterpret_cast<const uint16_t*>(from), type.count()),
                           reinterpret_cast<float*>(to),
                           [](uint16_t bits) { return float16_value(bits); });
  } else {
    std::memcpy(to, from, type.bytes());
  }
}

}  // namespace edgewise::gpus
