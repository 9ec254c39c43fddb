#pragma once

#include "graph/graph.h"

namespace edgewise {

/// Runs a whole graph on the references. Inputs and outputs are in the graph's order.
std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace edgewise
