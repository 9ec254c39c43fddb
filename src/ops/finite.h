#pragma once

#include "base/tensor.h"

namespace edgewise {

/// Whether every stored element of a float32 tensor is smaller than `limit` in magnitude. A NaN is
/// not.
bool is_below(const Tensor& tensor, float limit);

bool is_finite(const Tensor& tensor);

}  // namespace edgewise
