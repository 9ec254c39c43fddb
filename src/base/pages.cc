#include "base/pages.h"

#include <sys/mman.h>

#include "base/shape.h"

namespace edgewise {

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t reserved = bytes + kHugePage;
  void* mapping =
      mmap(nullptr, reserved, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require<SystemError>(mapping != MAP_FAILED, "out of memory: could not allocate {} bytes", bytes);
  const auto address = reinterpret_cast<int64_t>(mapping);
  std::byte* start = static_cast<std::byte*>(mapping) + (round_up(address, kHugePage) - address);
#ifdef MADV_HUGEPAGE
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {start, [mapping, reserved](std::byte*) { munmap(mapping, reserved); }};
}

}  // namespace edgewise
