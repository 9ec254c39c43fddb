#include "api/prepared.h"

#include "api/arguments.h"

namespace edgewise {

Prepared::Prepared(Program program, uint64_t fingerprint, const Backend& backend, ThreadPool& pool)
    : executor_(std::move(program), backend, pool),
      fingerprint_(fingerprint),
      backend_(backend),
      inputs_(executor_.program().inputs.size()) {}

void Prepared::run(std::span<const TensorView* const> inputs, std::span<void* const> outputs,
                   const std::optional<Stopwatch>& call) {
  require(outputs.size() == program().outputs.size(),
          "the model has {} outputs, but {} buffers are given", program().outputs.size(),
          outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) check_buffer(program().outputs[i], outputs[i]);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs_[i] = inputs[i]->data;
    check_buffer(program().inputs[i], inputs_[i]);
  }
  if (recorder_ == nullptr) return executor_.run(inputs_, outputs);
  executor_.run(inputs_, outputs, recorder_->step_times());
  recorder_->record(call->milliseconds(), inputs_, outputs);
}

std::span<void* const> Prepared::own_buffers() {
  if (memory_ != nullptr) return buffers_;
  const auto padded = [](const TensorInfo& info) {
    return round_up(type_of(info).bytes(), kAlignment);
  };
  int64_t bytes = 0;
  for (const TensorInfo& info : program().outputs) bytes += padded(info);
  memory_ = allocate_pages(bytes);
  std::byte* next = memory_.get();
  for (const TensorInfo& info : program().outputs) {
    buffers_.push_back(next);
    views_.push_back({info.name, info.dtype, info.shape, next});
    next += padded(info);
  }
  return buffers_;
}

}  // namespace edgewise
