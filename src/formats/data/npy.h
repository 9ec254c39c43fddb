#pragma once

#include <string>

#include "base/file.h"
#include "base/tensor.h"

namespace edgewise {

bool is_npy(const Bytes& file);

/// Reads a NumPy .npy file of any version, element order and byte order into a dense tensor.
Tensor decode_npy(const Bytes& file);

/// The start of an .npy file. The elements follow it in row-major order.
std::string npy_header(const TensorType& type);

}  // namespace edgewise
