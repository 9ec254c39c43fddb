#pragma once

#include <string_view>

#include "formats/onnx/model.h"

namespace edgewise::onnx {

/// As write_model(), for a model without functions that was made from `original_file`. That gives
/// it its metadata, and the names of its open dimensions.
std::string write_edited_model(const Model& model, std::string_view original_file);

}  // namespace edgewise::onnx
