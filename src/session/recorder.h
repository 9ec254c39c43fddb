#pragma once

#include <list>

#include "exec/executor.h"

namespace edgewise {

PlanSummary summarize_plan(const Executor& executor, const Backend& backend, uint64_t fingerprint);

/// Extends a plan by that of the stage which follows it in the same arena.
void append_stage(PlanSummary& plan, PlanSummary next);

/// One run of a plan.
struct RunRecord {
  const PlanSummary& plan;
  std::span<const double> step_ms;
  /// Of the whole call.
  double total_ms;
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
};

/// Collects the runs of plans that have the same steps, at any sizes.
class Recorder {
 public:
  explicit Recorder(const PlanSummary& plan) : all_(plan) {}

  bool has_steps_of(const PlanSummary& plan) const;
  /// Where record() is to file the runs of `plan`.
  size_t index_of(const PlanSummary& plan);
  void record(size_t index, const RunRecord& run);

  /// One for each set of sizes that has run, or one for all if there are many.
  std::vector<PlanProfile> profiles() const;

 private:
  class Series {
   public:
    explicit Series(PlanSummary plan);
    void record(const RunRecord& run);
    PlanProfile profile() const;

   private:
    PlanProfile profile_;  ///< Without its times.
    /// A ring of the latest runs. Each is its steps' times, then its total.
    std::vector<double> ring_;
  };

  /// By the keys of their steps.
  std::map<uint64_t, size_t> indices_;
  std::vector<Series> by_size_;  ///< The first few.
  Series all_;
  PlanSummary largest_ = all_.profile().plan;
  /// Of each figure of the plans, over all runs.
  std::vector<double> sums_;
};

/// That of a plan with the same steps, or else a new one. Null if there are too many.
Recorder* find_recorder(std::list<Recorder>& recorders, const PlanSummary& plan);

}  // namespace edgewise
