// Runs one step on a GPU of any kind, to compare it with the reference.
#pragma once

#include "backends/cpu/kernel_check.h"
#include "backends/gpus/runner.h"

namespace edgewise::testing {

/// The float cases of the CPU's kernels, and a few more.
std::vector<Family> gpu_families();

/// Spreads the operands out, as far as the kernel accepts that.
Step with_other_layouts(Step step, const Case& node, const Backend& backend, Dice& dice);

/// Uploads every operand, with `tail` elements after it, runs the step and downloads its output.
/// Throws if it writes anywhere else.
Tensor run_alone(const Device& device, const Backend& backend, const Case& node, Step step,
                 int64_t tail);

/// Throws unless each element is within the tolerance of `node`.
void require_close(const Case& node, const Tensor& actual, const Tensor& expected);

}  // namespace edgewise::testing
