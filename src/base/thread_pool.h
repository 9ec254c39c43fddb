#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace edgewise {

inline constexpr int kMaxThreads = 1024;

class Interruptible;

/// One turn of a busy wait. After many turns it lets other threads have the CPU.
class SpinWait {
 public:
  void pause();

 private:
  int turns_ = 0;
};

struct WorkerOptions {
  /// How long an idle worker waits for more work before it sleeps.
  std::chrono::microseconds spin{300};
  /// The CPUs that workers may run on. Empty for all.
  std::vector<int> cpus;
};

/// Threads that join the caller for one piece of work at a time, and sleep when there is none.
class ThreadPool {
 public:
  /// `threads` counts the caller.
  explicit ThreadPool(int threads, WorkerOptions options = {});
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Calls `work(0)`, while each worker that wakes in time calls `work(its index)`. The caller
  /// never waits for a sleeper, so `work(0)` must be able to finish alone. `work` must not throw.
  template <typename Work>
  void run(const Work& work) {
    run(&work, [](const void* context, int index) { (*static_cast<const Work*>(context))(index); });
  }

 private:
  using Function = void (*)(const void* context, int index);

  struct Shared {
    std::mutex mutex;
    std::condition_variable wake;
    std::vector<std::thread> workers;
    std::atomic<uint64_t> round = 0;  // Odd while work is on offer.
    std::atomic<int> working = 0;
    std::atomic<int> sleeping = 0;
    std::atomic<bool> stopping = false;
    const void* context = nullptr;
    Function function = nullptr;
    Interruptible* caller = nullptr;
  };

  void run(const void* context, Function function);
  void serve(int index);
  void wait_for_round_after(uint64_t seen);
  void stop();

  int threads_;
  WorkerOptions options_;
  int owner_process_;
  std::unique_ptr<Shared> shared_ = std::make_unique<Shared>();
};

}  // namespace edgewise
