#pragma once

#include "graph/graph.h"

namespace edgewise::testing {

/// A canonical image classifier with a random chain of residual blocks. Its input is "x", its
/// output "y", and its values stay near 1.
Graph residual_network(uint64_t seed, int64_t batch = 1);

/// A stem and a few blocks that expand, filter each channel and project.
Graph mobile_network(uint64_t seed);

/// One 3x3 convolution with enough channels for Winograd to win.
Graph wide_convolution();

}  // namespace edgewise::testing
