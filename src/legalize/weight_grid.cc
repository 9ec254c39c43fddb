#include "legalize/weight_grid.h"

#include <cmath>

namespace edgewise {
namespace {

/// In steps. It allows for a few float roundings of 127 steps, and for nothing else.
constexpr double kTolerance = 1e-4;

bool fits(std::span<const float> filter, double per_step, int8_t* integers) {
  for (const float weight : filter) {
    const double steps = weight * per_step;
    const bool in_range = steps > INT8_MIN - 0.5 && steps < INT8_MAX + 0.5;  // NaN is not.
    if (!in_range) return false;
    const int integer = static_cast<int>(steps + (0.5 - INT8_MIN)) + INT8_MIN;
    if (std::abs(steps - integer) > kTolerance) return false;
    *integers++ = static_cast<int8_t>(integer);
  }
  return true;
}

/// The largest weight is a whole number of steps, and there are few numbers to try.
std::optional<float> find_step(std::span<const float> filter, int8_t* integers) {
  float largest = 0;
  for (const float weight : filter) largest = std::max(largest, std::abs(weight));
  if (largest == 0) return fits(filter, 1, integers) ? std::optional(0.0F) : std::nullopt;
  const auto step_for = [&](double steps) {
    return fits(filter, steps / largest, integers)
               ? std::optional(static_cast<float>(largest / steps))
               : std::nullopt;
  };
  for (int steps = INT8_MAX; steps > 0; --steps) {
    if (const std::optional<float> step = step_for(steps)) return step;
  }
  // Only one side reaches 128, and a negative gain may have turned the filter over.
  const std::optional<float> step = step_for(-INT8_MIN);
  return step ? step : step_for(INT8_MIN);
}

}  // namespace

std::optional<WeightGrid> find_weight_grid(const Tensor& weights) {
  const Tensor dense = weights.dense();
  const int64_t length = element_count(weights.shape().from(2));
  WeightGrid grid{Tensor({DType::kInt8, weights.shape()})};
  for (int64_t first = 0; first < weights.count(); first += length) {
    const std::optional<float> step = find_step(
        std::span(dense.data<const float>() + first, length), grid.integers.data<int8_t>() + first);
    if (!step) return std::nullopt;
    grid.steps.push_back(*step);
  }
  return grid;
}

}  // namespace edgewise
