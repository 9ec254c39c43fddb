#pragma once

#include "frontend/lowering.h"

namespace edgewise::onnx {

/// The parameters of QuantizeLinear and DequantizeLinear. They hold one value, one for each index
/// along `axis`, one for each block along it, or else they broadcast.
struct Grid {
  ValueId scale;
  std::optional<ValueId> zero_point;
  int64_t axis = 1;
  int64_t block_size = 0;
};

/// The result has the type of the scale.
ValueId dequantize(Builder& b, ValueId x, const Grid& grid);

/// `element_type` is ONNX's. The 4-bit types give 8-bit tensors.
ValueId quantize(Builder& b, ValueId x, const Grid& grid, int64_t element_type);

}  // namespace edgewise::onnx
