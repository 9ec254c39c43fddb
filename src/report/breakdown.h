// Where the time of a profile's runs went.
#pragma once

#include <array>

#include "program/program.h"
#include "report/statistics.h"

namespace edgewise {

/// Every moment of a run belongs to one of these.
enum class TimeKind : uint8_t { kCompute, kCopy, kQuantize, kOverhead };

inline constexpr std::array<std::string_view, 4> kTimeKindNames = {
    "compute", "layout copies", "quantize/dequantize", "per-call overhead"};

inline std::string_view name_of(TimeKind kind) { return kTimeKindNames[static_cast<size_t>(kind)]; }
TimeKind kind_of(const StepSummary& step);

/// The least time that the machine's limits allow a step.
struct Roof {
  double floor_ms = 0;
  /// "compute", "cache" or "memory".
  std::string_view bound;
  /// Those of the step's bytes that cannot have been in a cache.
  int64_t memory_bytes = 0;
};

Roof roof_of(const Profile& profile, const PlanSummary& plan, size_t step);

struct StepTimes {
  Summary ms;
  /// Of the mean run.
  double share = 0;
  Roof roof;
  /// The floor over the median. Winograd does fewer products than are counted, so it can pass 1.
  double of_roof = 0;
  /// The cost model's time, shared evenly between the threads.
  double modelled_ms = 0;
};

struct KindTimes {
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
  std::vector<StepTimes> steps;
  /// By TimeKind. Their means add up to that of the total.
  std::array<KindTimes, kTimeKindNames.size()> kinds;
  CostModelError cost_model;
};

/// `runs` is one of the profile's plans.
Breakdown break_down(const Profile& profile, const PlanProfile& runs);

double load_ms(const Profile& profile);

}  // namespace edgewise
