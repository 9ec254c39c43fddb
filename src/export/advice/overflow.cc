// What float16 cannot hold.
#include "export/advice/common.h"
#include "passes/half_hazards.h"

namespace edgewise::advice {
namespace {

std::string_view edit_for(HalfHazard hazard) {
  switch (hazard) {
    case HalfHazard::kLargeMask:
      return "Hide keys with -10000.";
    case HalfHazard::kTooCoarse:
      return "Compute it outside the model, or from smaller numbers.";
    case HalfHazard::kTooSmall:
      return "Raise the epsilon to 1e-4, or scale the values up before and down after.";
    default:
      return "Clip the input, subtract or divide by its maximum first, or take a mean for a sum.";
  }
}

}  // namespace

void add_overflows(const Graph& canonical, bool export_cures, Advice& advice) {
  const std::vector<HalfHazard> hazards = find_half_hazards(canonical);
  for (size_t id = 0; id < hazards.size(); ++id) {
    const Node& node = canonical.nodes[id];
    if (hazards[id] == HalfHazard::kNone || node.op == Op::kView) continue;
    const std::string_view edit = edit_for(hazards[id]);
    advice.findings.push_back(
        {.kind = "fp16-overflow",
         .effect = Effect::kWrongResults,
         .nodes = names_at(canonical, node.outputs[0]),
         .reason = fmt::format("The node needs float32, as {}.", describe(hazards[id])),
         .source = "IEEE 754 binary16, which has 11 bits from 6.1e-5 to 65504",
         .cure = export_cures ? fmt::format("Export keeps it in float32, off the accelerator. To "
                                            "bring it back, edit the model. {}",
                                            edit)
                              : std::string(edit),
         .remedy = export_cures ? Remedy::kExport : Remedy::kEdit});
  }
}

}  // namespace edgewise::advice
