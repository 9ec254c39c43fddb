#pragma once

#include "edgewise/compile.h"
#include "graph/graph.h"

namespace edgewise {

/// To the handler, or else to standard error.
void notify(const NoticeHandler& handler, std::string_view text);

/// Says so if layers of a quantized model have to be computed in float.
void tell_of_float_products(const Graph& graph, const NoticeHandler& handler);

}  // namespace edgewise
