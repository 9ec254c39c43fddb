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

}  // namespace edgewise
