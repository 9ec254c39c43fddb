#pragma once

#include <optional>

#include "base/pages.h"
#include "base/shape.h"
#include "base/thread_pool.h"

namespace edgewise {

/// Hands out the tasks of a sequence of jobs, and keeps threads from starting a job before the one
/// before it is complete.
///
/// Each thread starts with an equal run of each job's tasks, so the same rows stay on the same core
/// from job to job. A thread that is done takes the far half of what another has left. So threads
/// mostly run consecutive tasks, and stay out of each other's cache lines. They wait for tasks,
/// never for each other, so one that is late or slow holds nobody up.
class TaskBoard {
 public:
  TaskBoard(size_t jobs, int threads)
      : tasks_(jobs), threads_(threads), shares_(jobs * threads), complete_(jobs) {}

  void set_tasks(size_t job, int64_t count) {
    require(count <= INT32_MAX, "a step has too many tasks");
    tasks_[job] = count;
  }

  /// Comes before each pass over the jobs, while no thread is at work.
  void reset() {
    for (size_t job = 0; job < tasks_.size(); ++job) {
      const auto start = [&](int thread) {
        return static_cast<uint32_t>(ceil_div(tasks_[job] * thread, threads_));
      };
      for (int i = 0; i < threads_; ++i) shares_[job * threads_ + i].set({start(i), start(i + 1)});
      complete_[job].value.store(0, std::memory_order_relaxed);
    }
  }

  /// Calls `run` for this thread's share of the job's tasks, and returns when all are complete.
  template <typename Run>
  void work(size_t job, int thread, const Run& run) {
    const std::span<Share> shares(&shares_[job * threads_], threads_);
    int64_t done = 0;
    do {
      for (; const std::optional<uint32_t> task = shares[thread].take_first(); ++done) run(*task);
    } while (refill(shares, thread));
    std::atomic<int64_t>& complete = complete_[job].value;
    if (done > 0) complete.fetch_add(done, std::memory_order_release);
    for (SpinWait spin; complete.load(std::memory_order_acquire) < tasks_[job];) spin.pause();
  }

 private:
  struct alignas(uint64_t) Tasks {
    uint32_t first;
    uint32_t end;
  };

  /// Tasks that nobody has started.
  class alignas(kAlignment) Share {
   public:
    void set(Tasks tasks) { left_.store(tasks, std::memory_order_relaxed); }

    std::optional<uint32_t> take_first() {
      for (Tasks left = left_.load(std::memory_order_relaxed); left.first < left.end;) {
        if (replace(left, {left.first + 1, left.end})) return left.first;
      }
      return std::nullopt;
    }

    std::optional<Tasks> take_far_half() {
      for (Tasks left = left_.load(std::memory_order_relaxed); left.first < left.end;) {
        const uint32_t middle = left.first + (left.end - left.first) / 2;
        if (replace(left, {left.first, middle})) return Tasks{middle, left.end};
      }
      return std::nullopt;
    }

   private:
    bool replace(Tasks& expected, Tasks wanted) {
      return left_.compare_exchange_weak(expected, wanted, std::memory_order_relaxed);
    }

    static_assert(std::atomic<Tasks>::is_always_lock_free);
    std::atomic<Tasks> left_;
  };

  struct alignas(kAlignment) Counter {
    std::atomic<int64_t> value = 0;
  };

  bool refill(std::span<Share> shares, int thread) const {
    for (int i = 1; i < threads_; ++i) {
      if (const std::optional<Tasks> taken = shares[(thread + i) % threads_].take_far_half()) {
        shares[thread].set(*taken);
        return true;
      }
    }
    return false;
  }

  std::vector<int64_t> tasks_;
  int threads_;
  std::vector<Share> shares_;
  std::vector<Counter> complete_;
};

}  // namespace edgewise
