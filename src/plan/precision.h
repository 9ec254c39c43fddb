// Keeps transforms and float16 away from the nodes that they would spoil.
#pragma once

#include "passes/half_hazards.h"
#include "plan/lower.h"

namespace edgewise {

/// A copy with `direct` or `keeps_flat` set on each Conv whose answer a transform could change
/// by more than rounding. Empty if there is none. With `outputs_are_read`, a later stage goes on
/// from the outputs, and may do anything with them.
///
/// A direct sum of zeros or of small whole numbers is exact, and models that count pixels of a mask
/// rely on that. A transform leaves noise in it, which a division, a root, a logarithm or a
/// comparison would magnify. Weights that are huge or not finite do not survive a transform either.
std::optional<Graph> with_direct_convolutions(const Graph& graph, bool outputs_are_read = false);

/// The same graph, with each node's hazard set. Steps inherit it.
Graph with_half_hazards(Graph graph);

/// Says which operands in a device's memory stay in float32, in their hints. Copies and
/// elementwise steps may mix the two precisions. Any other step has one, and reads converted
/// copies. The steps are those of a whole program, whose buffers each hold one tensor.
void choose_precisions(std::vector<DraftStep>& steps);

}  // namespace edgewise
