// Where the time of a profile's runs went.
#pragma once

#include <array>

#include "edgewise/profile.h"

namespace edgewise {

/// Every moment of a run counts towards one of these lines of a report.
inline constexpr std::array<std::string_view, 4> kTimeLines = {
    "compute", "layout copies", "quantize/dequantize", "per-call overhead"};
inline constexpr std::string_view kOverheadLine = kTimeLines[3];

std::string_view line_of(const StepSummary& step);

struct StepTimes {
  Summary ms;
  /// Of the mean run.
  double share = 0;
  /// Those of the step's bytes that cannot have been in a cache.
  int64_t memory_bytes = 0;
  /// The least time that the machine allows, and by which limit: "compute", "cache" or "memory".
  double floor_ms = 0;
  std::string_view bound;
  /// The floor over the median. Winograd does fewer MACs than are counted, so it can pass 1.
  double of_roof = 0;
  /// The cost model's time, shared evenly between the threads.
  double modelled_ms = 0;
};

struct LineTimes {
  std::string_view name;
  size_t steps = 0;
  Summary ms;
  double share = 0;
};

/// The cost model against the steps' medians.
struct CostModelError {
  double modelled_ms = 0;
  double measured_ms = 0;
  /// The sum of the steps' absolute errors, over `measured_ms`.
  double step_error = 0;
};

struct Breakdown {
  Summary total_ms;
  /// One for each of kTimeLines. Their means add up to that of the total.
  std::vector<LineTimes> lines;
  CostModelError cost_model;
  std::vector<StepTimes> steps;
};

/// `runs` is one of the profile's plans.
Breakdown break_down(const Profile& profile, const PlanProfile& runs);

/// For each run, the time that its steps leave of it.
std::vector<double> overhead_ms(const PlanProfile& runs);

double load_ms(const Profile& profile);

}  // namespace edgewise
