#pragma once

#include <exception>

#include "exec/task_board.h"
#include "program/backend.h"
#include "program/device.h"

namespace edgewise {

/// Throws unless each step passes its primitive's shape rule and stays within its buffers.
void validate(const Program& program);

/// The bytes that an executor of a valid program allocates, on the host and on devices. Without a
/// backend, which must run here, the scratch of its kernels is left out.
int64_t working_bytes(const Program& program, const Backend* backend, int threads);

/// Runs a program. All memory is allocated on construction.
class Executor {
 public:
  /// Throws if the program is not valid, and DeviceFailure if a device cannot load its steps.
  /// `pool` and `devices` must outlive the executor.
  Executor(std::shared_ptr<const Program> program, const Backend& backend, ThreadPool& pool,
           std::span<const Device* const> devices = {});
  Executor(Program program, const Backend& backend, ThreadPool& pool,
           std::span<const Device* const> devices = {})
      : Executor(std::make_shared<const Program>(std::move(program)), backend, pool, devices) {}

  const Program& program() const { return *program_; }
  /// See DeviceProgram::precision.
  std::string_view precision(size_t step) const;
  /// Working memory of kernels and tiles, for each thread. It is not part of the arena.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  /// Takes one buffer for each input and output of the program. `milliseconds` is empty, or
  /// receives the time of each step. Data that a kernel cannot take, such as an index out of range,
  /// is an InputError. After a DeviceFailure the outputs hold nothing of use.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::span<double> milliseconds = {});

 private:
  /// Of a step on the CPU.
  struct BoundStep {
    std::unique_ptr<Job> job;
    int64_t tasks = 0;
  };

  /// Consecutive steps of one runtime.
  struct Segment {
    /// Null for the CPU, whose `first` and `end` count stages and not steps.
    DeviceProgram* device;
    size_t first;
    size_t end;
  };

  /// What lies between two barriers: one step, or several that each tile goes through in turn.
  struct Stage {
    size_t first;
    size_t end;
    int64_t tiles;
  };

  /// An operand that lives in the caller's memory, and so moves from run to run.
  struct External {
    std::byte** buffer;
    Space space;
    int64_t index;
  };

  void add_cpu_step(const Step& step, const Backend& backend);
  void add_device_step(const Step& step, std::span<const Device* const> devices);
  int64_t tasks_of(const Stage& stage) const {
    return stage.tiles > 1 ? stage.tiles : steps_[stage.first].tasks;
  }
  void resolve_buffers(const Step& step);
  DeviceProgram::Outcome run_segments(std::span<double> milliseconds);
  void run_on_cpu(const Segment& segment, std::span<double> milliseconds);
  void work(const Segment& segment, int thread, std::span<double> milliseconds);
  void run_task(size_t step, const Call& call, int64_t task);
  void run_tile(const Stage& stage, int64_t tile, std::byte* scratch,
                std::span<double> milliseconds);

  std::shared_ptr<const Program> program_;
  ThreadPool& pool_;
  std::vector<BoundStep> steps_;
  std::vector<HostBuffers> buffers_;  ///< For each step.
  std::vector<Stage> stages_;
  std::vector<Segment> segments_;
  std::map<std::string, std::unique_ptr<DeviceProgram>, std::less<>> loaded_;  ///< By runtime.
  std::vector<External> externals_;
  std::shared_ptr<std::byte> memory_;  ///< The arena, then each thread's tile and scratch.
  int64_t scratch_bytes_ = 0;
  std::optional<TaskBoard> board_;  ///< For several threads.

  // The first failure of a run.
  std::atomic<bool> failed_ = false;
  size_t failed_step_ = 0;
  std::exception_ptr failure_;
};

}  // namespace edgewise
