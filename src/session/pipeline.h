#pragma once

#include "session/model.h"
#include "session/recorder.h"

namespace edgewise {

/// What the pipelines of one session share.
struct SessionState {
  Model::Impl& model;
  ThreadPool pool;
  PhaseTimer timer;
  /// Empty unless the session profiles.
  std::list<Recorder> recorders;
  /// While it profiles: started when the call began, or the stage before ended.
  std::optional<Stopwatch> call;
};

/// A stage, with the working memory and the output buffers in which one session runs it.
class StageRunner {
 public:
  StageRunner(std::shared_ptr<const Stage> stage, SessionState& session);

  const Stage& stage() const { return *stage_; }
  const Program& program() const { return executor_.program(); }
  PlanSummary summary() const {
    return summarize_plan(executor_, session_.model.backend, stage_->fingerprint);
  }

  /// `tensors` is by number; see Stage::reads.
  void run(std::span<const void* const> tensors, std::span<void* const> outputs);
  /// Runs into buffers of its own, which are allocated on first use and hold none of `tensors`.
  std::span<const TensorView> run(std::span<const void* const> tensors);

 private:
  struct Outputs {
    void allocate(const std::vector<TensorInfo>& infos);

    Bytes memory;
    std::vector<void*> buffers;
    std::vector<TensorView> views;
  };

  std::shared_ptr<const Stage> stage_;
  SessionState& session_;
  Executor executor_;
  Recorder* recorder_ = nullptr;
  std::vector<const void*> inputs_;
  /// The second serves while results in the first are fed back as inputs.
  std::array<Outputs, 2> outputs_;
};

/// The stages that a session keeps for one set of input shapes.
class Pipeline {
 public:
  Pipeline(const std::vector<TensorInfo>& inputs, SessionState& session)
      : session_(session), first_(session.model.first_stage(inputs, session.timer), session) {}

  const std::vector<TensorInfo>& inputs() const { return first_.program().inputs; }
  bool has_stages() const { return first_.stage().remainder != nullptr; }
  /// The stages that the latest run went through.
  const std::vector<const StageRunner*>& path() const { return path_; }

  /// Runs every stage but the last, and returns that, to be run on tensors().
  StageRunner& run_to_last(std::span<const TensorView* const> inputs);
  std::span<const void* const> tensors() const { return tensors_; }

 private:
  struct Later {
    Later(uint64_t parent, Tensor value, std::shared_ptr<const Stage> stage, SessionState& session)
        : after(parent), decision(std::move(value)), runner(std::move(stage), session) {}

    uint64_t after;  ///< The serial of the stage before.
    Tensor decision;
    StageRunner runner;
  };

  StageRunner& stage_after(const Stage& stage);

  SessionState& session_;
  StageRunner first_;
  std::list<Later> later_;  ///< The latest used first.
  std::vector<const StageRunner*> path_{&first_};
  std::vector<const void*> tensors_;
};

}  // namespace edgewise
