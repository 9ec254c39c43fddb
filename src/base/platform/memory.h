// Memory straight from the system. A call that fails gives an empty span, and sets errno.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace edgewise::platform {

/// A page costs nothing until it is touched.
std::span<std::byte> map_zeros(size_t size);
void unmap_zeros(std::span<std::byte> mapping);

/// What the offset of a mapped file must be a multiple of.
int64_t mapping_alignment();
/// For reading only.
std::span<std::byte> map_view(int descriptor, int64_t offset, size_t size);
void unmap_view(std::span<std::byte> mapping);

/// It is only advice.
void prefer_huge_pages(std::span<std::byte> memory);

}  // namespace edgewise::platform
