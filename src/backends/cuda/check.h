// The first-use check. The kernels have not been proved on every GPU, so a program gives no result
// until it has agreed with the CPU on the GPU at hand.
#pragma once

#include "backends/cuda/pipeline.h"

namespace edgewise::cuda {

/// Runs each command by itself, with its own weights, and compares it with the CPU's kernels. Then
/// the graphs must give the same bits as the commands do one by one. Says what differs, if
/// anything.
///
/// Each command gets noise as its inputs. A user's inputs could be zeros, which hide most faults,
/// and so could what reaches a late layer. Nor can rounding add up from step to step, so the
/// tolerance is tight.
std::string find_fault(Pipeline& pipeline);

}  // namespace edgewise::cuda
