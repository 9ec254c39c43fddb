#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace edgewise {

/// XXH3, 64 bits.
uint64_t checksum(std::span<const std::byte> bytes);

}  // namespace edgewise
