#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "exec/task_board.h"
#include "program/backend.h"

namespace edgewise {

/// Runs a program. All memory is allocated on construction.
class Executor {
 public:
  /// Throws if the program is not valid. `pool` must outlive the executor.
  Executor(Program program, const Backend& backend, ThreadPool& pool);

  const Program& program() const { return program_; }
  /// Working memory of kernels and tiles, for each thread. It is not part of the arena.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  /// Takes one buffer for each input and output of the program. `milliseconds` is empty, or
  /// receives the time of each step.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           std::span<double> milliseconds = {});

 private:
  struct BoundStep {
    std::unique_ptr<Job> job;
    int64_t tasks;
    InlineVector<std::byte*, kMaxOperands> buffers;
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

  void resolve_buffers(const Step& step, BoundStep& bound);
  void work(int thread, std::span<double> milliseconds);
  void run_task(size_t step, const Call& call, int64_t task);
  void run_tile(const Stage& stage, int64_t tile, std::byte* scratch,
                std::span<double> milliseconds);

  Program program_;
  ThreadPool& pool_;
  std::vector<BoundStep> steps_;
  std::vector<Stage> stages_;
  std::vector<External> externals_;
  std::shared_ptr<std::byte> memory_;  ///< The arena, then each thread's tile and scratch.
  int64_t scratch_bytes_ = 0;
  TaskBoard board_;

  // The first failure of a run.
  std::atomic<bool> failed_ = false;
  size_t failed_step_ = 0;
  std::exception_ptr failure_;
};

}  // namespace edgewise
