#include "edgewise/quantize.h"

#include "backends/cpu/backend.h"
#include "base/checksum.h"
#include "compiler/export_job.h"
#include "compiler/quantize_files.h"
#include "export/htp/htp.h"
#include "export/onnx/export.h"
#include "frontend/import.h"
#include "legalize/kernels.h"
#include "legalize/rules.h"
#include "plan/planner.h"
#include "quantize/model_encodings.h"
#include "quantize/quantizer.h"
#include "session/arguments.h"
#include "session/notice.h"

namespace edgewise {
namespace {

QuantizeOptions with_handlers(QuantizeOptions options) {
  if (!options.on_notice) options.on_notice = [](std::string_view text) { notify(nullptr, text); };
  if (!options.on_progress) options.on_progress = [](std::string_view, double) {};
  return options;
}

/// Merges and rewrites layers as the CPU will, so that those that get scales are those that run.
/// A 3-D convolution stays whole: its planes are partial sums, which must not get scales.
Graph with_final_layers(Graph canonical) {
  using namespace rules;
  const Graph graph = compute_halves_in_float32(std::move(canonical));
  const Pass passes[] = {
      Pass::of("merge_projections", {merge_projections(graph)}),
      Pass::of("batch_heads", {batch_heads}),
      Pass::of("expand", {pad_to_concat, linear_to_matmul, transposed_to_conv, unfold_conv}),
      Pass::of("erase_views", {pointwise_to_linear}),
      Pass::of("share_repeats", {share_repeats()}),
      Pass::of("share_concat_prefixes", {share_concat_prefixes()})};
  return run_passes(graph, passes);
}

/// Reads a stream of samples to its end, and with it the model for their shapes.
class Intake {
 public:
  Intake(const std::filesystem::path& path, const QuantizeOptions& options)
      : name_(path.string()),
        is_for_htp_(options.target == "htp"),
        file_(open_as_written(path, options.shapes)),
        image_(options.image != ImageSettings{} ? options.image : file_.settings().image) {
    if (!file_.is_dynamic()) load(options.shapes);
  }

  const ModelFile& file() const { return file_; }
  const ImageSettings& image() const { return image_; }
  const Graph& graph() const { return *graph_; }

  quant::Samples read(SampleStream& stream) {
    const std::vector<TensorInfo> declared =
        graph_ ? describe(*graph_, graph_->inputs) : file_.declared_inputs();
    stream.open(declared, image_);
    std::optional<quant::Samples> samples;
    std::vector<const TensorView*> matched(declared.size());
    std::vector<const void*> data(declared.size());
    for (int64_t number = 1; std::optional<Sample> sample = stream.next(); ++number) {
      const std::string label =
          sample->label.empty() ? fmt::format("sample {}", number) : sample->label;
      in_context(label, [&] {
        match_inputs(declared, sample->inputs, matched);
        if (!graph_) load(shapes_of(matched));
        if (!samples) samples.emplace(describe(*graph_, graph_->inputs));
        check_shapes(samples->inputs(), matched);
        for (size_t i = 0; i < data.size(); ++i) {
          data[i] = matched[i]->data;
          check_buffer(samples->inputs()[i], data[i]);
        }
        samples->add(label, data);
      });
    }
    require(samples.has_value(), "there are no samples to calibrate on; give about a hundred");
    return std::move(*samples);
  }

 private:
  void load(const Shapes& shapes) {
    in_context(name_, [&] {
      Phases phases;
      graph_ = file_.graph(shapes, phases).graph;
      if (is_for_htp_) {
        graph_ = htp::prepare(compute_halves_in_float32(std::move(*graph_)));
        htp::check_supported(*graph_, htp::find_soc(htp::kDefaultSoc));
      } else if (file_.settings().as_written) {
        graph_ = with_final_layers(canonicalize(std::move(*graph_)));
      }
      quant::check_quantizable(*graph_);
      onnx::to_model(*graph_, {});  // A node that cannot be written is better found now.
    });
  }

  std::string name_;
  bool is_for_htp_;
  ModelFile file_;
  ImageSettings image_;
  std::optional<Graph> graph_;
};

onnx::Model parse(std::string file) {
  const auto owner = std::make_shared<std::string>(std::move(file));
  return onnx::read_model(
      {{owner, reinterpret_cast<const std::byte*>(owner->data())}, owner->size()}, {});
}

/// As `export` would write it.
htp::Spelling spell_for_htp(std::string qdq) {
  const onnx::Model model = parse(std::move(qdq));
  return htp::spell(htp::prepare(onnx::import_model(model)), htp::find_soc(htp::kDefaultSoc), {},
                    htp::stated_grids(model));
}

/// What a session makes of the file that `quantized` is written to.
Graph read_back(const Graph& quantized, bool is_for_htp) {
  std::string qdq = onnx::export_model(without_dead_code(quantized));
  if (is_for_htp) qdq = onnx::write_model(spell_for_htp(std::move(qdq)).model);
  return legalize_for_kernels(canonicalize(onnx::import_model(parse(std::move(qdq)))));
}

/// Compiles the bytes of the QDQ model, so that both kinds of output give the same results.
void write_container(const std::filesystem::path& output, std::string qdq, const cpu::Isa& isa,
                     container::Settings settings) {
  Graph imported = onnx::import_model(parse(std::move(qdq)));
  settings.fingerprint = checksum(to_string(imported));
  const ModelGraph model{legalize_for_kernels(canonicalize(std::move(imported)))};
  const Plan plan = make_plan(model.graph, cpu::CpuBackend(model.least_isa(isa)),
                              {.prefer_size = settings.prefer_size});
  container::write(output, model.graph, std::span(&plan, 1), settings);
}

}  // namespace

QuantizeReport quantize(const std::filesystem::path& model, const std::filesystem::path& output,
                        SampleStream& samples, const QuantizeOptions& options) {
  const quant::Recipe recipe(with_handlers(options));
  Intake intake(model, options);
  check_quantize_files(intake.file(), model, output, options);
  // A file that cannot be written is better found before the long work.
  const std::filesystem::path encodings = encodings_file(output, options);
  for (const std::filesystem::path& path : {output, encodings}) {
    if (!path.empty()) const AtomicFile never_committed(path);
  }
  const onnx::Model* source = intake.file().onnx_model();
  require(source != nullptr || !recipe.has_encodings(),
          "{}: encodings name tensors, and a container keeps no such names; give the .onnx model",
          model.string());
  const quant::Samples kept = intake.read(samples);
  const quant::Survey survey = quant::survey_samples(kept, recipe.options.on_notice);

  const cpu::Isa& isa = cpu::find_isa("");
  const cpu::CpuBackend backend(isa);
  ThreadPool pool(available_cpus());
  quant::Quantized result = quant::quantize_graph(
      intake.graph(), source, recipe,
      [&](const Graph& quantized) { return read_back(quantized, recipe.is_for_htp()); },
      {backend, pool, kept, survey, recipe.options.on_progress});

  std::string qdq = onnx::export_model(std::exchange(result.graph, {}));
  if (recipe.is_for_htp()) {
    const htp::Spelling spelled = spell_for_htp(std::move(qdq));
    if (spelled.float_layers > 0) {
      recipe.options.on_notice(fmt::format(
          "{} layers with a quantized input will run in float16 on the HTP, since their weights or "
          "results stay float",
          spelled.float_layers));
    }
    if (options.encodings_out.empty()) result.encodings = quant::encodings_of(spelled.model);
    qdq = onnx::write_model(spelled.model);
  }
  if (is_named_as(output, FileFormat::kContainer)) {
    write_container(output, std::move(qdq), isa,
                    {.image = intake.image(),
                     .prefer_size = options.prefer == Preference::kSize,
                     .input_layouts = intake.file().settings().input_layouts});
  } else {
    write_file(output, qdq);
  }
  if (!encodings.empty()) write_encodings(encodings, result.encodings);
  return std::move(result.report);
}

}  // namespace edgewise
