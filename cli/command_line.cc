// The only file that includes CLI11, which is slow to compile.

#include "command_line.h"

#include <CLI/CLI.hpp>
#include <memory>

#include "base/error.h"
#include "base/thread_pool.h"
#include "commands.h"
#include "edgewise/edgewise.h"
#include "flag_values.h"

namespace edgewise::cli {
namespace {

constexpr int kMaxCount = 10'000'000;
constexpr double kMaxSeconds = 86'400;

/// Adds a flag that calls `read` with its value each time it appears.
CLI::Option* add_value(CLI::App& app, const std::string& flag, const std::string& form,
                       const std::string& help,
                       const std::function<void(const std::string&)>& read) {
  const auto read_all = [flag, read](const CLI::results_t& values) {
    for (const std::string& value : values) {
      try {
        if (value.empty()) throw UsageError("the value is empty");
        read(value);
      } catch (const UsageError& error) {
        throw UsageError(fmt::format("{} {}: {}", flag, value, error.what()));
      }
    }
    return true;
  };
  return app.add_option(flag, read_all, help)->type_name(form);
}

CLI::Option* add_text(CLI::App& app, const std::string& flag, const std::string& form,
                      const std::string& help, std::string& text) {
  return add_value(app, flag, form, help, [&text](const std::string& value) { text = value; });
}

void add_list(CLI::App& app, const std::string& flag, const std::string& form,
              const std::string& help, std::vector<std::string>& items) {
  add_value(app, flag, form, help, [&items](const std::string& list) { items = split(list, ','); });
}

template <typename Count>
void add_count(CLI::App& app, const std::string& flag, const std::string& help, Count& count,
               int least, int most = kMaxCount) {
  add_value(app, flag, "N", help, [&count, least, most](const std::string& value) {
    count = static_cast<int>(parse_integer(value, least, most));
  });
}

CLI::Option* add_seconds(CLI::App& app, const std::string& flag, const std::string& help,
                         double& seconds) {
  return add_value(
      app, flag, "S", fmt::format("{} (default: {:g})", help, seconds),
      [&seconds](const std::string& value) { seconds = parse_real(value, 0.001, kMaxSeconds); });
}

/// Adds a flag that takes one of `names`, which are in the order of Enum's values.
template <typename Enum, typename Target>
void add_choice(CLI::App& app, const std::string& flag, const std::string& names,
                const std::string& help, Target& target) {
  add_value(app, flag, names, help, [&target, names](const std::string& value) {
    target = static_cast<Enum>(parse_choice(value, names));
  });
}

void add_shape_flag(CLI::App& app, Shapes& shapes) {
  add_value(app, "--shape", "[NAME=]1,3,224,224", "Fix the dynamic dimensions of an input",
            [&](const std::string& value) { parse_shape(value, shapes); })
      ->take_all();
}

void add_model_flags(CLI::App& app, ModelFlags& model) {
  add_text(app, "MODEL", "FILE", "An .onnx model or an .ewm container", model.path)->required();
  add_shape_flag(app, model.shapes);
}

void add_cpu_flag(CLI::App& app, SessionOptions& session) {
  add_text(app, "--cpu", "ISA", "Force avx512, avx2, neon or portable", session.cpu);
}

void add_as_written_flag(CLI::App& app, bool& as_written) {
  app.add_flag("--as-written", as_written,
               "Keep the model's spelling: fuse nothing, copy to transpose");
}

void add_session_flags(CLI::App& app, SessionOptions& session) {
  add_list(app, "--runtime", "LIST", "Runtimes in order of preference (default: cpu)",
           session.runtimes);
  add_count(app, "--threads", "Threads (default: one for each available CPU)", session.threads, 0,
            kMaxThreads);
  add_cpu_flag(app, session);
  add_as_written_flag(app, session.as_written);
}

void add_image_flags(CLI::App& app, ImageSettings& image) {
  const auto add = [&](const char* flag, const char* form, const char* help, const auto& read) {
    add_value(app, flag, form, help, read)->group("Photos");
  };
  add("--resize", "N|WxH", "Scale the shorter side to N, or the photo to WxH",
      [&](const std::string& value) { parse_resize(value, image); });
  add("--crop", "N|WxH", "Then cut this from the centre (default: the input's size)",
      [&](const std::string& value) { image.crop = parse_size(value); });
  add("--mean", "M|M,M,M", "Subtract this from pixels scaled to 0..1",
      [&](const std::string& value) { image.mean = parse_channel_values(value); });
  add("--std", "S|S,S,S", "Then divide by this",
      [&](const std::string& value) { image.std = parse_deviations(value); });
  add_choice<ChannelOrder>(app, "--channel-order", "rgb|bgr", "The model's order (default: rgb)",
                           image.channel_order);
  app.get_option("--channel-order")->group("Photos");
}

void add_raw_layout_flag(CLI::App& app, std::optional<TensorLayout>& layout) {
  add_choice<TensorLayout>(app, "--raw-layout", "nchw|nhwc",
                           "The order of .raw pictures (default: the model's)", layout);
}

CLI::Option* add_input_list_flag(CLI::App& app, std::string& path) {
  return add_text(app, "--input-list", "LIST", "Files, one inference a line; or a folder of them",
                  path);
}

void add_input_flags(CLI::App& app, InputFlags& inputs) {
  add_value(app, "--input", "[NAME=]FILE", "An input: .npy, .raw, JPEG or PNG",
            [&](const std::string& value) { inputs.files.push_back(value); })
      ->take_all()
      ->allow_extra_args();
  add_raw_layout_flag(app, inputs.raw_layout);
  add_image_flags(app, inputs.image);
}

void add_layout_flag(CLI::App& app, const std::string& flag, const std::string& help,
                     TensorLayouts& layouts) {
  add_value(app, flag, "[NAME=]nhwc", help, [&layouts](const std::string& value) {
    parse_layout(value, layouts);
  })->take_all();
}

void add_timing_flags(CLI::App& app, CompileOptions& options) {
  CLI::Option* tune = app.add_flag("--tune", options.tune, "Choose kernels by timing them here");
  add_seconds(app, "--tune-seconds", "The most time to tune for", options.tune_seconds)
      ->needs(tune);
  add_value(app, "--tune-cache", "FILE", "Keep the timings here (default: in ~/.cache/edgewise)",
            [&](const std::string& value) { options.tune_cache = value; })
      ->needs(tune);
  add_value(app, "--profile", "RESULTS", "Plan from a profile's step times and input shapes",
            [&](const std::string& value) { options.profile = value; })
      ->excludes(tune);
}

void define(CLI::App& app, CompileCommand& command) {
  app.description("Compile a model into a container that loads in milliseconds");
  app.footer(R"(Example:
  edgewise compile resnet18.onnx -o resnet18.ewm --shape 1,3,224,224 \
      --resize 256 --crop 224 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225)");
  add_model_flags(app, command.model);
  add_text(app, "-o,--output", "FILE", "The container to write", command.output)->required();
  add_list(app, "--cpu", "ISA,...", "Plan for avx512, avx2, neon or portable (default: this CPU)",
           command.options.cpus);
  add_choice<Preference>(app, "--prefer", "speed|size", "With size, store no weight twice",
                         command.options.prefer);
  add_layout_flag(app, "--input-layout", "Take this input with its channels last",
                  command.options.input_layouts);
  add_layout_flag(app, "--output-layout", "Give this output with its channels last",
                  command.options.output_layouts);
  add_as_written_flag(app, command.options.as_written);
  add_timing_flags(app, command.options);
  add_image_flags(app, command.options.image);
}

void define(CLI::App& app, RunCommand& command) {
  app.description("Run a model on tensors or photos");
  app.footer(R"(Examples:
  edgewise run resnet18.ewm --input cat.jpg --labels imagenet.txt
  edgewise run model.onnx --input ids=ids.npy --input mask=mask.raw --output-dir out
  edgewise run model.ewm --input-list list.txt --output-dir out)");
  add_model_flags(app, command.model);
  add_input_flags(app, command.inputs);
  add_text(app, "--output-dir", "DIR", "Write the outputs to DIR/Result_N", command.output_dir);
  add_choice<TensorFormat>(app, "--output-format", "raw|npy", "Their format (default: raw)",
                           command.output_format);
  app.get_option("--output-format")->needs("--output-dir");
  add_text(app, "--labels", "FILE", "Name the best classes; one label a line", command.labels);
  add_count(app, "--top-k", "How many classes to print (default: 5)", command.top_k, 1);
  app.add_flag("--profile", command.session.profile, "Time each step; write DIR/profile.json")
      ->needs("--output-dir");
  add_count(app, "--runs", "Runs to profile (default: 10 to 100, in about 2 s)", command.runs, 1);
  app.get_option("--runs")->needs("--profile");
  CLI::Option* list = add_input_list_flag(app, command.input_list)->needs("--output-dir");
  for (const char* flag : {"--input", "--labels", "--top-k", "--runs"}) list->excludes(flag);
  add_session_flags(app, command.session);
}

void add_precision_flags(CLI::App& app, QuantizeOptions& options) {
  const auto add_bits = [&](const char* flag, const char* choices, const char* help, int& bits) {
    add_value(app, flag, choices, help, [&bits, choices](const std::string& value) {
      parse_choice(value, choices);
      bits = std::stoi(value);
    });
  };
  const auto add_file = [&](const char* flag, const char* help, std::filesystem::path& path) {
    add_value(app, flag, "FILE", help, [&path](const std::string& value) { path = value; });
  };
  add_bits("--activation-bits", "8|16", "Of each layer's input (default: 8)",
           options.activation_bits);
  add_bits("--weight-bits", "8|4", "Of each layer's weights (default: 8)", options.weight_bits);
  add_value(app, "--error-budget", "X", "Raise layers until the outputs' relative RMS error is X",
            [&](const std::string& value) { options.error_budget = parse_real(value, 1e-9, 1); });
  add_file("--overrides", "JSON that sets the bits of layers", options.overrides);
  add_file("--encodings-in", "Take scales from an AIMET or QAIRT encodings file",
           options.encodings_in);
  add_file("--encodings-out", "Also write the scales in that format", options.encodings_out);
}

void add_calibration_flags(CLI::App& app, QuantizeOptions& options) {
  const auto add_switch = [&](const char* flag, const char* help, bool& is_on) {
    app.add_flag_callback(
        flag, [&is_on] { is_on = false; }, help);
  };
  add_choice<RangeMethod>(app, "--method", "minmax|percentile|entropy|enhanced",
                          "How ranges are chosen (default: enhanced)", options.method);
  add_value(
      app, "--percentile", "P",
      fmt::format("The percent of values that percentile keeps (default: {})", options.percentile),
      [&](const std::string& value) { options.percentile = parse_real(value, 50, 100); })
      ->needs("--method");
  add_switch("--no-equalize", "Do not even out channels between convolutions", options.equalize);
  add_switch("--no-smooth", "Do not move outlier channels into weights", options.smooth);
  add_switch("--no-compensate-rounding", "Round each weight to its nearest level",
             options.compensate_rounding);
  add_switch("--no-correct-bias", "Do not take mean errors out of biases", options.correct_bias);
}

void define(CLI::App& app, QuantizeCommand& command) {
  app.description("Quantize a float model, calibrated on your photos or tensors");
  app.footer(R"(Examples:
  edgewise quantize resnet18.ewm --input-list photos/ -o resnet18_int8.ewm
  edgewise quantize model.onnx --input-list list.txt -o qdq.onnx --html layers.html)");
  add_model_flags(app, command.model);
  add_text(app, "-o,--output", "FILE", "A container (.ewm), or else a QDQ ONNX model",
           command.output)
      ->required();
  add_input_list_flag(app, command.input_list)->required();
  add_raw_layout_flag(app, command.raw_layout);
  add_calibration_flags(app, command.options);
  add_precision_flags(app, command.options);
  add_choice<Preference>(app, "--prefer", "speed|size", "With size, store no weight twice",
                         command.options.prefer);
  add_text(app, "--html", "FILE", "Also write each layer's error as a page", command.html);
  add_image_flags(app, command.options.image);
}

void define(CLI::App& app, BenchCommand& command) {
  app.description("Measure load time, latency and memory; inputs not given are random");
  app.footer("Example:\n  edgewise bench resnet18.ewm --threads 1 --runs 200");
  add_model_flags(app, command.model);
  add_input_flags(app, command.inputs);
  add_count(app, "--runs", fmt::format("Timed runs (default: {})", command.runs), command.runs, 1);
  add_count(app, "--warmup",
            fmt::format("Untimed runs after the first (default: {})", command.warmup),
            command.warmup, 0);
  add_text(app, "--profile", "FILE", "Time each step too, and write the profile", command.profile);
  add_session_flags(app, command.session);
}

void define(CLI::App& app, InspectCommand& command) {
  app.description("Show the plan: each step with its kernel and source nodes");
  app.footer("Example:\n  edgewise inspect resnet18.onnx --shape 1,3,224,224 --cpu avx2");
  add_model_flags(app, command.model);
  add_cpu_flag(app, command.session);
  add_as_written_flag(app, command.session.as_written);
  app.add_flag("--explain", command.explain, "Show each step's runners-up and their costs");
}

void define(CLI::App& app, ReportCommand& command) {
  app.description("Show where the time of a profile went");
  app.footer(R"(Example:
  edgewise run model.ewm --input x.npy --output-dir out --profile
  edgewise report out --html report.html)");
  add_text(app, "RESULTS", "PATH", "A profile, or the folder that holds it", command.results)
      ->required();
  add_text(app, "--csv", "FILE", "Also write a row for each step", command.csv);
  add_text(app, "--trace", "FILE", "Also write a trace for Perfetto or Chrome", command.trace);
  add_text(app, "--html", "FILE", "Also write a page with a timeline, roofline and memory map",
           command.html);
}

void define(CLI::App& app, CompareCommand& command) {
  app.description("Check that two models or profiles agree, and tell which is faster and why");
  app.footer(R"(Examples:
  edgewise compare linear.onnx conv.onnx
  edgewise compare conv.onnx conv.onnx --as-written-side b
  edgewise compare before/ after/)");
  add_text(app, "A", "PATH", "A model (.onnx or .ewm), or a profile", command.paths[0])->required();
  add_text(app, "B", "PATH", "Another of the same kind", command.paths[1])->required();
  add_value(app, "--tolerance", "X",
            fmt::format("How far outputs may differ, over their largest value (default: {})",
                        command.tolerance),
            [&](const std::string& value) { command.tolerance = parse_real(value, 0, 2); });

  const size_t for_profiles_too = app.get_options().size();
  add_seconds(app, "--seconds", "About how long to time models for", command.seconds);
  add_shape_flag(app, command.shapes);
  add_input_flags(app, command.inputs);
  add_session_flags(app, command.session);
  add_choice<size_t>(app, "--as-written-side", "a|b", "As --as-written, but for one model",
                     command.as_written_side);
  app.get_option("--as-written-side")->excludes("--as-written");
  const std::vector<CLI::Option*> options = app.get_options();
  for (CLI::Option* option : std::span(options).subspan(for_profiles_too)) {
    option->each([&](const std::string& /*value*/) { command.runs_models = true; });
  }
}

/// If the user picks this command, `chosen` becomes a call that executes it.
template <typename Command>
void add_command(CLI::App& app, const std::string& name, std::function<void()>& chosen) {
  const auto command = std::make_shared<Command>();
  CLI::App& subcommand = *app.add_subcommand(name);
  define(subcommand, *command);
  subcommand.add_flag("--json", command->json, "Print the result as JSON");
  subcommand.callback([command, &chosen] { chosen = [command] { execute(*command); }; });
}

}  // namespace

std::function<void()> parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Edgewise compiles and runs neural networks.", "edgewise");
  app.set_version_flag("--version", fmt::format("edgewise {}", version()), "Print the version");
  app.require_subcommand(0, 1);  // Requiring one would hide the name of a misspelt command.
  app.get_formatter()->column_width(36);

  std::function<void()> chosen;
  add_command<CompileCommand>(app, "compile", chosen);
  add_command<RunCommand>(app, "run", chosen);
  add_command<QuantizeCommand>(app, "quantize", chosen);
  add_command<BenchCommand>(app, "bench", chosen);
  add_command<InspectCommand>(app, "inspect", chosen);
  add_command<ReportCommand>(app, "report", chosen);
  add_command<CompareCommand>(app, "compare", chosen);
  app.footer(R"(Examples:
  edgewise compile model.onnx -o model.ewm
  edgewise run model.ewm --input x.npy --output-dir out
  edgewise quantize model.ewm --input-list list.txt -o int8.ewm
  edgewise bench model.ewm
  edgewise inspect model.ewm
  edgewise compare model.ewm rewritten.ewm
  edgewise run --help)");

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& request) {
    return [text = std::string(request.what())] { fmt::print("{}\n", text); };
  } catch (const CLI::CallForHelp&) {
    return [text = app.help()] { fmt::print("{}", text); };
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (!chosen) throw UsageError("no command was given");
  return chosen;
}

}  // namespace edgewise::cli
