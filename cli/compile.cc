#include "console.h"
#include "files/errors.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

struct CompileCommand {
  std::string model;
  /// Set i has the i-th shape of each input that has so many.
  std::vector<Shapes> shape_sets;
  std::string output;
  std::string device;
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

void add_shape(const std::string& text, CompileCommand& command) {
  if (take_ranges(text, command.options.ranges)) return;
  std::vector<Shapes>& sets = command.shape_sets;
  const Shapes::value_type shape = parse_shape(text);
  for (Shapes& set : sets) {
    if (set.insert(shape).second) return;
  }
  sets.push_back({shape});
}

/// An input with one shape has it in all sets.
void set_shapes(const CompileCommand& command, CompileOptions& options) {
  if (auto unnamed = options.ranges.extract("")) {
    options.ranges.emplace(named_shapes({command.model, {{"", {}}}}).begin()->first,
                           unnamed.mapped());
  }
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

void define(CLI::App& app, CompileCommand& command) {
  app.description("Compile a model into a container that loads in milliseconds");
  app.footer(R"(Example:
  edgewise compile resnet18.onnx -o resnet18.ewm --shape 1,3,224,224 \
      --resize 256 --crop 224 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225)");
  CompileOptions& options = command.options;
  add_model_path(app, command.model);
  add_parsed(app, "--shape", "[NAME=]1,3,224,224",
             "Fix or bound (1..512) dynamic dimensions; repeat a name for more plans",
             [&](const std::string& text) { add_shape(text, command); })
      ->take_all();
  app.add_option("-o,--output", command.output, "The container to write")
      ->type_name("FILE")
      ->required();
  add_parsed(app, "--cpu", "ISA,...", "Plan for avx512, avx2, neon or portable (default: this CPU)",
             [&](const std::string& list) { options.cpus = split(list, ','); });
  app.add_option("--gpu", options.gpu, "Plan for adreno, mali or generic (default: this GPU)")
      ->type_name("FAMILY");
  app.add_option("--soc", options.soc, "Plan the dsp for sm8550, sm8650 or sm8750")
      ->type_name("SOC");
  add_plan_flags(app, options);
  add_prefer_flag(app, options.prefer);
  add_layout_flag(app, "--input-layout", "nchw|nhwc", options.input_layouts,
                  "With nhwc, take this input with its channels last; with nchw, as it is");
  add_layout_flag(app, "--output-layout", "nchw|nhwc", options.output_layouts,
                  "With nhwc, give this output with its channels last");
  app.add_flag("--tune", options.tune, "Choose kernels by timing them, here or on the --device");
  add_number(app, "--tune-seconds", options.tune_seconds, "The most time to tune for (default: 60)",
             kLeastSeconds, kMostSeconds)
      ->needs("--tune");
  app.add_option("--tune-cache", options.tune_cache,
                 "Keep the timings here (default: in ~/.cache/edgewise)")
      ->type_name("FILE")
      ->needs("--tune");
  app.add_option("--profile", options.profile, "Plan from a profile's step times and input shapes")
      ->type_name("RESULTS")
      ->excludes("--tune");
  add_device_flag(app, command.device);
  add_image_flags(app, options.image);
}

void execute(const CompileCommand& command) {
  CompileOptions options = command.options;
  set_shapes(command, options);
  name_layouts(command.model, options);
  const Connection host(command.device);
  ProgressBar progress;
  options.on_progress = [&](double share) { progress.update("tuning", share); };
  options.on_notice = notice;

  const Stopwatch stopwatch;
  host->compile(command.model, command.output, options);
  const double compile_ms = stopwatch.milliseconds();
  ProgressBar::clear();

  const uintmax_t bytes = std::filesystem::file_size(command.output);
  if (command.json) {
    print_json({{"output", command.output}, {"bytes", bytes}, {"compile_ms", compile_ms}});
  } else {
    fmt::print("wrote {} ({:.2f} MB) in {:.0f} ms\n", command.output, bytes / 1e6, compile_ms);
  }
}

}  // namespace

CLI::App& add_compile(CLI::App& parent) { return add_command<CompileCommand>(parent, "compile"); }

}  // namespace edgewise::cli
