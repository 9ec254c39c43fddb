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

std::byte* Workspace::reserve(int64_t bytes, int64_t kept) {
  if (bytes <= capacity_ && pages_ != nullptr) return pages_.get();
  // The first touch of a page is slow, so what has grown once gets room to grow again in place.
  constexpr int64_t kMostSpare = int64_t{1} << 28;
  const int64_t spare = pages_ == nullptr ? 0 : std::max(std::min(3 * bytes, kMostSpare), kept);
  const std::shared_ptr<std::byte> larger = allocate_pages(bytes + spare);
  std::copy_n(pages_.get(), kept, larger.get());
  pages_ = larger;
  capacity_ = bytes + spare;
  return pages_.get();
}

}  // namespace edgewise
