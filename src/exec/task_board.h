#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "base/pages.h"
#include "base/shape.h"
#include "base/thread_pool.h"

namespace edgewise {

/// Hands out the tasks of a sequence of jobs, and keeps threads from starting a job before the one
/// before it is complete.
///
/// Each thread owns an equal run of each job's tasks, so the same rows stay on the same core from
/// job to job. A thread that is done takes tasks from the others. Threads wait for tasks, never for
/// each other, so one that is late or slow holds nobody up.
class TaskBoard {
 public:
  TaskBoard(size_t jobs, int threads) : threads_(threads), counters_(jobs * (threads + 1)) {}

  /// Requires that no thread is at work.
  void reset() {
    for (Counter& counter : counters_) counter.value.store(0, std::memory_order_relaxed);
  }

  /// Calls `run` for this thread's share of the job's tasks, and returns when all are complete.
  template <typename Run>
  void work(size_t job, int64_t tasks, int thread, const Run& run) {
    const std::span<Counter> counters(&counters_[job * (threads_ + 1)], threads_ + 1);
    std::atomic<int64_t>& complete = counters.back().value;
    int64_t done = 0;
    for (int i = 0; i < threads_; ++i) {
      const int owner = (thread + i) % threads_;
      const int64_t first = ceil_div(tasks * owner, threads_);
      const int64_t count = ceil_div(tasks * (owner + 1), threads_) - first;
      std::atomic<int64_t>& taken = counters[owner].value;
      while (count > 0 && taken.load(std::memory_order_relaxed) < count) {
        const int64_t next = taken.fetch_add(1, std::memory_order_relaxed);
        if (next >= count) break;
        run(first + next);
        ++done;
      }
    }
    if (done > 0) complete.fetch_add(done, std::memory_order_release);
    for (SpinWait spin; complete.load(std::memory_order_acquire) < tasks;) spin.pause();
  }

 private:
  struct alignas(kAlignment) Counter {
    std::atomic<int64_t> value = 0;
  };

  int threads_;
  std::vector<Counter> counters_;
};

}  // namespace edgewise
