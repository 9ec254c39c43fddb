#pragma once

#include "backends/opencl/backend.h"
#include "plan/runtime.h"

namespace edgewise::opencl {

/// Times steps on a device, the slowest first, until the time is up. A step that is being built or
/// timed then is finished.
class Tuner {
 public:
  Tuner(const GpuBackend& backend, const Tuning& tuning)
      : backend_(backend), tuning_(tuning), allowance_ms_(tuning.remaining_ms()) {}

  /// Replaces the modelled times of promising candidates with measured ones.
  void reprice(std::vector<Unit>& units);
  /// Gives each step the work-group that is fastest for it.
  void choose_groups(std::vector<DraftStep>& drafts);

 private:
  /// Ways to do one thing, the model's favourite first.
  using Contest = std::vector<Step>;

  /// Measures until `end`, a share of what was left of the allowance.
  void hold(std::vector<Contest> contests, double end);
  void measure(const Contest& contest, double end);
  double ms_until(double end) const { return end * allowance_ms_ - stopwatch_.milliseconds(); }
  std::string name_of(const Step& step) const;
  std::optional<double> time_of(const Step& step) const;
  Contest in_each_group(const Step& step) const;

  const GpuBackend& backend_;
  const Tuning& tuning_;
  double allowance_ms_;
  Stopwatch stopwatch_;
};

}  // namespace edgewise::opencl
