#include "exec/executor.h"

#include <numeric>

#include "base/stopwatch.h"
#include "exec/validate.h"

namespace edgewise {
namespace {

/// Scales the times that one thread took for its tiles so that they add up to `total`.
void apportion(double total, std::span<double> shares) {
  const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
  const auto count = static_cast<double>(shares.size());
  for (double& share : shares) share = total * (sum > 0 ? share / sum : 1 / count);
}

}  // namespace

Executor::Executor(Program program, const Backend& backend, ThreadPool& pool)
    : program_(std::move(program)), pool_(pool), board_(program_.steps.size(), pool.threads()) {
  validate(program_);
  for (const Step& step : program_.steps) {
    std::unique_ptr<Job> job = backend.bind(step, step.tiles > 1 ? 1 : pool.threads());
    scratch_bytes_ = std::max(scratch_bytes_, round_up(job->scratch_bytes(), kAlignment));
    if (!step.joins_previous) stages_.push_back({steps_.size(), 0, step.tiles});
    const int64_t tasks = job->tasks();
    steps_.push_back({std::move(job), tasks});
    stages_.back().end = steps_.size();
  }
  scratch_bytes_ += program_.tile_bytes;
  memory_ = allocate_pages(program_.arena_bytes + scratch_bytes_ * pool.threads());
  for (size_t i = 0; i < steps_.size(); ++i) resolve_buffers(program_.steps[i], steps_[i]);
}

void Executor::resolve_buffers(const Step& step, BoundStep& bound) {
  for (size_t i = 0; i < step.operand_count(); ++i) {
    const Operand& operand = step.operand(i);
    bound.buffers.push_back(nullptr);
    std::byte*& buffer = bound.buffers.back();
    if (operand.space == Space::kArena) {
      buffer = memory_.get() + operand.location;
    } else if (operand.space == Space::kWeights) {
      buffer = const_cast<std::byte*>(program_.weights[operand.location].data.get());
    } else if (operand.space != Space::kTile) {
      externals_.push_back({&buffer, operand.space, operand.location});
    }
  }
}

void Executor::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                   std::span<double> milliseconds) {
  for (const auto& [buffer, space, index] : externals_) {
    *buffer = static_cast<std::byte*>(space == Space::kInput ? const_cast<void*>(inputs[index])
                                                             : outputs[index]);
  }
  std::ranges::fill(milliseconds, 0);
  if (pool_.threads() > 1) board_.reset();
  pool_.run([&](int thread) { work(thread, thread == 0 ? milliseconds : std::span<double>()); });
  if (!failed_.exchange(false)) return;
  const Step& step = program_.steps[failed_step_];
  in_context(fmt::format("node '{}'", step.sources.empty() ? step.op : step.sources.back()),
             [&] { std::rethrow_exception(failure_); });
}

void Executor::work(int thread, std::span<double> milliseconds) {
  std::byte* scratch = memory_.get() + program_.arena_bytes + thread * scratch_bytes_;
  std::optional<Stopwatch> stopwatch;
  if (!milliseconds.empty()) stopwatch.emplace();
  for (size_t i = 0; i < stages_.size(); ++i) {
    const Stage& stage = stages_[i];
    const BoundStep& step = steps_[stage.first];
    const int64_t tasks = stage.tiles > 1 ? stage.tiles : step.tasks;
    const auto run_one = [&](int64_t task) {
      stage.tiles > 1 ? run_tile(stage, task, scratch, milliseconds)
                      : run_task(stage.first, {step.buffers, scratch}, task);
    };
    if (pool_.threads() > 1) {
      board_.work(i, tasks, thread, run_one);
    } else {
      for (int64_t task = 0; task < tasks; ++task) run_one(task);
    }
    if (stopwatch) {
      apportion(stopwatch->lap(), milliseconds.subspan(stage.first, stage.end - stage.first));
    }
  }
}

void Executor::run_task(size_t step, const Call& call, int64_t task) {
  try {
    steps_[step].job->run(call, task);
  } catch (...) {
    if (failed_.exchange(true)) return;
    failed_step_ = step;
    failure_ = std::current_exception();
  }
}

void Executor::run_tile(const Stage& stage, int64_t tile, std::byte* scratch,
                        std::span<double> milliseconds) {
  std::optional<Stopwatch> stopwatch;
  if (!milliseconds.empty()) stopwatch.emplace();
  for (size_t i = stage.first; i < stage.end; ++i) {
    auto buffers = steps_[i].buffers;
    for (size_t j = 0; j < buffers.size(); ++j) {
      const Operand& operand = program_.steps[i].operand(j);
      const auto size = static_cast<int64_t>(size_of(operand.type.dtype));
      buffers[j] = operand.space == Space::kTile ? scratch + operand.location
                                                 : buffers[j] + tile * operand.tile_stride * size;
    }
    for (int64_t task = 0; task < steps_[i].tasks; ++task) {
      run_task(i, {buffers, scratch + program_.tile_bytes}, task);
    }
    if (stopwatch) milliseconds[i] += stopwatch->lap();
  }
}

}  // namespace edgewise
