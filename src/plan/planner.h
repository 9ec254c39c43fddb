#pragma once

#include "plan/units.h"

namespace edgewise {

struct PlanOptions : UnitOptions {};

/// Chooses a kernel and layouts for every node of `graph`, and lays out its memory. The plan
/// depends only on the arguments.
Plan make_plan(const Graph& graph, const Backend& backend, const PlanOptions& options = {});

/// The names and types of a graph's inputs or outputs.
std::vector<TensorInfo> describe(const Graph& graph, const std::vector<Port>& ports);

}  // namespace edgewise
