// Stopping long work from outside, as Ctrl-C does.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>

#pragma GCC visibility push(default)
namespace edgewise {

/// What interrupted work throws. It is not an Error, so nothing falls back or adds context on its
/// way out. A session that throws it stays usable.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

/// While it lives, Edgewise's work on this thread asks `should_stop` several times a second.
class Interruptible {
 public:
  /// `should_stop` must not throw. Only this thread calls it.
  explicit Interruptible(std::function<bool()> should_stop);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  /// That of the calling thread, or null.
  static Interruptible* current();

  class Helper;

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

/// While one of these lives, SIGINT, SIGTERM, SIGHUP, SIGQUIT and SIGPIPE wait instead of ending
/// the process, which they do when the last one dies. That leaves time to remove unfinished files.
/// Signals that the program handles or ignores are left alone.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

  static bool is_one_waiting();
};

}  // namespace edgewise
#pragma GCC visibility pop
