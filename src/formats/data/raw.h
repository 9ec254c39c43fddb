#pragma once

#include "base/file.h"
#include "base/tensor.h"

namespace edgewise {

/// Reads headerless, little-endian, row-major elements of the type `expected`. If one of its
/// dimensions is dynamic, the file's size decides it.
Tensor decode_raw(const Bytes& file, const TensorType& expected);

}  // namespace edgewise
