#include "session/prepared.h"

#include "session/arguments.h"

namespace edgewise {

Prepared::Prepared(std::shared_ptr<const Stage> stage, Workshop& workshop)
    : stage_(std::move(stage)),
      workshop_(workshop),
      executor_(in_context(workshop.model.name(),
                           [&] {
                             return Executor(stage_->program, workshop.model.backend(),
                                             workshop.pool, workshop.model.devices());
                           })),
      inputs_(program().inputs.size()) {
  workshop.phases.book("bind kernels, allocate");
  if (!workshop.model.options().profile) return;
  recorder_ = find_recorder();
  workshop.call.emplace();
}

PlanSummary Prepared::summary() const {
  return summarize_plan(executor_, workshop_.model.backend(), stage_->fingerprint);
}

/// A plan that is dropped and made again goes on with its earlier times.
Recorder* Prepared::find_recorder() {
  constexpr size_t kMaxRecorders = 64;
  PlanSummary plan = summary();
  std::list<Recorder>& recorders = workshop_.recorders;
  const auto known = std::ranges::find_if(recorders, [&](const Recorder& each) {
    return each.plan().inputs == plan.inputs && each.plan().outputs == plan.outputs &&
           std::ranges::equal(each.plan().steps, plan.steps, {}, &StepSummary::key,
                              &StepSummary::key);
  });
  if (known != recorders.end()) return &*known;
  return recorders.size() < kMaxRecorders ? &recorders.emplace_back(std::move(plan)) : nullptr;
}

void Prepared::run(std::span<const void* const> tensors, std::span<void* const> outputs) {
  require(outputs.size() == program().outputs.size(),
          "the model has {} outputs, but {} buffers are given", program().outputs.size(),
          outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) check_buffer(program().outputs[i], outputs[i]);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i] = tensors[stage_->reads[i]];
    check_buffer(program().inputs[i], inputs_[i]);
  }
  if (recorder_ == nullptr) return executor_.run(inputs_, outputs);
  executor_.run(inputs_, outputs, recorder_->step_times());
  recorder_->record(workshop_.call->milliseconds(), inputs_, outputs);
  workshop_.call.emplace();
}

std::span<const TensorView> Prepared::run(std::span<const void* const> tensors) {
  const auto is_free = [&](const Outputs& outputs) {
    return std::ranges::none_of(tensors, [&](const void* tensor) {
      return reinterpret_cast<uintptr_t>(tensor) -
                 reinterpret_cast<uintptr_t>(outputs.memory.data.get()) <
             outputs.memory.size;
    });
  };
  const auto outputs = std::ranges::find_if(outputs_, is_free);
  require(outputs != outputs_.end(), "an input is a result of an older run than the last; copy it");
  if (outputs->buffers.size() < program().outputs.size()) allocate(*outputs);
  run(tensors, outputs->buffers);
  return outputs->views;
}

void Prepared::allocate(Outputs& outputs) const {
  const auto padded = [](const TensorInfo& info) {
    return round_up(type_of(info).bytes(), kAlignment);
  };
  int64_t bytes = 0;
  for (const TensorInfo& info : program().outputs) bytes += padded(info);
  const std::shared_ptr<std::byte> memory = allocate_pages(bytes);
  outputs.memory = {memory, static_cast<size_t>(bytes)};
  std::byte* next = memory.get();
  for (const TensorInfo& info : program().outputs) {
    outputs.buffers.push_back(next);
    outputs.views.push_back({info.name, info.dtype, info.shape, next});
    next += padded(info);
  }
}

}  // namespace edgewise
