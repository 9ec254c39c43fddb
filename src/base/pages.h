#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace edgewise {

/// Tensors and weights start on a cache line.
inline constexpr int64_t kAlignment = 64;

/// Zeroed memory straight from the system, on huge pages as far as it fills them. A page costs
/// nothing until it is touched.
std::shared_ptr<std::byte> allocate_pages(int64_t bytes);

/// Memory that only grows, for work of many sizes in turn.
class Workspace {
 public:
  /// Makes room for `bytes`. If it has to move, it takes only the first `kept` bytes along.
  std::byte* reserve(int64_t bytes, int64_t kept = 0);
  bool contains(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(pages_.get()) <
           static_cast<uintptr_t>(capacity_);
  }

 private:
  std::shared_ptr<std::byte> pages_;
  int64_t capacity_ = 0;
};

}  // namespace edgewise
