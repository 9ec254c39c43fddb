#include "exec/executor.h"

#include <numeric>

#include "base/interrupt.h"
#include "base/stopwatch.h"

namespace edgewise {
namespace {

/// Scales the times that one thread took for its tiles so that they add up to `total`.
void apportion(double total, std::span<double> shares) {
  const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
  const auto count = static_cast<double>(shares.size());
  for (double& share : shares) share = total * (sum > 0 ? share / sum : 1 / count);
}

}  // namespace

int64_t working_bytes(const Program& program, const Backend* backend, int threads) {
  int64_t scratch = 0;
  for (const Step& step : program.steps) {
    if (backend == nullptr || step.runtime != kCpu) continue;
    scratch = std::max(scratch, backend->bind(step, step.tiles > 1 ? 1 : threads)->scratch_bytes());
  }
  return std::reduce(
      program.device_buffers.begin(), program.device_buffers.end(),
      program.arena_bytes + threads * (round_up(scratch, kAlignment) + program.tile_bytes));
}

Executor::Executor(std::shared_ptr<const Program> program, const Backend& backend, ThreadPool& pool,
                   std::span<const Device* const> devices)
    : program_(std::move(program)), pool_(pool) {
  validate(*program_);
  for (const Step& step : program_->steps) {
    step.runtime == kCpu ? add_cpu_step(step, backend) : add_device_step(step, devices);
  }
  scratch_bytes_ += program_->tile_bytes;
  memory_ = allocate_pages(program_->arena_bytes + scratch_bytes_ * pool.threads());
  for (const Step& step : program_->steps) resolve_buffers(step);
  if (pool.threads() == 1) return;
  std::vector<int64_t> tasks;
  tasks.reserve(stages_.size());
  for (const Stage& stage : stages_) tasks.push_back(tasks_of(stage));
  board_.emplace(std::move(tasks), pool.threads());
}

void Executor::add_cpu_step(const Step& step, const Backend& backend) {
  std::unique_ptr<Job> job = backend.bind(step, step.tiles > 1 ? 1 : pool_.threads());
  scratch_bytes_ = std::max(scratch_bytes_, round_up(job->scratch_bytes(), kAlignment));
  if (segments_.empty() || segments_.back().device != nullptr) {
    segments_.push_back({nullptr, stages_.size(), 0});
  }
  if (!step.joins_previous) stages_.push_back({steps_.size(), 0, step.tiles});
  const int64_t tasks = job->tasks();
  steps_.push_back({std::move(job), tasks});
  stages_.back().end = steps_.size();
  segments_.back().end = stages_.size();
}

void Executor::add_device_step(const Step& step, std::span<const Device* const> devices) {
  std::unique_ptr<DeviceProgram>& loaded = loaded_[step.runtime];
  if (loaded == nullptr) {
    const Device* device = find_device(devices, step.runtime);
    require(device != nullptr, "there is no runtime '{}'", step.runtime);
    loaded = device->load(*program_);
  }
  if (segments_.empty() || segments_.back().device != loaded.get()) {
    segments_.push_back({loaded.get(), steps_.size(), 0});
  }
  steps_.emplace_back();
  segments_.back().end = steps_.size();
}

void Executor::resolve_buffers(const Step& step) {
  HostBuffers& buffers = buffers_.emplace_back(step.operand_count());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Operand& operand = step.operand(i);
    if (operand.space == Space::kArena) {
      buffers[i] = memory_.get() + operand.location;
    } else if (operand.space == Space::kWeights) {
      buffers[i] = const_cast<std::byte*>(program_->weights[operand.location].data.get());
    } else if (operand.space == Space::kInput || operand.space == Space::kOutput) {
      externals_.push_back({&buffers[i], operand.space, operand.location});
    }
  }
}

std::string_view Executor::precision(size_t step) const {
  const auto loaded = loaded_.find(program_->steps[step].runtime);
  return loaded == loaded_.end() ? std::string_view() : loaded->second->precision(step);
}

void Executor::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                   std::span<double> milliseconds) {
  for (const auto& [buffer, space, index] : externals_) {
    *buffer = static_cast<std::byte*>(space == Space::kInput ? const_cast<void*>(inputs[index])
                                                             : outputs[index]);
  }
  for (auto outcome = DeviceProgram::Outcome::kRestart; outcome != DeviceProgram::Outcome::kDone;) {
    outcome = run_segments(milliseconds);
  }
}

DeviceProgram::Outcome Executor::run_segments(std::span<double> milliseconds) {
  std::ranges::fill(milliseconds, 0);
  if (board_) board_->reset();
  for (const Segment& segment : segments_) {
    if (segment.device == nullptr) {
      run_on_cpu(segment, milliseconds);
      continue;
    }
    const size_t count = segment.end - segment.first;
    const auto outcome = segment.device->run(
        segment.first, std::span(buffers_).subspan(segment.first, count),
        milliseconds.empty() ? milliseconds : milliseconds.subspan(segment.first, count));
    if (outcome != DeviceProgram::Outcome::kDone) return outcome;
  }
  return DeviceProgram::Outcome::kDone;
}

void Executor::run_on_cpu(const Segment& segment, std::span<double> milliseconds) {
  pool_.run(
      [&](int thread) { work(segment, thread, thread == 0 ? milliseconds : std::span<double>()); });
  const bool failed = failed_.exchange(false);
  stop_if_interrupted();
  if (!failed) return;
  const Step& step = program_->steps[failed_step_];
  in_context<InputError>(fmt::format("node '{}'", step.name()),
                         [&] { std::rethrow_exception(failure_); });
}

void Executor::work(const Segment& segment, int thread, std::span<double> milliseconds) {
  std::byte* scratch = memory_.get() + program_->arena_bytes + thread * scratch_bytes_;
  std::optional<Stopwatch> stopwatch;
  if (!milliseconds.empty()) stopwatch.emplace();
  for (size_t i = segment.first; i < segment.end; ++i) {
    const Stage& stage = stages_[i];
    const Call call{buffers_[stage.first], scratch};
    const auto run_one = [&](int64_t task) {
      stage.tiles > 1 ? run_tile(stage, task, scratch, milliseconds)
                      : run_task(stage.first, call, task);
    };
    if (board_) {
      board_->work(i, thread, run_one);
    } else {
      for (int64_t task = 0; task < tasks_of(stage); ++task) run_one(task);
    }
    if (stopwatch) {
      apportion(stopwatch->lap(), milliseconds.subspan(stage.first, stage.end - stage.first));
    }
  }
}

void Executor::run_task(size_t step, const Call& call, int64_t task) {
  if (is_interrupted()) return;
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
    InlineVector<std::byte*, kMaxOperands> buffers(buffers_[i]);
    for (size_t j = 0; j < buffers.size(); ++j) {
      const Operand& operand = program_->steps[i].operand(j);
      const auto size = static_cast<int64_t>(size_of(operand.type.dtype));
      buffers[j] = operand.space == Space::kTile ? scratch + operand.location
                                                 : buffers[j] + tile * operand.tile_stride * size;
    }
    const Call call{buffers, scratch + program_->tile_bytes};
    for (int64_t task = 0; task < steps_[i].tasks; ++task) run_task(i, call, task);
    if (stopwatch) milliseconds[i] += stopwatch->lap();
  }
}

}  // namespace edgewise
