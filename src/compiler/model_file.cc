#include "compiler/model_file.h"

#include "base/checksum.h"
#include "base/pages.h"
#include "compiler/planning.h"
#include "exec/feeds.h"
#include "formats/decoder/folder.h"
#include "formats/onnx/near_miss.h"
#include "frontend/import.h"
#include "legalize/kernels.h"
#include "ops/custom.h"
#include "passes/axes.h"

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
    fail<InputError>("no node of the model writes a tensor '{}'{}", name,
                     node == model.nodes.end() || node->outputs.empty()
                         ? "; name one that does, as an ONNX viewer shows it"
                         : fmt::format("; the node of that name writes '{}'", node->outputs[0]));
  }
  model.outputs.push_back({name});
}

void end_phase(PhaseTimer* timer, std::string_view name) {
  if (timer != nullptr) timer->end_phase(name);
}

}  // namespace

Bytes map_model(const std::filesystem::path& path) {
  return in_context<InvalidModelError>("", [&] {
    onnx::refuse_model_folder(path);
    require<InputError>(!is_decoder_folder(path),
                        "it is the folder of a model; name its .onnx file, or if it is a language "
                        "model, run it with `edgewise generate` (Generator in Python)");
    Bytes file = map_file(path);
    if (container::has_magic(file)) return file;
    onnx::refuse_near_miss(file.text());
    require(path.extension() != ".ewm" || !onnx::looks_like_model(file.text()),
            "it is an ONNX model, not an Edgewise container; end its name in .onnx");
    return file;
  });
}

ModelFile::ModelFile(const std::filesystem::path& path, const Bytes& file, ImportOptions options)
    : options_(std::move(options)),
      settings_{.as_written = options_.as_written, .input_layouts = options_.input_layouts} {
  fold_large_constants_with(fold_on_kernels);
  if (container::has_magic(file)) {
    folder_ = path;  // No folder, so no link on the disk can be taken for external data.
    open_container(file);
  } else {
    require<InvalidModelError>(
        path.extension() != ".ewm", "it is {}; compile the model again",
        file.size == 0 ? "empty" : "not an Edgewise container, or its start is damaged");
    files_[""] = file;
    folder_ = path.parent_path();
    has_folder_ = !path.empty();
    is_mapped_ = true;
  }
  if (!files_.empty()) in_context<InvalidModelError>("", [&] { read_onnx(); });
}

void ModelFile::open_container(const Bytes& file) {
  const container::Reader reader(file);
  settings_ = reader.settings();
  container::refuse_decoder(settings_);
  container::check_options(settings_, options_.as_written, options_.extra_outputs);
  require<InputError>(options_.input_layouts.empty() && options_.output_layouts.empty(),
                      "the layouts of a container are settled; give the .onnx model");
  stored_inputs_ = reader.inputs();
  if (!reader.has_source()) {
    container_ = reader;
    return;
  }
  for (const TensorInfo& output : reader.outputs()) options_.extra_outputs.push_back(output.name);
  for (const container::StoredPlan& plan : reader.plans()) {
    if (plan.links.junction != 0 || !settings_.ranges.empty()) continue;
    add_new(compiled_shapes_, {shapes_of(plan.inputs)});
  }
  files_ = reader.source_files();
}

void ModelFile::read_onnx() {
  onnx::Model model =
      onnx::read_model(files_.at(""), folder_, [&](const std::filesystem::path& path) {
        const std::string name = path.lexically_relative(folder_).string();
        require<UnsupportedError>(
            has_folder_,
            "a model in memory has no folder to read it from; open the model by its path, or "
            "compile it to a container");
        if (is_mapped_) files_.emplace(name, map_file(path));
        require(files_.contains(name), "the container lacks it");
        return files_.at(name);
      });
  for (const std::string& name : options_.extra_outputs) add_output(model, name);
  for (const onnx::Declaration& input : model.optional_inputs) {
    if (std::ranges::count(options_.extra_inputs, input.name) == 0) continue;
    model.inputs.push_back(input);
    model.initializers.erase(input.name);
  }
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

std::vector<std::filesystem::path> ModelFile::weight_files() const {
  return onnx_ != nullptr ? onnx_->external_files : std::vector<std::filesystem::path>();
}

Shapes ModelFile::completed(Shapes shapes) const {
  if (!stored_inputs_) return shapes;
  for (const TensorInfo& input : *stored_inputs_) {
    if (!is_open(input)) with_shapes({input}, {*shapes.emplace(input.name, input.shape).first});
  }
  return shapes;
}

std::vector<TensorInfo> ModelFile::inputs(const Shapes& shapes) const {
  if (container_) return with_shapes(*stored_inputs_, shapes);
  return in_context<InputError>(
      "", [&] { return describe_all(onnx::inputs_with(*onnx_, completed(shapes))); });
}

std::vector<TensorInfo> ModelFile::outputs() const {
  return container_ ? container_->outputs() : describe_all(onnx_->outputs);
}

bool ModelFile::states_rank(const TensorInfo& input) const {
  return !is_open(input) ||
         std::ranges::find(onnx_->inputs, input.name, &onnx::Declaration::name)->shape.has_value();
}

std::vector<SizeRange> ModelFile::ranges(const TensorInfo& input, size_t rank) const {
  const auto stated = settings_.ranges.find(input.name);
  if (stated != settings_.ranges.end() && is_open(input)) return stated->second;
  if (!states_rank(input)) return std::vector<SizeRange>(rank);
  std::vector<SizeRange> ranges;
  ranges.reserve(rank);
  for (const int64_t size : input.shape) {
    ranges.push_back(size == kDynamic ? SizeRange{} : SizeRange{size, size});
  }
  return ranges;
}

Graph ModelFile::graph(const Shapes& shapes) const {
  ImportedStage first = first_stage(shapes);
  onnx::refuse_stages(first);
  return std::move(first.graph);
}

ImportedStage ModelFile::first_stage(const Shapes& shapes, const std::optional<Ranges>& open,
                                     PhaseTimer* timer) const {
  if (!container_) {
    const auto import = [&] {
      // Layouts can be given only to a model that is one stage, so its loops must not roll.
      return open && options_.input_layouts.empty() && options_.output_layouts.empty()
                 ? onnx::import_first_stage(*onnx_, completed(shapes), *open)
                 : onnx::import_first_stage(*onnx_, completed(shapes));
    };
    return optimized(in_context<InvalidModelError>("", import), timer);
  }
  with_shapes(*stored_inputs_, shapes);
  ImportedStage whole{{container_->graph()}, settings_.fingerprint};
  for (const Node& node : whole.graph.nodes) {
    const auto* custom = node.op.as<ops::Custom>();
    // Its absence is no damage.
    if (custom != nullptr) in_context<UnsupportedError>("", [&] { custom->definition(); });
  }
  in_context<InvalidModelError>("the container is damaged", [&] { verify(whole.graph); });
  whole.links = fixed_links(*stored_inputs_);
  end_phase(timer, "read graph");
  return whole;
}

ImportedStage ModelFile::next_stage(const onnx::Remainder& remainder,
                                    std::span<const int64_t> arguments, bool is_exact,
                                    PhaseTimer* timer) const {
  const auto import = [&] { return onnx::import_next_stage(remainder, arguments, is_exact); };
  return optimized(in_context<InputError>("", import), timer);
}

ImportedStage ModelFile::optimized(onnx::Stage stage, PhaseTimer* timer) const {
  Graph& graph = stage.graph;
  const uint64_t fingerprint = checksum(to_string(graph));
  if (!options_.input_layouts.empty() || !options_.output_layouts.empty()) {
    onnx::refuse_stages(stage);
  }
  graph = in_context<InputError>("", [&] {
    return with_port_layouts(std::move(graph), options_.input_layouts, options_.output_layouts);
  });
  if (!options_.input_layouts.empty()) stage.links = fixed_links(describe(graph, graph.inputs));
  end_phase(timer, "import");
  if (graph.symbols != nullptr) graph.symbols->set_origin({});
  graph = in_context<UnsupportedError>("", [&] {
    return settings_.as_written ? without_dead_code(graph) : legalize_for_kernels(std::move(graph));
  });
  end_phase(timer, "canonicalize");
  return {std::move(stage), fingerprint};
}

}  // namespace edgewise
