#include "edgewise/advise.h"

#include "edgewise/report.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

struct AdviseCommand {
  const CLI::App* app = nullptr;
  ModelFlags model;
  AdviseOptions options;
  int top = 20;
  bool json = false;
};

void define(CLI::App& app, AdviseCommand& command) {
  command.app = &app;
  app.description("Say what a model will do badly on a target, and how to cure it");
  app.footer("Example:\n  edgewise advise swin_t.onnx --target htp --soc sm8650");
  add_model_flags(app, command.model);
  add_choice<AdviseOptions::Target>(app, "--target", "cpu|gpu|htp|ane", command.options.target,
                                    "Where it is to run")
      ->required();
  std::string& device = command.options.device;
  app.add_option("--cpu", device, "For cpu: the instruction set (default: this machine's)")
      ->type_name("ISA");
  app.add_option("--gpu", device, "For gpu: the family (default: adreno)")->type_name("FAMILY");
  app.add_option("--soc", device, "For htp: the Snapdragon (default: sm8650)")->type_name("NAME");
  add_number(app, "--top", command.top, "The findings to show (default: 20; --json has all)", 1);
}

void execute(const AdviseCommand& command) {
  using enum AdviseOptions::Target;
  for (const auto& [flag, target] : {std::pair("--cpu", kCpu), {"--gpu", kGpu}, {"--soc", kHtp}}) {
    if (command.app->count(flag) > 0 && target != command.options.target) {
      throw UsageError(fmt::format("{} is not for this --target", flag));
    }
  }
  AdviseOptions options = command.options;
  options.shapes = named_shapes(command.model);
  const Advice advice = advise(command.model.path, options);
  fmt::print("{}", command.json ? advice_json(advice) : advice_text(advice, command.top));
}

}  // namespace

CLI::App& add_advise(CLI::App& parent) { return add_command<AdviseCommand>(parent, "advise"); }

}  // namespace edgewise::cli
