#pragma once

#include "plan/lower.h"
#include "plan/tuner.h"

namespace edgewise::gpus {

/// Times steps on a device, the slowest first, until the time is up. A step that is being built or
/// timed then is finished. Below, `end` is the share of the allowance at which to stop.
class Tuner {
 public:
  /// Ways to do one thing, the model's favourite first.
  using Contest = std::vector<Step>;

  /// `target` has one runtime.
  Tuner(Target target, const Tuning& tuning)
      : target_(std::move(target)), tuning_(tuning), allowance_ms_(tuning.remaining_ms()) {}

  /// Replaces the modelled times of promising candidates with measured ones.
  void reprice(std::vector<Unit>& units, double end);
  /// Gives each step the hints of the fastest of its `variants`.
  void choose_hints(std::vector<DraftStep>& drafts,
                    const std::function<Contest(const Step&)>& variants, double end);

 private:
  void hold(std::vector<Contest> contests, double end);
  void measure(const Contest& contest, double end);
  double ms_until(double end) const { return end * allowance_ms_ - stopwatch_.milliseconds(); }
  std::string name_of(const Step& step) const;
  std::optional<double> time_of(const Step& step) const;

  Target target_;
  const Tuning& tuning_;
  double allowance_ms_;
  Stopwatch stopwatch_;
};

}  // namespace edgewise::gpus
