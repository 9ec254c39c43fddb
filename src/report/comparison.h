// Two models or two profiles, side by side.
#pragma once

#include <optional>

#include "program/program.h"
#include "report/agreement.h"
#include "report/breakdown.h"
#include "report/ratio.h"

namespace edgewise {

struct Side {
  std::string name;
  int64_t threads = 1;
  double latency_ms = 0;
  PlanProfile runs;
};

struct Comparison {
  Side a;
  Side b;
  Agreement agreement;
  Ratio ratio;
  /// The smallest relative gap that counts as a difference.
  double floor = 0;
  /// How many independent blocks of alternating runs were timed; none for profiles.
  size_t blocks = 0;
};

/// A step and its counterpart, a step that only one side has, or, with neither, the overhead.
struct Gap {
  std::optional<size_t> step_a;
  std::optional<size_t> step_b;
  TimeKind kind = TimeKind::kOverhead;
  double a_ms = 0;
  double b_ms = 0;

  double ms() const { return b_ms - a_ms; }
};

/// Pairs the steps that do the same work, and shares each side's latency between its steps as
/// their medians do. So the gaps add up to that between the latencies. The widest comes first.
std::vector<Gap> attribute(const Side& a, const Side& b);

/// The sums for each TimeKind.
std::array<Gap, kTimeKindNames.size()> by_kind(std::span<const Gap> gaps);

std::string comparison_table(const Comparison& comparison);
std::string comparison_json(const Comparison& comparison);

}  // namespace edgewise
