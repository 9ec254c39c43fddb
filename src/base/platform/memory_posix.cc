#include <sys/mman.h>
#include <unistd.h>

#include "base/platform/memory.h"

namespace edgewise::platform {
namespace {

std::span<std::byte> map_private(size_t size, int access, int flags, int file, int64_t offset) {
  void* start = mmap(nullptr, size, access, MAP_PRIVATE | flags, file, offset);
  if (start == MAP_FAILED) return {};
  return {static_cast<std::byte*>(start), size};
}

}  // namespace

std::span<std::byte> map_zeros(size_t size) {
  return map_private(size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1, 0);
}

void unmap_zeros(std::span<std::byte> mapping) { munmap(mapping.data(), mapping.size()); }

int64_t mapping_alignment() { return sysconf(_SC_PAGESIZE); }

std::span<std::byte> map_view(int descriptor, int64_t offset, size_t size) {
  return map_private(size, PROT_READ, 0, descriptor, offset);
}

void unmap_view(std::span<std::byte> mapping) { munmap(mapping.data(), mapping.size()); }

void prefer_huge_pages([[maybe_unused]] std::span<std::byte> memory) {
#ifdef MADV_HUGEPAGE
  madvise(memory.data(), memory.size(), MADV_HUGEPAGE);
#endif
}

}  // namespace edgewise::platform
