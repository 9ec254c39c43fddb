#include "base/platform/memory.h"
#include "base/platform/win32.h"

namespace edgewise::platform {
namespace {

std::span<std::byte> span_if_mapped(void* start, size_t size) {
  return {static_cast<std::byte*>(start), succeeded(start != nullptr) ? size : 0};
}

}  // namespace

std::span<std::byte> map_zeros(size_t size) {
  return span_if_mapped(VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE),
                        size);
}

void unmap_zeros(std::span<std::byte> mapping) { VirtualFree(mapping.data(), 0, MEM_RELEASE); }

int64_t mapping_alignment() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwAllocationGranularity;
}

std::span<std::byte> map_view(int descriptor, int64_t offset, size_t size) {
  const HANDLE section =
      CreateFileMappingW(handle_of(descriptor), nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (!succeeded(section != nullptr)) return {};
  const std::span<std::byte> view =
      span_if_mapped(MapViewOfFile(section, FILE_MAP_READ, static_cast<DWORD>(offset >> 32),
                                   static_cast<DWORD>(offset), size),
                     size);
  CloseHandle(section);
  return view;
}

void unmap_view(std::span<std::byte> mapping) { UnmapViewOfFile(mapping.data()); }

void prefer_huge_pages(std::span<std::byte> /*memory*/) {}

}  // namespace edgewise::platform
