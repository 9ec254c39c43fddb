#include "model.h"

#include "base/error.h"
#include "base/stopwatch.h"
#include "console.h"
#include "formats/container/container.h"
#include "report/text.h"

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

void LoadedModel::prepare(std::span<const TensorView> inputs) {
  const Stopwatch stopwatch;
  session.prepare(inputs);
  load_ms += stopwatch.milliseconds();
}

LoadedModel load_model(const ModelFlags& model, SessionOptions options) {
  options.shapes = named_shapes(model);
  options.on_notice = notice;
  const Stopwatch stopwatch;
  return {Session(model.path, options), stopwatch.milliseconds()};
}

TensorLayouts stored_layouts(const std::string& model) {
  return in_context(model, [&] {
    const Bytes file = map_file(model);
    return container::has_magic(file) ? container::Reader(file).settings().input_layouts
                                      : TensorLayouts();
  });
}

std::vector<std::string> output_names(const Session& session) {
  std::vector<std::string> names;
  for (const TensorInfo& output : session.outputs()) names.push_back(output.name);
  return names;
}

std::string describe(std::span<const TensorInfo> tensors) {
  std::string text;
  for (const TensorInfo& tensor : tensors) {
    if (!text.empty()) text += ", ";
    text += fmt::format("'{}' {}", without_controls(tensor.name), to_string(type_of(tensor)));
  }
  return text.empty() ? "nothing" : text;
}

}  // namespace edgewise::cli
