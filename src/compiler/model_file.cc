#include "compiler/model_file.h"

#include "base/checksum.h"
#include "base/mapping.h"
#include "base/pages.h"
#include "compiler/fast_folding.h"
#include "frontend/import.h"
#include "graph/builder.h"
#include "legalize/kernels.h"
#include "ops/custom.h"
#include "ops/quantized.h"
#include "passes/port_layouts.h"
#include "plan/planner.h"
#include "session/arguments.h"

namespace edgewise {
namespace {

std::vector<TensorInfo> describe_all(const std::vector<onnx::Declaration>& declarations) {
  std::vector<TensorInfo> infos;
  infos.reserve(declarations.size());
  for (const onnx::Declaration& each : declarations) infos.push_back(onnx::describe(each));
  return infos;
}

void add_output(onnx::Model& model, const std::string& name) {
  if (std::ranges::count(model.outputs, name, &onnx::Declaration::name) > 0) return;
  const auto writes_it = [&](const onnx::Node& node) {
    return std::ranges::count(node.outputs, name) > 0;
  };
  if (name.empty() || std::ranges::none_of(model.nodes, writes_it)) {
    const auto node = std::ranges::find(model.nodes, name, &onnx::Node::name);
    fail("no node of the model writes a tensor '{}'{}", name,
         node == model.nodes.end() || node->outputs.empty()
             ? "; name one that does, as an ONNX viewer shows it"
             : fmt::format("; the node of that name writes '{}'", node->outputs[0]));
  }
  model.outputs.push_back({name});
}

}  // namespace

const cpu::Isa& ModelGraph::least_isa(const cpu::Isa& isa) const {
  const bool extends = std::ranges::any_of(
      graph.nodes, [](const Node& node) { return node.op.as<ops::QConvolution>() != nullptr; });
  return cpu::find_isa(extends ? isa.name : isa.base);
}

ModelFile::ModelFile(const std::filesystem::path& path, const Bytes& file, ImportOptions options)
    : settings_{.as_written = options.as_written, .input_layouts = options.input_layouts},
      options_(std::move(options)) {
  fold_large_constants_with(fold_on_kernels);
  if (container::has_magic(file)) {
    folder_ = path;  // No folder, so no link on the disk can be taken for external data.
    open_container(file);
    return;
  }
  require(path.extension() != ".ewm", "it is {}; compile the model again",
          file.size == 0 ? "empty" : "not an Edgewise container, or its start is damaged");
  files_[""] = file;
  folder_ = path.parent_path();
  is_mapped_ = true;
  read_onnx();
  // Plans for later shapes read the weights long after, so those must not be a view of the file.
  if (is_dynamic()) detach();
}

void ModelFile::open_container(const Bytes& file) {
  settings_ = container_.emplace(file).settings();
  require(options_.input_layouts.empty() && options_.output_layouts.empty() &&
              options_.extra_outputs.empty() && (!options_.as_written || settings_.as_written),
          "the layouts and the spelling of a container are settled, and so are its outputs; give "
          "the .onnx model");
  const std::optional<container::Source> source = container_->source();
  if (!source) return;
  check_shapes(source->inputs, options_.shapes);
  for (const TensorInfo& input : source->inputs) {
    if (!is_open(input)) options_.shapes[input.name] = input.shape;
  }
  for (const TensorInfo& output : source->outputs) options_.extra_outputs.push_back(output.name);
  for (size_t i = 0; i < source->fingerprints.size(); ++i) {
    add_new(compiled_shapes_, {shapes_of(container_->inputs(i))});
  }
  files_ = std::exchange(container_, std::nullopt)->source_files();
  read_onnx();
}

void ModelFile::read_onnx() {
  onnx::Model model =
      onnx::read_model(files_.at(""), folder_, [&](const std::filesystem::path& path) {
        const std::string name = path.lexically_relative(folder_).string();
        if (is_mapped_) files_.emplace(name, map_file(path));
        require(files_.contains(name), "the container lacks it");
        return files_.at(name);
      });
  for (const std::string& name : options_.extra_outputs) add_output(model, name);
  onnx::check_supported(model);
  onnx_ = std::make_shared<const onnx::Model>(std::move(model));
}

bool ModelFile::detach() {
  if (!std::exchange(is_mapped_, false)) return false;
  for (auto& [name, bytes] : files_) {
    const std::shared_ptr<std::byte> copy = allocate_pages(static_cast<int64_t>(bytes.size));
    std::ranges::copy(bytes.span(), copy.get());
    bytes.data = copy;
  }
  require_mapped_files_unchanged();
  read_onnx();
  return true;
}

bool ModelFile::is_dynamic() const {
  return container() == nullptr &&
         !std::ranges::all_of(onnx::inputs_with(*onnx_, options_.shapes), onnx::is_fixed);
}

std::vector<TensorInfo> ModelFile::declared_inputs() const {
  return describe_all(onnx::inputs_with(*onnx_, options_.shapes));
}

std::vector<TensorInfo> ModelFile::declared_outputs() const { return describe_all(onnx_->outputs); }

ModelGraph ModelFile::graph(const Shapes& shapes, Phases& phases) const {
  ModelStage first = first_stage(shapes, phases);
  onnx::refuse_stages(first.stage);
  return std::move(first.model);
}

ModelStage ModelFile::first_stage(const Shapes& shapes, Phases& phases) const {
  if (container_) {
    ModelStage whole{{container_->graph(), settings_.fingerprint}};
    const Graph& graph = whole.model.graph;
    for (const Node& node : graph.nodes) {
      if (const auto* custom = node.op.as<ops::Custom>())
        custom->definition();  // Its absence is no damage.
    }
    in_context("the container is damaged", [&] { verify(graph); });
    check_shapes(describe(graph, graph.inputs), options_.shapes);
    for (size_t i = 0; i < graph.inputs.size(); ++i) whole.stage.reads.push_back(i);
    phases.book("read graph");
    return whole;
  }
  Shapes all = shapes;
  for (const auto& [name, shape] : options_.shapes) {
    const std::vector<int64_t>& given = all.emplace(name, shape).first->second;
    require(given == shape, "input '{}' was fixed to the shape {}, but is given {}", name,
            to_string(shape), to_string(given));
  }
  return finish(onnx::import_first_stage(*onnx_, all), phases);
}

ModelStage ModelFile::next_stage(const onnx::Remainder& remainder, const Tensor& decision,
                                 Phases& phases) const {
  return finish(onnx::import_next_stage(remainder, decision), phases);
}

ModelStage ModelFile::finish(onnx::Stage stage, Phases& phases) const {
  Graph graph = std::exchange(stage.graph, {});
  const uint64_t fingerprint = checksum(to_string(graph));
  if (!options_.input_layouts.empty() || !options_.output_layouts.empty())
    onnx::refuse_stages(stage);
  graph = with_port_layouts(std::move(graph), options_.input_layouts, options_.output_layouts);
  phases.book("import");
  graph = settings_.as_written ? without_dead_code(graph)
                               : legalize_for_kernels(canonicalize(std::move(graph)));
  phases.book("canonicalize");
  return {{std::move(graph), fingerprint}, std::move(stage)};
}

}  // namespace edgewise
