// The legalization of the runtimes that compute node by node with Edgewise's own kernels.
#pragma once

#include "passes/pipeline.h"

namespace edgewise {

/// Computes 16-bit floats in float32, and gives a canonical graph again.
Graph compute_halves_in_float32(Graph graph);

/// The passes that turn a canonical graph into what has fast kernels, in order.
std::span<const Pass> kernel_passes();

inline Graph legalize_for_kernels(Graph canonical) {
  return run_passes(std::move(canonical), kernel_passes());
}

}  // namespace edgewise
