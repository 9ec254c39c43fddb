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

/// Adds a flag that takes one of `names`, which are in the order of Enum's values.
template <typename Enum, typename Target>
void add_choice(CLI::App& app, const std::string& flag, const std::string& names,
                const std::string& help, Target& target) {
  add_value(app, flag, names, help, [&target, names](const std::string& value) {
    target = static_cast<Enum>(parse_choice(value, names));
  });
}

void add_model_flags(CLI::App& app, ModelFlags& model) {
  add_text(app, "MODEL", "FILE", "An .onnx model or an .ewm container", model.path)->required();
  add_value(app, "--shape", "[NAME=]1,3,224,224", "Fix the dynamic dimensions of an input",
            [&](const std::string& value) { parse_shape(value, model.shapes); })
      ->take_all();
}

void add_cpu_flag(CLI::App& app, SessionOptions& session) {
  add_text(app, "--cpu", "ISA", "Force avx512, avx2, neon or portable", session.cpu);
}

void add_session_flags(CLI::App& app, SessionOptions& session) {
  add_list(app, "--runtime", "LIST", "Runtimes in order of preference (default: cpu)",
           session.runtimes);
  add_count(app, "--threads", "Threads (default: one for each available CPU)", session.threads, 0,
            kMaxThreads);
  add_cpu_flag(app, session);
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

void add_input_flags(CLI::App& app, InputFlags& inputs) {
  add_value(app, "--input", "[NAME=]FILE", "An input: .npy, .raw, JPEG or PNG",
            [&](const std::string& value) { inputs.files.push_back(value); })
      ->take_all()
      ->allow_extra_args();
  add_image_flags(app, inputs.image);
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
  add_image_flags(app, command.options.image);
}

void define(CLI::App& app, RunCommand& command) {
  app.description("Run a model once, on tensors or photos");
  app.footer(R"(Examples:
  edgewise run resnet18.ewm --input cat.jpg --labels imagenet.txt
  edgewise run model.onnx --input ids=ids.npy --input mask=mask.raw --output-dir out)");
  add_model_flags(app, command.model);
  add_input_flags(app, command.inputs);
  add_text(app, "--output-dir", "DIR", "Write the outputs to DIR/Result_0", command.output_dir);
  add_choice<TensorFormat>(app, "--output-format", "raw|npy", "Their format (default: raw)",
                           command.output_format);
  app.get_option("--output-format")->needs("--output-dir");
  add_text(app, "--labels", "FILE", "Name the best classes; one label a line", command.labels);
  add_count(app, "--top-k", "How many classes to print (default: 5)", command.top_k, 1);
  add_session_flags(app, command.session);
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
  add_session_flags(app, command.session);
}

void define(CLI::App& app, InspectCommand& command) {
  app.description("Show the plan: each step with its kernel and source nodes");
  app.footer("Example:\n  edgewise inspect resnet18.onnx --shape 1,3,224,224 --cpu avx2");
  add_model_flags(app, command.model);
  add_cpu_flag(app, command.session);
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
  add_command<BenchCommand>(app, "bench", chosen);
  add_command<InspectCommand>(app, "inspect", chosen);
  app.footer(R"(Examples:
  edgewise compile model.onnx -o model.ewm
  edgewise run model.ewm --input x.npy --output-dir out
  edgewise bench model.ewm
  edgewise inspect model.ewm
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
