#pragma once

#include <span>
#include <string>

#include "edgewise/host.h"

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

/// `options` with the model's shapes, and with notices for the terminal.
SessionOptions session_options(const ModelFlags& model, SessionOptions options);

/// For a command that takes either kind of model. Throws if a flag is only for the other kind.
GeneratorOptions generator_options(const ModelFlags& model, const SessionOptions& session,
                                   int64_t context);

/// For the terminal: the summary of the profile `json`, which is in `file`.
std::string profile_note(std::string_view json, const std::filesystem::path& file);

int64_t element_count(std::span<const int64_t> shape);
Shapes shapes_of(std::span<const TensorInfo> inputs);
std::vector<std::string> output_names(const HostedSession& session);

/// "'x' float32[1,3], 'mask' bool[1]".
std::string describe(std::span<const TensorInfo> tensors);

}  // namespace edgewise::cli
