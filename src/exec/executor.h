#pragma once

#include <exception>

#include "exec/task_board.h"
#include "program/backend.h"
#include "program/device.h"

namespace edgewise {

/// Throws unless each step passes its primitive's shape rule and stays within its buffers.
void validate(const Program& program);
/// The parts of that for one step, and for its types alone.
void validate_step(const Program& program, const Step& step);
void validate_types(const Step& step);

/// Weights that were made for the programs of one container, which share them.
using TransformedWeights = std::vector<std::pair<WeightRecipe, Bytes>>;

/// Makes the weights of Program::untransformed, as the kernels that read them want, unless they are
/// among those `made` already. New ones are added there.
void transform_weights(Program& program, const Backend& cpu, TransformedWeights& made);

/// The bytes that an executor of a valid program allocates, on the host and on devices. Without a
/// backend, which must run here, the scratch of its kernels is left out.
int64_t working_bytes(const Program& program, const Backend* backend, int threads);

/// Runs a program. All memory is allocated on construction.
class Executor {
 public:
  /// Throws if the program is not valid, and DeviceFailure if a device cannot load its steps.
  /// `pool` and `devices` must outlive the executor. Executors that never run at the same time may
  /// share `memory`.
  Executor(std::shared_ptr<const Program> program, const Backend& backend, ThreadPool& pool,
           std::span<const Device* const> devices = {},
           std::shared_ptr<Workspace> memory = std::make_shared<Workspace>());
  Executor(Program program, const Backend& backend, ThreadPool& pool,
           std::span<const Device* const> devices = {})
      : Executor(std::make_shared<const Program>(std::move(program)), backend, pool, devices) {}

  const Program& program() const { return *program_; }
  /// See DeviceProgram::precision.
  std::string_view precision(size_t step) const;
  /// Working memory of kernels and tiles, for each thread. It is not part of the arena.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  /// Follows a change of the program in the sizes of `steps`, which are on the CPU and have no
  /// tiles, and if `has_moved`, in the places of any buffers. If it throws, the executor is of no
  /// use.
  void rebind(std::span<const size_t> steps, bool has_moved, const Backend& backend);

  /// Takes one buffer for each input and output of the program. `milliseconds` is empty, or
  /// receives the time of each step. Data that a kernel cannot take, such as an index out of range,
  /// is an InputError. After a DeviceFailure the outputs hold nothing of use. For `seed`, see
  /// Evaluation::seed.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::span<double> milliseconds = {}, uint64_t seed = 0);

 private:
  /// Of a step on the CPU.
  struct BoundStep {
    std::unique_ptr<Job> job;
    int64_t tasks = 0;
    int64_t scratch_bytes = 0;
  };

  /// Consecutive steps of one runtime.
  struct Segment {
    /// Null for the CPU, whose `first` and `end` count phases and not steps.
    DeviceProgram* device;
    size_t first;
    size_t end;
  };

  /// What lies between two barriers: one step, or several that each tile goes through in turn.
  struct Phase {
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

  BoundStep bind(const Step& step, const Backend& backend) const;
  /// Gets the memory and the task board ready for the steps as they are bound.
  void prepare();
  void add_cpu_step(const Step& step, const Backend& backend);
  void add_device_step(const Step& step, std::span<const Device* const> devices);
  int64_t tasks_of(const Phase& phase) const {
    return phase.tiles > 1 ? phase.tiles : steps_[phase.first].tasks;
  }
  /// Follows the workspace if it has moved.
  void resolve_buffers();
  DeviceProgram::Outcome run_segments(std::span<double> milliseconds);
  void run_on_cpu(const Segment& segment, std::span<double> milliseconds);
  void work(const Segment& segment, int thread, std::span<double> milliseconds);
  void run_task(size_t step, const Call& call, int64_t task);
  void run_tile(const Phase& phase, int64_t tile, std::byte* scratch,
                std::span<double> milliseconds);

  std::shared_ptr<const Program> program_;
  ThreadPool& pool_;
  std::vector<BoundStep> steps_;
  std::vector<HostBuffers> buffers_;  ///< For each step.
  std::vector<Phase> phases_;
  std::vector<Segment> segments_;
  std::map<std::string, std::unique_ptr<DeviceProgram>, std::less<>> loaded_;  ///< By runtime.
  std::vector<External> externals_;
  std::shared_ptr<Workspace> workspace_;
  std::byte* memory_ = nullptr;  ///< The arena, then each thread's tile and scratch.
  uint64_t seed_ = 0;
  int64_t scratch_bytes_ = 0;
  std::optional<TaskBoard> board_;  ///< For several threads.

  // The first failure of a run.
  std::atomic<bool> failed_ = false;
  size_t failed_step_ = 0;
  std::exception_ptr failure_;
};

}  // namespace edgewise
