#include "plan/planner.h"

#include <cmath>
#include <set>

#include "base/checksum.h"
#include "base/stopwatch.h"

namespace edgewise {
namespace {

/// A candidate that never ran must promise this much more to replace one that did.
constexpr double kDoubt = 1.1;

/// Measured over modelled times.
struct Ratios {
  explicit Ratios(const PlanProfile& profile) {
    std::map<std::string, std::vector<double>> all_by_key, all_by_kernel;
    std::vector<double> all;
    for (size_t i = 0; i < profile.step_ms.size(); ++i) {
      const StepSummary& step = profile.plan.steps[i];
      const double ratio = median(profile.step_ms[i]) / step.modelled_ms;
      if (!std::isnormal(ratio)) continue;
      all_by_key[step.key].push_back(ratio);
      all_by_kernel[step.kernel].push_back(ratio);
      all.push_back(ratio);
    }
    // Conversions keep their modelled prices, so the machine's speed and threads are taken out.
    const double typical = all.empty() ? 1 : median(all);
    const auto relative = [&](const auto& ratios) {
      return std::clamp(median(ratios) / typical, 1e-3, 1e3);
    };
    for (const auto& [key, ratios] : all_by_key) by_key[key] = relative(ratios);
    for (const auto& [kernel, ratios] : all_by_kernel) by_kernel[kernel] = relative(ratios);
  }

  std::map<std::string, double> by_key;
  std::map<std::string, double> by_kernel;
};

void reprice(Unit& unit, const Ratios& ratios) {
  std::optional<double> node_ratio;
  for (Candidate& candidate : unit.candidates) {
    const auto ratio = ratios.by_key.find(to_hex(candidate.step.key));
    if (ratio == ratios.by_key.end()) continue;
    candidate.step.nanoseconds *= *(node_ratio = ratio->second);
    candidate.step.measured = true;
  }
  for (Candidate& candidate : unit.candidates) {
    if (candidate.step.measured || !node_ratio) continue;
    const auto kernel = ratios.by_kernel.find(candidate.step.kernel);
    const double kernel_ratio = kernel == ratios.by_kernel.end() ? 1 : kernel->second;
    candidate.step.nanoseconds *= kDoubt * std::sqrt(*node_ratio * kernel_ratio);
  }
}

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

Repricing prices_from(const PlanProfile& profile) {
  return [ratios = Ratios(profile)](std::vector<Unit>& units) {
    for (Unit& unit : units) {
      if (unit.kind == Unit::Kind::kKernel) reprice(unit, ratios);
    }
  };
}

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
