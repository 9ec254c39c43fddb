#include "ops/random.h"

#include <cmath>
#include <numbers>

#include "base/checksum.h"

namespace edgewise::ops {

void Random::evaluate(const Evaluation& e) const {
  auto* y = static_cast<float*>(e.outputs[0].data);
  const int64_t count = e.outputs[0].count(), stream = e.inputs[0].get_int(0);
  for (int64_t i = 0; i < count; i += 2) {
    const std::array key = {e.seed, static_cast<uint64_t>(stream), static_cast<uint64_t>(i)};
    const uint64_t bits = checksum(std::as_bytes(std::span(key)));
    const auto uniform = [&](int shift) {
      return static_cast<float>(bits >> shift & 0xFFFFFF) * 0x1p-24F;
    };
    std::array pair = {uniform(0), uniform(32)};
    if (is_normal) {  // By Box and Muller's method.
      const float radius = std::sqrt(-2 * std::log(1 - pair[0]));
      const float angle = 2 * std::numbers::pi_v<float> * pair[1];
      pair = {radius * std::cos(angle), radius * std::sin(angle)};
    }
    std::copy_n(pair.begin(), std::min<int64_t>(2, count - i), y + i);
  }
}

}  // namespace edgewise::ops
