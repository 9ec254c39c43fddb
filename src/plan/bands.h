#pragma once

#include "graph/graph.h"

namespace edgewise {

/// A graph with the same results that stores no tensor above `largest_bytes` if it can help it.
/// What such tensors lead to is computed in bands, of the batch or else of an image's rows, and
/// each band computes just the part of them that it needs. Rows that windows share between two
/// bands are computed twice. The graph's values keep their ids.
Graph in_bands(const Graph& graph, int64_t largest_bytes);

}  // namespace edgewise
