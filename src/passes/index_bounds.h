#pragma once

#include <map>

#include "graph/graph.h"

namespace edgewise {

/// The least and the greatest that each element of an index tensor can be, whatever the inputs are.
/// Both are float64, and infinite where nothing is known.
struct IndexBounds {
  Tensor low;
  Tensor high;
};

/// For the int32 and int64 values that nodes compute and of which something is known, such as
/// argmax(x) + offsets.
std::map<ValueId, IndexBounds> find_index_bounds(const Graph& graph);

}  // namespace edgewise
