#include "edgewise/quantize.h"

#include "backends/cpu/backend.h"
#include "base/cores.h"
#include "base/platform/system.h"
#include "base/scratch_folder.h"
#include "compiler/export_job.h"
#include "compiler/planning.h"
#include "edgewise/image.h"
#include "exec/feeds.h"
#include "export/htp/htp.h"
#include "export/onnx/export.h"
#include "formats/onnx/model_writer.h"
#include "frontend/import.h"
#include "legalize/kernels.h"
#include "legalize/rules.h"
#include "quantize/encodings.h"
#include "quantize/quantizer.h"
#include "quantize/source/editor.h"

namespace edgewise {
namespace {

namespace fs = std::filesystem;

/// Merges and rewrites layers as the CPU will, so that those that get scales are those that run.
/// A 3-D convolution stays whole: its planes are partial sums, which must not get scales.
Graph with_final_layers(const Graph& graph) {
  using namespace rules;
  const Pass passes[] = {
      Pass::of("merge_projections", {merge_projections(graph)}),
      Pass::of("batch_heads", {batch_heads}),
      Pass::of("expand", {pad_to_concat, linear_to_matmul, transposed_to_conv, unfold_conv}),
      Pass::of("erase_views", {pointwise_to_linear})};
  // Layers that read equal views then share one QDQ pair.
  return share_repeated_nodes(run_passes(graph, passes));
}

/// The float graph that gets the scales. Throws if it has a node that cannot be written.
Graph graph_to_quantize(const ModelFile& file, Graph imported, bool is_for_htp) {
  Graph graph = widen_16_bit_floats(std::move(imported));
  if (is_for_htp) {
    graph = htp::legalize(std::move(graph));
    htp::require_supported(graph);
  } else if (file.settings().as_written) {
    graph = with_final_layers(canonicalize(std::move(graph)));
  }
  quant::require_float(graph);
  onnx::to_model(graph, {});
  return graph;
}

/// Reads an open stream to its end. `settle_inputs` gives the inputs of the model that is
/// quantized, for the shapes of a sample.
quant::SampleFile read_samples(
    SampleStream& stream, std::span<const TensorInfo> declared,
    const std::function<std::vector<TensorInfo>(const Shapes&)>& settle_inputs) {
  quant::SampleFile samples({declared.begin(), declared.end()});
  std::vector<const TensorView*> views(declared.size());
  for (int64_t number = 1; std::optional<Sample> sample = stream.next(); ++number) {
    if (sample->label.empty()) sample->label = fmt::format("sample {}", number);
    in_context<InputError>(sample->label, [&] {
      match_inputs(declared, sample->inputs, views);
      std::vector<TensorInfo> given(declared.begin(), declared.end());
      for (size_t i = 0; i < views.size(); ++i) given[i].shape = to_ints(views[i]->shape);
      check_shapes(declared, {}, given);
      check_shapes(settle_inputs(shapes_of(views)), {}, given);
      for (size_t i = 0; i < views.size(); ++i) check_buffer(given[i], views[i]->data);
      samples.add(sample->label, views);
    });
  }
  require<InputError>(samples.size() > 0,
                      "there are no samples to calibrate on; give about a hundred");
  return samples;
}

ModelFile open_in_memory(std::string onnx) {
  const auto owner = std::make_shared<std::string>(std::move(onnx));
  return {{}, {{owner, reinterpret_cast<const std::byte*>(owner->data())}, owner->size()}};
}

/// As `export` would write it.
htp::Exported lower_for_htp(std::string qdq) {
  const ModelFile file = open_in_memory(std::move(qdq));
  const onnx::Model& model = *file.onnx_model();
  return htp::lower(htp::legalize(onnx::import_model(model)), {}, htp::stated_grids(model));
}

/// What a session makes of the file that `quantized` is written to.
Graph read_back(const onnx::Model& quantized, bool is_for_htp) {
  std::string qdq = onnx::write_model(quantized);
  if (is_for_htp) qdq = onnx::write_model(lower_for_htp(std::move(qdq)).model);
  return open_in_memory(std::move(qdq)).graph({});
}

/// The model as one graph of fixed sizes. Null if it is better quantized in its own nodes.
std::unique_ptr<quant::Subject> open_graph(const ModelFile& file, const Shapes& shapes,
                                           const quant::Recipe& recipe, quant::Machine machine) {
  const bool has_choice = file.onnx_model() != nullptr && !recipe.needs_one_graph();
  ImportedStage first = file.first_stage(shapes);
  if (has_choice && first.remainder != nullptr) return nullptr;
  onnx::refuse_stages(first);
  std::optional<Graph> graph;
  try {
    graph = graph_to_quantize(file, std::move(first.graph), recipe.is_for_htp());
  } catch (const UnsupportedError&) {
    if (has_choice) return nullptr;
    rethrow_in(file.onnx_model() == nullptr ? "give the .onnx model, not a container" : "");
  }
  auto subject = quant::graph_subject(
      *std::move(graph), machine,
      [&recipe](const onnx::Model& qdq) { return read_back(qdq, recipe.is_for_htp()); });
  quant::check_quantizable(*subject);
  return subject;
}

std::unique_ptr<quant::Subject> open_source(onnx::Model model, const quant::Dataset& data,
                                            quant::Machine machine) {
  Shapes fixed;
  for (const TensorInfo& input : data.samples.inputs()) {
    if (!is_open(input)) fixed[input.name] = input.shape;
  }
  model.inputs = onnx::inputs_with(model, fixed);
  auto subject = quant::source_subject(model, machine, data);
  quant::check_quantizable(*subject);
  return subject;
}

/// Those of the HTP's model, whose scales replace the result's unless the user asked for those.
std::string bytes_for_htp(quant::Quantized& result, const QuantizeOptions& options) {
  const htp::Exported lowered = lower_for_htp(onnx::write_model(result.model));
  if (lowered.float_layers > 0) {
    notify(
        options.on_notice,
        "{} layers with a quantized input will run in float16 on the HTP, since their weights or "
        "results stay float",
        lowered.float_layers);
  }
  if (options.encodings_out.empty()) result.encodings = quant::encodings_of(lowered.model);
  return onnx::write_model(lowered.model);
}

int64_t bytes_of_files(const fs::path& model, const ModelFile& file) {
  uintmax_t bytes = file.files().empty() ? fs::file_size(model) : 0;
  for (const auto& [name, each] : file.files()) bytes += each.size;
  return static_cast<int64_t>(bytes);
}

/// Compiles the bytes of the QDQ model, so that both kinds of output give the same results.
void write_container(const fs::path& output, const ModelFile& qdq, const cpu::Isa& isa,
                     container::Settings settings) {
  const ImportedStage whole = qdq.first_stage({});
  settings.fingerprint = whole.fingerprint;
  const Plan plan = make_plan(whole.graph, cpu::CpuBackend(least_isa(whole.graph, isa)),
                              {.prefer_size = settings.prefer_size});
  container::write(output, whole.graph, std::span(&plan, 1), settings);
}

/// For an input of no stated rank, the axes along which the samples differ are the open ones.
std::vector<SizeRange> ranges_shown(const quant::SampleFile& samples, size_t input) {
  const Ints& first = samples.shapes(0)[input];
  std::vector<SizeRange> ranges;
  for (const int64_t size : first) ranges.push_back({size, size});
  for (int64_t sample = 1; sample < samples.size(); ++sample) {
    const Ints& shape = samples.shapes(sample)[input];
    for (size_t axis = 0; axis < std::min(shape.size(), first.size()); ++axis) {
      if (shape[axis] != first[axis]) ranges[axis] = {};
    }
  }
  return ranges;
}

/// Where the scales are written. Empty for nowhere.
fs::path encodings_file(const fs::path& output, const QuantizeOptions& options) {
  const bool is_implied = options.encodings_out.empty() && options.target == "htp" &&
                          !is_named_as(output, FileFormat::kContainer);
  return is_implied ? beside(output, ".onnx", ".encodings.json") : options.encodings_out;
}

/// All but the model.
void add_other_files(FileGuard& files, const fs::path& output, const QuantizeOptions& options) {
  files.reads(options.overrides, "the overrides file");
  files.reads(options.encodings_in, "the encodings file that is being read");
  files.writes(output, is_named_as(output, FileFormat::kContainer) ? FileFormat::kContainer
                                                                   : FileFormat::kOnnx);
  files.writes(encodings_file(output, options), FileFormat::kJson);
}

}  // namespace

void add_quantize_files(FileGuard& files, const fs::path& model, const fs::path& output,
                        const QuantizeOptions& options) {
  files.reads_model(model, weight_files(model));
  add_other_files(files, output, options);
}

QuantizeReport quantize(const fs::path& model, const fs::path& output, SampleStream& samples,
                        const QuantizeOptions& options) {
  const quant::Recipe recipe(options);
  ModelFile file = open_as_written(model);
  const cpu::Isa& isa = cpu::find_isa("");
  const cpu::CpuBackend backend(isa);
  ThreadPool pool(available_cpus());
  const quant::Machine machine{backend, pool};

  const auto inputs = in_context(model.string(), [&] { return file.inputs(options.shapes); });
  std::unique_ptr<quant::Subject> graph;
  const auto load_graph = [&](const Shapes& shapes) {
    graph = in_context<UnsupportedError>(model.string(),
                                         [&] { return open_graph(file, shapes, recipe, machine); });
  };
  if (!is_open(inputs)) load_graph(options.shapes);
  if (graph == nullptr) file.detach();  // Its weights are not read until the samples have come.
  const auto settle_inputs = [&](const Shapes& shapes) {
    if (graph == nullptr && recipe.needs_one_graph()) {
      load_graph(shapes);
      notify(options.on_notice,
             "the HTP and encodings need fixed sizes, so the open ones are now those of the first "
             "sample");
    }
    return graph != nullptr ? describe(graph->graph(), graph->graph().inputs) : file.inputs(shapes);
  };

  FileGuard files;
  files.reads_model(model, file.weight_files());
  add_other_files(files, output, options);
  // A file that cannot be written is better found before the long work.
  const fs::path encodings = encodings_file(output, options);
  for (const fs::path& path : {output, encodings}) {
    if (!path.empty()) const AtomicFile never_committed(path);
  }
  require<InputError>(
      file.onnx_model() != nullptr || !recipe.has_encodings(),
      "{}: encodings name tensors, and a container keeps no such names; give the .onnx model",
      model.string());
  const ImageSettings image = overridden(file.settings().image, options.image);
  samples.open(inputs, image);
  const quant::Dataset data =
      quant::split_samples(read_samples(samples, inputs, settle_inputs), options.on_notice);
  const bool is_one_graph = graph != nullptr;
  const auto subject =
      is_one_graph ? std::move(graph) : in_context<UnsupportedError>(model.string(), [&] {
        return open_source(*file.onnx_model(), data, machine);
      });
  quant::Quantized result = quant::quantize_model(*subject, file.onnx_model(), recipe, backend,
                                                  {recipe.options, data, pool});
  result.report.float_bytes = bytes_of_files(model, file);

  std::string qdq = recipe.is_for_htp() ? bytes_for_htp(result, options)
                                        : onnx::write_edited_model(
                                              quant::with_shared_constants(std::move(result.model)),
                                              is_one_graph ? "" : file.files().at("").text());
  if (!is_named_as(output, FileFormat::kContainer)) {
    write_file(output, qdq);
  } else if (is_one_graph) {
    write_container(output, open_in_memory(std::move(qdq)), isa,
                    {.image = image,
                     .prefer_size = options.prefer == Preference::kSize,
                     .input_layouts = file.settings().input_layouts});
  } else {
    CompileOptions compiling;
    compiling.ranges = file.settings().ranges;
    for (const auto& [name, shape] : options.shapes) compiling.ranges.erase(name);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!file.states_rank(inputs[i]))
        compiling.ranges.try_emplace(inputs[i].name, ranges_shown(data.samples, i));
    }
    compiling.image = image;
    compiling.prefer = options.prefer;
    compiling.on_notice = options.on_notice;
    const ScratchFolder scratch(platform::temporary_folder());
    write_file(scratch.path / "quantized.onnx", qdq);
    compile(scratch.path / "quantized.onnx", output, compiling);
  }
  result.report.bytes = static_cast<int64_t>(fs::file_size(output));
  if (!encodings.empty()) write_encodings(encodings, result.encodings);
  return std::move(result.report);
}

}  // namespace edgewise
