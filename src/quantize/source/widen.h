#pragma once

#include "formats/onnx/model.h"

namespace edgewise::quant {

/// A flattened model with float32 in place of 16-bit floats, but for its inputs and outputs.
onnx::Model in_float32(const onnx::Model& flat);

}  // namespace edgewise::quant
