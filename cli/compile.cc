#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/stopwatch.h"
#include "console.h"
#include "model.h"
#include "progress_bar.h"
#include "shared_flags.h"

namespace edgewise::cli {
namespace {

struct CompileCommand {
  std::string model;
  /// Set i has the i-th shape of each input that has so many.
  std::vector<Shapes> shape_sets;
  std::string output;
  CompileOptions options;
  bool json = false;
};

/// Gives a layout without a name that of the model's only input or output.
void name_layouts(const std::string& model, CompileOptions& options) {
  if (!options.input_layouts.contains("") && !options.output_layouts.contains("")) return;
  const Session session = open_for_names(model);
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

void add_shape(const std::string& text, std::vector<Shapes>& sets) {
  Shapes one;
  parse_shape(text, one);
  const auto lacks_it = [&](const Shapes& set) { return !set.contains(one.begin()->first); };
  const auto set = std::ranges::find_if(sets, lacks_it);
  (set == sets.end() ? sets.emplace_back() : *set).merge(one);
}

/// An input with one shape has it in all sets.
void set_shapes(const CompileCommand& command, CompileOptions& options) {
  const std::vector<Shapes>& sets = command.shape_sets;
  for (size_t i = 0; i < sets.size(); ++i) {
    if (i > 1 && sets[i].size() != sets[1].size()) {
      throw UsageError("give --shape for each input once, or as often as for the others");
    }
    Shapes shapes = sets[i];
    shapes.insert(sets[0].begin(), sets[0].end());
    (i == 0 ? options.shapes : options.more_shapes.emplace_back()) =
        named_shapes({command.model, std::move(shapes)});
  }
}

void add_layout_flag(Flags& flags, const std::string& flag, const std::string& help,
                     TensorLayouts& layouts) {
  flags
      .value(flag, "[NAME=]nhwc", help,
             [&layouts](const std::string& value) { parse_layout(value, layouts); })
      .repeats();
}

void add_timing_flags(Flags& flags, CompileOptions& options) {
  flags.toggle("--tune", "Choose kernels by timing them here", options.tune);
  flags.seconds("--tune-seconds", "The most time to tune for", options.tune_seconds)
      .needs("--tune");
  flags
      .text("--tune-cache", "FILE", "Keep the timings here (default: in ~/.cache/edgewise)",
            options.tune_cache)
      .needs("--tune");
  flags
      .text("--profile", "RESULTS", "Plan from a profile's step times and input shapes",
            options.profile)
      .excludes("--tune");
}

void define(Flags& flags, CompileCommand& command) {
  flags.describe("Compile a model into a container that loads in milliseconds", R"(Example:
  edgewise compile resnet18.onnx -o resnet18.ewm --shape 1,3,224,224 \
      --resize 256 --crop 224 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225)");
  add_model_path(flags, command.model);
  flags
      .value("--shape", "[NAME=]1,3,224,224",
             "Fix the dynamic dimensions of an input; repeat a name for more plans",
             [&](const std::string& value) { add_shape(value, command.shape_sets); })
      .repeats();
  flags.text("-o,--output", "FILE", "The container to write", command.output).required();
  flags.list("--cpu", "ISA,...", "Plan for avx512, avx2, neon or portable (default: this CPU)",
             command.options.cpus);
  add_runtime_flag(flags, command.options.runtimes);
  flags.text("--gpu", "FAMILY", "Plan for adreno, mali or generic (default: this GPU)",
             command.options.gpu);
  flags.text("--soc", "SOC", "Plan the dsp for sm8550, sm8650 or sm8750", command.options.soc);
  add_extra_output_flag(flags, command.options.extra_outputs);
  add_memory_limit_flag(flags, command.options.memory_limit);
  add_prefer_flag(flags, command.options.prefer);
  add_layout_flag(flags, "--input-layout",
                  "Take this input with its channels last; with nchw, as the model has it",
                  command.options.input_layouts);
  add_layout_flag(flags, "--output-layout", "Give this output with its channels last",
                  command.options.output_layouts);
  add_as_written_flag(flags, command.options.as_written);
  add_timing_flags(flags, command.options);
  add_image_flags(flags, command.options.image);
}

void execute(const CompileCommand& command) {
  CompileOptions options = command.options;
  set_shapes(command, options);
  name_layouts(command.model, options);
  ProgressBar progress("tuning");
  options.on_progress = [&](double share) { progress.update(share); };
  options.on_notice = [&](std::string_view text) {
    progress.clear();
    notice(text);
  };

  const Stopwatch stopwatch;
  compile(command.model, command.output, options);
  const double compile_ms = stopwatch.milliseconds();
  progress.clear();

  const uintmax_t bytes = std::filesystem::file_size(command.output);
  if (command.json) {
    print_json({{"output", command.output}, {"bytes", bytes}, {"compile_ms", compile_ms}});
  } else {
    fmt::print("wrote {} ({:.2f} MB) in {:.0f} ms\n", command.output, bytes / 1e6, compile_ms);
  }
}

}  // namespace

std::function<void()> compile_command(Flags& flags) { return make_command<CompileCommand>(flags); }

}  // namespace edgewise::cli
