// Keeps float16 away from the nodes that it would spoil.
#pragma once

#include "passes/half_hazards.h"
#include "plan/lower.h"

namespace edgewise {

/// The same graph, with each node's hazard set. Steps inherit it.
Graph with_half_hazards(Graph graph);

/// Says which operands in a device's memory stay in float32, in their hints. Copies and
/// elementwise steps may mix the two precisions. Any other step has one, and reads converted
/// copies. The steps are those of a whole program, whose buffers each hold one tensor.
void choose_precisions(std::vector<DraftStep>& steps);

}  // namespace edgewise
