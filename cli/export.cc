#include "edgewise/export.h"

#include "console.h"
#include "edgewise/report.h"
#include "edgewise/system.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

struct ExportCommand {
  const CLI::App* app = nullptr;
  ModelFlags model;
  std::string output;
  ExportOptions options;
  bool json = false;
};

void define(CLI::App& app, ExportCommand& command) {
  command.app = &app;
  app.description("Rewrite a model for Qualcomm's or Apple's NPU");
  app.footer(R"(Examples:
  edgewise export model.onnx --target htp --soc sm8650 -o htp.onnx
  edgewise export model.onnx --target ane --prefer load-time -o model.mlpackage)");
  ExportOptions& options = command.options;
  add_model_flags(app, command.model);
  app.add_option("--target", options.target, "Qualcomm's HTP, or Apple's Neural Engine")
      ->check(CLI::IsMember({"htp", "ane"}))
      ->required();
  app.add_option("-o,--output", command.output, "An ONNX file for htp, a Core ML package for ane")
      ->type_name("PATH")
      ->required();
  add_choice<ExportOptions::Form>(app, "--form", "auto|linear|conv", options.form,
                                  "Of linear layers (default: chosen for each region)");
  add_choice<ExportOptions::Heads>(app, "--heads", "auto|split|whole", options.heads,
                                   "Give each head of attention its own operators");
  app.add_flag("--variants", options.variants, "Also write the alternatives, to time on a device");

  app.option_defaults()->group(kForLanguageModels);
  add_context_flag(app, options.context);
  add_number(app, "--prefill", options.prefill_tokens,
             "Tokens that the prefill graph takes (default: 64)", int64_t{1});

  app.option_defaults()->group("For htp");
  app.add_option("--soc", options.soc, "The chip (default: sm8650)")
      ->transform(CLI::IsMember({"sm8550", "sm8650", "sm8750"}, CLI::ignore_case));
  add_choice<ExportOptions::Padding>(app, "--pad-channels", "auto|on|off", options.pad_channels,
                                     "Add channels of zeros, up to a multiple of 32");
  add_choice<ExportOptions::Compiler>(app, "--compiler", "auto|on|off", options.compiler,
                                      "Use Qualcomm's compiler (default: if it is installed)");
  app.add_option("--profile", options.profiles,
                 "A device's profile of a variant, named as in m.conv.csv; the fastest wins")
      ->type_name("FILE")
      ->allow_extra_args(false);

  app.option_defaults()->group("For ane");
  add_choice<ExportOptions::Prefer>(app, "--prefer", "speed|load-time", options.prefer,
                                    "What to keep down (default: speed)");
  add_choice<ExportOptions::Weights>(
      app, "--weights", "auto|fp16|int8", options.weights,
      "How weights are stored (default: int8 if the model is quantized)");
  add_number(app, "--packages", options.packages, "Split the model into packages that run in turn",
             1, 1000);
  app.option_defaults()->group("Options");
}

void execute(const ExportCommand& command) {
  ExportOptions options = command.options;
  if (uses_group(*command.app, "For htp") && options.target != "htp") {
    throw UsageError("--soc, --pad-channels, --compiler and --profile need --target htp");
  }
  if (uses_group(*command.app, "For ane") && options.target != "ane") {
    throw UsageError("--prefer, --weights and --packages need --target ane");
  }
  options.shapes = named_shapes(command.model);
  options.on_notice = notice;
  options.on_stage = [](std::string_view stage) {
    if (is_terminal(stderr)) notice(stage);
  };
  const ExportReport report = export_model(command.model.path, command.output, options);
  fmt::print("{}", command.json ? export_json(report) : export_table(report));
}

}  // namespace

CLI::App& add_export(CLI::App& parent) { return add_command<ExportCommand>(parent, "export"); }

}  // namespace edgewise::cli
