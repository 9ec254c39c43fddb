#include "edgewise/quantize.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/stopwatch.h"
#include "console.h"
#include "edgewise/file_guard.h"
#include "model.h"
#include "progress_bar.h"
#include "report/quantize_report.h"
#include "report/text.h"
#include "samples.h"
#include "shared_flags.h"

namespace edgewise::cli {
namespace {

struct QuantizeCommand {
  ModelFlags model;
  std::string output;
  std::string input_list;
  RawLayouts raw_layouts;
  QuantizeOptions options;
  std::string html;
  bool json = false;
};

/// A progress bar for each stage, and the notices that interrupt it.
class Progress {
 public:
  void update(std::string_view stage, double share) {
    if (!bar_ || stage != stage_) bar_.emplace(stage_ = stage);
    bar_->update(share);
  }
  void clear() {
    if (bar_) bar_->clear();
  }
  NoticeHandler notices() {
    return [this](std::string_view text) {
      clear();
      notice(text);
    };
  }

 private:
  std::string stage_;
  std::optional<ProgressBar> bar_;
};

class ListStream final : public SampleStream {
 public:
  ListStream(const QuantizeCommand& command, FileGuard& files, Progress& progress)
      : command_(command), files_(files), progress_(progress) {}

  void open(std::span<const TensorInfo> inputs, const ImageSettings& image) override {
    samples_.emplace(
        command_.input_list, command_.model.path, inputs,
        FileSettings{
            .image = image, .needs_image_settings = true, .on_notice = progress_.notices()},
        command_.raw_layouts);
    for (const InputList::Entry& entry : samples_->list().entries) {
      for (const std::filesystem::path& file : entry.files)
        files_.reads(file, "one of the samples");
    }
  }

  std::optional<Sample> next() override {
    if (next_ == samples_->size()) return std::nullopt;
    const std::span<const TensorView> views = samples_->read(next_);
    Sample sample{samples_->label(next_++), {views.begin(), views.end()}};
    progress_.update("reading", static_cast<double>(next_) / static_cast<double>(samples_->size()));
    return sample;
  }

 private:
  const QuantizeCommand& command_;
  FileGuard& files_;
  Progress& progress_;
  std::optional<Samples> samples_;
  size_t next_ = 0;
};

void add_precision_flags(Flags& flags, QuantizeOptions& options) {
  const auto add_bits = [&](const char* flag, const char* choices, const char* help, int& bits) {
    flags.value(flag, choices, help, [&bits, choices](const std::string& value) {
      parse_choice(value, choices);
      bits = std::stoi(value);
    });
  };
  add_bits("--activation-bits", "8|16", "Of each layer's input (default: 8)",
           options.activation_bits);
  add_bits("--weight-bits", "8|4", "Of each layer's weights (default: 8)", options.weight_bits);
  flags.value("--error-budget", "X", "Raise layers until the outputs' relative RMS error is X",
              [&](const std::string& value) { options.error_budget = parse_real(value, 1e-9, 1); });
  flags.text("--overrides", "FILE", "JSON that sets the bits of layers", options.overrides);
  flags.text("--encodings-in", "FILE", "Take scales from an AIMET or QAIRT encodings file",
             options.encodings_in);
  flags.text("--encodings-out", "FILE", "Also write the scales in that format",
             options.encodings_out);
}

void add_calibration_flags(Flags& flags, QuantizeOptions& options) {
  const auto add_switch = [&](const char* flag, const char* help, bool& is_on) {
    flags.action(flag, help, [&is_on] { is_on = false; });
  };
  flags.choice<RangeMethod>("--method", "minmax|percentile|entropy|enhanced",
                            "How ranges are chosen (default: enhanced)", options.method);
  flags
      .value("--percentile", "P",
             fmt::format("The percent of values that percentile keeps (default: {})",
                         options.percentile),
             [&](const std::string& value) { options.percentile = parse_real(value, 50, 100); })
      .needs("--method");
  add_switch("--no-equalize", "Do not even out channels between convolutions", options.equalize);
  add_switch("--no-smooth", "Do not move outlier channels into weights", options.smooth);
  add_switch("--no-compensate-rounding", "Round each weight to its nearest level",
             options.compensate_rounding);
  add_switch("--no-correct-bias", "Do not take mean errors out of biases", options.correct_bias);
}

void define(Flags& flags, QuantizeCommand& command) {
  flags.describe("Quantize a float model, calibrated on your photos or tensors", R"(Examples:
  edgewise quantize resnet18.ewm --input-list photos/ -o resnet18_int8.ewm
  edgewise quantize model.onnx --input-list list.txt -o qdq.onnx --html layers.html)");
  add_model_flags(flags, command.model);
  flags.text("-o,--output", "FILE", "A container (.ewm), or else a QDQ ONNX model", command.output)
      .required();
  add_input_list_flag(flags, command.input_list).required();
  add_raw_layout_flag(flags, command.raw_layouts);
  flags.value("--target", "htp", "Follow the rules of Qualcomm's NPU, and write encodings too",
              [&](const std::string& name) {
                parse_choice(name, "htp");
                command.options.target = name;
              });
  add_calibration_flags(flags, command.options);
  add_precision_flags(flags, command.options);
  add_prefer_flag(flags, command.options.prefer);
  flags.text("--html", "FILE", "Also write each layer's error as a page", command.html);
  add_image_flags(flags, command.options.image);
}

void execute(const QuantizeCommand& command) {
  FileGuard files;
  files.reads(command.input_list, "the input list");
  add_quantize_files(files, command.model.path, command.output, command.options);
  files.writes(command.html, FileFormat::kHtml);
  // Opened first, so that a bad path does not cost the whole calibration.
  std::optional<AtomicFile> page;
  if (!command.html.empty()) page.emplace(command.html);

  Progress progress;
  QuantizeOptions options = command.options;
  options.shapes = named_shapes(command.model);
  options.on_notice = progress.notices();
  options.on_progress = [&](std::string_view stage, double share) {
    progress.update(stage, share);
  };
  ListStream samples(command, files, progress);
  const Stopwatch stopwatch;
  const QuantizeReport report = quantize(command.model.path, command.output, samples, options);
  const double quantize_ms = stopwatch.milliseconds();
  progress.clear();

  if (page) {
    page->write(
        quantize_page(report, std::filesystem::path(command.model.path).filename().string()));
    page->commit();
  }
  const uintmax_t bytes = std::filesystem::file_size(command.output);
  if (command.json) {
    Json json = {{"output", command.output}, {"bytes", bytes}, {"quantize_ms", quantize_ms}};
    json.update(Json::parse(quantize_json(report)));
    return print_json(json);
  }
  fmt::print("{}wrote {} ({:.2f} MB) in {:.1f} s\n", quantize_table(report),
             without_controls(command.output), bytes / 1e6, quantize_ms / 1000);
}

}  // namespace

std::function<void()> quantize_command(Flags& flags) {
  return make_command<QuantizeCommand>(flags);
}

}  // namespace edgewise::cli
