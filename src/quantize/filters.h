#pragma once

#include <span>

#include "graph/graph.h"
#include "ops/convolution.h"

namespace edgewise::quant {

/// The sizes of a layer's weights, seen as one filter of `inputs * taps` for each output channel.
struct Filters {
  explicit Filters(const Shape& weights)
      : groups(weights[0]),
        count(weights[0] * weights[1]),
        inputs(weights[2]),
        taps(element_count(weights.from(3))) {}
  Filters(const Graph& graph, const Node& layer)
      : Filters(graph.shape(layer.inputs[weighted::kWeights])) {}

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
