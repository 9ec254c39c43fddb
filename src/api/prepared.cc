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

std::span<const TensorView> Prepared::run(std::span<const TensorView* const> inputs,
                                          const std::optional<Stopwatch>& call) {
  const auto is_free = [&](const Outputs& outputs) {
    return std::ranges::none_of(inputs, [&](const TensorView* input) {
      return reinterpret_cast<uintptr_t>(input->data) -
                 reinterpret_cast<uintptr_t>(outputs.memory.data.get()) <
             outputs.memory.size;
    });
  };
  const auto outputs = std::ranges::find_if(outputs_, is_free);
  require(outputs != outputs_.end(), "an input is a result of an older run than the last; copy it");
  if (outputs->memory.data == nullptr) allocate(*outputs);
  run(inputs, outputs->buffers, call);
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
