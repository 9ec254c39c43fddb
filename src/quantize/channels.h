// Where the channels of activations and of weights lie.
#pragma once

#include "base/tensor.h"

namespace edgewise::quant {

inline std::span<const float> floats_of(const Tensor& dense) {
  return {dense.data<const float>(), static_cast<size_t>(dense.count())};
}

/// Element i of an activation belongs to channel i / stride % count.
struct Channels {
  /// Axis 1, which is where convolutions and pools have them.
  static Channels of(const Shape& shape) {
    if (shape.size() < 2 || shape[1] == 1) return {};
    return {shape[1], element_count(shape.from(2))};
  }

  /// Maps each of `elements` elements to its channel.
  Layout map(int64_t elements) const {
    return {Mode{elements / (count * stride), 0}, Mode{count, 1}, Mode{stride, 0}};
  }
  bool operator==(const Channels&) const = default;

  int64_t count = 1;
  int64_t stride = 1;
};

/// The sizes of a layer's weights, seen as one filter of `inputs * taps` for each output channel.
struct Filters {
  explicit Filters(const Shape& weights)
      : groups(weights[0]),
        count(weights[0] * weights[1]),
        inputs(weights[2]),
        taps(element_count(weights.from(3))) {}

  int64_t length() const { return inputs * taps; }
  int64_t group_of(int64_t filter) const { return filter / (count / groups); }
  /// The first of the input channels that `filter` reads.
  int64_t first_input(int64_t filter) const { return group_of(filter) * inputs; }
  std::span<float> row(const Tensor& dense, int64_t filter) const {
    return {dense.data<float>() + filter * length(), static_cast<size_t>(length())};
  }

  int64_t groups;
  int64_t count;
  int64_t inputs;
  int64_t taps;
};

}  // namespace edgewise::quant
