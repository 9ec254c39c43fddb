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
  /// Working memory of the kernels, for each thread. It is not part of the arena.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  /// Takes one buffer for each input and output of the program.
  void run(std::span<const void* const> inputs, std::span<void* const> outputs);

 private:
  struct Stage {
    std::unique_ptr<Job> job;
    int64_t tasks;
    std::vector<std::byte*> buffers;
  };

  /// An operand that lives in the caller's memory, and so moves from run to run.
  struct External {
    std::byte** buffer;
    Space space;
    int64_t index;
  };

  void resolve_buffers(const Step& step, Stage& stage);
  void work(int thread);

  Program program_;
  ThreadPool& pool_;
  std::vector<Stage> stages_;
  std::vector<External> externals_;
  std::shared_ptr<std::byte> memory_;  ///< The arena, then each thread's scratch.
  int64_t scratch_bytes_ = 0;
  TaskBoard board_;

  // The first failure of a run.
  std::atomic<bool> failed_ = false;
  size_t failed_step_ = 0;
  std::exception_ptr failure_;
};

}  // namespace edgewise
