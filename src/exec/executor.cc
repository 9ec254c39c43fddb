#include "exec/executor.h"

#include "exec/validate.h"

namespace edgewise {

Executor::Executor(Program program, const Backend& backend, ThreadPool& pool)
    : program_(std::move(program)), pool_(pool), board_(program_.steps.size(), pool.threads()) {
  validate(program_);
  for (const Step& step : program_.steps) {
    std::unique_ptr<Job> job = backend.bind(step, pool.threads());
    scratch_bytes_ = std::max(scratch_bytes_, round_up(job->scratch_bytes(), kAlignment));
    const int64_t tasks = job->tasks();
    stages_.push_back({std::move(job), tasks});
  }
  memory_ =
      allocate_pages(round_up(program_.arena_bytes, kAlignment) + scratch_bytes_ * pool.threads());
  for (size_t i = 0; i < stages_.size(); ++i) resolve_buffers(program_.steps[i], stages_[i]);
}

void Executor::resolve_buffers(const Step& step, Stage& stage) {
  stage.buffers.reserve(step.inputs.size() + step.outputs.size());
  for (const std::vector<Operand>* operands : {&step.inputs, &step.outputs}) {
    for (const Operand& operand : *operands) {
      std::byte*& buffer = stage.buffers.emplace_back();
      if (operand.space == Space::kArena) {
        buffer = memory_.get() + operand.location;
      } else if (operand.space == Space::kWeights) {
        buffer = const_cast<std::byte*>(program_.weights[operand.location].data.get());
      } else {
        externals_.push_back({&buffer, operand.space, operand.location});
      }
    }
  }
}

void Executor::run(std::span<const void* const> inputs, std::span<void* const> outputs) {
  for (const auto& [buffer, space, index] : externals_) {
    *buffer = static_cast<std::byte*>(space == Space::kInput ? const_cast<void*>(inputs[index])
                                                             : outputs[index]);
  }
  if (pool_.threads() > 1) board_.reset();
  pool_.run([this](int thread) { work(thread); });
  if (!failed_.exchange(false)) return;
  const Step& step = program_.steps[failed_step_];
  in_context(fmt::format("node '{}'", step.sources.empty() ? step.op : step.sources.back()),
             [&] { std::rethrow_exception(failure_); });
}

void Executor::work(int thread) {
  std::byte* scratch =
      memory_.get() + round_up(program_.arena_bytes, kAlignment) + thread * scratch_bytes_;
  for (size_t i = 0; i < stages_.size(); ++i) {
    const Stage& stage = stages_[i];
    const auto run_task = [&](int64_t task) {
      try {
        stage.job->run({stage.buffers, scratch}, task);
      } catch (...) {
        if (failed_.exchange(true)) return;
        failed_step_ = i;
        failure_ = std::current_exception();
      }
    };
    if (pool_.threads() > 1) {
      board_.work(i, stage.tasks, thread, run_task);
    } else {
      for (int64_t task = 0; task < stage.tasks; ++task) run_task(task);
    }
  }
}

}  // namespace edgewise
