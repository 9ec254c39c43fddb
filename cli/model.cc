#include "model.h"

#include <numeric>

#include "console.h"
#include "edgewise/report.h"
#include "edgewise/tensor_data.h"
#include "files/errors.h"

namespace edgewise::cli {

Session open_for_names(const std::string& model) {
  return Session(model, {.runtimes = {"cpu"}, .threads = 1, .on_notice = ignore_notice});
}

Shapes named_shapes(const ModelFlags& model) {
  Shapes shapes = model.shapes;
  auto unnamed = shapes.extract("");
  if (unnamed.empty()) return shapes;

  const Session session = open_for_names(model.path);
  require(session.inputs().size() == 1 && shapes.empty(),
          "give one --shape NAME=SIZES for each input to fix; the model takes {}",
          describe(session.inputs()));
  return {{session.inputs().front().name, unnamed.mapped()}};
}

SessionOptions session_options(const ModelFlags& model, SessionOptions options) {
  options.shapes = named_shapes(model);
  options.on_notice = notice;
  return options;
}

GeneratorOptions generator_options(const ModelFlags& model, const SessionOptions& session,
                                   int64_t context) {
  require(model.shapes.empty() && session.extra_outputs.empty() && session.memory_limit == 0 &&
              !session.as_written && !session.precision,
          "--shape, --extra-output, --memory-limit, --precision and --as-written are not for a "
          "language model");
  require<UnsupportedError>(
      session.runtimes.empty() || session.runtimes == std::vector<std::string>{"cpu"},
      "a language model runs on the CPU; `edgewise export` writes it for an NPU");
  return {session.threads, session.cpu,     session.perf_profile, notice,
          context,         session.profile, session.inspect_only};
}

std::string profile_note(std::string_view json, const std::filesystem::path& file) {
  return fmt::format("\n{}\nfor every step: edgewise report {}\n",
                     profile_summary(parse_profile(json)), without_controls(file.string()));
}

int64_t element_count(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Shapes shapes_of(std::span<const TensorInfo> inputs) {
  Shapes shapes;
  for (const TensorInfo& input : inputs) shapes.emplace(input.name, input.shape);
  return shapes;
}

std::vector<std::string> output_names(const HostedSession& session) {
  std::vector<std::string> names;
  for (const TensorInfo& output : session.outputs()) names.push_back(output.name);
  return names;
}

std::string describe(std::span<const TensorInfo> tensors) {
  std::string text;
  for (const TensorInfo& tensor : tensors) {
    if (!text.empty()) text += ", ";
    text += fmt::format("'{}' {}", without_controls(tensor.name),
                        type_name(tensor.dtype, tensor.shape));
  }
  return text.empty() ? "nothing" : text;
}

}  // namespace edgewise::cli
