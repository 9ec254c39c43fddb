#include "session/course.h"

#include <cstring>

namespace edgewise {
namespace {

/// Each turn of a loop whose end depends on data is a stage.
constexpr size_t kLongestPath = 10'000;
/// A loop hands all that it has gathered from turn to turn, so this sum grows with their square.
constexpr size_t kMostReads = 500'000;
/// How many are kept beside those of the latest run.
constexpr size_t kSpareStages = 32;

}  // namespace

Course::Course(const Shapes& shapes, Workshop& workshop)
    : workshop_(workshop),
      first_(workshop.model.first_stage(shapes, workshop.phases), workshop),
      path_{&first_} {}

const Prepared* Course::last() const {
  return path_.back()->stage().remainder == nullptr ? path_.back() : nullptr;
}

PlanSummary Course::summary() const {
  PlanSummary plan = first_.summary();
  for (const Prepared* stage : std::span(path_).subspan(1)) append_stage(plan, stage->summary());
  return plan;
}

Prepared& Course::approach(std::span<const TensorView* const> inputs) {
  // The latest run's stages stay for one more, since its results may be among the inputs.
  while (later_.size() > path_.size() + kSpareStages) later_.pop_back();
  path_.resize(1);
  tensors_.clear();
  for (const TensorView* input : inputs) tensors_.push_back(input->data);
  Prepared* stage = &first_;
  for (size_t reads = 0; stage->stage().remainder != nullptr;
       reads += stage->stage().reads.size()) {
    require(path_.size() < kLongestPath && reads < kMostReads,
            "{}: a loop has not ended after {} turns; run its body as a model of its own",
            workshop_.model.name(), path_.size());
    for (const TensorView& result : stage->run(tensors_)) tensors_.push_back(result.data);
    stage = &stage_after(stage->stage());
    path_.push_back(stage);
  }
  return *stage;
}

Prepared& Course::stage_after(const Stage& stage) {
  const void* value = tensors_[stage.decider];
  const size_t bytes = stage.decider_type.bytes();
  // A run that repeats the last one needs the stage that has waited longest.
  const auto known = std::find_if(later_.rbegin(), later_.rend(), [&](const Later& each) {
    return each.after == stage.serial && std::memcmp(each.decision.storage(), value, bytes) == 0;
  });
  if (known != later_.rend()) {
    later_.splice(later_.begin(), later_, std::prev(known.base()));
  } else {
    const Tensor decision(stage.decider_type);
    std::memcpy(decision.ref().data, value, bytes);
    workshop_.phases.start();
    later_.emplace_front(stage.serial, decision,
                         workshop_.model.next_stage(stage, decision, workshop_.phases), workshop_);
  }
  return later_.front().prepared;
}

}  // namespace edgewise
