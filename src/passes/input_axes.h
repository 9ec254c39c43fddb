// Finds what a graph takes the axes of its inputs for.
#pragma once

#include <map>

#include "edgewise/axes.h"
#include "graph/graph.h"

namespace edgewise {

/// By the name of the input.
std::map<std::string, InputAxes> find_input_axes(const Graph& graph);

}  // namespace edgewise
