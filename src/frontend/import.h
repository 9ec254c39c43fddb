#pragma once

#include "edgewise/compile.h"
#include "formats/onnx/model.h"
#include "graph/graph.h"

namespace edgewise::onnx {

/// Throws one error that lists every operator of `model` that cannot be imported, or else one
/// for the first node with a version, an attribute or an input that is not understood.
void check_supported(const Model& model);

/// The model's inputs, with `shapes` filled in. Throws if `shapes` contradicts the model.
std::vector<Declaration> inputs_with(const Model& model, const Shapes& shapes);

bool is_fixed(const Declaration& declaration);
/// An unknown rank shows as one dynamic dimension.
TensorInfo describe(const Declaration& declaration);

/// `shape` with usual sizes for its open dimensions, in one of `kGuesses` ways. A batch is 1.
inline constexpr size_t kGuesses = 5;
std::vector<int64_t> plausible_shape(std::vector<int64_t> shape, size_t guess);

/// Lowers the model to primitives, for the given input shapes. Shape arithmetic and whatever else
/// depends only on constants is folded on the way. Throws if the model needs stages (stages.h).
///
/// Shapes that do not fit together are an InputError if the model left a size open, and otherwise
/// an InvalidModelError.
Graph import_model(const Model& model, const Shapes& shapes = {});

}  // namespace edgewise::onnx
