// Small profiles with made-up times.
#pragma once

#include "edgewise/profile.h"

namespace edgewise {

inline StepSummary step_of(std::string op, std::string node, int64_t macs = 0, int64_t bytes = 0) {
  const bool copy = op == "Copy";
  return {.kernel = "kernel",
          .op = std::move(op),
          .runtime = "cpu",
          .precision = "float32",
          .nodes = {std::move(node)},
          .copy = copy,
          .macs = macs,
          .bytes = bytes};
}

/// Four equal runs, in which each step takes the time beside it.
inline PlanProfile runs_of(const std::vector<std::pair<StepSummary, double>>& steps,
                           double overhead_ms = 0) {
  PlanProfile runs{.runs = 4};
  double total = overhead_ms;
  for (const auto& [step, ms] : steps) {
    runs.plan.steps.push_back(step);
    runs.step_ms.emplace_back(runs.runs, ms);
    total += ms;
  }
  runs.total_ms.assign(runs.runs, total);
  return runs;
}

}  // namespace edgewise
