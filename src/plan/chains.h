#pragma once

#include <optional>

#include "graph/graph.h"
#include "program/backend.h"

namespace edgewise {

/// `graph` with a Chain in place of each pair of nodes that `backend` computes faster as one.
/// Values keep their numbers. Empty if there is no such pair.
std::optional<Graph> with_chains(const Graph& graph, const Backend& backend);

}  // namespace edgewise
