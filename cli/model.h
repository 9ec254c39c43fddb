#pragma once

#include <span>
#include <string>

#include "edgewise/generator.h"
#include "edgewise/session.h"

namespace edgewise::cli {

/// The model and the sizes of its dynamic inputs.
struct ModelFlags {
  std::string path;
  /// A shape given without a name is stored under the empty one.
  Shapes shapes;
};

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

/// For a command that takes either kind of model. Throws if a flag is only for the other kind.
GeneratorOptions generator_options(const ModelFlags& model, const SessionOptions& session,
                                   int64_t context);

/// Runs once, and returns the milliseconds that it took.
double time_run(Session& session, std::span<const TensorView> inputs);

/// For the terminal: the summary of the profile `json`, which is in `file`.
std::string profile_note(std::string_view json, const std::filesystem::path& file);

int64_t element_count(std::span<const int64_t> shape);
Shapes shapes_of(std::span<const TensorInfo> inputs);
std::vector<std::string> output_names(const Session& session);

/// "'x' float32[1,3], 'mask' bool[1]".
std::string describe(std::span<const TensorInfo> tensors);

}  // namespace edgewise::cli
