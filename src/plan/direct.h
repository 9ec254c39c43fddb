#pragma once

#include <optional>

#include "graph/graph.h"

namespace edgewise {

/// A copy with `direct` or `keeps_flat` set on each Conv whose answer a transform could change
/// by more than rounding. Empty if there is none. With `outputs_are_read`, a later stage goes on
/// from the outputs, and may do anything with them.
///
/// A direct sum of zeros or of small whole numbers is exact, and models that count pixels of a mask
/// rely on that. A transform leaves noise in it, which a division, a root, a logarithm or a
/// comparison would magnify. Weights that are huge or not finite do not survive a transform either.
std::optional<Graph> with_direct_convolutions(const Graph& graph, bool outputs_are_read = false);

}  // namespace edgewise
