#pragma once

#include "session/stage_runner.h"

namespace edgewise {

/// Takes the runs of one session through the stages of its model.
class Pipeline {
 public:
  explicit Pipeline(SessionState& session) : session_(session) {}

  /// Gets the first stage ready for inputs of these shapes.
  void start(std::span<const TensorInfo> inputs);
  /// Runs every stage but the last. If `keeps_results`, those of the run before stay as they are.
  void run_to_last(std::span<const TensorView* const> inputs, bool keeps_results);
  /// Each of these then runs the last.
  void finish(std::span<void* const> outputs);
  std::span<const TensorView> finish();

  /// The stages that the latest run went through, each once, and last the one that it reached.
  const std::vector<std::shared_ptr<BoundStage>>& path() const { return path_; }
  /// Lets go of all stages, since the model has new ones. Results stay valid.
  void forget_stages();

 private:
  /// The memory of one tensor at a time, which passes between stages or is a result.
  struct Block {
    Workspace memory;
    bool holds_input = false;
    bool holds_result = false;
    bool is_taken = false;
  };

  struct Slot {
    const void* data;
    int64_t bytes;
    /// Null for an input of the model.
    Block* block = nullptr;
  };

  /// Views of results, and their names and shapes.
  struct Results {
    std::vector<TensorView> views;
    std::vector<TensorInfo> infos;
  };

  /// Binds a stage for `arguments_`, and adds it to the path.
  StageRunner& enter(const Stage* before);
  StageRunner& find_runner(const StageRequest& request);
  void drop_unused_runners(uint64_t junction);
  Block& take_block();
  void run(BoundStage& stage, std::span<void* const> outputs);
  /// Appends the stage's outputs to `slots_`.
  void run_into_blocks(BoundStage& stage);
  void hand_on(const StageRunner& runner, const Program& program);
  Slot appended(const Slot& whole, const Slot& last, bool is_shared);

  SessionState& session_;
  std::list<StageRunner> runners_;  ///< The latest used first.
  std::vector<std::shared_ptr<BoundStage>> path_;
  std::deque<Block> blocks_;
  /// The second is that of the run before, whose views may be among the inputs.
  std::array<Results, 2> results_;
  /// The calls so far, those of them that gave results, and the stages that this one has run.
  uint64_t calls_ = 0, runs_ = 0, turns_ = 0;

  // Of the stage at hand. They are members so that a steady run does not allocate.
  Arguments arguments_;
  std::vector<Slot> slots_, next_slots_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

}  // namespace edgewise
