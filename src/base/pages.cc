#include "base/pages.h"

#include "base/platform/memory.h"
#include "base/shape.h"

namespace edgewise {

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  const std::span<std::byte> mapping = platform::map_zeros(bytes + kHugePage);
  require<SystemError>(!mapping.empty(), "out of memory: could not allocate {} bytes", bytes);
  const auto address = reinterpret_cast<int64_t>(mapping.data());
  const std::span<std::byte> aligned = mapping.subspan(round_up(address, kHugePage) - address);
  platform::prefer_huge_pages(aligned.first(bytes / kHugePage * kHugePage));
  return {aligned.data(), [mapping](std::byte*) { platform::unmap_zeros(mapping); }};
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
