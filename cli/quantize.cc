#include "edgewise/quantize.h"

#include "edgewise/file_guard.h"
#include "edgewise/report.h"
#include "files/errors.h"
#include "flags.h"
#include "samples.h"

namespace edgewise::cli {
namespace {

struct QuantizeCommand {
  const CLI::App* app = nullptr;
  ModelFlags model;
  std::string output;
  std::string input_list;
  std::string calibration_text;
  RawLayouts raw_layouts;
  QuantizeOptions options;
  std::string html;
  bool json = false;
};

class ListStream final : public SampleStream {
 public:
  ListStream(const QuantizeCommand& command, FileGuard& files, ProgressBar& progress)
      : command_(command), files_(files), progress_(progress) {}

  void open(std::span<const TensorInfo> inputs, const ImageSettings& image) override {
    samples_.emplace(command_.input_list, command_.model.path, inputs,
                     FileSettings{.image = image, .needs_image_settings = true},
                     command_.raw_layouts);
    for (const auto& file : samples_->files()) files_.reads(file, "one of the samples");
  }

  std::optional<Sample> next() override {
    if (next_ == samples_->size()) return std::nullopt;
    current_ = samples_->read(next_);
    Sample sample{samples_->label(next_++), current_.views()};
    progress_.update("reading", static_cast<double>(next_) / static_cast<double>(samples_->size()));
    return sample;
  }

 private:
  const QuantizeCommand& command_;
  FileGuard& files_;
  ProgressBar& progress_;
  std::optional<Samples> samples_;
  Inputs current_;
  size_t next_ = 0;
};

void add_precision_flags(CLI::App& app, QuantizeOptions& options) {
  app.add_option("--activation-bits", options.activation_bits, "Of each layer's input (default: 8)")
      ->check(CLI::IsMember({8, 16}));
  app.add_option("--weight-bits", options.weight_bits, "Of each layer's weights (default: 8)")
      ->check(CLI::IsMember({8, 4}));
  add_number(app, "--error-budget", options.error_budget,
             "Raise layers until the outputs' relative RMS error is X", 1e-9, 1.0);
  app.add_option("--overrides", options.overrides, "JSON that sets the bits of layers")
      ->type_name("FILE");
  app.add_option("--encodings-in", options.encodings_in,
                 "Take scales from an AIMET or QAIRT encodings file")
      ->type_name("FILE");
  app.add_option("--encodings-out", options.encodings_out, "Also write the scales in that format")
      ->type_name("FILE");
}

void add_calibration_flags(CLI::App& app, QuantizeOptions& options) {
  const auto add_switch = [&](const char* flag, bool& is_on, const char* help) {
    app.add_flag_callback(
        flag, [&is_on] { is_on = false; }, help);
  };
  add_choice<RangeMethod>(app, "--method", "minmax|percentile|entropy|enhanced", options.method,
                          "How ranges are chosen (default: enhanced)");
  add_number(app, "--percentile", options.percentile,
             "The percent of values that percentile keeps (default: 99.99)", 50.0, 100.0)
      ->needs("--method");
  add_switch("--no-equalize", options.equalize, "Do not even out channels between convolutions");
  add_switch("--no-smooth", options.smooth, "Do not move outlier channels into weights");
  add_switch("--no-compensate-rounding", options.compensate_rounding,
             "Round each weight to its nearest level");
  add_switch("--no-correct-bias", options.correct_bias, "Do not take mean errors out of biases");
}

void define(CLI::App& app, QuantizeCommand& command) {
  app.description("Quantize a float model, calibrated on your images, tensors or text");
  command.app = &app;
  app.footer(R"(Examples:
  edgewise quantize resnet18.ewm --input-list images/ -o resnet18_int8.ewm
  edgewise quantize model.onnx --input-list list.txt -o qdq.onnx --html layers.html
  edgewise quantize llm_folder --weight-bits 4 --calibration-text book.txt -o llm.ewm)");
  add_model_flags(app, command.model);
  app.add_option("-o,--output", command.output, "A container (.ewm), or else a QDQ ONNX model")
      ->type_name("FILE")
      ->required();
  add_input_list_flag(app, command.input_list);
  app.add_option("--calibration-text", command.calibration_text,
                 "For a language model: text like what it will see")
      ->type_name("FILE");
  add_raw_layout_flag(app, command.raw_layouts);
  app.add_option("--target", command.options.target,
                 "Follow the rules of Qualcomm's NPU, and write encodings too")
      ->check(CLI::IsMember({"htp"}));
  add_calibration_flags(app, command.options);
  add_precision_flags(app, command.options);
  add_prefer_flag(app, command.options.prefer);
  app.add_option("--html", command.html, "Also write each layer's error as a page")
      ->type_name("FILE");
  add_image_flags(app, command.options.image);
}

template <typename Report>
void print_report(const QuantizeCommand& command, const Report& report, double quantize_ms) {
  const uintmax_t bytes = std::filesystem::file_size(command.output);
  if (command.json) {
    Json json = {{"output", command.output}, {"bytes", bytes}, {"quantize_ms", quantize_ms}};
    json.update(Json::parse(quantize_json(report)));
    return print_json(json);
  }
  fmt::print("{}wrote {} ({:.2f} MB) in {:.1f} s\n", quantize_table(report),
             without_controls(command.output), bytes / 1e6, quantize_ms / 1000);
}

void quantize_language_model(const QuantizeCommand& command) {
  for (const CLI::Option* option : command.app->get_options()) {
    const std::array own = {"--output", "--weight-bits", "--calibration-text", "--json"};
    if (option->count() > 0 && option->nonpositional() &&
        std::ranges::count(own, option->get_name()) == 0) {
      throw UsageError(option->get_name() + " is not for a language model");
    }
  }
  ProgressBar progress;
  DecoderQuantizeOptions options{
      command.options.weight_bits, {}, std::bind_front(&ProgressBar::update, &progress), notice};
  if (!command.calibration_text.empty()) {
    FileGuard files;
    files.reads(command.calibration_text, "the calibration text");
    files.writes(command.output);
    in_context(command.calibration_text,
               [&] { options.texts = {decode_text(read_file(command.calibration_text).text())}; });
  }
  const Stopwatch stopwatch;
  const DecoderQuantizeReport report =
      quantize_decoder(command.model.path, command.output, options);
  ProgressBar::clear();
  print_report(command, report, stopwatch.milliseconds());
}

void execute(const QuantizeCommand& command) {
  if (is_language_model(command.model.path) || !command.calibration_text.empty()) {
    return quantize_language_model(command);
  }
  if (command.input_list.empty()) throw CLI::RequiredError("--input-list");
  FileGuard files;
  files.reads(command.input_list, "the input list");
  add_quantize_files(files, command.model.path, command.output, command.options);
  files.writes(command.html, FileFormat::kHtml);
  // Opened first, so that a bad path does not cost the whole calibration.
  std::optional<AtomicFile> page;
  if (!command.html.empty()) page.emplace(command.html);

  ProgressBar progress;
  QuantizeOptions options = command.options;
  options.shapes = named_shapes(command.model);
  options.on_notice = notice;
  options.on_progress = [&](std::string_view stage, double share) {
    progress.update(stage, share);
  };
  ListStream samples(command, files, progress);
  const Stopwatch stopwatch;
  const QuantizeReport report = quantize(command.model.path, command.output, samples, options);
  const double quantize_ms = stopwatch.milliseconds();
  ProgressBar::clear();

  if (page) {
    page->write(
        quantize_page(report, std::filesystem::path(command.model.path).filename().string()));
    page->commit();
  }
  print_report(command, report, quantize_ms);
}

}  // namespace

CLI::App& add_quantize(CLI::App& parent) {
  return add_command<QuantizeCommand>(parent, "quantize");
}

}  // namespace edgewise::cli
