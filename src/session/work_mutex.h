#pragma once

#include <mutex>

#include "base/error.h"
#include "base/platform/system.h"
#include "edgewise/interrupt.h"

namespace edgewise {

/// A recursive mutex for work that may take long. Waiting for it can be interrupted, and a forked
/// child does not wait for a thread that it lacks.
class WorkMutex {
 public:
  /// Throws Interrupted, or an Error if a fork has left it locked for good.
  void lock() {
    constexpr std::chrono::milliseconds kPatience{50};
    while (!mutex_.try_lock_until(std::chrono::system_clock::now() + kPatience)) {
      require<SystemError>(
          process_ == platform::process_id(),
          "the process was forked while another thread was planning this model; open the model "
          "again in the child");
      stop_if_interrupted();
    }
    process_ = platform::process_id();
  }
  void unlock() { mutex_.unlock(); }

 private:
  std::recursive_timed_mutex mutex_;
  std::atomic<int> process_ = platform::process_id();  ///< The last that held it.
};

}  // namespace edgewise
