#pragma once

#include <span>
#include <string>

#include "program/program.h"
#include "shared_flags.h"

namespace edgewise::cli {

/// A session that only tells the model's inputs and outputs: it starts no device and no thread.
Session open_for_names(const std::string& model);

/// The shapes, each under the name of its input. One without a name costs a look at the model.
Shapes named_shapes(const ModelFlags& model);

/// A session, with the time it took to be ready.
struct LoadedModel {
  Session session;
  double load_ms = 0;

  /// Plans for the shapes of `inputs`, if they were dynamic. That counts as loading.
  void prepare(std::span<const TensorView> inputs);
};

LoadedModel load_model(const ModelFlags& model, SessionOptions options);

/// What a container was compiled with as --input-layout. Nothing for an ONNX model.
TensorLayouts stored_layouts(const std::string& model);

std::vector<std::string> output_names(const Session& session);

/// "'x' float32[1,3], 'mask' bool[1]".
std::string describe(std::span<const TensorInfo> tensors);

}  // namespace edgewise::cli
