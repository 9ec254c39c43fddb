#include "support/allocations.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {
#ifdef __SANITIZE_ADDRESS__
// The sanitizer itself allocates whenever a worker starts, so only the caller's calls count.
thread_local int64_t count = 0;
#else
std::atomic<int64_t> count = 0;
#endif
}  // namespace

int64_t edgewise::testing::allocations() { return count; }

#ifdef __SANITIZE_ADDRESS__

// Replacing the operators would switch off some of the sanitizer's checks.
extern "C" [[gnu::visibility("default")]] void __sanitizer_malloc_hook(const volatile void*,
                                                                       size_t) {
  ++count;
}

#else

// The array and nothrow forms call these.
void* operator new(size_t size, std::align_val_t alignment) {
  ++count;
  void* memory = nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
  if (posix_memalign(&memory, boundary, std::max<size_t>(size, 1)) != 0) throw std::bad_alloc();
  return memory;
}
void* operator new(size_t size) { return operator new (size, std::align_val_t{1}); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

#endif
