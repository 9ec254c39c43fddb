// Follows the items of a batch from a graph's inputs to its outputs.
#pragma once

#include "graph/graph.h"

namespace edgewise {

/// How one output is shared out among the items.
struct BatchSplit {
  /// The part of `output` that was computed from `item`, and from no other, but for the scales of
  /// dynamic quantization. Requires is_possible.
  Tensor part(const Tensor& output, int64_t item) const;

  bool is_possible = true;
  /// If it is not, the model's node at which items may first meet. Empty if they never do, but no
  /// axis parts them.
  std::string mixer;

  size_t axis = 0;
  /// The item at each index along `axis`. Empty if no item bears on the output, so that each has
  /// the whole of it.
  Ints items;
};

/// One for each output of `graph`, whose inputs all have the items along axis 0.
std::vector<BatchSplit> split_batch(const Graph& graph);

}  // namespace edgewise
