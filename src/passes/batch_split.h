// Follows the items of a batch from a graph's inputs to its outputs.
#pragma once

#include "edgewise/axes.h"
#include "graph/graph.h"

namespace edgewise {

/// One for each output of `graph`, whose inputs all have the items along axis 0.
std::vector<BatchSplit> split_batch(const Graph& graph);

/// See BatchSplit::part().
Tensor batch_part(const BatchSplit& split, const Tensor& output, int64_t item);

}  // namespace edgewise
