#include "ops/finite.h"

#include <cmath>
#include <cstring>

namespace edgewise {

bool is_below(const Tensor& tensor, float limit) {
  if (tensor.count() == 0) return true;
  const Layout& layout = tensor.layout();
  uint32_t exceeds = 0;  // Unlike a bool or an early return, this lets the loop be vectorized.
  for (int64_t i = layout.first_position(), end = layout.end_position(); i < end; ++i) {
    float value;
    std::memcpy(&value, tensor.storage() + i * sizeof(float), sizeof(value));
    exceeds |= static_cast<uint32_t>(!(std::abs(value) < limit));
  }
  return exceeds == 0;
}

bool is_finite(const Tensor& tensor) { return is_below(tensor, INFINITY); }

}  // namespace edgewise
