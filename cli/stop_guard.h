#pragma once

#include <functional>
#include <mutex>
#include <thread>

namespace edgewise::cli {

/// While it lives, Ctrl-C, a closed pipe and the other requests to stop call `clean_up` before they
/// end the process. A thread of its own does that, so they do not wait for an inference. There may
/// be only one at a time.
class StopGuard {
 public:
  explicit StopGuard(std::function<void()> clean_up);
  StopGuard(const StopGuard&) = delete;
  StopGuard& operator=(const StopGuard&) = delete;
  ~StopGuard();

  /// Puts off any stop until the lock is released. It does not return if one was requested already.
  [[nodiscard]] std::unique_lock<std::mutex> hold();

 private:
  std::function<void()> clean_up_;
  std::mutex mutex_;
  std::thread watcher_;
};

}  // namespace edgewise::cli
