#pragma once

#include "graph/interpret.h"

namespace edgewise {

/// Computes one primitive on constants, as evaluate() does.
using ConstantFolder = std::vector<Tensor> (*)(const Op&, const Attributes&,
                                               std::span<const Tensor>);

/// Names what folds large float constants from now on. Kernels and the planner are built on the
/// operators, so it falls to the compiler to lend them.
void fold_large_constants_with(ConstantFolder folder);

/// The results of a primitive whose inputs are all known. `types` are those of the results.
std::vector<Tensor> fold(const Op& op, const Attributes& attributes, std::span<const Tensor> inputs,
                         Types types);

}  // namespace edgewise
