#include "export/ane/hazards.h"

#include "export/ane/costs.h"

namespace edgewise::ane {

std::vector<Hazard> find_hazards(const coreml::Program& program) {
  using Kind = Hazard::Kind;
  std::vector<Hazard> hazards;
  for (const coreml::Operation& op : program.operations) {
    if (op.type == "cast" || op.type == "identity") continue;
    if (program.is_float32(op)) {
      hazards.push_back({Kind::kFloat32, &op});
    } else if (op.type == "gather" || op.type == "reduce_prod" ||
               program.type(op.result).dtype == DType::kInt32) {
      hazards.push_back({Kind::kOffEngine, &op});
    } else if (exceeds_limits(program, op)) {
      hazards.push_back({Kind::kTooLong, &op});
    }
  }
  return hazards;
}

}  // namespace edgewise::ane
