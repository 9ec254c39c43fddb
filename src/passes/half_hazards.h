// Which nodes float16 cannot be trusted with. Every runtime and target that computes in it asks
// here.
#pragma once

#include "graph/graph.h"

namespace edgewise {

/// For each node. A value between two nodes that both have one must stay in float32 as well.
std::vector<HalfHazard> find_half_hazards(const Graph& graph);

/// Whether a device may still take the node, if its 16-bit floats saturate and its outputs are
/// checked.
inline bool may_saturate(HalfHazard hazard) { return hazard <= HalfHazard::kLargeResult; }

/// Such as "its values may be too large for 16-bit floats".
std::string_view describe(HalfHazard hazard);

}  // namespace edgewise
