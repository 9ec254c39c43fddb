// Reading a mapped file past the end to which it has been cut raises SIGBUS. While a mapping is
// guarded, that signal turns all of it into zeros instead, so that the reader can finish and then
// be told. Any other SIGBUS goes to the handler that was there before.
#pragma once

#include <atomic>
#include <span>

namespace edgewise {

/// A signal handler cannot take a lock, so guards are only ever added to a list, and reused.
struct BusGuard {
  static BusGuard& take(std::span<std::byte> mapping);
  void release() {
    start = nullptr;
    is_taken = false;
  }

  std::atomic<bool> is_taken = true;
  std::atomic<bool> has_faulted = false;
  std::atomic<std::byte*> start = nullptr;
  std::atomic<size_t> size = 0;
  BusGuard* next = nullptr;
};

}  // namespace edgewise
