#pragma once

#include "graph/graph.h"

namespace edgewise {

/// See Request::zeros. It is a guess from the nodes before `node`, and decides only its speed.
double skippable_zeros(const Graph& graph, const Node& node);

}  // namespace edgewise
