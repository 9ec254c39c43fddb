#include <fmt/core.h>

#include "commands.h"
#include "formats/timings/profile_json.h"
#include "model.h"
#include "report/plan_table.h"

namespace edgewise::cli {

void execute(const InspectCommand& command) {
  const std::string plan = load_model(command.model, command.session).session.plan_json();
  if (command.json) return fmt::print("{}\n", plan);
  fmt::print("{}", (command.explain ? plan_explanation : plan_table)(parse_plan(plan)));
}

}  // namespace edgewise::cli
