#pragma once

#include "edgewise/compile.h"
#include "graph/graph.h"

namespace edgewise {

/// Makes the named inputs and outputs channels-last, by adding transposes that the other passes and
/// the planner then erase. Throws if a name is unknown or has no spatial axis.
Graph with_port_layouts(Graph graph, const TensorLayouts& inputs, const TensorLayouts& outputs);

}  // namespace edgewise
