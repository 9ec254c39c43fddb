#include "edgewise/quantize.h"

#include <nlohmann/json.hpp>

#include "api/quantize_files.h"
#include "base/error.h"
#include "base/file.h"
#include "base/stopwatch.h"
#include "commands.h"
#include "console.h"
#include "model.h"
#include "progress_bar.h"
#include "report/quantize_report.h"
#include "samples.h"

namespace edgewise::cli {
namespace {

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
  ListStream(const QuantizeCommand& command, Progress& progress)
      : command_(command), progress_(progress) {}

  void open(std::span<const TensorInfo> inputs, const ImageSettings& image) override {
    samples_.emplace(command_.input_list, inputs,
                     FileSettings{.image = image,
                                  .raw_layout = command_.raw_layout,
                                  .is_from_list = true,
                                  .needs_image_settings = true,
                                  .on_notice = progress_.notices()});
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
  Progress& progress_;
  std::optional<Samples> samples_;
  size_t next_ = 0;
};

}  // namespace

void execute(const QuantizeCommand& command) {
  check_quantize_files(command.model.path, command.output, command.options, command.html,
                       command.input_list);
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
  ListStream samples(command, progress);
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
             printable(command.output), bytes / 1e6, quantize_ms / 1000);
}

}  // namespace edgewise::cli
