#include "console.h"
#include "edgewise/report.h"
#include "flags.h"

namespace edgewise::cli {
namespace {

struct InspectCommand {
  ModelFlags model;
  SessionOptions session;
  bool explain = false;
  bool json = false;
};

void define(CLI::App& app, InspectCommand& command) {
  app.description("Show the plan: each step with its kernel and source nodes");
  app.footer("Example:\n  edgewise inspect resnet18.onnx --shape 1,3,224,224 --cpu neon");
  add_model_flags(app, command.model);
  add_session_flags(app, command.session);
  command.session.inspect_only = true;
  app.add_flag("--explain", command.explain, "Show each step's runners-up and their costs");
}

std::string plan_of(const InspectCommand& command) {
  if (is_language_model(command.model.path)) {
    return Generator(command.model.path, generator_options(command.model, command.session, 0))
        .plan_json();
  }
  const Session session(command.model.path, session_options(command.model, command.session));
  std::string plan = session.plan_json();
  if (session.has_data_dependent_shapes()) {
    notice("this is only the first stage; the values of each run's inputs choose the next");
  }
  return plan;
}

void execute(const InspectCommand& command) {
  const std::string plan = plan_of(command);
  if (command.json) return fmt::print("{}\n", plan);
  fmt::print("{}", (command.explain ? plan_explanation : plan_table)(parse_plan(plan)));
}

}  // namespace

CLI::App& add_inspect(CLI::App& parent) { return add_command<InspectCommand>(parent, "inspect"); }

}  // namespace edgewise::cli
