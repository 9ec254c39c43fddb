#pragma once

#include "edgewise/compile.h"
#include "graph/graph.h"
#include "program/program.h"

namespace edgewise {

/// To the handler, or else to standard error.
void notify(const NoticeHandler& handler, std::string_view text);

/// Says so if steps that have no fast kernel are expected to take most of a noticeable time.
void tell_of_slow_steps(const Program& program, const NoticeHandler& handler);

/// Says so if layers of a quantized model have to be computed in float.
void tell_of_float_products(const Graph& graph, const NoticeHandler& handler);

}  // namespace edgewise
