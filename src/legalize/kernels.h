// The legalization of the runtimes that compute node by node with Edgewise's own kernels.
#pragma once

#include "passes/pipeline.h"

namespace edgewise {

/// What a model's own casts from float32 to 16 bits do for the nodes that read them.
enum class HalfCasts : uint8_t { kRound, kSkipped };

/// Nodes on 16-bit floats compute in float32, and round only where the model casts or ends. This
/// comes before `canonicalize`, so that what is folded into weights is not rounded to 16 bits.
Graph widen_16_bit_floats(Graph imported, HalfCasts casts = HalfCasts::kRound);

/// The passes that turn a canonical graph into what has fast kernels, in order.
std::span<const Pass> kernel_passes();

inline Graph legalize_for_kernels(Graph imported) {
  return run_passes(canonicalize(widen_16_bit_floats(std::move(imported))), kernel_passes());
}

}  // namespace edgewise
