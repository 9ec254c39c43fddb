#pragma once

#include "exec/specialize.h"
#include "session/model.h"
#include "session/recorder.h"

namespace edgewise {

/// What the stages of one session share.
struct SessionState {
  Model::Impl& model;
  ThreadPool pool;
  PhaseTimer timer;
  /// Stages run one after the other, so they have one arena.
  std::shared_ptr<Workspace> arena = std::make_shared<Workspace>();
  /// Empty unless the session profiles.
  std::list<Recorder> recorders;
  /// While it profiles: started when the call began, or the stage before ended.
  std::optional<Stopwatch> call;
};

/// A stage at the sizes of a run.
class BoundStage {
 public:
  /// Throws an UnsupportedError if an open stage cannot run at these sizes.
  BoundStage(std::shared_ptr<const Stage> stage, const SizeValues& values, SessionState& session);

  /// False if it takes another BoundStage to run at these sizes. This one is then of no use.
  bool resize(const SizeValues& values);

  const Stage& stage() const { return *stage_; }
  const Program& program() const { return executor_.program(); }
  PlanSummary summary() const;

  void run(std::span<const void* const> inputs, std::span<void* const> outputs, uint64_t seed);

 private:
  std::shared_ptr<const Stage> stage_;
  SessionState& session_;
  std::optional<Specialization> specialization_;
  Executor executor_;

  // These serve only while it is recorded.
  Recorder* recorder_ = nullptr;
  size_t index_ = 0;
  PlanSummary summary_;
  std::vector<double> step_ms_;
};

/// A stage in one session. On the CPU it has one binding, which follows the sizes of each run. A
/// device takes long to load a program, so there it keeps one for each of the latest sizes.
class StageRunner {
 public:
  explicit StageRunner(std::shared_ptr<const Stage> stage);

  const Stage& stage() const { return *stage_; }
  bool admits(std::span<const int64_t> arguments);
  /// These two are for the arguments that it admitted last. Binding throws an UnsupportedError if
  /// an open stage cannot run at those sizes.
  const SizeValues& values() const { return matcher_.values(); }
  const std::shared_ptr<BoundStage>& bind(SessionState& session);

  /// The number of the latest run that went through it.
  uint64_t latest_run = 0;

 private:
  struct Binding {
    /// The values of `formulas_`.
    std::vector<int64_t> sizes;
    std::shared_ptr<BoundStage> bound;
  };

  std::shared_ptr<const Stage> stage_;
  Sizes formulas_;
  StageMatcher matcher_;
  std::vector<int64_t> sizes_;
  std::list<Binding> bindings_;  ///< The latest used first.
};

}  // namespace edgewise
