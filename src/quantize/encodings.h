// Exchanges scales with AIMET and QAIRT. Their encodings name the tensors of an ONNX model, where a
// graph knows only the names of that model's nodes.
#pragma once

#include <set>

#include "formats/encodings/encodings.h"
#include "formats/onnx/model.h"
#include "quantize/calibration.h"

namespace edgewise::quant {

struct TensorNames {
  /// For each QDQ point, the tensors that hold its values.
  std::vector<std::set<std::string>> activations;
  /// For each layer, its initializer. Empty if the weights are no longer that tensor's, as when a
  /// BatchNorm was folded into them.
  std::vector<std::string> weights;
};

TensorNames name_tensors(const onnx::Model& model, const Placement& placement);

/// Fixes the bits and scales that `encodings` give. Returns the names that have no counterpart.
std::vector<std::string> apply_encodings(const Encodings& encodings, const TensorNames& names,
                                         Precisions& precisions);

/// The scales, under the names of the float model's tensors.
Encodings collect_encodings(const TensorNames& names, Calibration& calibration,
                            const Precisions& precisions);

/// The scales of a QDQ model that Edgewise wrote, under the names of the float tensors that its
/// QuantizeLinear nodes read and of its integer initializers.
Encodings encodings_of(const onnx::Model& model);

}  // namespace edgewise::quant
