// The commands, and the flags that several of them have.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>

#include "connection.h"
#include "files/text.h"
#include "inputs.h"
#include "model.h"
#include "stream.h"

namespace edgewise::cli {

/// A command line that is wrong whatever the files hold. CLI11 names the flag that was being read.
using UsageError = CLI::ValidationError;

/// For a struct of options with a `json` member, and define() and execute() for it.
template <typename Command>
CLI::App& add_command(CLI::App& parent, const std::string& name) {
  const auto command = std::make_shared<Command>();
  CLI::App& app = *parent.add_subcommand(name);
  define(app, *command);
  app.add_flag("--json", command->json, "Print the result as JSON");
  return *app.callback([command] { execute(*command); });
}

/// Each is at the end of its command's file.
using AddCommand = CLI::App&(CLI::App& parent);
AddCommand add_advise, add_bench, add_compare, add_compile, add_devices, add_evaluate, add_export,
    add_generate, add_inspect, add_quantize, add_report, add_run;

/// For each flag of SNPE's tools among `words`, a new line that says what to write in its place.
std::string snpe_hints(std::span<char* const> words);

/// The items of a list, without the spaces around them. None may be empty.
std::vector<std::string> split(std::string_view list, char separator);

/// False unless all of `text` is a decimal number. CLI11's own would read 010 as octal.
template <typename Number>
bool read_number(std::string_view text, Number& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

template <typename Number>
Number parse_number(std::string_view text, Number least, Number most) {
  if (Number value = 0; read_number(text, value) && value >= least && value <= most) return value;
  throw UsageError(fmt::format("expected a {}number from {} to {}, not '{}'",
                               std::is_integral_v<Number> ? "whole " : "", least, most, text));
}

/// The position of `text` in `choices`, which look like "raw|npy".
size_t parse_choice(std::string_view text, std::string_view choices);
/// A number above 0, perhaps with K, M or G for a power of 1000, or Ki, Mi or Gi for one of 1024.
int64_t parse_bytes(std::string_view text);
/// "NAME=1,3,224,224". Without "NAME=", the name is empty.
Shapes::value_type parse_shape(std::string_view text);
/// Adds `text` to `all` if one of its sizes is such as "1..512", "1.." or "?".
bool take_ranges(std::string_view text, Ranges& all);
/// --shape with ranges, the flags of single inputs, and --input-list.
void add_stream_flags(CLI::App& app, Shapes& shapes, StreamFlags& stream);

/// A flag whose values go to `parse`. `form` shows in the help, as "FILE" does.
CLI::Option* add_parsed(CLI::App& app, const std::string& flag, const std::string& form,
                        const std::string& help, const std::function<void(std::string)>& parse);

template <typename Number, typename Target>
CLI::Option* add_number(CLI::App& app, const std::string& flag, Target& target,
                        const std::string& help, Number least, Number most = 10'000'000) {
  return add_parsed(app, flag, std::is_integral_v<Number> ? "N" : "X", help,
                    [=, &target](const auto& text) { target = parse_number(text, least, most); });
}

/// Takes one of `choices`, such as "raw|npy", which are in the order of Enum's values.
template <typename Enum, typename Target>
CLI::Option* add_choice(CLI::App& app, const std::string& flag, const std::string& choices,
                        Target& target, const std::string& help) {
  return add_parsed(app, flag, choices, help, [choices, &target](const std::string& text) {
    target = static_cast<Enum>(parse_choice(text, choices));
  });
}

/// "NAME=nhwc" and the like, into a map by name. Without "NAME=", the name is empty.
template <typename Layouts>
void add_layout_flag(CLI::App& app, const std::string& flag, const std::string& choices,
                     Layouts& layouts, const std::string& help) {
  add_parsed(app, flag, "[NAME=]ORDER", help, [choices, &layouts](const std::string& text) {
    const size_t start = text.rfind('=') + 1;
    const size_t layout = parse_choice(lower_case(text.substr(start)), choices);
    const std::string name = text.substr(0, start == 0 ? 0 : start - 1);
    if (!layouts.emplace(name, static_cast<typename Layouts::mapped_type>(layout)).second) {
      throw UsageError("expected one layout for each name");
    }
  })->take_all();
}

/// The flags that CompileOptions and SessionOptions have in common.
template <typename Options>
void add_plan_flags(CLI::App& app, Options& options) {
  add_parsed(app, "--runtime", "LIST",
             fmt::format("Of {} in order of preference; or auto (default: as compiled, or cpu)",
                         fmt::join(runtime_names(), ", ")),
             [&](const std::string& list) { options.runtimes = split(list, ','); });
  app.add_option("--extra-output", options.extra_outputs,
                 "Also give this tensor of an .onnx model as an output")
      ->type_name("TENSOR")
      ->allow_extra_args(false);
  add_parsed(app, "--memory-limit", "BYTES", "Keep the working memory within this, such as 8M",
             [&](const std::string& text) { options.memory_limit = parse_bytes(text); });
  add_choice<CpuPrecision>(app, "--precision", "float32|float16|bfloat16|fast", options.precision,
                           "Let the CPU multiply in 16 bits (default: as compiled, or float32)");
  app.add_flag("--as-written", options.as_written,
               "Keep the model as it is written: fuse nothing, copy to transpose");
}

/// The flags that SessionOptions and GeneratorOptions have in common.
template <typename Options>
void add_cpu_flags(CLI::App& app, Options& options) {
  constexpr int kMostThreads = 1024;
  app.add_option("--perf-profile", options.perf_profile,
                 "From burst to extreme_power_saver (default: default)")
      ->type_name("NAME")
      ->check(CLI::IsMember(perf_profile_names()).description(""));
  app.add_option("--cpu", options.cpu, "Force avx512, avx2, neon or portable")->type_name("ISA");
  add_number(app, "--threads", options.threads, "Threads (default: one for each available CPU)", 0,
             kMostThreads);
}

/// Whether a flag that the help lists under `group` was given.
bool uses_group(const CLI::App& app, std::string_view group);

inline constexpr const char* kForLanguageModels = "For a language model";

inline constexpr double kLeastSeconds = 0.001, kMostSeconds = 86'400;

/// The plug-ins are loaded as the command line is read.
void add_plugin_flag(CLI::App& app);
void add_model_path(CLI::App& app, std::string& path);
void add_shape_flag(CLI::App& app, Shapes& shapes);
void add_model_flags(CLI::App& app, ModelFlags& model);
void add_prefer_flag(CLI::App& app, Preference& prefer);
void add_session_flags(CLI::App& app, SessionOptions& session);
/// It comes after the flags that do not go with it.
void add_device_flag(CLI::App& app, std::string& address);
void add_context_flag(CLI::App& app, int64_t& context);
void add_image_flags(CLI::App& app, ImageSettings& image);
void add_raw_layout_flag(CLI::App& app, RawLayouts& layouts);
CLI::Option* add_input_list_flag(CLI::App& app, std::string& path);
void add_input_flags(CLI::App& app, InputFlags& inputs);

}  // namespace edgewise::cli
