#include "edgewise/quantize.h"

#include "api/arguments.h"
#include "api/model_file.h"
#include "api/notice.h"
#include "api/quantize_files.h"
#include "backends/cpu/backend.h"
#include "base/checksum.h"
#include "formats/onnx/export.h"
#include "formats/onnx/import.h"
#include "passes/pipeline.h"
#include "plan/planner.h"
#include "quantize/quantizer.h"

namespace edgewise {
namespace {

QuantizeOptions with_handlers(QuantizeOptions options) {
  if (!options.on_notice) options.on_notice = [](std::string_view text) { notify(nullptr, text); };
  if (!options.on_progress) options.on_progress = [](std::string_view, double) {};
  return options;
}

/// Reads a stream of samples to its end, and with it the model for their shapes.
class Intake {
 public:
  Intake(const std::filesystem::path& path, const QuantizeOptions& options)
      : name_(path.string()),
        file_(in_context(name_, [&] { return ModelFile(path, {options.shapes}); })),
        image_(options.image != ImageSettings{} ? options.image : file_.settings().image) {
    if (!file_.is_dynamic()) load(options.shapes);
  }

  bool is_container() const { return file_.container() != nullptr; }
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
  static Shapes shapes_of(std::span<const TensorView* const> inputs) {
    Shapes shapes;
    for (const TensorView* input : inputs) shapes.emplace(input->name, to_ints(input->shape));
    return shapes;
  }

  void load(const Shapes& shapes) {
    in_context(name_, [&] {
      Phases phases;
      graph_ = file_.graph(shapes, phases).graph;
      if (file_.settings().as_written) graph_ = canonicalize(std::move(*graph_));
      quant::check_quantizable(*graph_);
    });
  }

  std::string name_;
  ModelFile file_;
  ImageSettings image_;
  std::optional<Graph> graph_;
};

/// Compiles the bytes of the QDQ model, so that both kinds of output give the same results.
void write_container(const std::filesystem::path& output, std::string qdq, const cpu::Isa& isa,
                     container::Settings settings) {
  const auto owner = std::make_shared<std::string>(std::move(qdq));
  const Bytes bytes{{owner, reinterpret_cast<const std::byte*>(owner->data())}, owner->size()};
  Graph imported = onnx::import_model(onnx::read_model(bytes, {}));
  settings.fingerprint = checksum(to_string(imported));
  const ModelGraph model{canonicalize(std::move(imported))};
  const Plan plan = make_plan(model.graph, cpu::CpuBackend(model.least_isa(isa)),
                              {.prefer_size = settings.prefer_size});
  container::write(output, model.graph, std::span(&plan, 1), settings);
}

}  // namespace

QuantizeReport quantize(const std::filesystem::path& model, const std::filesystem::path& output,
                        SampleStream& samples, const QuantizeOptions& options) {
  const quant::Recipe recipe(with_handlers(options));
  Intake intake(model, options);
  check_quantize_files(model, output, options);
  // A file that cannot be written is better found before the long work.
  for (const std::filesystem::path& path : {output, options.encodings_out}) {
    if (!path.empty()) const AtomicFile never_committed(path);
  }
  std::optional<onnx::Model> source;
  if (recipe.has_encodings()) {
    require(!intake.is_container(),
            "{}: encodings name tensors, and a container keeps no such names; give the .onnx model",
            model.string());
    source = onnx::read_model(map_file(model), model.parent_path());
  }
  const quant::Samples kept = intake.read(samples);

  const cpu::Isa& isa = cpu::find_isa("");
  const cpu::CpuBackend backend(isa);
  ThreadPool pool(available_cpus());
  quant::Quantized result =
      quant::quantize_graph(intake.graph(), source ? &*source : nullptr, recipe,
                            {backend, pool, kept, recipe.options.on_progress});

  std::string qdq = onnx::export_model(std::exchange(result.graph, {}));
  if (output.extension() == ".ewm") {
    write_container(output, std::move(qdq), isa,
                    {.image = intake.image(), .prefer_size = options.prefer == Preference::kSize});
  } else {
    AtomicFile file(output);
    file.write(qdq);
    file.commit();
  }
  if (!options.encodings_out.empty()) write_encodings(options.encodings_out, result.encodings);
  return std::move(result.report);
}

}  // namespace edgewise
