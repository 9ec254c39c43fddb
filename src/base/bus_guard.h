#pragma once

#include <cstddef>
#include <span>

namespace edgewise {

/// Reading a mapped file past the end to which it has been cut raises SIGBUS. While a guard lives,
/// that signal turns its whole mapping into zeros instead, so that the reader can finish and then
/// be told. Any other SIGBUS goes to the handler that was there before.
class BusGuard {
 public:
  explicit BusGuard(std::span<std::byte> mapping);
  BusGuard(const BusGuard&) = delete;
  BusGuard& operator=(const BusGuard&) = delete;
  ~BusGuard();

  bool has_faulted() const;

  struct Entry;

 private:
  Entry& entry_;
};

}  // namespace edgewise
