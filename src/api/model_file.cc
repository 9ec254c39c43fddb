#include "api/model_file.h"

#include "formats/onnx/import.h"
#include "ops/interpret.h"
#include "passes/pipeline.h"
#include "plan/planner.h"

namespace edgewise {
namespace {

std::vector<TensorInfo> describe_all(const std::vector<onnx::Declaration>& declarations) {
  std::vector<TensorInfo> infos;
  infos.reserve(declarations.size());
  for (const onnx::Declaration& each : declarations) infos.push_back(onnx::describe(each));
  return infos;
}

}  // namespace

ModelFile::ModelFile(const std::filesystem::path& path, Shapes shapes)
    : shapes_(std::move(shapes)) {
  const Bytes file = map_file(path);
  if (container::has_magic(file)) {
    contents_.emplace<container::Reader>(file);
    return;
  }
  require(path.extension() != ".ewm", "it is {}; compile the model again",
          file.size == 0 ? "empty" : "not an Edgewise container, or its start is damaged");
  contents_ = onnx::read_model(file, path.parent_path());
  onnx::check_supported(onnx());
  // Plans for later shapes read the weights long after, so those must not be a view of the file.
  if (is_dynamic()) contents_ = onnx::read_model(read_file(path), path.parent_path(), read_file);
}

container::Settings ModelFile::settings() const {
  return container() != nullptr ? container()->settings() : container::Settings{};
}

bool ModelFile::is_dynamic() const {
  return container() == nullptr &&
         !std::ranges::all_of(onnx::inputs_with(onnx(), shapes_), onnx::is_fixed);
}

std::vector<TensorInfo> ModelFile::declared_inputs() const {
  return describe_all(onnx::inputs_with(onnx(), shapes_));
}

std::vector<TensorInfo> ModelFile::declared_outputs() const { return describe_all(onnx().outputs); }

Graph ModelFile::graph(const Shapes& shapes) const {
  if (container() != nullptr) {
    Graph graph = container()->graph();
    in_context("the container is damaged", [&] { verify(graph); });
    check_shapes(describe(graph, graph.inputs));
    return graph;
  }
  for (const auto& [name, shape] : shapes_) {
    const auto given = shapes.find(name);
    if (given != shapes.end() && given->second != shape) {
      fail("input '{}' was fixed to the shape {}, but is given {}", name, to_string(shape),
           to_string(given->second));
    }
  }
  return canonicalize(onnx::import_model(onnx(), shapes));
}

void ModelFile::check_shapes(std::span<const TensorInfo> inputs) const {
  for (const auto& [name, shape] : shapes_) {
    const auto input = std::ranges::find(inputs, name, &TensorInfo::name);
    require(input != inputs.end(), "a shape is given for '{}', which is not an input", name);
    require(
        input->shape == shape,
        "input '{}' was compiled for the shape {}, not {}; compile the .onnx model with --shape",
        name, to_string(input->shape), to_string(shape));
  }
}

}  // namespace edgewise
