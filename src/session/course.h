#pragma once

#include "session/prepared.h"

namespace edgewise {

/// The stages that a session keeps for one set of input shapes.
class Course {
 public:
  Course(const Shapes& shapes, Workshop& workshop);

  const std::vector<TensorInfo>& inputs() const { return first_.program().inputs; }
  bool has_stages() const { return first_.stage().remainder != nullptr; }
  /// The last stage of the latest run. Null if there are several and it has not got that far.
  const Prepared* last() const;
  /// Of the stages of the latest run, as one plan.
  PlanSummary summary() const;

  /// Runs every stage but the last, and returns that, to be run on tensors().
  Prepared& approach(std::span<const TensorView* const> inputs);
  std::span<const void* const> tensors() const { return tensors_; }

 private:
  struct Later {
    Later(uint64_t parent, Tensor value, std::shared_ptr<const Stage> stage, Workshop& workshop)
        : after(parent), decision(std::move(value)), prepared(std::move(stage), workshop) {}

    uint64_t after;  ///< The serial of the stage before.
    Tensor decision;
    Prepared prepared;
  };

  Prepared& stage_after(const Stage& stage);

  Workshop& workshop_;
  Prepared first_;
  std::list<Later> later_;  ///< The latest used first.
  std::vector<const Prepared*> path_;
  std::vector<const void*> tensors_;
};

}  // namespace edgewise
