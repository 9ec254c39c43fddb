#include "edgewise/quantize.h"

#include "backends/cpu/backend.h"
#include "base/cores.h"
#include "compiler/export_job.h"
#include "compiler/planning.h"
#include "edgewise/image.h"
#include "exec/feeds.h"
#include "export/htp/htp.h"
#include "export/onnx/export.h"
#include "frontend/import.h"
#include "legalize/kernels.h"
#include "legalize/rules.h"
#include "quantize/encodings.h"
#include "quantize/quantizer.h"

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

/// The float graph that gets the scales.
Graph graph_to_quantize(const ModelFile& file, const Shapes& shapes, bool is_for_htp) {
  Graph graph = widen_16_bit_floats(file.graph(shapes));
  if (is_for_htp) {
    graph = htp::legalize(std::move(graph));
    htp::require_supported(graph);
  } else if (file.settings().as_written) {
    graph = with_final_layers(canonicalize(std::move(graph)));
  }
  quant::check_quantizable(graph);
  onnx::to_model(graph, {});  // A node that cannot be written is better found now.
  return graph;
}

/// Reads an open stream to its end. `fix_inputs` gives the model's inputs for the first sample.
quant::SampleFile read_samples(
    SampleStream& stream, std::span<const TensorInfo> declared,
    const std::function<std::vector<TensorInfo>(const Shapes&)>& fix_inputs) {
  std::optional<quant::SampleFile> samples;
  std::vector<const TensorView*> views(declared.size());
  for (int64_t number = 1; std::optional<Sample> sample = stream.next(); ++number) {
    if (sample->label.empty()) sample->label = fmt::format("sample {}", number);
    in_context<InputError>(sample->label, [&] {
      match_inputs(declared, sample->inputs, views);
      std::vector<TensorInfo> given(declared.begin(), declared.end());
      for (size_t i = 0; i < views.size(); ++i) given[i].shape = to_ints(views[i]->shape);
      check_shapes(declared, {}, given);
      if (!samples) samples.emplace(fix_inputs(shapes_of(views)));
      check_shapes(samples->inputs(), {}, given);
      for (size_t i = 0; i < views.size(); ++i) check_buffer(samples->inputs()[i], views[i]->data);
      samples->add(sample->label, views);
    });
  }
  if (!samples) fail<InputError>("there are no samples to calibrate on; give about a hundred");
  return std::move(*samples);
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
Graph read_back(const Graph& quantized, bool is_for_htp) {
  std::string qdq = onnx::export_model(without_dead_code(quantized));
  if (is_for_htp) qdq = onnx::write_model(lower_for_htp(std::move(qdq)).model);
  return open_in_memory(std::move(qdq)).graph({});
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
  std::optional<Graph> graph;
  const auto load = [&](const Shapes& shapes) {
    in_context<UnsupportedError>(model.string(), [&] {
      if (!graph) graph = graph_to_quantize(file, shapes, recipe.is_for_htp());
    });
    return describe(*graph, graph->inputs);
  };
  // Open dimensions follow the first sample.
  auto inputs = in_context(model.string(), [&] { return file.inputs(options.shapes); });
  if (is_open(inputs)) {
    file.detach();  // Its weights are not read until the first sample has come.
  } else {
    inputs = load(options.shapes);
  }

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
      quant::split_samples(read_samples(samples, inputs, load), options.on_notice);

  const cpu::Isa& isa = cpu::find_isa("");
  const cpu::CpuBackend backend(isa);
  ThreadPool pool(available_cpus());
  const auto round_trip = [&](const Graph& qdq) { return read_back(qdq, recipe.is_for_htp()); };
  quant::Quantized result = quant::quantize_graph(
      *graph, file.onnx_model(), recipe, {recipe.options, data, backend, pool, round_trip});

  std::string qdq = onnx::export_model(std::exchange(result.graph, {}));
  if (recipe.is_for_htp()) {
    const htp::Exported lowered = lower_for_htp(std::move(qdq));
    if (lowered.float_layers > 0) {
      notify(
          options.on_notice,
          "{} layers with a quantized input will run in float16 on the HTP, since their weights or "
          "results stay float",
          lowered.float_layers);
    }
    if (options.encodings_out.empty()) result.encodings = quant::encodings_of(lowered.model);
    qdq = onnx::write_model(lowered.model);
  }
  if (is_named_as(output, FileFormat::kContainer)) {
    write_container(output, open_in_memory(std::move(qdq)), isa,
                    {.image = image,
                     .prefer_size = options.prefer == Preference::kSize,
                     .input_layouts = file.settings().input_layouts});
  } else {
    write_file(output, qdq);
  }
  if (!encodings.empty()) write_encodings(encodings, result.encodings);
  return std::move(result.report);
}

}  // namespace edgewise
