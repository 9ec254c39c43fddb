// Stopping long work from outside, as Ctrl-C does in Python.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>

namespace edgewise {

/// Not an Error, so that nothing falls back or adds context on its way out.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

/// While it lives, work on this thread asks `should_stop` several times a second.
class Interruptible {
 public:
  /// `should_stop` must not throw. Only this thread calls it.
  explicit Interruptible(std::function<bool()> should_stop);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  /// That of the calling thread, or null.
  static Interruptible* current();

  /// While it lives, another thread stops when the one that it works for does.
  class Helper {
   public:
    explicit Helper(Interruptible* leader);
    Helper(const Helper&) = delete;
    Helper& operator=(const Helper&) = delete;
    ~Helper();
  };

 private:
  friend bool is_interrupted();

  std::function<bool()> should_stop_;
  std::chrono::steady_clock::time_point next_question_;
  std::atomic<bool> stopped_ = false;
  Interruptible* outer_;
};

/// It costs a look at the clock, so it suits a loop whose turns take microseconds. Once true, it
/// stays so.
bool is_interrupted();

inline void stop_if_interrupted() {
  if (is_interrupted()) throw Interrupted();
}

/// The same for a loop whose turns may be shorter.
inline void stop_if_interrupted(int64_t turn) {
  constexpr int64_t kTurnsBetweenChecks = 16;
  if (turn % kTurnsBetweenChecks == kTurnsBetweenChecks - 1) stop_if_interrupted();
}

}  // namespace edgewise
