#pragma once

#include "base/stopwatch.h"
#include "plan/planner.h"
#include "program/measurer.h"

namespace edgewise {

/// Measurements by name. Tuning takes what it finds here, and adds what it measures.
using Measurements = std::map<std::string, double>;

/// What the tuners of all runtimes work with.
struct Tuning {
  double remaining_ms() const { return 1000 * seconds - stopwatch.milliseconds(); }
  /// What is left of the first `share` of the time.
  double ms_before(double share) const { return 1000 * seconds * share - stopwatch.milliseconds(); }
  void report(double share) const {
    if (on_progress) on_progress(share);
  }

  Measurer& measurer;
  Measurements& measurements;
  double seconds = 60;
  /// Receives the share of the work that is done, from 0 to 1. It may throw, to stop the tuning.
  std::function<void(double)> on_progress;
  Stopwatch stopwatch;
};

/// One step for each kernel that the model puts within `factor` of its favourite, which is first.
std::vector<Step> promising_steps(const Unit& unit, double factor);

struct Tuned {
  Plan plan;
  /// How many nodes the time did not reach. They keep their modelled prices.
  int64_t untimed = 0;
  /// Whether the untuned plan was kept only because no time was left to race it.
  bool unraced = false;
};

/// Sets the hints `blocking` and `other_split` of a plan for the CPU from timings. False if
/// `milliseconds` are too few for those that are missing.
bool tune_blocking(Plan& plan, const Tuning& tuning, double milliseconds);

/// Plans with `make` from timings of the promising candidates, the slowest nodes first, and tunes
/// their blocking. That plan must then beat the untuned one as a whole, or the untuned one is kept.
Tuned tune(const std::function<Plan(const PlanOptions&)>& make, PlanOptions options, Tuning tuning);

}  // namespace edgewise
