#include "session/pipeline.h"

#include <cstring>

#include "exec/feeds.h"

namespace edgewise {

StageRunner::StageRunner(std::shared_ptr<const Stage> stage, SessionState& session)
    : stage_(std::move(stage)),
      session_(session),
      executor_(in_context<InvalidModelError>(session.model.name,
                                              [&] {
                                                return Executor(stage_->program,
                                                                session.model.backend, session.pool,
                                                                session.model.devices);
                                              })),
      inputs_(program().inputs.size()) {
  session.timer.end_phase("bind kernels, allocate");
  if (!session.model.options.profile) return;
  recorder_ = find_recorder(session.recorders, summary());
  session.call.emplace();
}

void StageRunner::run(std::span<const void* const> tensors, std::span<void* const> outputs) {
  require<InputError>(outputs.size() == program().outputs.size(),
                      "the model has {} outputs, but {} buffers are given",
                      program().outputs.size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) check_buffer(program().outputs[i], outputs[i]);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i] = tensors[stage_->reads[i]];
    check_buffer(program().inputs[i], inputs_[i]);
  }
  if (recorder_ == nullptr) return executor_.run(inputs_, outputs);
  executor_.run(inputs_, outputs, recorder_->step_times());
  recorder_->record(session_.call->milliseconds(), inputs_, outputs);
  session_.call.emplace();
}

std::span<const TensorView> StageRunner::run(std::span<const void* const> tensors) {
  const auto is_free = [&](const Outputs& outputs) {
    const auto start = reinterpret_cast<uintptr_t>(outputs.memory.data.get());
    return std::ranges::none_of(tensors, [&](const void* tensor) {
      return reinterpret_cast<uintptr_t>(tensor) - start < outputs.memory.size;
    });
  };
  const auto outputs = std::ranges::find_if(outputs_, is_free);
  require<InputError>(outputs != outputs_.end(),
                      "an input is a result of an older run than the last; copy it");
  if (outputs->buffers.size() < program().outputs.size()) outputs->allocate(program().outputs);
  run(tensors, outputs->buffers);
  return outputs->views;
}

void StageRunner::Outputs::allocate(const std::vector<TensorInfo>& infos) {
  size_t bytes = 0;
  for (const TensorInfo& info : infos) bytes += round_up(type_of(info).bytes(), kAlignment);
  const std::shared_ptr<std::byte> pages = allocate_pages(static_cast<int64_t>(bytes));
  memory = {pages, bytes};
  for (std::byte* next = pages.get(); const TensorInfo& info : infos) {
    buffers.push_back(next);
    views.push_back({info.name, info.dtype, info.shape, next});
    next += round_up(type_of(info).bytes(), kAlignment);
  }
}

StageRunner& Pipeline::run_to_last(std::span<const TensorView* const> inputs) {
  // Each turn of a loop whose end depends on data is a stage.
  constexpr size_t kLongestPath = 10'000;
  // A loop hands all that it has gathered from turn to turn, so this sum grows with their square.
  constexpr size_t kMostReads = 500'000;
  // The latest run's stages stay beside these, since its results may be among the inputs.
  constexpr size_t kSpareStages = 32;
  while (later_.size() > path_.size() + kSpareStages) later_.pop_back();
  path_.resize(1);
  tensors_.clear();
  for (const TensorView* input : inputs) tensors_.push_back(input->data);
  StageRunner* runner = &first_;
  for (size_t reads = 0; runner->stage().remainder; reads += runner->stage().reads.size()) {
    require<UnsupportedError>(
        path_.size() < kLongestPath && reads < kMostReads,
        "{}: a loop has not ended after {} turns; run its body as a model of its own",
        session_.model.name, path_.size());
    for (const TensorView& result : runner->run(tensors_)) tensors_.push_back(result.data);
    runner = &stage_after(runner->stage());
    path_.push_back(runner);
  }
  return *runner;
}

StageRunner& Pipeline::stage_after(const Stage& stage) {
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
    session_.timer.restart();
    later_.emplace_front(stage.serial, decision,
                         session_.model.next_stage(stage, decision, session_.timer), session_);
  }
  return later_.front().runner;
}

}  // namespace edgewise
