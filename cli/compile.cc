#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/stopwatch.h"
#include "commands.h"
#include "console.h"
#include "model.h"
#include "profile_file.h"
#include "progress_bar.h"

namespace edgewise::cli {
namespace {

/// Gives a layout without a name that of the model's only input or output.
void name_layouts(const std::string& model, CompileOptions& options) {
  if (!options.input_layouts.contains("") && !options.output_layouts.contains("")) return;
  const Session session(model, {.threads = 1, .on_notice = [](std::string_view) {}});
  const auto name = [](std::string_view role, TensorLayouts& layouts,
                       std::span<const TensorInfo> tensors) {
    auto unnamed = layouts.extract("");
    if (unnamed.empty()) return;
    require(tensors.size() == 1 && layouts.empty(),
            "give --{0}-layout NAME=nhwc with the name of an {0}; the model has {1}", role,
            describe(tensors));
    layouts.emplace(tensors.front().name, unnamed.mapped());
  };
  name("input", options.input_layouts, session.inputs());
  name("output", options.output_layouts, session.outputs());
}

}  // namespace

void execute(const CompileCommand& command) {
  std::error_code ignored;
  require(!std::filesystem::equivalent(command.model.path, command.output, ignored),
          "{}: the output is the model itself; name another file with -o", command.output);
  CompileOptions options = command.options;
  options.shapes = named_shapes(command.model);
  refuse_to_replace(options.profile, command.output);
  name_layouts(command.model.path, options);
  ProgressBar progress("tuning");
  options.on_progress = [&](double share) { progress.update(share); };
  options.on_notice = [&](std::string_view text) {
    progress.clear();
    notice(text);
  };

  const Stopwatch stopwatch;
  compile(command.model.path, command.output, options);
  const double compile_ms = stopwatch.milliseconds();
  progress.clear();

  const uintmax_t bytes = std::filesystem::file_size(command.output);
  if (command.json) {
    print_json({{"output", command.output}, {"bytes", bytes}, {"compile_ms", compile_ms}});
  } else {
    fmt::print("wrote {} ({:.2f} MB) in {:.0f} ms\n", command.output, bytes / 1e6, compile_ms);
  }
}

}  // namespace edgewise::cli
