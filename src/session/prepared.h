#pragma once

#include <list>

#include "session/model.h"
#include "session/recorder.h"

namespace edgewise {

/// What the stages of one session share.
struct Workshop {
  Model::Impl& model;
  ThreadPool pool;
  Phases phases;
  /// Empty unless the session profiles.
  std::list<Recorder> recorders;
  /// While it profiles: started when the call began, or the stage before ended.
  std::optional<Stopwatch> call;
};

/// A stage that one session can run.
class Prepared {
 public:
  Prepared(std::shared_ptr<const Stage> stage, Workshop& workshop);

  const Stage& stage() const { return *stage_; }
  const Program& program() const { return executor_.program(); }
  PlanSummary summary() const;

  /// `tensors` is by number; see Stage::reads.
  void run(std::span<const void* const> tensors, std::span<void* const> outputs);
  /// Runs into buffers of its own, which are allocated on first use and hold none of `tensors`.
  std::span<const TensorView> run(std::span<const void* const> tensors);

 private:
  struct Outputs {
    Bytes memory;
    std::vector<void*> buffers;
    std::vector<TensorView> views;
  };

  Recorder* find_recorder();
  void allocate(Outputs& outputs) const;

  std::shared_ptr<const Stage> stage_;
  Workshop& workshop_;
  Executor executor_;
  Recorder* recorder_ = nullptr;
  std::vector<const void*> inputs_;
  /// The second serves while results in the first are fed back as inputs.
  std::array<Outputs, 2> outputs_;
};

}  // namespace edgewise
