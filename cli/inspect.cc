#include <fmt/core.h>

#include "commands.h"
#include "model.h"
#include "report/plan_table.h"

namespace edgewise::cli {

void execute(const InspectCommand& command) {
  const std::string plan = load_model(command.model, command.session).session.plan_json();
  const std::string text = command.json ? plan : plan_table(plan);
  fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
}

}  // namespace edgewise::cli
