#pragma once

#include <list>

#include "exec/executor.h"

namespace edgewise {

PlanSummary summarize_plan(const Executor& executor, const Backend& backend, uint64_t fingerprint);

/// Extends a plan by that of the stage which follows it, in memory of its own.
void append_stage(PlanSummary& plan, PlanSummary next);

/// Collects the times of one plan's runs.
class Recorder {
 public:
  explicit Recorder(PlanSummary plan);

  const PlanSummary& plan() const { return profile_.plan; }
  int64_t runs() const { return profile_.runs; }

  /// Where the executor is to put the times of the next run.
  std::span<double> step_times() { return current_; }
  /// Keeps those, and the time of the whole call.
  void record(double total_ms, std::span<const void* const> inputs, std::span<void* const> outputs);

  PlanProfile profile() const;

 private:
  void sample(std::span<const void* const> inputs, std::span<void* const> outputs);

  PlanProfile profile_;  ///< Without its times.
  std::vector<double> current_;
  /// A ring of the latest runs. Each is its steps' times, then its total.
  std::vector<double> ring_;
};

/// That of an equal plan, so that one which was dropped and made again goes on with its earlier
/// times, or else a new one. Null if there are too many.
Recorder* find_recorder(std::list<Recorder>& recorders, PlanSummary plan);

}  // namespace edgewise
