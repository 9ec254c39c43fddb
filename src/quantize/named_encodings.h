// Encodings name the tensors of an ONNX model; the canonical graph knows only its nodes' names.
#pragma once

#include "formats/encodings/encodings.h"
#include "formats/onnx/model.h"
#include "quantize/assemble.h"

namespace edgewise::quant {

struct TensorNames {
  /// For each site, the tensors that hold its values.
  std::vector<std::vector<std::string>> activations;
  /// For each layer, its initializer. Empty if the weights are no longer that tensor's, as when a
  /// BatchNorm was folded into them.
  std::vector<std::string> weights;
};

TensorNames name_tensors(const onnx::Model& model, const Graph& graph, const Sites& sites);

/// Fixes the bits and scales that `encodings` give. Returns the names that have no counterpart.
std::vector<std::string> apply_encodings(const Encodings& encodings, const TensorNames& names,
                                         const Graph& graph, const Sites& sites,
                                         Precisions& precisions);

Encodings collect_encodings(const TensorNames& names, Assembler& assembler,
                            const Precisions& precisions);

}  // namespace edgewise::quant
