#pragma once

#include "ops/op.h"

namespace edgewise {

/// Computes one primitive as a model of its own, on this processor's kernels. See ConstantFolder.
std::vector<Tensor> fold_on_kernels(const Op& op, std::span<const Tensor> inputs);

}  // namespace edgewise
