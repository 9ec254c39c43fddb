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
                   std::span<const Device* const> devices, std::shared_ptr<Workspace> memory)
    : program_(std::move(program)), pool_(pool), workspace_(std::move(memory)) {
  validate(*program_);
  for (const Step& step : program_->steps) {
    step.runtime == kCpu ? add_cpu_step(step, backend) : add_device_step(step, devices);
  }
  for (const Step& step : program_->steps) buffers_.emplace_back(step.operand_count());
  if (pool.threads() > 1) board_.emplace(phases_.size(), pool.threads());
  prepare();
}

void Executor::rebind(std::span<const size_t> steps, bool has_moved, const Backend& backend) {
  if (has_moved) memory_ = nullptr;
  for (const size_t i : steps) {
    validate_step(*program_, program_->steps[i]);
    steps_[i] = bind(program_->steps[i], backend);
  }
  prepare();
}

Executor::BoundStep Executor::bind(const Step& step, const Backend& backend) const {
  std::unique_ptr<Job> job = backend.bind(step, step.tiles > 1 ? 1 : pool_.threads());
  const int64_t tasks = job->tasks(), scratch_bytes = round_up(job->scratch_bytes(), kAlignment);
  return {std::move(job), tasks, scratch_bytes};
}

void Executor::prepare() {
  scratch_bytes_ = 0;
  for (const BoundStep& step : steps_)
    scratch_bytes_ = std::max(scratch_bytes_, step.scratch_bytes);
  scratch_bytes_ += program_->tile_bytes;
  for (size_t i = 0; board_ && i < phases_.size(); ++i) board_->set_tasks(i, tasks_of(phases_[i]));
  resolve_buffers();
}

void Executor::add_cpu_step(const Step& step, const Backend& backend) {
  if (segments_.empty() || segments_.back().device != nullptr) {
    segments_.push_back({nullptr, phases_.size(), 0});
  }
  if (!step.joins_previous) phases_.push_back({steps_.size(), 0, step.tiles});
  steps_.push_back(bind(step, backend));
  phases_.back().end = steps_.size();
  segments_.back().end = phases_.size();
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

void Executor::resolve_buffers() {
  std::byte* const memory =
      workspace_->reserve(program_->arena_bytes + scratch_bytes_ * pool_.threads());
  if (std::exchange(memory_, memory) == memory) return;
  externals_.clear();
  for (size_t step = 0; step < buffers_.size(); ++step) {
    for (size_t i = 0; std::byte * &buffer : buffers_[step]) {
      const Operand& operand = program_->steps[step].operand(i++);
      if (operand.space == Space::kArena) {
        buffer = memory_ + operand.location;
      } else if (operand.space == Space::kWeights) {
        buffer = const_cast<std::byte*>(program_->weights[operand.location].data.get());
      } else if (operand.space == Space::kInput || operand.space == Space::kOutput) {
        externals_.push_back({&buffer, operand.space, operand.location});
      }
    }
  }
}

std::string_view Executor::precision(size_t step) const {
  const auto loaded = loaded_.find(program_->steps[step].runtime);
  return loaded == loaded_.end() ? std::string_view() : loaded->second->precision(step);
}

void Executor::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                   std::span<double> milliseconds, uint64_t seed) {
  seed_ = seed;
  resolve_buffers();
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
  std::byte* scratch = memory_ + program_->arena_bytes + thread * scratch_bytes_;
  std::optional<Stopwatch> stopwatch;
  if (!milliseconds.empty()) stopwatch.emplace();
  for (size_t i = segment.first; i < segment.end; ++i) {
    const Phase& phase = phases_[i];
    const Call call{buffers_[phase.first], scratch, seed_};
    const auto run_one = [&](int64_t task) {
      phase.tiles > 1 ? run_tile(phase, task, scratch, milliseconds)
                      : run_task(phase.first, call, task);
    };
    if (board_) {
      board_->work(i, thread, run_one);
    } else {
      for (int64_t task = 0; task < tasks_of(phase); ++task) run_one(task);
    }
    if (stopwatch) {
      apportion(stopwatch->lap(), milliseconds.subspan(phase.first, phase.end - phase.first));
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

void Executor::run_tile(const Phase& phase, int64_t tile, std::byte* scratch,
                        std::span<double> milliseconds) {
  std::optional<Stopwatch> stopwatch;
  if (!milliseconds.empty()) stopwatch.emplace();
  for (size_t i = phase.first; i < phase.end; ++i) {
    InlineVector<std::byte*, kMaxOperands> buffers(buffers_[i]);
    for (size_t j = 0; j < buffers.size(); ++j) {
      const Operand& operand = program_->steps[i].operand(j);
      const auto size = static_cast<int64_t>(size_of(operand.type.dtype));
      buffers[j] = operand.space == Space::kTile ? scratch + operand.location
                                                 : buffers[j] + tile * operand.tile_stride * size;
    }
    const Call call{buffers, scratch + program_->tile_bytes, seed_};
    for (int64_t task = 0; task < steps_[i].tasks; ++task) run_task(i, call, task);
    if (stopwatch) milliseconds[i] += stopwatch->lap();
  }
}

}  // namespace edgewise
