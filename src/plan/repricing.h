#pragma once

#include "plan/planner.h"

namespace edgewise {

/// Prices candidates from a profile of the same graph. Those that ran get their own times. The
/// others get the model's, corrected by how far it was off for their kernel and for their node.
Repricing prices_from(const PlanProfile& profile);

/// Keeps each node to the kernels that pack its weights as `earlier` does, where there are any.
/// `earlier` is the same model for other shapes, and then the two share their weights.
Repricing same_packing_as(const Program& earlier);

}  // namespace edgewise
