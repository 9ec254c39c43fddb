#pragma once

#include <map>

#include "plan/planner.h"

namespace edgewise {

/// Measurements by name. Tuning takes what it finds here, and adds what it measures.
using Measurements = std::map<std::string, double>;

struct TuneOptions {
  double seconds = 60;
  /// Receives the share of the work that is done, from 0 to 1. It may throw, to stop the tuning.
  std::function<void(double)> on_progress;
};

struct Tuned {
  Plan plan;
  /// How many nodes the time did not reach. They keep their modelled prices.
  int64_t untimed = 0;
  /// Whether the untuned plan was kept only because no time was left to race it.
  bool unraced = false;
};

/// Plans from timings of the promising candidates on this machine, the slowest nodes first. The
/// plan must then beat the untuned one as a whole, or that is kept.
Tuned tune(const Graph& graph, const Backend& backend, PlanOptions plan_options,
           const TuneOptions& options, Measurements& measurements);

}  // namespace edgewise
