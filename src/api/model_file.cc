#include "api/model_file.h"

#include "base/checksum.h"
#include "formats/onnx/import.h"
#include "ops/interpret.h"
#include "ops/quantized.h"
#include "passes/pipeline.h"
#include "passes/port_layouts.h"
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

const cpu::Isa& ModelGraph::least_isa(const cpu::Isa& isa) const {
  const bool extends = std::ranges::any_of(graph.nodes, qweighted::is, &Node::op);
  return cpu::find_isa(extends ? isa.name : isa.base);
}

ModelFile::ModelFile(const std::filesystem::path& path, ImportOptions options)
    : options_(std::move(options)) {
  const Bytes file = map_file(path);
  if (container::has_magic(file)) {
    contents_.emplace<container::Reader>(file);
    require(options_.input_layouts.empty() && options_.output_layouts.empty() &&
                (!options_.as_written || settings().as_written),
            "the layouts and the spelling of a container are settled; give the .onnx model");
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
  return container() != nullptr ? container()->settings()
                                : container::Settings{.as_written = options_.as_written};
}

bool ModelFile::is_dynamic() const {
  return container() == nullptr &&
         !std::ranges::all_of(onnx::inputs_with(onnx(), options_.shapes), onnx::is_fixed);
}

std::vector<TensorInfo> ModelFile::declared_inputs() const {
  return describe_all(onnx::inputs_with(onnx(), options_.shapes));
}

std::vector<TensorInfo> ModelFile::declared_outputs() const { return describe_all(onnx().outputs); }

ModelGraph ModelFile::graph(const Shapes& shapes, Phases& phases) const {
  if (container() != nullptr) {
    Graph graph = container()->graph();
    in_context("the container is damaged", [&] { verify(graph); });
    check_shapes(describe(graph, graph.inputs));
    phases.book("read graph");
    return {std::move(graph), settings().fingerprint};
  }
  for (const auto& [name, shape] : options_.shapes) {
    const auto given = shapes.find(name);
    if (given != shapes.end() && given->second != shape) {
      fail("input '{}' was fixed to the shape {}, but is given {}", name, to_string(shape),
           to_string(given->second));
    }
  }
  Graph graph = onnx::import_model(onnx(), shapes);
  const uint64_t fingerprint = checksum(to_string(graph));
  graph = with_port_layouts(std::move(graph), options_.input_layouts, options_.output_layouts);
  phases.book("import");
  graph = options_.as_written ? without_dead_code(graph) : canonicalize(std::move(graph));
  phases.book("canonicalize");
  return {std::move(graph), fingerprint};
}

void ModelFile::check_output(const std::filesystem::path& output) const {
  if (container() != nullptr) return;
  for (const std::filesystem::path& weights : onnx().external_files) {
    std::error_code ignored;
    require(!std::filesystem::equivalent(weights, output, ignored),
            "the output {} holds the model's weights; name another file", output.string());
  }
}

void ModelFile::check_shapes(std::span<const TensorInfo> inputs) const {
  for (const auto& [name, shape] : options_.shapes) {
    const auto input = std::ranges::find(inputs, name, &TensorInfo::name);
    require(input != inputs.end(), "a shape is given for '{}', which is not an input", name);
    require(
        input->shape == shape,
        "input '{}' was compiled for the shape {}, not {}; compile the .onnx model with --shape",
        name, to_string(input->shape), to_string(shape));
  }
}

}  // namespace edgewise
