#include "plan/repricing.h"

#include <set>

namespace edgewise {
namespace {

/// Empty if the step has no weights.
std::string packing_of(const Step& step) {
  std::string text;
  for (const Operand& input : step.inputs) {
    if (input.space != Space::kWeights || !input.packed_shape) continue;
    text += to_string(*input.packed_shape) + to_string(input.layout);
  }
  return text;
}

}  // namespace

Repricing same_packing_as(const Program& earlier) {
  std::set<std::pair<std::string, std::string>> packings;
  for (const Step& step : earlier.steps) {
    const std::string packing = packing_of(step);
    for (const std::string& source : step.sources) {
      if (!packing.empty()) packings.emplace(source, packing);
    }
  }
  return [packings = std::move(packings)](std::vector<Unit>& units) {
    const auto differs = [&](const Candidate& candidate) {
      const Step& step = candidate.step;
      return step.sources.empty() || !packings.contains({step.sources.back(), packing_of(step)});
    };
    for (Unit& unit : units) {
      if (!std::ranges::all_of(unit.candidates, differs)) std::erase_if(unit.candidates, differs);
    }
  };
}

}  // namespace edgewise
