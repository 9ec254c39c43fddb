// Between the public tensors and the internal one.
#pragma once

#include "base/tensor.h"
#include "edgewise/tensor_data.h"

namespace edgewise {

/// It does not keep the elements alive.
Tensor borrow_tensor(const TensorView& view);
/// Shares the elements if they are dense.
OwnedTensor share_tensor(const Tensor& tensor);

}  // namespace edgewise
