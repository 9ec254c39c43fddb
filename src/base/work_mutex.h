#pragma once

#include <atomic>
#include <mutex>

namespace edgewise {

/// A recursive mutex for work that may take long. Waiting for it can be interrupted, and a forked
/// child does not wait for a thread that it lacks.
class WorkMutex {
 public:
  WorkMutex();

  /// Throws Interrupted, or an Error if a fork has left it locked for good.
  void lock();
  void unlock() { mutex_.unlock(); }

 private:
  std::recursive_timed_mutex mutex_;
  std::atomic<int> process_;  ///< The last that held it.
};

}  // namespace edgewise
