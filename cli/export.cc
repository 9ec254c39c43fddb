#include "edgewise/export.h"

#include <fmt/core.h>
#include <unistd.h>

#include "compiler/export_report.h"
#include "console.h"
#include "model.h"
#include "shared_flags.h"

namespace edgewise::cli {
namespace {

struct ExportCommand {
  ModelFlags model;
  std::string output;
  ExportOptions options;
  bool has_htp_flags = false;
  bool has_ane_flags = false;
  bool json = false;
};

void add_htp_flags(Flags& flags, ExportOptions& options) {
  const std::string heading = "For htp";
  constexpr const char* kSocs = "sm8550|sm8650|sm8750";
  flags
      .value("--soc", kSocs, "The chip (default: sm8650)",
             [&](std::string name) {
               std::ranges::transform(name, name.begin(),
                                      [](unsigned char c) { return std::tolower(c); });
               parse_choice(name, kSocs);
               options.soc = name;
             })
      .under(heading);
  flags
      .choice<ExportOptions::Padding>("--pad-channels", "auto|on|off",
                                      "Add channels of zeros, up to a multiple of 32",
                                      options.pad_channels)
      .under(heading);
  flags
      .choice<ExportOptions::Compiler>("--compiler", "auto|on|off",
                                       "Use Qualcomm's compiler (default: if it is installed)",
                                       options.compiler)
      .under(heading);
  flags
      .value("--profile", "FILE",
             "A device's profile of a variant, named as in m.conv.csv; the fastest wins",
             [&](const std::string& path) { options.profiles.emplace_back(path); })
      .repeats()
      .under(heading);
}

void add_ane_flags(Flags& flags, ExportOptions& options) {
  const std::string heading = "For ane";
  flags
      .choice<ExportOptions::Prefer>("--prefer", "speed|load-time",
                                     "What to keep down (default: speed)", options.prefer)
      .under(heading);
  flags
      .choice<ExportOptions::Weights>(
          "--weights", "auto|fp16|int8",
          "How weights are stored (default: int8 if the model is quantized)", options.weights)
      .under(heading);
  flags
      .count("--packages", "Split the model into packages that run in turn", options.packages, 1,
             1000)
      .under(heading);
}

void define(Flags& flags, ExportCommand& command) {
  flags.describe("Rewrite a model for Qualcomm's or Apple's NPU", R"(Examples:
  edgewise export model.onnx --target htp --soc sm8650 -o htp.onnx
  edgewise export model.onnx --target ane --prefer load-time -o model.mlpackage)");
  ExportOptions& options = command.options;
  add_model_flags(flags, command.model);
  flags
      .value("--target", "htp|ane", "Qualcomm's HTP, or Apple's Neural Engine",
             [&](const std::string& name) {
               parse_choice(name, "htp|ane");
               options.target = name;
             })
      .required();
  flags
      .text("-o,--output", "PATH", "An ONNX file for htp, a Core ML package for ane",
            command.output)
      .required();
  flags.choice<ExportOptions::Form>("--form", "auto|linear|conv",
                                    "Of linear layers (default: chosen for each region)",
                                    options.form);
  flags.choice<ExportOptions::Heads>("--heads", "auto|split|whole",
                                     "Give each head of attention its own operators",
                                     options.heads);
  flags.toggle("--variants", "Also write the alternatives, to time on a device", options.variants);
  flags.watch(command.has_htp_flags, [&] { add_htp_flags(flags, options); });
  flags.watch(command.has_ane_flags, [&] { add_ane_flags(flags, options); });
}

void execute(const ExportCommand& command) {
  ExportOptions options = command.options;
  if (command.has_htp_flags && options.target != "htp") {
    throw UsageError("--soc, --pad-channels, --compiler and --profile need --target htp");
  }
  if (command.has_ane_flags && options.target != "ane") {
    throw UsageError("--prefer, --weights and --packages need --target ane");
  }
  options.shapes = named_shapes(command.model);
  options.on_notice = notice;
  options.on_stage = [](std::string_view stage) {
    if (isatty(STDERR_FILENO) != 0) notice(stage);
  };
  const ExportReport report = export_model(command.model.path, command.output, options);
  fmt::print("{}", command.json ? export_json(report) : export_table(report));
}

}  // namespace

std::function<void()> export_command(Flags& flags) { return make_command<ExportCommand>(flags); }

}  // namespace edgewise::cli
